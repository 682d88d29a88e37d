"""Entry ids. An entry that was written by hand without one gets an id that is the same on every machine."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from agent_kit.memory.json_entries import (
    EDITS_FIELD,
    TEXT_FIELDS,
    TIME_FIELDS,
    EntryIndex,
    JsonEntry,
    strip_conflict_suffixes,
)
from agent_kit.memory.layout import ENTRY_KINDS, KNOWLEDGE_FILE
from agent_kit.util.hashing import compute_digest

_IDENTIFYING_FIELDS = {*TEXT_FIELDS, *TIME_FIELDS, "title"}

type _EntriesByText = dict[str, list[JsonEntry]]


def get_id_prefix(file_name: str) -> str:
    """Return the prefix of the ids in `file_name`, such as `k-` for knowledge."""
    return ENTRY_KINDS.get(file_name, "x")[0] + "-"


def get_stored_id(value: Any) -> str | None:
    """Return the `id` field of `value` as a string, or None if it has no usable one."""
    stored_id = value.get("id") if isinstance(value, dict) else None
    return str(stored_id) if isinstance(stored_id, str | int) and stored_id != "" else None


def _get_identifying_fields(value: Any) -> dict[str, Any]:
    """Return the text and time fields, which identify an entry whose other fields changed; none if it has no text."""
    if not isinstance(value, dict):
        return {}
    fields = {key: item for key, item in value.items() if key.lower() in _IDENTIFYING_FIELDS}
    has_text = any(key in TEXT_FIELDS and item for key, item in fields.items())
    return fields if has_text else {}


def compute_content_id(file_name: str, entry: JsonEntry) -> str:
    """Derive an id from the content of `entry`. Tombstones store these ids, so the derivation must not change."""
    fields = _get_identifying_fields(entry.value)
    if entry.is_leaf:
        path = entry.path
    elif fields and file_name != KNOWLEDGE_FILE:
        path = ()  # A goal keeps its id when it moves to another list.
    else:
        path = strip_conflict_suffixes(entry.path)
    return get_id_prefix(file_name) + compute_digest([path, fields or entry.value])


def replace_id(entry: JsonEntry, new_id: str) -> JsonEntry:
    """Return `entry` with `new_id`. An object stores it as its first field, and its previous id as `former_id`."""
    if not isinstance(entry.value, dict):
        return entry._replace(id=new_id)
    id_fields = {"id": new_id}
    if entry.value.get("id") not in (None, ""):
        id_fields["former_id"] = entry.value["id"]
    other_fields = {key: item for key, item in entry.value.items() if key != "id"}
    return entry._replace(id=new_id, value=id_fields | other_fields)


def _compute_text_key(fields: dict[str, Any]) -> str:
    return str([item for key, item in fields.items() if key.lower() in TEXT_FIELDS])


def _find_id_owners(entries: list[tuple[str | None, JsonEntry]], committed: Mapping[str, JsonEntry]) -> EntryIndex:
    """Return the entry that keeps each stored id: the one equal to the `committed` entry, or else the first."""
    owners: EntryIndex = {}
    for stored_id, entry in entries:
        if not stored_id:
            continue
        if stored_id not in owners or (stored_id in committed and committed[stored_id].value == entry.value):
            owners[stored_id] = entry
    return owners


def _group_missing_entries(committed: Mapping[str, JsonEntry], owners: EntryIndex) -> _EntriesByText:
    """Group the `committed` entries whose ids no longer occur in the file by their text."""
    missing_entries: _EntriesByText = {}
    for entry in committed.values():
        if entry.id not in owners and (fields := _get_identifying_fields(entry.value)):
            missing_entries.setdefault(_compute_text_key(fields), []).append(entry)
    return missing_entries


def _pop_original(value: Any, missing_entries: _EntriesByText) -> JsonEntry | None:
    """Remove and return the missing entry of which `value` is a rewrite without the id."""
    if not missing_entries or get_stored_id(value):
        return None
    fields = _get_identifying_fields(value)
    if not fields:
        return None
    same_text_entries = missing_entries.get(_compute_text_key(fields), [])
    for index, entry in enumerate(same_text_entries):
        if fields.items() <= entry.value.items():
            return same_text_entries.pop(index)
    return None


def _restore_original_fields(entry: JsonEntry, original: JsonEntry) -> JsonEntry:
    original_fields = {key: item for key, item in original.value.items() if key != EDITS_FIELD}
    return JsonEntry(original.id, entry.path, original_fields | entry.value | {"id": original.value["id"]})


def _choose_unused_id(content_id: str, owners: EntryIndex, duplicate_counts: Counter[str]) -> str:
    """Return `content_id`, with a numeric suffix if an entry with the same content already has it."""
    new_id = content_id
    while new_id in owners:
        duplicate_counts[content_id] += 1
        new_id = f"{content_id}-{duplicate_counts[content_id] + 1}"
    return new_id


def assign_ids(
    file_name: str, entries: Iterable[JsonEntry], committed: Mapping[str, JsonEntry] | None = None
) -> list[JsonEntry]:
    """Return `entries` with ids. One with no stored id, or with the id of another entry, gets a content id.

    An entry that repeats the text and time of a missing `committed` entry gets that entry's id instead.
    """
    committed = committed or {}
    entries_with_ids = [(get_stored_id(entry.value), entry) for entry in entries]
    owners = _find_id_owners(entries_with_ids, committed)
    missing_entries = _group_missing_entries(committed, owners)
    duplicate_counts = Counter[str]()
    result = []
    for stored_id, entry in entries_with_ids:
        if stored_id and (owners[stored_id] is entry or owners[stored_id] == entry):
            result.append(JsonEntry(stored_id, entry.path, entry.value))
            continue
        original = _pop_original(entry.value, missing_entries)
        if original and original.id not in owners:
            identified_entry = _restore_original_fields(entry, original)
        else:
            new_id = _choose_unused_id(compute_content_id(file_name, entry), owners, duplicate_counts)
            identified_entry = replace_id(entry, new_id)
        owners[identified_entry.id] = entry
        result.append(identified_entry)
    return result
