"""Corrections of the hand-written entries that a replacement record alone cannot hide. Call these in a transaction.

The old text moves to an experience with an id of its own, which the correction then replaces.
"""

from agent_kit.memory import entry_ids, entry_lookup, json_entries, json_files, layout, reader, writer
from agent_kit.memory.json_entries import JsonEntry
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.sync.tombstones import apply_tombstones
from agent_kit.util.redact import redact_json


def _archive_entry(project: Project, entry: MemoryEntry) -> str:
    """Copy `entry` to the experiences, and return the id of the copy."""
    fields = {"type": entry.title, "description": entry.text, "metadata": {"original": entry.value}}
    if entry.time:
        fields["timestamp"] = entry.time
    (copy_id,) = writer.add_experiences(project, writer.WriteOrigin(entry.author or "person"), [fields])
    return copy_id


def detach_shared_id(project: Project, entry: MemoryEntry) -> MemoryEntry:
    """Return `entry` with an id that no other file uses, because a replacement hides every entry with its id."""
    matches = [] if entry_lookup.is_generated_id(entry.id) else list(reader.find_entries(project, entry.id))
    if all(match.kind == entry.kind for _, match in matches):
        return entry
    file_name = next(name for name, match in matches if match.kind == entry.kind)
    copy_id = _archive_entry(project, entry)
    apply_tombstones(project, {layout.format_entry_tombstone(file_name, entry.id)}, {file_name})
    return entry._replace(id=copy_id)


def _find_leaf(project: Project, entry_id: str) -> JsonEntry | None:
    tree, _ = json_files.parse_tree(layout.KNOWLEDGE_FILE, reader.read_memory_file(project, layout.KNOWLEDGE_FILE))
    leaves = (entry for entry in json_entries.walk_tree(tree) if entry.is_leaf)
    return next((leaf for leaf in entry_ids.assign_ids(layout.KNOWLEDGE_FILE, leaves) if leaf.id == entry_id), None)


def correct_leaf(project: Project, entry: MemoryEntry, text: str) -> str | None:
    """If `entry` is a fact outside a list, such as `partner / name`, set it to `text` and return its new id."""
    leaf = _find_leaf(project, entry.id) if entry.kind == "knowledge" else None
    if leaf is None:
        return None
    copy_id = _archive_entry(project, entry)
    *parent_keys, key = leaf.path
    (value,) = redact_json({key: text}).values()  # The key can mark the value as a secret.
    with writer.edit_json_file(project, layout.KNOWLEDGE_FILE) as tree:
        parent = tree
        for parent_key in parent_keys:
            parent = parent[parent_key]
        parent[key] = value
    # The id of a leaf is a digest of its value, so earlier corrections must now lead to the copy.
    for old_id, new_id in reader.read_replacements(project).items():
        if new_id == entry.id:
            writer.record_replacement(project, old_id, copy_id)
    corrected_id = entry_ids.compute_content_id(layout.KNOWLEDGE_FILE, leaf._replace(value=value))
    writer.record_replacement(project, copy_id, corrected_id)
    return corrected_id
