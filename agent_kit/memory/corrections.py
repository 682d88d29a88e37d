"""Which entries are current after corrections, and which corrections contradict each other."""

from collections import defaultdict

from agent_kit.memory import layout, reader
from agent_kit.project import Project
from agent_kit.util.text import normalize_sentence

MERGED_FIELD = "merged"


def is_merge(entry: reader.MemoryEntry) -> bool:
    """Return whether `entry` restates the entries that it replaces, so that their values still hold."""
    return isinstance(entry.value, dict) and entry.value.get(MERGED_FIELD) is True


def _group_current_versions(project: Project) -> dict[str, set[str]]:
    """Map the id of each corrected entry to the ids of the current entries that descend from it."""
    replacements = reader.read_replacements(project)
    if not replacements:
        return {}
    rows = reader.read_json_rows(project, layout.REPLACEMENTS_FILE)
    forgotten_ids = reader.list_forgotten_ids(reader.read_tombstones(project), rows)
    predecessors = defaultdict(set)
    for row in rows:
        predecessors[str(row.get("new"))].add(str(row.get("old")))
    current_ids_by_ancestor = defaultdict[str, set[str]](set)
    for current_id in predecessors.keys() - replacements.keys() - forgotten_ids:
        pending_ids = list(predecessors[current_id])
        while pending_ids:
            old_id = pending_ids.pop()
            if current_id not in current_ids_by_ancestor[old_id]:
                current_ids_by_ancestor[old_id].add(current_id)
                pending_ids += predecessors.get(old_id, ())
    return current_ids_by_ancestor


def list_current_versions(project: Project, entry_id: str) -> list[str]:
    """Return the ids of the current entries that share a chain of corrections with `entry_id`, or else `entry_id`."""
    groups = _group_current_versions(project)
    current_ids = groups.get(entry_id) or {entry_id}
    return sorted({*current_ids, *(other_id for group in groups.values() if group & current_ids for other_id in group)})


def find_conflicts(project: Project) -> dict[str, list[str]]:
    """Map the id of each current correction to those that correct the same entry with a different text."""
    groups = [group for group in _group_current_versions(project).values() if len(group) > 1]
    texts = {
        entry_id: normalize_sentence(entry.text)
        for entry_id in {*group for group in groups}
        for _, entry in reader.find_entries(project, entry_id)
    }
    conflicts = {}
    for entry_id, text in sorted(texts.items()):
        related_ids = {*group for group in groups if entry_id in group}
        if conflicting_ids := sorted(other_id for other_id in related_ids if texts.get(other_id, text) != text):
            conflicts[entry_id] = conflicting_ids
    return conflicts
