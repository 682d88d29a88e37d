"""The facts that can be read from a session's turns without a model."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from agent_kit.hosts.turns import Turn
from agent_kit.learning.ingest.read_only_commands import is_read_only
from agent_kit.util.text import truncate_line

_MAX_PROMPT_LENGTH = 300
_MAX_REPLY_LENGTH = 500


class SkillInvocation(NamedTuple):
    """One use of a skill in a session."""

    skill_name: str
    turn_id: str
    timestamp: str


class SessionFacts(msgspec.Struct):
    """The input of a session's automatic handoff. Prompts and replies are truncated to one line."""

    first_prompt: str = ""
    last_prompt: str = ""
    last_prompt_timestamp: str = ""
    last_reply: str = ""
    end_timestamp: str = ""
    has_human_turn: bool = False
    has_modifying_command: bool = False  # a shell command succeeded that may have changed something
    changed_paths: dict[str, None] = {}  # an ordered set
    skill_invocations: list[SkillInvocation] = []


def collect_facts(turns: Iterable[Turn]) -> SessionFacts:
    """Collect the facts in one pass over `turns`, without retaining them."""
    facts = SessionFacts()
    for turn in turns:
        facts.end_timestamp = turn.time or facts.end_timestamp
        facts.has_human_turn |= turn.speaker == "human"
        if turn.skill:
            facts.skill_invocations.append(SkillInvocation(turn.skill, turn.id, turn.time))
        if turn.speaker in ("human", "scheduler"):
            facts.last_prompt = truncate_line(turn.text, _MAX_PROMPT_LENGTH)
            facts.last_prompt_timestamp = turn.time
            facts.first_prompt = facts.first_prompt or facts.last_prompt
        elif turn.speaker == "agent":
            facts.last_reply = truncate_line(turn.text, _MAX_REPLY_LENGTH)
        elif not turn.failed:
            facts.changed_paths.update(dict.fromkeys(turn.files))
            facts.has_modifying_command = facts.has_modifying_command or not is_read_only(turn.command)
    return facts
