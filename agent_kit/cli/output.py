"""Print text and JSON. Control characters in stored text are always escaped before they reach a terminal."""

import json
import os
import sys
from collections.abc import Iterable
lazy from typing import Any, Literal

from agent_kit import __version__
from agent_kit.util.text import escape_control_characters
lazy from agent_kit.util.redact import add_redactions, format_redactions, list_redactions

type Style = Literal["bold", "dim", "red", "green", "yellow", "highlight"]

_SGR_CODES: dict[Style, str] = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "highlight": "1;33",
}
# DEL and the C1 control characters, which json.dumps(ensure_ascii=False) leaves unescaped.
_JSON_CONTROL_ESCAPES = {code_point: f"\\u{code_point:04x}" for code_point in range(0x7F, 0xA0)}


class StyledText(str):
    """Text that is already escaped, and may contain ANSI color sequences."""


def style_text(text: str, style: Style) -> StyledText:
    """Escape `text`, and apply `style` if stdout is a terminal and NO_COLOR is unset."""
    escaped_text = escape_control_characters(text)
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return StyledText(escaped_text)
    return StyledText(f"\x1b[{_SGR_CODES[style]}m{escaped_text}\x1b[0m")


def print_line(*parts: str, separator: str = " ") -> None:
    escaped_parts = [part if isinstance(part, StyledText) else escape_control_characters(part) for part in parts]
    print(*escaped_parts, sep=separator, flush=True)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print_line(line)


def print_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def print_version() -> None:
    print_line(f"agent-kit {__version__}")


def print_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=sys.stdout.encoding.lower() != "utf-8")
    if not text.isascii():
        text = text.translate(_JSON_CONTROL_ESCAPES)
    # One write per line, because `schedule --json` is read while it runs.
    print(text + "\n", end="", flush=True)


def print_result(value: Any, text: str | Iterable[str], *, as_json: bool) -> None:
    """Print `value` as JSON if `as_json`; otherwise print `text`, which is one line or several."""
    if as_json:
        print_json(value)
    elif isinstance(text, str):
        print_line(text)
    else:
        print_lines(text)


def print_write_result(value: dict[str, Any], line: str, inputs: dict[str, Any], *, as_json: bool) -> None:
    """Print the result of a command that stored `inputs`, and list what was redacted in them."""
    if as_json:
        print_json(add_redactions(value, inputs))
        return
    print_line(line)
    if redactions := list_redactions(inputs):
        print_line(f"Redacted: {format_redactions(redactions)}.")
