"""Merging entries field by field, so that neither a sync nor a stale write loses one.

An edited entry lists in `_edits` a marker for each field value that it has overwritten. Of two values, the one whose
entry has a marker for the other is newer. If neither has, both are kept.
"""

import json
import re
from collections import Counter
from typing import Any

from agent_kit.memory import entry_ids, json_entries, layout, reader
from agent_kit.memory.json_entries import EDITS_FIELD, EntryIndex, JsonEntry
from agent_kit.sync import plain_values
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.util import clock
from agent_kit.util.hashing import compute_digest
from agent_kit.util.text import format_count, truncate_line

type _Fields = dict[str, Any]

# The path of an entry's list is merged as a field, so completing a goal and editing it on another machine keeps both.
_LIST_FIELD = "(list)"
_CONFLICT_FREE_FIELDS = (_LIST_FIELD, "completed_at")  # the losing value of these is discarded
_ABSENT = {"(absent)": True}  # the value of a missing field; stored markers contain its digest
_MARKER_DIGEST_LENGTH = 8
_MAX_REPORTED_IDS = 3
_MAX_REPORTED_DATE_LENGTH = 40


def _get_fields(entry: JsonEntry) -> _Fields:
    fields = {name: value for name, value in entry.value.items() if name != EDITS_FIELD}
    fields[_LIST_FIELD] = json_entries.strip_conflict_suffixes(entry.path)
    return fields


def _get_markers(entry: JsonEntry) -> Counter[str]:
    markers = entry.value.get(EDITS_FIELD)
    return Counter(map(str, markers)) if isinstance(markers, list) else Counter()


def _compute_marker(field_name: str, fields: _Fields) -> str:
    return f"{field_name}:{compute_digest(fields.get(field_name, _ABSENT), _MARKER_DIGEST_LENGTH)}"


def _list_differing_fields(first: _Fields, second: _Fields) -> list[str]:
    return [name for name in first | second if first.get(name, _ABSENT) != second.get(name, _ABSENT)]


def _build_entry(entry_id: str, fields: _Fields, markers: Counter[str]) -> JsonEntry:
    value = {name: item for name, item in fields.items() if name != _LIST_FIELD and item is not _ABSENT}
    if markers:
        value[EDITS_FIELD] = sorted(markers.elements())
    return JsonEntry(entry_id, fields[_LIST_FIELD], value)


def _mark_hand_edits(base: JsonEntry, entry: JsonEntry) -> JsonEntry:
    """Add markers for the fields of `entry` that differ from `base`, except those that `base` changed more recently."""
    base_fields = _get_fields(base)
    base_markers = _get_markers(base)
    fields = _get_fields(entry)
    markers = _get_markers(entry)
    stale_fields = {marker.rpartition(":")[0] for marker in base_markers - markers}
    edited_fields = [name for name in _list_differing_fields(base_fields, fields) if name not in stale_fields]
    recorded_markers = markers - base_markers
    edit_markers = [_compute_marker(name, base_fields) for name in edited_fields]
    new_markers = Counter(marker for marker in edit_markers if marker not in recorded_markers)
    return _build_entry(entry.id, fields, markers + new_markers)


def _is_id_collision(base: JsonEntry | None, ours: JsonEntry, theirs: JsonEntry) -> bool:
    """Return whether `ours` and `theirs` are different entries with one id, as happens with hand-numbered ids."""
    if reader.get_entry_text(ours.value) == reader.get_entry_text(theirs.value):
        return False
    our_markers = _get_markers(ours)
    their_markers = _get_markers(theirs)
    if base is None:
        return not our_markers and not their_markers
    their_fields = _get_fields(theirs)
    is_stale_copy = any(_compute_marker(name, their_fields) in our_markers for name in theirs.value)
    has_other_time = reader.get_entry_time(ours.value) != reader.get_entry_time(theirs.value)
    return not is_stale_copy and our_markers >= their_markers and has_other_time


def _rank_value(value: Any) -> tuple[bool, bool, str]:
    """Return a sort key that is the same on every machine: a value wins over none, and completed over open."""
    is_completed = value in (("completed",), "completed")  # as the list path or the status of a goal
    return value is not _ABSENT, is_completed, json.dumps(value, sort_keys=True)


def _sort_by_rank(ours: JsonEntry, theirs: JsonEntry) -> list[JsonEntry]:
    return sorted((ours, theirs), key=lambda entry: _rank_value(entry.value))


def _merge_objects(base: JsonEntry | None, ours: JsonEntry, theirs: JsonEntry) -> JsonEntry:
    if base is not None and isinstance(base.value, dict):
        theirs = _mark_hand_edits(base, theirs)
    our_fields = _get_fields(ours)
    their_fields = _get_fields(theirs)
    our_markers = _get_markers(ours)
    their_markers = _get_markers(theirs)
    merged_fields = their_fields | our_fields
    merged_markers = our_markers | their_markers
    for name in _list_differing_fields(our_fields, their_fields):
        is_ours_newer = _compute_marker(name, their_fields) in our_markers - their_markers
        is_theirs_newer = _compute_marker(name, our_fields) in their_markers - our_markers
        if is_ours_newer != is_theirs_newer:
            newer_fields = our_fields if is_ours_newer else their_fields
            merged_fields[name] = newer_fields.get(name, _ABSENT)
            continue
        loser, winner = sorted((our_fields, their_fields), key=lambda fields: _rank_value(fields.get(name, _ABSENT)))
        merged_fields[name] = winner[name]
        merged_markers[_compute_marker(name, loser)] += 1
        if name in loser and name not in _CONFLICT_FREE_FIELDS:
            merged_fields[json_entries.format_conflict_key(name, loser[name])] = loser[name]
    return _build_entry(ours.id, merged_fields, merged_markers)


def _merge_leaves(
    base: JsonEntry | None, ours: JsonEntry, theirs: JsonEntry, *, is_theirs_current: bool
) -> list[JsonEntry]:
    """Return the changed value, or both values if both changed or `theirs` may be stale."""
    if base == theirs:
        return [ours]
    if base == ours and is_theirs_current:
        return [theirs]
    loser, winner = (ours, theirs) if base == ours else _sort_by_rank(ours, theirs)
    conflict_key = json_entries.format_conflict_key(loser.path[-1], loser.value)
    return [winner, loser._replace(path=(*loser.path[:-1], conflict_key))]


def _merge_versions(
    path: str, base: JsonEntry | None, ours: JsonEntry, theirs: JsonEntry, *, is_theirs_current: bool
) -> list[JsonEntry]:
    """Merge two unequal entries that have the same key into one entry, or into two with different keys."""
    is_our_object = isinstance(ours.value, dict)
    is_their_object = isinstance(theirs.value, dict)
    if is_our_object and is_their_object:
        if not _is_id_collision(base, ours, theirs):
            return [_merge_objects(base, ours, theirs)]
        id_owner, renamed = (ours, theirs) if base else _sort_by_rank(ours, theirs)
        return [id_owner, entry_ids.replace_id(renamed, entry_ids.compute_content_id(path, renamed))]
    if is_our_object:  # A goal stored as a string becomes an object when it is completed.
        return [ours]
    if is_their_object or not ours.is_leaf:
        return [theirs]
    return _merge_leaves(base, ours, theirs, is_theirs_current=is_theirs_current)


def _list_intentional_removals(context: MergeContext, path: str, base: EntryIndex, side: EntryIndex) -> set[str]:
    """Return the keys that `side` lacks because it moved or reworded a string, or resolved a conflict."""
    added_entries = [entry for key, entry in side.items() if key not in base]
    added_strings = {entry.value for entry in added_entries if isinstance(entry.value, str)}

    def is_intentional(entry: JsonEntry) -> bool:
        if isinstance(entry.value, str) and entry.value in added_strings:
            return True
        return entry.is_leaf and bool(re.search(json_entries.CONFLICT_SUFFIX_PATTERN + "$", entry.path[-1]))

    missing_entries = [entry for key, entry in base.items() if key not in side]
    removed_keys = {entry.key for entry in missing_entries if is_intentional(entry)}
    if path in context.stale_paths:
        return removed_keys
    unexplained_entries = [
        entry
        for entry in missing_entries
        if entry.key not in removed_keys and not context.is_entry_forgotten(path, entry)
    ]
    reworded_entries = plain_values.find_reworded_strings(unexplained_entries, added_entries)
    if reworded_entries and not context.is_remote:
        context.save_earlier_wording(path, [entry.value for entry in reworded_entries])
    return removed_keys | {entry.key for entry in reworded_entries}


def _promote_leaves(*sides: EntryIndex) -> tuple[EntryIndex, ...]:
    """Treat a scalar as a list item on every side if one side has made it an item of a longer list."""
    leaf_ids = {entry.id for side in sides for entry in side.values() if entry.is_leaf}
    listed_ids = {entry_id for entry_id in leaf_ids if any(entry_id in side for side in sides)}
    if not listed_ids:
        return sides
    list_paths = {entry.path for side in sides for entry in side.values() if entry.id not in leaf_ids}

    def promote_leaf(entry: JsonEntry) -> JsonEntry:
        return entry._replace(is_leaf=False) if entry.id in listed_ids and entry.path in list_paths else entry

    return tuple(json_entries.index_entries(map(promote_leaf, side.values())) for side in sides)


def _merge_indexes(
    context: MergeContext, path: str, base: EntryIndex, ours: EntryIndex, theirs: EntryIndex
) -> EntryIndex:
    is_forgotten = context.is_entry_forgotten
    removed_keys = {
        key for key in _list_intentional_removals(context, path, base, theirs) if ours.get(key) == base[key]
    }
    removed_keys |= {
        key for key in _list_intentional_removals(context, path, base, ours) if theirs.get(key) == base[key]
    }

    def is_subset_of_theirs(side: EntryIndex) -> bool:
        return all(key in theirs or key in removed_keys or is_forgotten(path, entry) for key, entry in side.items())

    # A file that lacks entries was overwritten, so its scalars may be old values rather than edits.
    is_theirs_current = is_subset_of_theirs(base) and path not in context.stale_paths
    ordered_keys = theirs if is_subset_of_theirs(ours) else ours | theirs
    merged: EntryIndex = {}
    for key in ordered_keys:
        if key in removed_keys:
            continue
        entries = [entry for entry in (ours.get(key), theirs.get(key)) if entry and not is_forgotten(path, entry)]
        if len(entries) > 1 and ours[key] != theirs[key]:
            entries = _merge_versions(path, base.get(key), ours[key], theirs[key], is_theirs_current=is_theirs_current)
        for entry in entries:
            merged[entry.key] = entry
    return merged


def _warn_about_ambiguous_date(context: MergeContext, path: str, added_entries: list[JsonEntry]) -> None:
    for entry in added_entries:
        timestamp = reader.get_entry_time(entry.value)
        if timestamp and not clock.parse_timestamp(timestamp):
            context.warnings[f"{path} date"] = (
                f"{path} has an ambiguous date, {truncate_line(timestamp, _MAX_REPORTED_DATE_LENGTH)!r}, "
                "so its entry sorts as the oldest. Write the year first, as in 2027-01-31."
            )
            return


def _warn_about_forgotten_entries(context: MergeContext, path: str, added_entries: list[JsonEntry]) -> None:
    forgotten_count = sum(context.is_entry_forgotten(path, entry) for entry in added_entries)
    if forgotten_count:
        context.warnings[f"{path} forgotten"] = (
            f"Removed {format_count(forgotten_count, 'forgotten item')} that reappeared in {path}. "
            "To restore one, add it with `agent-kit remember` or `agent-kit goal add`."
        )


def _warn_about_restored_entries(context: MergeContext, path: str, restored_ids: list[str]) -> None:
    if not restored_ids:
        return
    id_list = ", ".join(restored_ids[:_MAX_REPORTED_IDS])
    if len(restored_ids) > _MAX_REPORTED_IDS:
        id_list += ", …"
    context.warnings[path] = (
        f"{format_count(len(restored_ids), 'item')} missing from {path}: restored from history. "
        f"To delete one, use `agent-kit forget ID`: {id_list}"
    )


def merge_entries(
    context: MergeContext, versions: FileVersions, base: EntryIndex, ours: EntryIndex, theirs: EntryIndex
) -> EntryIndex:
    """Return every entry of `ours` and `theirs` except the forgotten ones, and record warnings in `context`."""
    path = versions.path
    base, ours, theirs = _promote_leaves(base, ours, theirs)
    merged = _merge_indexes(context, path, base, ours, theirs)
    added_entries = [entry for key, entry in theirs.items() if key not in ours]
    if path in layout.ENTRY_KINDS:
        _warn_about_ambiguous_date(context, path, added_entries)
    if versions.is_one_sided:
        _warn_about_forgotten_entries(context, path, added_entries)
    restored_ids = [entry.id for key, entry in base.items() if key in merged and key not in theirs]
    _warn_about_restored_entries(context, path, restored_ids)
    return merged


def get_sort_time(entry: JsonEntry) -> float:
    """Return the timestamp of `entry` in epoch seconds, for ordering a merged diary or log."""
    return clock.parse_epoch_seconds(reader.get_entry_time(entry.value))
