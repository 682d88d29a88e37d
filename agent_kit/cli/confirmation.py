"""Confirmation prompts. No command prompts without a terminal."""

import sys
from pathlib import Path

lazy import typer

from agent_kit.cli.output import print_line, print_stderr
from agent_kit.project.discovery import find_repository
from agent_kit.util.errors import KitError
lazy from agent_kit.sync.remote_url import get_exposure_warning


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def confirm_or_exit(question: str, *, assume_yes: bool = False) -> None:
    """Ask `question` on a terminal, and exit with status 1 if the user declines. Without a terminal, proceed."""
    if assume_yes or not is_interactive():
        return
    if not typer.confirm(question):
        print_line("Nothing was changed.")
        sys.exit(1)


def confirm_remote(url: str | None, *, assume_yes: bool) -> None:
    """Require confirmation if pushing to `url` could expose memory. Without a terminal, only `assume_yes` gives it."""
    if not url or not find_repository(Path.cwd()):
        return
    if warning := get_exposure_warning(Path.cwd(), url):
        if not assume_yes and not is_interactive():
            raise KitError(f"{warning} Name a private repository, or add --yes to use this one.")
        print_stderr(warning)
        confirm_or_exit("Use this remote?", assume_yes=assume_yes)
