"""The host-independent representation of a session's transcript."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

Speaker = Literal["human", "agent", "scheduler", "tool"]

PASTE_TOOL = "paste"  # `Turn.tool` of a block that the user pasted into a prompt


class Turn(msgspec.Struct, frozen=True, omit_defaults=True):
    """One message or tool result. Only text that the user typed is `human`; a `-p` or `exec` prompt is `scheduler`."""

    id: str  # hexadecimal; stable across reads, and across forks and resumes that copy the turn
    speaker: Speaker
    text: str
    time: str = ""  # ISO 8601
    tool: str = ""  # for `tool` turns: the tool's name, or `PASTE_TOOL`
    command: str = ""  # the shell command that produced this result
    failed: bool = False
    files: tuple[str, ...] = ()  # paths that the tool call changed
    skill: str = ""  # the skill that the user or the model invoked in this turn


class Transcript(msgspec.Struct):
    """An open transcript. `turns` streams its active history once, and may raise KitError.

    `skipped_records` and `abandoned_ids` are complete when `turns` is exhausted.
    """

    host: str
    session_id: str  # assigned by the host; safe as a file name
    cwd: str
    is_subagent: bool  # a subagent's transcript replays its parent's prompts, so it has no human turn
    turns: Iterator[Turn]
    skipped_records: Counter[str]  # counts by unknown record type, and of malformed lines
    abandoned_ids: set[str]  # turns that a rewind, an edited prompt or a rollback removed from the history
