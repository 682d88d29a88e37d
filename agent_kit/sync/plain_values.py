"""Telling an edit of a plain value from an old copy of its file. Unlike an object, a plain value stores no id."""

import json
from collections.abc import Iterable
from difflib import get_close_matches

from agent_kit.memory import json_entries, json_files
from agent_kit.memory.json_entries import JsonEntry, KeyPath
from agent_kit.memory.json_files import CorruptFileError

_MIN_SIMILARITY = 0.6
_MAX_COMPARED_PAIRS = 2_500
_MAX_COMPARED_LENGTH = 199  # from 200 characters on, difflib ignores the frequent ones


def find_reworded_strings(missing_entries: list[JsonEntry], added_entries: list[JsonEntry]) -> list[JsonEntry]:
    """Return `missing_entries` if each is a string that resembles another one of `added_entries` in the same list.

    Otherwise return none: the file was overwritten, so a resemblance is no evidence of an edit.
    """
    if len(missing_entries) * len(added_entries) > _MAX_COMPARED_PAIRS:
        return []
    added_texts: dict[KeyPath, list[str]] = {}
    for entry in filter(_is_listed_string, added_entries):
        added_texts.setdefault(entry.path, []).append(entry.value[:_MAX_COMPARED_LENGTH])
    for entry in missing_entries:
        if not _is_listed_string(entry):
            return []
        texts = added_texts.get(entry.path, [])
        matches = get_close_matches(entry.value[:_MAX_COMPARED_LENGTH], texts, n=1, cutoff=_MIN_SIMILARITY)
        if not matches:
            return []
        texts.remove(matches[0])
    return missing_entries


def _is_listed_string(entry: JsonEntry) -> bool:
    return isinstance(entry.value, str) and not entry.is_leaf


def _list_values(path: str, data: bytes) -> set[tuple[KeyPath, str]]:
    """Return the location and JSON text of each entry in `data`, or none if it does not parse."""
    try:
        tree, _ = json_files.parse_tree(path, data)
    except CorruptFileError:
        return set()
    return {(entry.path, json.dumps(entry.value, sort_keys=True)) for entry in json_entries.walk_tree(tree)}


def _select_plain_values(values: set[tuple[KeyPath, str]]) -> set[tuple[KeyPath, str]]:
    return {(key_path, text) for key_path, text in values if not text.startswith("{")}


def is_edited_old_copy(path: str, committed: bytes, saved: bytes, recent_versions: Iterable[bytes]) -> bool:
    """Return whether `saved` reverts a plain value to one of `recent_versions`, and has nothing written since."""
    saved_values = _list_values(path, saved)
    if not _select_plain_values(saved_values):
        return False
    committed_values = _list_values(path, committed)
    new_values = _select_plain_values(saved_values - committed_values)
    if not new_values or not _select_plain_values(committed_values - saved_values):
        return False
    unchanged_values = saved_values & committed_values
    versions = (_list_values(path, data) for data in recent_versions)
    return any(new_values & values and unchanged_values <= values for values in versions)
