"""Revisions of working_memory.md, which distinguish a deliberate deletion from a save of a stale editor buffer.

A comment in the file holds a counter. A file saved with a lower counter than the committed one is merged with it.
"""

import heapq

from agent_kit.memory import layout, working_memory
from agent_kit.memory.working_memory import Sections
from agent_kit.sync import text_merge
from agent_kit.sync.repository import MemoryRepository
from agent_kit.util import clock

_MAX_BASE_VERSIONS = 200


def _list_entry_versions(sections: Sections) -> set[tuple[str, str, str]]:
    return {(entry.id, entry.time, entry.author) for entry in working_memory.list_entries(sections)}


def update_revision(ours: Sections, merged: Sections, *, concurrent: bool) -> Sections:
    """Raise the revision of `merged` above that of `ours` if it has new entries, or other `concurrent` changes."""
    our_revision = working_memory.get_revision(ours)
    has_new_entries = not _list_entry_versions(merged) <= _list_entry_versions(ours)
    if has_new_entries or (concurrent and our_revision and merged != ours):
        return working_memory.set_revision(merged, max(our_revision + 1, working_memory.get_revision(merged)))
    return merged


def _order_handoffs(merged: Sections, ours: Sections, theirs: Sections) -> Sections:
    """Reorder the handoffs of `merged`. Each side's order is kept; timestamps only interleave the two sides."""
    interleaved = heapq.merge(
        working_memory.list_handoffs(ours),
        working_memory.list_handoffs(theirs),
        key=lambda handoff: -clock.parse_epoch_seconds(handoff.time),
    )
    ranks = {handoff.id: index for index, handoff in enumerate(interleaved)}
    handoffs = {key: handoff for key, lines in merged.items() if (handoff := working_memory.parse_handoff(lines))}
    sorted_keys = iter(sorted(handoffs, key=lambda key: ranks[handoffs[key].id]))
    keys = [next(sorted_keys) if key in handoffs else key for key in merged]
    return {key: merged[key] for key in keys}


def merge_versions(base: Sections, ours: Sections, theirs: Sections) -> tuple[Sections, bool]:
    """Merge as `text_merge.merge_sections` does, then order the handoffs and increment the revision."""
    sides_without_revision = [working_memory.set_revision(side, 0) for side in (base, ours, theirs)]
    merged, has_conflict = text_merge.merge_sections(*sides_without_revision)
    merged = _order_handoffs(merged, ours, theirs)
    revision = max(working_memory.get_revision(ours), working_memory.get_revision(theirs))
    return working_memory.set_revision(merged, revision + 1 if revision else 0), has_conflict


def _count_differences(version: Sections, saved: Sections, *, is_local: bool) -> int:
    """Measure the evidence that `saved` was not edited from `version`.

    A line that only a local version has is no evidence: the user probably wrote it, and has now changed it.
    """
    version_lines = {*lines for lines in version.values()}
    saved_lines = {*lines for lines in saved.values()}
    if not is_local:
        return len(saved_lines ^ version_lines)
    missing_entries = _list_entry_versions(version) - _list_entry_versions(saved)
    return len(saved_lines - version_lines) + len(version.keys() - saved.keys()) + len(missing_entries)


def find_stale_base(repository: MemoryRepository, committed: bytes, saved: bytes) -> bytes | None:
    """Return the version from which `saved` was edited, or None if `saved` is as recent as `committed`."""
    saved_sections = working_memory.parse_sections(saved.decode(errors="replace").encode())
    revision = working_memory.get_revision(saved_sections)
    if revision >= working_memory.get_revision(working_memory.parse_sections(committed)):
        return None
    base: Sections = {}
    min_difference_count = None
    for data, is_local in repository.read_recent_versions(layout.WORKING_MEMORY_FILE, _MAX_BASE_VERSIONS):
        version = working_memory.parse_sections(data)
        if working_memory.get_revision(version) != revision:
            continue
        difference_count = _count_differences(version, saved_sections, is_local=is_local)
        if min_difference_count is None or difference_count < min_difference_count:
            base = version
            min_difference_count = difference_count
    if not revision:  # Nothing shows which entries the editor had loaded, so none counts as deleted.
        base = working_memory.remove_entries(base, lambda _: True)
    return working_memory.join_sections(base.values()).encode()
