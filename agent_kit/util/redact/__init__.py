"""Replace secrets in text and JSON with `[REDACTED]`.

Memory files are rewritten with the result, so a value is redacted only if its format identifies it, or if both its
context and its rating do. Each detector takes linear time, and compiles its patterns on first use.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_kit.util.redact import commands, formats, named_values, names, private_tags
from agent_kit.util.redact.spans import MARK, Span

__all__ = [
    "MARK",
    "Redaction",
    "add_redactions",
    "format_redactions",
    "list_redactions",
    "redact",
    "redact_json",
    "suspect",
]

_FORMAT_DETECTORS = (
    private_tags.find_private_text,
    formats.find_pem_blocks,
    formats.find_provider_keys,
    formats.find_url_credentials,
    formats.find_bearer_tokens,
)
_DETECTORS = (*_FORMAT_DETECTORS, commands.find_positional_passwords, named_values.find_named_values)
_MAX_LISTED_REDACTIONS = 5
_MAX_CACHED_LENGTH = 100  # JSON keys, IDs and paths are short and repeat in every record


class Redaction(NamedTuple):
    """The description of one redacted secret. It never contains the value."""

    kind: str
    location: str


def redact(text: str) -> str:
    """Return `text` with every secret replaced by `MARK`. The function is idempotent."""
    if len(text) <= _MAX_CACHED_LENGTH and not _has_secret(text):
        return text
    while spans := _find_spans(text):  # a replacement can bring another value into the context of a name
        pieces = []
        position = 0
        for span in spans:
            pieces += [text[position : span.start], MARK]
            position = span.end
        redacted_text = "".join(pieces) + text[position:]
        if len(redacted_text.replace(MARK, "")) >= len(text.replace(MARK, "")):
            break
        text = redacted_text
    return text


def redact_json(value: Any) -> Any:
    """Apply `redact` to every string and key in `value`. A string that is secret under its key is replaced whole."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return type(value)(map(redact_json, value))
    if not isinstance(value, dict):
        return value
    result: dict[Any, Any] = {}
    for key, item in value.items():
        redacted_key = redact_json(key)
        redacted_item = redact_json(item)
        if _get_member_kind(key, item) or _get_member_kind(redacted_key, redacted_item):
            redacted_item = MARK
        unique_key = redacted_key
        suffix = len(result)
        while unique_key != key and (unique_key in result or unique_key in value):
            suffix += 1
            unique_key = f"{redacted_key} ({suffix})"
        result[unique_key] = redacted_item
    return result


def list_redactions(value: Any, location: str = "") -> list[Redaction]:
    """Describe what `redact_json` replaces in `value`. Locations are key paths under `location`, with line numbers."""
    if isinstance(value, str):
        return list(_describe_spans(value, location))
    redactions = []
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            redactions += list_redactions(item, f"{location}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            item_location = f"{location}.{redact(str(key))}".removeprefix(".")
            redactions += list_redactions(key, item_location)
            if kind := _get_member_kind(key, item):
                redactions.append(Redaction(kind, item_location))
            else:
                redactions += list_redactions(item, item_location)
    return redactions


def format_redactions(redactions: list[Redaction]) -> str:
    """Return a phrase such as `password (notes.md, line 3), token (summary)`."""
    phrases = [f"{kind} ({location})" for kind, location in redactions[:_MAX_LISTED_REDACTIONS]]
    if len(redactions) > _MAX_LISTED_REDACTIONS:
        phrases.append(f"and {len(redactions) - _MAX_LISTED_REDACTIONS} more")
    return ", ".join(phrases)


def add_redactions(result: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """Return a command's JSON `result`, with a `redactions` key if its `inputs` contain secrets."""
    redactions = [redaction._asdict() for redaction in list_redactions(inputs)]
    return result | {"redactions": redactions} if redactions else result


def may_need_redaction(data: bytes) -> bool:
    """Check raw UTF-8 text or JSON quickly. False guarantees that `redact` and `redact_json` would change nothing."""
    text = data.decode(errors="replace")
    if "\0" in text or _may_contain_secret(text):
        return True
    if "\\u" not in text and "\\/" not in text:
        return False
    unescaped = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "replace")
    return _may_contain_secret(unescaped.replace("\\/", "/"))


def _may_contain_secret(text: str) -> bool:
    if "PRIVATE KEY" in text or re.search(private_tags.TAG, text):
        return True
    spellings = {text, re.sub(r"\\[bfnrt]", " ", text)}
    if any(map(names.has_name, spellings)) or commands.find_anchors(text):
        return True
    return any(any(detector(text)) for detector in _FORMAT_DETECTORS)


def _get_member_kind(key: object, value: object) -> str | None:
    return named_values.get_secret_kind(key, value) if isinstance(key, str) and isinstance(value, str) else None


@functools.lru_cache(maxsize=4096)
def _has_secret(text: str) -> bool:
    return bool(_find_spans(text))


def _find_spans(text: str) -> list[Span]:
    """Return the secrets in `text` in order, with overlapping spans merged."""
    spans = [span for detector in _DETECTORS for span in detector(text)]
    spans.sort(key=lambda span: span.start)
    merged: list[Span] = []
    for span in spans:
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _describe_spans(text: str, location: str) -> Iterator[Redaction]:
    is_multiline = "\n" in text
    line_number = 1
    position = 0
    for span in _find_spans(text):
        line_number += text.count("\n", position, span.start)
        position = span.start
        yield Redaction(span.kind, f"{location}, line {line_number}" if is_multiline else location)
