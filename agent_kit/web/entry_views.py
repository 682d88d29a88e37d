"""How the pages and the published site refer to a memory entry and present its text."""

from typing import Protocol

from agent_kit.memory import entry_lookup, handoffs, layout, reader, working_memory
from agent_kit.project import Project
from agent_kit.services.scopes import select_memory
from agent_kit.web.responses import Params


class EntryLike(Protocol):
    """The fields that an entry, its record, its indexed document and a search hit have in common."""

    @property
    def id(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...


def is_handoff(entry: EntryLike) -> bool:
    """Return whether `entry` is a handoff, in working memory or displaced to the experiences."""
    return (entry.title if entry.kind == "experience" else entry.kind) == working_memory.HANDOFF_KIND


def get_display_text(entry: EntryLike) -> str:
    """Return the text of `entry` as it was written, without the escapes that working_memory.md needs."""
    return handoffs.unescape_body(entry.text) if is_handoff(entry) else entry.text


def format_reference(entry: EntryLike) -> str:
    """Return the id of `entry`, as `KIND:ID` if it was written by hand and so can occur in another file."""
    is_ambiguous = entry.kind in layout.ENTRY_KINDS.values() and not entry_lookup.is_generated_id(entry.id)
    return f"{entry.kind}:{entry.id}" if is_ambiguous else entry.id


def select_requested_memory(project: Project, params: Params) -> Project:
    """Return the memory that holds the record `id`: the user scope if `scope` is `global` or only it has the id."""
    return select_memory(params.get("id", ""), project, is_global=params.get("scope") == "global")


def build_record_params(memory: Project, reference: str) -> dict[str, str]:
    """Return the parameters from which `select_requested_memory` finds `memory` again."""
    return {"id": reference, "scope": "global" if memory.is_user_scope else ""}


def is_forgotten(memory: Project, reference: str) -> bool:
    """Return whether a tombstone names the entry, candidate or session `reference`."""
    kind, _, unqualified_id = reference.partition(":")
    record_id = unqualified_id if kind in layout.ENTRY_KINDS.values() else reference
    return any(tombstone.endswith(f"#{record_id}") for tombstone in reader.read_tombstones(memory))
