"""The record types that `show` returns, and their `--json` form.

These are dataclasses so that showing a memory entry does not import msgspec.
"""

from dataclasses import dataclass
from typing import Any

lazy import msgspec

lazy from agent_kit.learning.candidates.reports import CandidateReport
lazy from agent_kit.runs.run_store import Run, serialize_run

type Record = EntryRecord | EntryList | FileRecord | SessionRecord | CandidateReport | Run


@dataclass(frozen=True)
class EntrySummary:
    """The fields that every memory entry has."""

    id: str
    kind: str
    time: str
    author: str
    session_id: str
    title: str
    text: str

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": self.kind,
            "time": self.time,
            "author": self.author,
            "session": self.session_id,
            "title": self.title,
            "text": self.text,
        }


@dataclass(frozen=True)
class EntryRecord(EntrySummary):
    """A memory entry with all of its stored fields."""

    replaced_by: str | None
    stored_fields: dict[str, Any]  # users add fields by hand, so the keys are arbitrary

    def to_json(self) -> dict[str, Any]:
        return self.stored_fields | super().to_json() | {"replaced_by": self.replaced_by}


@dataclass(frozen=True)
class GoalEntry(EntrySummary):
    """A goal in an `EntryList`, which holds open, blocked and closed ones."""

    status: str  # empty for an open goal that is not blocked
    priority: str  # empty if it is normal

    def to_json(self) -> dict[str, Any]:
        fields = {"status": self.status, "priority": self.priority}
        return super().to_json() | {key: value for key, value in fields.items() if value}


@dataclass(frozen=True)
class EntryList:
    """The latest entries of one memory file, newest first."""

    id: str
    entries: list[EntrySummary]

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "kind": "list", "entries": [entry.to_json() for entry in self.entries]}


@dataclass(frozen=True)
class FileRecord:
    """A memory file that is shown whole."""

    id: str
    text: str

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "kind": "file", "text": self.text}


@dataclass(frozen=True)
class SessionTurn:
    speaker: str
    text: str
    time: str
    command: str
    number: int  # counts messages from 1; a tool call has the number of the message before it

    def to_json(self) -> dict[str, Any]:
        return {
            "speaker": self.speaker,
            "text": self.text,
            "time": self.time,
            "command": self.command,
            "turn": self.number,
        }


@dataclass(frozen=True)
class SessionRecord:
    """An archived session."""

    id: str
    turns: list[SessionTurn]
    next_turn: int | None = None  # the first turn after `turns`, if they are only a page

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": "conversation",
            "turns": [turn.to_json() for turn in self.turns],
            "next_turn": self.next_turn,
        }


@dataclass(frozen=True)
class GoalSummary:
    """One row of `goal list`."""

    id: str
    text: str
    list_name: str
    status: str
    priority: str
    author: str
    reason: str  # why it is blocked or cancelled

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "goal": self.text,
            "list": self.list_name,
            "status": self.status,
            "priority": self.priority,
            "author": self.author,
            "reason": self.reason,
        }


def serialize_record(record: Record) -> dict[str, Any]:
    """Convert `record` to the object that `show --json` prints."""
    if isinstance(record, EntryRecord | EntryList | FileRecord | SessionRecord):
        return record.to_json()
    if isinstance(record, Run):
        return serialize_run(record) | {"kind": "run"}
    return dict(msgspec.to_builtins(record))
