"""The terminal input and output that the screens of the interactive `review` share."""

import os
import shutil
import subprocess
import sys
import termios
import tty
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from importlib import import_module

from rich.console import Console, RenderableType

from agent_kit.cli.review_screen import render_text

_END_OF_INPUT = (b"", b"\x04")  # a closed terminal, or Ctrl-D
_READ_SIZE = 4096
_LINES_WITHOUT_PAGER = 30
console = Console(highlight=False)


class Outcome(StrEnum):
    APPLIED = "applied"
    DISCARDED = "discarded"
    ANSWERED = "answered"
    APPROVED = "approved"
    REJECTED = "rejected"
    DECIDED_ELSEWHERE = "decided elsewhere"
    SKIPPED = "skipped"
    QUIT = "quit"


def read_key(menu: str, allowed_keys: str, screen: Iterable[RenderableType]) -> str:
    """Print `screen` and `menu`, and return one of `allowed_keys`.

    Input from before the screen was printed is discarded, so that nothing is approved unseen.
    """
    menu_text = render_text(menu)
    menu_text.highlight_regex(r"\[\w\]", "bold cyan")
    stdin_fd = sys.stdin.fileno()
    saved_attributes = termios.tcgetattr(stdin_fd)
    try:
        tty.setcbreak(stdin_fd, termios.TCSAFLUSH)
        console.print(*screen, menu_text, sep="\n")
        while (data := os.read(stdin_fd, _READ_SIZE)) not in _END_OF_INPUT:
            key = data.strip().decode(errors="replace").lower()
            if len(key) == 1 and key in allowed_keys:  # longer input is an escape sequence or pasted text
                return key
        raise EOFError
    finally:
        termios.tcsetattr(stdin_fd, termios.TCSANOW, saved_attributes)


def read_menu_key(menu: str, allowed_keys: str, screen: Iterable[RenderableType], error_message: str) -> str:
    """Call `read_key` on a cleared terminal, with `error_message`, if any, above the menu."""
    console.clear()
    error_lines = [render_text(error_message, "red")] if error_message else []
    return read_key(menu, allowed_keys, [*screen, *error_lines])


def read_line(prompt: str) -> str:
    with suppress(ImportError):
        import_module("readline")  # gives `input` line editing, which also erases wide characters correctly
    return input(prompt).strip()


def show_in_pager(lines: list[str], start_index: int = 0) -> None:
    """Show `lines`, whose control characters the caller has escaped, from the line `start_index`."""
    if shutil.which("less"):
        command = ["less", "-R", "-+F", "-PsPress q to return to the review", f"+{start_index + 1}g"]
        subprocess.run(command, input="\n".join(lines).encode(), check=False)
        return
    for index in range(start_index, len(lines), _LINES_WITHOUT_PAGER):
        print(*lines[index : index + _LINES_WITHOUT_PAGER], sep="\n")
        if read_key("[n]ext page  [q] back", "nq", []) == "q":
            return
