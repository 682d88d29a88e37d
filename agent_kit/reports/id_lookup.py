"""Resolve an id, or a prefix of one, across every kind of record in the project's memory and the user scope."""

from collections.abc import Iterator

from agent_kit.project import Project
from agent_kit.services.scopes import list_memories, select_memory
from agent_kit.util.id_prefixes import expand_id_prefix, is_id_prefix
lazy from agent_kit.learning.install.checkout_view import load_checkout_candidates
lazy from agent_kit.memory import entry_ids, json_lines, layout, reader, working_memory
lazy from agent_kit.runs.summaries import iter_all_runs

_CANDIDATE_ID_PREFIXES = ("r-", "s-", "i-", "f-")


def resolve_id(reference: str, project: Project | None = None, *, is_global: bool = False) -> tuple[Project, str]:
    """Return the memory that `select_memory` selects, and the whole id. Raise KitError if `reference` is ambiguous."""
    if is_id_prefix(reference):
        memories = [select_memory(reference, is_global=True)] if is_global else list_memories(project)
        reference = expand_id(memories, reference)
    return select_memory(reference, project, is_global=is_global), reference


def expand_id(memories: list[Project], reference: str) -> str:
    """Return the id in `memories` that `reference` abbreviates, or else `reference`. A whole id costs no I/O."""
    return expand_id_prefix(reference, (record_id for memory in memories for record_id in _iter_ids(memory, reference)))


def _list_experience_ids(memory: Project, prefix: str) -> list[str]:
    """Return at least the ids in the log that start with `prefix`. Whole files are parsed only as a last resort."""
    file_name = layout.EXPERIENCES_FILE
    handwritten_lines = json_lines.list_handwritten_lines(reader.read_memory_file(memory, file_name))
    known_ids = [entry.id for entry in reader.parse_json_lines(file_name, handwritten_lines)]
    known_ids += reader.list_stored_experience_ids(memory, prefix)
    if any(entry_id.startswith(prefix) for entry_id in known_ids):
        return known_ids
    contents = reader.iter_log_contents(memory, prefix)  # a content id may not be stored
    return [entry.id for data in contents for entry in reader.parse_stored_entries(file_name, data)]


def _list_entry_ids(memory: Project, file_name: str, prefix: str) -> list[str]:
    """Return at least the ids in `file_name` that start with `prefix`."""
    if file_name == layout.EXPERIENCES_FILE:
        return _list_experience_ids(memory, prefix)
    return [entry.id for entry in reader.parse_stored_entries(file_name, reader.read_memory_file(memory, file_name))]


def _iter_ids(memory: Project, prefix: str) -> Iterator[str]:
    """Yield at least the ids that start with `prefix`.

    Forgotten ids are included, so that repeating `forget` with a prefix cannot reach another record.
    """
    yield from (tombstone.rpartition("#")[2] for tombstone in reader.read_tombstones(memory))
    yield from (entry.id for _, entry in reader.find_entries(memory, prefix))  # a handwritten id, in any file
    for file_name in layout.ENTRY_KINDS:
        if prefix.startswith(entry_ids.get_id_prefix(file_name)):
            yield from _list_entry_ids(memory, file_name, prefix)
    if prefix.startswith(("h-", "q-")):
        yield from (entry.id for entry in working_memory.list_entries(working_memory.load_sections(memory)))
        yield from reader.list_stored_experience_ids(memory, prefix)  # displaced handoffs
    elif prefix.startswith(_CANDIDATE_ID_PREFIXES):
        yield from load_checkout_candidates(memory)
    elif prefix.startswith("run-"):
        yield from (run.id for run in iter_all_runs(memory))
    else:
        for directory in (memory.sessions_directory, memory.transcripts_directory):
            yield from (path.name.partition(".jsonl")[0] for path in directory.glob(f"{prefix}*.jsonl*"))
