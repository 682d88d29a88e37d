"""Build the cross-session prompt: the user's messages from many sessions, clipped to a bounded size."""

from collections.abc import Mapping, Sequence

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting import prompt
from agent_kit.learning.drafting.turn_selection import clip_text
from agent_kit.util import clock

MAX_PART_COUNT = 2
_MAX_SESSION_BYTES = prompt.MAX_PART_BYTES // 10
_MESSAGE_LENGTHS = (600, 400, 240)  # the first with which all sessions fit in one part is used, or else the last

type TurnsBySession = Mapping[str, Sequence[Turn]]


def split_sessions(sessions: TurnsBySession) -> list[str]:
    """Format `sessions`, which are ordered newest first, as at most `MAX_PART_COUNT` parts. The oldest are omitted.

    Each part has at most `prompt.MAX_PART_BYTES`. The parts are of similar size, so that each can show a recurrence.
    """
    for max_length in _MESSAGE_LENGTHS:
        blocks = [_format_session(turns, max_length) for turns in sessions.values()]
        total_bytes = sum(map(prompt.count_bytes, blocks))
        if total_bytes <= prompt.MAX_PART_BYTES:
            return ["".join(reversed(blocks))] if blocks else []
    part_bytes = min(total_bytes // MAX_PART_COUNT + 2 * _MAX_SESSION_BYTES, prompt.MAX_PART_BYTES)
    parts = []
    for _ in range(MAX_PART_COUNT):
        part_blocks = prompt.take_within_limit(blocks, part_bytes)
        parts.append("".join(reversed(part_blocks)))
        blocks = blocks[len(part_blocks) :]
    return parts


def get_max_part_count(session_count: int) -> int:
    """Return an upper bound on the number of parts for `session_count` sessions."""
    return 1 if session_count * _MAX_SESSION_BYTES < prompt.MAX_PART_BYTES else MAX_PART_COUNT


def build_prompt(part: str, known_candidates: Sequence[prompt.KnownCandidate]) -> str:
    """Return the prompt for one part from `split_sessions`."""
    return prompt.wrap_record(f"<sessions>\n{part}</sessions>", known_candidates)


def _format_session(turns: Sequence[Turn], max_length: int) -> str:
    """Format the distinct user messages in `turns`. Beyond `_MAX_SESSION_BYTES`, the longest are omitted."""
    messages = (clip_text(turn.text.strip(), max_length) for turn in turns if turn.speaker == "human")
    blocks = dict.fromkeys(f"<human>\n{prompt.escape_text(message)}\n</human>\n" for message in messages)
    kept_blocks = set(prompt.take_within_limit(sorted(blocks, key=len), _MAX_SESSION_BYTES))
    body = "".join(block for block in blocks if block in kept_blocks)
    start_time = clock.parse_timestamp(turns[0].time)
    attributes = f' date="{start_time.date()}"' if start_time else ""
    return f"<session{attributes}>\n{body}</session>\n"
