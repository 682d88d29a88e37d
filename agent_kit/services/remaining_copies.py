"""The records that still repeat a value after `remember --replaces` or `forget`, for those commands to name."""

from collections.abc import Iterator

from agent_kit import search
from agent_kit.memory import reader
from agent_kit.project import Project
from agent_kit.services.scopes import list_memories
from agent_kit.util.errors import KitError
from agent_kit.util.text import format_count, truncate_line

_MAX_EXCERPT_LENGTH = 120


def find_copies(project: Project, old_entries: list[reader.MemoryEntry]) -> list[search.SearchHit]:
    """Return the hits that repeat `old_entries`. A failed search finds none, because the write has succeeded."""
    try:
        memories = list_memories() if project.is_user_scope else [project]
        return [*search.find_remaining_copies(memory, old_entries) for memory in memories]
    except KitError:
        return []


def find_corrected_copies(project: Project, correction_id: str) -> list[search.SearchHit]:
    """Return the hits that repeat an entry which `correction_id` replaces."""
    old_ids = [old_id for old_id, new_id in reader.read_replacements(project).items() if new_id == correction_id]
    return find_copies(project, [entry for old_id in old_ids for _, entry in reader.find_entries(project, old_id)])


def serialize_copies(copies: list[search.SearchHit]) -> list[dict[str, object]]:
    """Convert `copies` to the value of the `copies` key of `--json`."""
    return [{"id": hit.id, "kind": hit.kind, "turn": hit.turn, "excerpt": hit.excerpt} for hit in copies]


def format_copies(copies: list[search.SearchHit]) -> Iterator[str]:
    """Yield a heading and one line for each of `copies`, or nothing if there are none."""
    if copies:
        yield (
            f"The old value remains in {format_count(len(copies), 'passage')}, which the briefing and search mark. "
            "`agent-kit forget ID` deletes a record; edit a file by hand:"
        )
    for hit in copies:
        location = hit.kind if hit.turn is None else f"{hit.kind}, turn {hit.turn}"
        yield f"  {hit.id} ({location}): {truncate_line(hit.excerpt, _MAX_EXCERPT_LENGTH)}"
