"""Finding the end of a long diary in which the versions of a merge differ, so that the rest need not be parsed."""

from agent_kit.memory import entry_ids, json_files, json_lines, json_lists, layout, reader
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.sync.merge_context import FileVersions, MergeContext


def get_tails(versions: FileVersions, item_start: int) -> FileVersions:
    """Return `versions` without the entries before the offset `item_start`."""
    base, ours, theirs = (json_lists.get_tail(data or b"", item_start) for data in versions[1:])
    return FileVersions(versions.path, base, ours, theirs)


def find_changed_tail(context: MergeContext, versions: FileVersions) -> int:
    """Return the offset of an item of a long list before which a merge changes nothing, or else 0."""
    path, base, ours, theirs = versions
    if not base or not ours or len(ours) <= json_lists.BLOCK_BYTES:
        return 0
    shared_length = min(json_lines.get_common_prefix_length(ours, data) for data in (base, theirs))
    item_start = json_lists.find_item_start(ours, shared_length)
    if not item_start:
        return 0
    try:
        _, our_items, their_items = (
            json_files.parse_json(json_lists.get_tail(data, item_start), path) for data in (base, ours, theirs)
        )
    except CorruptFileError:
        return 0
    their_ids = set(map(entry_ids.get_stored_id, their_items))
    if None in their_ids:  # The id that such an entry gets depends on the whole file.
        return 0
    added_ids = their_ids - set(map(entry_ids.get_stored_id, our_items))
    spellings = (*reader.list_json_spellings(str(value)) for value in added_ids | _list_forgotten_ids(context))
    return 0 if any(ours.find(spelling, 0, item_start) >= 0 for spelling in spellings) else item_start


def _list_forgotten_ids(context: MergeContext) -> set[str]:
    """Return the ids of the forgotten diary entries and sessions."""
    prefixes = (layout.format_entry_tombstone(layout.DIARY_FILE, ""), layout.SESSION_TOMBSTONE_PREFIX)
    return {tombstone.partition("#")[2] for tombstone in context.tombstones if tombstone.startswith(prefixes)}
