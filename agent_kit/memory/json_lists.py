"""Splitting a JSON list of objects without parsing it, so that only its changed part has to be parsed.

A cut is made where `files.encode_json` puts the boundary of two items. In a file with another layout, that text can
be inside an item. The parts are then invalid JSON, so parts that all parse are always correct.
"""

import re

from agent_kit.util import files

BLOCK_BYTES = 64_000
_LIST_START = b"[\n"
_LIST_END = b"\n]\n"
_ITEM_END = b"\n  }"
_SEPARATOR = b",\n"
_BOUNDARY = _ITEM_END + _SEPARATOR + b"  {\n"
_ID_PATTERN = rb'\n    "id": "?([^\n",]+)'
_NEXT_ITEM_OFFSET = len(_ITEM_END + _SEPARATOR)


def split_blocks(data: bytes) -> list[bytes]:
    """Split `data` into JSON lists of about `BLOCK_BYTES`."""
    if not data.startswith(_LIST_START):
        return [data]
    blocks = []
    start = len(_LIST_START)
    while (boundary := data.find(_BOUNDARY, start + BLOCK_BYTES)) >= 0:
        blocks.append(b"".join([_LIST_START, data[start:boundary], _ITEM_END, _LIST_END]))
        start = boundary + _NEXT_ITEM_OFFSET
    return [*blocks, _LIST_START + data[start:]]


def list_item_ids(data: bytes) -> set[bytes]:
    """Return the ids of the items that have the layout of `files.encode_json`."""
    return set(re.findall(_ID_PATTERN, data))


def find_item_start(data: bytes, end: int) -> int:
    """Return the offset of the last item that starts in `data[:end]`, or 0 if that is the first one or unknown."""
    boundary = data.rfind(_BOUNDARY, 0, end) if data.startswith(_LIST_START) else -1
    return boundary + _NEXT_ITEM_OFFSET if boundary >= 0 else 0


def get_tail(data: bytes, item_start: int) -> bytes:
    """Return the items from the offset `item_start` on, as a JSON list."""
    return _LIST_START + data[item_start:]


def replace_tail(data: bytes, item_start: int, tail: bytes) -> bytes:
    """Return `data` with the items of `tail`, a non-empty list, in place of those from `item_start` on."""
    return b"".join([memoryview(data)[:item_start], tail.removeprefix(_LIST_START)])


def append_item(data: bytes, item: object) -> bytes:
    """Return `data`, a valid and non-empty JSON list, with `item` at its end."""
    items = data[: data.rindex(b"]")].rstrip()
    return b"".join([items, _SEPARATOR, files.encode_json([item]).removeprefix(_LIST_START)])
