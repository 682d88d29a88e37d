"""Strict parsing and serialization of memory's JSON files, which users also edit by hand."""

import json
import math
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from agent_kit.memory.json_entries import JsonEntry
from agent_kit.memory.layout import DIARY_FILE, GOALS_FILE, KNOWLEDGE_FILE, MAX_NESTING_DEPTH
from agent_kit.util import files
from agent_kit.util.errors import KitError

# The key under which `parse_tree` puts the content of a file whose top-level value is a list.
BARE_LIST_KEYS = {DIARY_FILE: "entries", GOALS_FILE: "short_term", KNOWLEDGE_FILE: "facts"}
_CONTAINER_TYPES = (dict, list)
_MAX_BRACKET_COUNT_BYTES = 100_000  # in more data, counting brackets is slower than measuring the depth
_BLANK_BYTES = BOM_UTF8 + b" \t\r\n"


class CorruptFileError(KitError):
    """A memory file has an invalid encoding, syntax, structure or size."""


def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise ValueError on a duplicate key, whose first value would otherwise be lost."""
    result = dict(pairs)
    if len(result) < len(pairs):
        duplicate_key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {duplicate_key!r} appears twice")
    return result


def _parse_finite_float(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number")
    return number


_DECODER = json.JSONDecoder(
    object_pairs_hook=build_unique_dict, parse_float=_parse_finite_float, parse_constant=_parse_finite_float
)


def _reaches_max_depth(value: dict[str, Any] | list[Any]) -> bool:
    containers = [value]
    for _ in range(MAX_NESTING_DEPTH - 1):
        groups = (container.values() if isinstance(container, dict) else container for container in containers)
        containers = [child for group in groups for child in group if isinstance(child, _CONTAINER_TYPES)]
        if not containers:
            return False
    return True


def _create_depth_error(file_name: str) -> CorruptFileError:
    return CorruptFileError(f"{file_name} is nested more than {MAX_NESTING_DEPTH} deep")


def parse_json(data: bytes, file_name: str) -> Any:
    """Parse one JSON value, or raise a CorruptFileError that names `file_name`."""
    try:
        value = _DECODER.decode(data.decode("utf-8-sig"))
    except RecursionError:
        raise _create_depth_error(file_name) from None
    except UnicodeDecodeError:
        raise CorruptFileError(f"{file_name} is not UTF-8") from None
    except ValueError as error:
        raise CorruptFileError(f"{file_name} is not valid JSON: {error}") from None
    may_be_too_deep = len(data) > _MAX_BRACKET_COUNT_BYTES or data.count(b"[") + data.count(b"{") > MAX_NESTING_DEPTH
    if may_be_too_deep and isinstance(value, _CONTAINER_TYPES) and _reaches_max_depth(value):
        raise _create_depth_error(file_name)
    return value


def parse_valid_lines(lines: Iterable[bytes]) -> Iterator[JsonEntry]:
    """Yield an entry with an empty id for each of `lines` that is valid JSON."""
    for line in lines:
        with suppress(CorruptFileError):
            yield JsonEntry("", (), parse_json(line, "a line"))


def _normalize_diary(value: Any) -> Any:
    """Wrap a single diary entry in a list, and reject an object that has no list of entries."""
    if not isinstance(value, dict) or not value:
        return value
    if "content" in map(str.lower, value):
        return [value]
    if not any(isinstance(item, list) for item in value.values()):
        raise CorruptFileError(f'{DIARY_FILE} is neither a list of entries nor {{"entries": [...]}}')
    return value


def parse_tree(file_name: str, data: bytes | None) -> tuple[dict[str, Any], bool]:
    """Return a JSON file as an object, and whether it is stored as a bare list. A missing or blank file is empty."""
    if not data or not data.strip(_BLANK_BYTES):
        return ({BARE_LIST_KEYS[DIARY_FILE]: []}, True) if file_name == DIARY_FILE else ({}, False)
    value = parse_json(data, file_name)
    if file_name == DIARY_FILE:
        value = _normalize_diary(value)
    if isinstance(value, list) and file_name in BARE_LIST_KEYS:
        return {BARE_LIST_KEYS[file_name]: value}, True
    if not isinstance(value, dict):
        raise CorruptFileError(f"{file_name} contains neither an object nor a list of entries")
    return value, False


def serialize_tree(file_name: str, tree: dict[str, Any], *, is_bare_list: bool) -> bytes:
    """Serialize a `tree` from `parse_tree`. A bare list stays one unless `tree` has gained other keys."""
    if is_bare_list and list(tree) == [BARE_LIST_KEYS[file_name]]:
        return files.encode_json(tree[BARE_LIST_KEYS[file_name]])
    return files.encode_json(tree)
