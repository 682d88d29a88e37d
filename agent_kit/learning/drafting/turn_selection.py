"""Select what the session pass sends to a model, and decide whether a session needs a call at all."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from agent_kit.hosts.turns import PASTE_TOOL, Turn
from agent_kit.learning.drafting.offline import extract_drafts

MAX_AGENT_LENGTH = 800
_MAX_SCHEDULER_LENGTH = 1_500
_MAX_FAILURE_LENGTH = 240
_MAX_COMMAND_LENGTH = 120
_MAX_QUESTION_LENGTH = 200

_ACKNOWLEDGEMENT = re.compile(
    r"(?:(?:ok(?:ay)?|thanks?(?: you)?|thx|ty|got it|cool|great"
    r"ありがとう?(?:ございます)?|了解(?:です)?|なるほど)\W*)+",
    re.IGNORECASE,
)
_QUESTION = re.compile(  # one sentence on one line
    r"(?:[^.!?。！？\n]|\.(?=\S))+(?:[?？]+|(?:です|ます)か。?)"
    r"|(?:what|where|which|who|how|why)(?:['’]?s| is| are| do| does| did| was)\b(?:[^.,!\n]|\.(?=\S))+",
    re.IGNORECASE,
)
_INSTRUCTION_CUE = re.compile(  # a question can be a request or a correction
    r"\b(?:(?:you|u)(?! (?:tell|explain|show|know)\b)|please|pls|let['’]?s|(?:can|could|shall|should) we|why not"
    r"|(?:how|what) about|always|never|from now on|going forward|next time|again|instead|stop|(?:didn|don)['’]?t)\b"
    r"|くれ|もらえ|いただけ|ください|ほしい|欲しい|お願い|ない[?？]|ません|今後|これから|毎回|必ず|次から|言った|勝手に",
    re.IGNORECASE,
)


def needs_model_call(turns: Sequence[Turn], *, scheduled: bool) -> bool:
    """Return whether `turns` may contain a lesson or work to summarise. `scheduled` marks agent-kit's own runs."""
    user_turns = [turn for turn in turns if turn.speaker == "human"]
    if not user_turns:
        if scheduled:
            return any(turn.speaker == "agent" for turn in turns)
        return any(map(_is_one_line_instruction, turns))
    if any(turn.files for turn in turns):
        return True
    messages = [turn.text.strip() for turn in user_turns if not _is_acknowledgement(turn.text.strip())]
    return len(messages) > 1 or not all(map(_is_plain_question, messages))


def _is_one_line_instruction(turn: Turn) -> bool:
    """Return whether `turn` is a `claude -p` or `codex exec` prompt that the user probably typed as a standing rule."""
    return turn.speaker == "scheduler" and "\n" not in turn.text.strip() and any(extract_drafts(turn.text))


def _is_acknowledgement(message: str) -> bool:
    return len(message) <= _MAX_QUESTION_LENGTH and bool(_ACKNOWLEDGEMENT.fullmatch(message))


def _is_plain_question(message: str) -> bool:
    if len(message) > _MAX_QUESTION_LENGTH:
        return False
    return bool(_QUESTION.fullmatch(message)) and not _INSTRUCTION_CUE.search(message)


def select_turns(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Yield the user's turns whole and, clipped, the agent's last text before each and at the end, and failures."""
    last_agent_turn = None
    for turn in turns:
        if turn.speaker == "agent":
            if turn.text:
                last_agent_turn = replace(turn, text=clip_text(turn.text, MAX_AGENT_LENGTH))
        elif turn.failed:
            text = clip_text(turn.text, _MAX_FAILURE_LENGTH)
            yield replace(turn, text=text, command=clip_text(turn.command, _MAX_COMMAND_LENGTH))
        elif turn.speaker != "tool" or turn.tool == PASTE_TOOL:
            if last_agent_turn:
                yield last_agent_turn
                last_agent_turn = None
            is_scheduler = turn.speaker == "scheduler"
            yield replace(turn, text=clip_text(turn.text, _MAX_SCHEDULER_LENGTH)) if is_scheduler else turn
    if last_agent_turn:
        yield last_agent_turn


def clip_text(text: str, max_length: int) -> str:
    """Return at most `max_length` characters: `text`, with an ellipsis for its middle if it is longer."""
    if len(text) <= max_length:
        return text
    separator = " […] "
    half_length = (max_length - len(separator)) // 2
    return text[:half_length] + separator + text[-half_length:]
