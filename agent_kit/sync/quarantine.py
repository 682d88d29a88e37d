"""Removing forgotten entries from quarantined files, which are usually not valid JSON and so are edited as text."""

import json
import re
from collections.abc import Iterable

_REFERENCE = re.compile(r'"(id|session)"\s*:\s*"?([^\s",}]+)')
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_TOKEN = re.compile(_STRING + r"|[{}]")
_SEPARATOR = re.compile(r"\s*,")
_MIN_UNQUOTED_LENGTH = 12  # A shorter text is removed only as a whole JSON string: it may be part of other words.


def _list_object_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans of the innermost objects around each `id` key. An unclosed one ends where the next begins."""
    spans = []
    open_offsets: list[int] = []
    entry_start = None
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            open_offsets.append(token.start())
        elif token[0] == "}" and open_offsets:
            if (start := open_offsets.pop()) == entry_start:
                spans.append((start, token.end()))
                entry_start = None
        elif token[0] == '"id"' and open_offsets and open_offsets[-1] != entry_start:
            start = open_offsets[-1]
            is_nested = entry_start is not None and text[entry_start:start].rstrip().endswith(":")
            if entry_start is not None and not is_nested:
                spans.append((entry_start, start))
            if not is_nested:
                entry_start = start
    if entry_start is not None:
        spans.append((entry_start, len(text)))
    return spans


def remove_entries(text: str, file_name: str, tombstones: Iterable[str]) -> str:
    """Remove the objects that `tombstones` name from `text`, whose `file_name` starts with that of its original."""
    references = set()
    for tombstone in tombstones:
        path, _, identifier = tombstone.partition("#")
        if path == "session":
            references.add(("session", identifier))
        elif file_name.startswith(path.rpartition("/")[2] + "."):
            references.add(("id", identifier))
    if references.isdisjoint(_REFERENCE.findall(text)):
        return text
    parts = []
    offset = 0
    for start, end in _list_object_spans(text):
        if start >= offset and not references.isdisjoint(_REFERENCE.findall(text, start, end)):
            parts.append(text[offset:start])
            separator = _SEPARATOR.match(text, end)
            offset = separator.end() if separator else end
    return "".join(parts) + text[offset:]


def remove_texts(text: str, forgotten_texts: Iterable[str]) -> str:
    """Remove each of `forgotten_texts`, raw or JSON-escaped. This covers entries that have no stored id."""
    for forgotten_text in forgotten_texts:
        escaped = (json.dumps(forgotten_text, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True))
        for spelling in (*escaped, forgotten_text):
            if len(forgotten_text) >= _MIN_UNQUOTED_LENGTH:
                text = text.replace(spelling, "")
            else:
                text = text.replace(f'"{spelling}"', '""')
    return text
