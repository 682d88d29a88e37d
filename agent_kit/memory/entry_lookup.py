"""Finding an entry by a reference. In an adopted memory, several files can use the same id."""

import re

from agent_kit.memory import layout, reader, working_memory
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.util.errors import KitError

type EntryMatch = tuple[str, MemoryEntry]  # the name of a memory file, and an entry in it

_GENERATED_ID_PATTERN = r"[a-z]-[0-9a-f]{12}"


def is_handoff(entry: MemoryEntry) -> bool:
    """Return whether `entry` is a handoff, in working memory or displaced to the experiences."""
    return entry.kind == "hand-off" or (entry.kind == "experience" and entry.title == "hand-off")


def find_entries(project: Project, value: str, field: str = "id") -> list[EntryMatch]:
    """Return the entries of all memory files whose `field` equals `value`."""
    return [
        *reader.find_entries(project, value, field),
        *working_memory.find_working_memory_entries(project, value, field),
    ]


def is_generated_id(entry_id: str) -> bool:
    """Return whether agent-kit generated `entry_id`, so that no other entry has it."""
    return bool(re.fullmatch(_GENERATED_ID_PATTERN, entry_id))


def resolve_reference(project: Project, reference: str) -> list[EntryMatch]:
    """Return the entries that `reference` names as `ID` or `KIND:ID`. Raise KitError if it is ambiguous."""
    kind, _, entry_id = reference.partition(":")
    if entry_id and kind in layout.ENTRY_KINDS.values():
        matches = [(name, entry) for name, entry in find_entries(project, entry_id) if entry.kind == kind]
    else:
        matches = find_entries(project, reference)
    file_names = {file_name for file_name, _ in matches}
    if len(file_names) > 1 and not all(is_handoff(entry) for _, entry in matches):
        choices = ", ".join(f"{entry.kind}:{entry.id}" for _, entry in matches)
        raise KitError(f"Several entries have that id. Specify one: {choices}.")
    return matches
