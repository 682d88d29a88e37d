"""Conversion between a JSON tree of any shape and a flat list of entries.

Every list item is an entry, and so is every scalar outside a list (a leaf).
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from agent_kit.util.hashing import compute_digest

type KeyPath = tuple[str, ...]

CONFLICT_SUFFIX_PATTERN = r" \(conflict(?: [0-9a-f]+)?\)"
EDITS_FIELD = "_edits"
TEXT_FIELDS = ("description", "content", "goal", "text", "fact", "summary")
TIME_FIELDS = ("timestamp", "datetime", "created_at", "date", "time")
_CONFLICT_DIGEST_LENGTH = 6
_UNSET = sentinel("_UNSET")  # reserves the position of a leaf's key in `build_tree`


class JsonEntry(NamedTuple):
    """A value in a JSON or JSON Lines file, with its id and location."""

    id: str
    path: KeyPath  # of the containing list, or of the leaf itself
    value: Any
    is_leaf: bool = False

    @property
    def key(self) -> str:
        """The identity that survives an edit of the value: the id, or the path of a leaf."""
        return "\0" + json.dumps(self.path) if self.is_leaf else self.id


type EntryIndex = dict[str, JsonEntry]


def index_entries(entries: Iterable[JsonEntry]) -> EntryIndex:
    """Return `entries` by `JsonEntry.key`."""
    return {entry.key: entry for entry in entries}


def format_conflict_key(key: str, value: Any) -> str:
    """Return the key that stores `value` when `key` already has a different value."""
    return f"{key} (conflict {compute_digest(value, _CONFLICT_DIGEST_LENGTH)})"


def strip_conflict_suffixes(path: KeyPath) -> KeyPath:
    """Return `path` without the suffixes that conflicts added to its keys."""
    return tuple(re.sub(CONFLICT_SUFFIX_PATTERN + "$", "", key) if key.endswith(")") else key for key in path)


def walk_tree(tree: Mapping[str, Any], parent_path: KeyPath = ()) -> Iterator[JsonEntry]:
    """Yield the entries of `tree` in file order, with empty ids."""
    for key, value in tree.items():
        path = (*parent_path, key)
        if isinstance(value, dict):
            yield from walk_tree(value, path)
        elif isinstance(value, list):
            for item in value:
                yield JsonEntry("", path, item)
        else:
            yield JsonEntry("", path, value, is_leaf=True)


def _copy_structure(node: Any) -> Any:
    """Copy `node` with every list empty and every leaf unset."""
    if isinstance(node, dict):
        return {key: _copy_structure(value) for key, value in node.items()}
    return [] if isinstance(node, list) else _UNSET


def _ensure_container(node: dict[str, Any], key: str, container_type: type) -> Any:
    """Return the container at `key`, creating it if needed. If `key` has another type, use a conflict key."""
    while node.get(key, _UNSET) is not _UNSET and not isinstance(node[key], container_type):
        key += " (conflict)"
    if node.get(key, _UNSET) is _UNSET:
        node[key] = container_type()
    return node[key]


def _insert_entry(tree: dict[str, Any], entry: JsonEntry) -> None:
    node = tree
    for parent_key in entry.path[:-1]:
        node = _ensure_container(node, parent_key, dict)
    key = entry.path[-1]
    if not entry.is_leaf:
        _ensure_container(node, key, list).append(entry.value)
    elif node.get(key, _UNSET) in (_UNSET, entry.value):
        node[key] = entry.value
    else:
        node[format_conflict_key(key, entry.value)] = entry.value


def _remove_unset_keys(node: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _remove_unset_keys(value) if isinstance(value, dict) else value
        for key, value in node.items()
        if value is not _UNSET
    }


def build_tree(template: Mapping[str, Any], entries: Iterable[JsonEntry]) -> dict[str, Any]:
    """Return a tree of `entries` with the key order of `template`. Values of conflicting types are both kept."""
    tree = _copy_structure(template)
    for entry in sorted(entries, key=lambda entry: not entry.is_leaf):
        _insert_entry(tree, entry)
    return _remove_unset_keys(tree)
