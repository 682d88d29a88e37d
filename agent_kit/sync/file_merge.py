"""Merging the versions of one file, after a hand edit or a fetch. The result is valid and redacted."""

from typing import Any

from agent_kit.memory import entry_ids, json_entries, json_files, json_lists, layout, working_memory
from agent_kit.memory.json_entries import EntryIndex
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.memory.working_memory import Sections
from agent_kit.sync import diary_tail, entry_merge, json_lines_merge, text_merge, working_memory_merge
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.util import files, markdown
from agent_kit.util.redact import redact, redact_json

_MERGEABLE_TEXT_SUFFIXES = (".md", ".txt", ".jsonl")


def merge_file(context: MergeContext, versions: FileVersions) -> bytes | None:
    """Return the merged content. If `versions.theirs` is corrupt, quarantine it and return `versions.ours`."""
    try:
        if not layout.is_entry_file(versions.path):
            return _merge_text_file(context, versions)
        if versions.path.endswith(".jsonl"):
            return json_lines_merge.merge_json_lines(context, versions)
        if versions.path == layout.DIARY_FILE:
            return _merge_diary(context, versions)
        return _merge_json_file(context, versions)
    except CorruptFileError as error:
        context.quarantine_content(versions.path, versions.theirs, error)
        return versions.ours


def _redact_list_item(item: Any, committed: EntryIndex) -> Any:
    committed_entry = committed.get(entry_ids.get_stored_id(item) or "")
    return item if committed_entry and committed_entry.value == item else redact_json(item)


def _redact_tree(tree: dict[str, Any], committed: EntryIndex) -> dict[str, Any]:
    """Return `tree` without secrets. Entries that are already `committed` are not scanned again."""
    result: dict[str, Any] = {}
    for key, value in tree.items():
        redacted_value: Any
        if isinstance(value, dict):
            redacted_value = _redact_tree(value, committed)
        elif isinstance(value, list):
            redacted_value = [_redact_list_item(item, committed) for item in value]
        else:
            (redacted_value,) = redact_json({key: value}).values()  # The key can mark the value as a secret.
        redacted_key = redact(key)
        if redacted_key in result:
            redacted_key = json_entries.format_conflict_key(redacted_key, redacted_value)
        result[redacted_key] = redacted_value
    return result


def _index_tree(path: str, tree: dict[str, Any], committed: EntryIndex | None = None) -> EntryIndex:
    return json_entries.index_entries(entry_ids.assign_ids(path, json_entries.walk_tree(tree), committed))


def _index_base(versions: FileVersions) -> EntryIndex:
    try:
        tree, _ = json_files.parse_tree(versions.path, versions.base)
    except CorruptFileError:  # The base may be a commit that was pushed without agent-kit.
        return {}
    return _index_tree(versions.path, tree)


def _merge_json_file(context: MergeContext, versions: FileVersions) -> bytes:
    path = versions.path
    our_tree, is_our_bare_list = json_files.parse_tree(path, versions.ours)
    our_entries = _index_tree(path, our_tree)
    base_entries = our_entries if versions.is_one_sided else _index_base(versions)
    unredacted_tree, is_their_bare_list = json_files.parse_tree(path, versions.theirs)
    their_tree = _redact_tree(unredacted_tree, our_entries)
    if their_tree != unredacted_tree:
        context.redacted_paths.add(path)
    their_entries = _index_tree(path, their_tree, our_entries)

    entries = list(entry_merge.merge_entries(context, versions, base_entries, our_entries, their_entries).values())
    if path == layout.DIARY_FILE and our_entries.keys() - their_entries.keys():
        entries.sort(key=entry_merge.get_sort_time)

    is_theirs_blank = not versions.theirs.strip()
    template = their_tree if versions.is_one_sided and not is_theirs_blank else our_tree | their_tree
    merged_tree = json_entries.build_tree(template, entries)
    if merged_tree == unredacted_tree and not is_theirs_blank and b"\\u" not in versions.theirs:
        return versions.theirs  # keeps the user's formatting
    is_bare_list = is_our_bare_list if is_theirs_blank else is_their_bare_list
    return json_files.serialize_tree(path, merged_tree, is_bare_list=is_bare_list)


def _merge_diary(context: MergeContext, versions: FileVersions) -> bytes:
    """Merge only the entries after those that all versions share, where that gives the same entries."""
    if item_start := diary_tail.find_changed_tail(context, versions):
        merged_tail = _merge_json_file(context, diary_tail.get_tails(versions, item_start))
        if merged_tail != files.encode_json([]):
            return json_lists.replace_tail(versions.theirs, item_start, merged_tail)
    return _merge_json_file(context, versions)


def _merge_diverged_sections(context: MergeContext, versions: FileVersions, theirs: Sections) -> Sections:
    path = versions.path
    base = working_memory.parse_sections(versions.base, path)
    ours = working_memory.parse_sections(versions.ours, path)
    if path == layout.WORKING_MEMORY_FILE:
        merged, has_conflict = working_memory_merge.merge_versions(base, ours, theirs)
    else:
        merged, has_conflict = text_merge.merge_sections(base, ours, theirs)
    if has_conflict:
        context.warnings[path] = f"A line of {path} was changed on two machines. Both versions are kept."
    return merged


def _finalize_working_memory(context: MergeContext, versions: FileVersions, merged: Sections) -> Sections:
    """Remove the forgotten entries from `merged`, and update its revision."""
    merged = working_memory.remove_entries(merged, lambda entry: context.is_entry_forgotten(versions.path, entry))
    if versions.ours is None:
        return merged
    ours = working_memory.parse_sections(versions.ours)
    return working_memory_merge.update_revision(ours, merged, concurrent=context.is_remote)


def _merge_text_file(context: MergeContext, versions: FileVersions) -> bytes | None:
    path = versions.path
    text = working_memory.decode_text(versions.theirs, path)
    redacted_text = text if path.startswith(layout.SESSIONS_PREFIX) else redact(text)  # Archives are redacted by turn.
    if redacted_text != text:
        context.redacted_paths.add(path)
    if context.is_remote and layout.is_index_file(path):
        redacted_text = markdown.escape_imports(markdown.remove_invisible_characters(redacted_text))
    their_sections = working_memory.split_sections(redacted_text)
    merged = their_sections
    if versions.ours is not None and not versions.is_one_sided:
        if not path.endswith(_MERGEABLE_TEXT_SUFFIXES):
            context.quarantine_content(
                path, versions.theirs, f"{path} was changed on two machines and cannot be merged"
            )
            return versions.ours
        merged = _merge_diverged_sections(context, versions, their_sections)
    if path == layout.WORKING_MEMORY_FILE:
        merged = _finalize_working_memory(context, versions, merged)
    if redacted_text == text and merged == their_sections:
        return versions.theirs
    return working_memory.serialize_sections(merged.values(), versions.theirs).encode()
