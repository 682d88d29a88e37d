"""Formatting text for display."""

import re
lazy import unicodedata

_CONTROL_CHARACTER_PATTERN = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_SCAN_FACTOR = 4  # `truncate_line` reads this many times `max_length`, so its cost does not depend on the input


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters as visible escapes, so that it cannot control a terminal."""
    if text.isprintable():  # avoids compiling the pattern
        return text
    return re.sub(_CONTROL_CHARACTER_PATTERN, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def truncate_line(text: str, max_length: int) -> str:
    """Collapse the whitespace in `text`, and truncate it with an ellipsis to `max_length` characters."""
    scan_length = max_length * _SCAN_FACTOR
    line = " ".join(text[:scan_length].split())
    if len(line) <= max_length and len(text) <= scan_length:
        return line
    return line[: max_length - 1] + "…"


def normalize_sentence(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, character width, spacing or a final period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。")


def format_count(count: int, noun: str) -> str:
    """Return a phrase such as `1 file` or `1,200 files`."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def indent_lines(text: str, prefix: str = "    ") -> str:
    """Return `text` with `prefix` before every line, including blank ones."""
    return "\n".join(prefix + line for line in text.splitlines())
