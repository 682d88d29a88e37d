"""Ignoring agent-kit's files through `.git/info/exclude`, which is not tracked."""

import os
from collections.abc import Sequence
from pathlib import Path

from agent_kit.util import files

_SPECIAL_CHARACTERS = "\\*?[ "


def _format_entry(relative_path: str) -> bytes:
    """Return an anchored pattern for `relative_path`, after the comment that identifies it as agent-kit's."""
    pattern = "".join(
        f"\\{character}" if character in _SPECIAL_CHARACTERS else character for character in relative_path
    )
    return b"# agent-kit\n/" + os.fsencode(pattern) + b"\n"


def update_git_exclude(state_directory: Path, add: Sequence[str], remove: Sequence[str] = ()) -> None:
    """Ignore the paths in `add`, and stop ignoring those in `remove`. The user's own lines are preserved."""
    exclude_path = state_directory.parent / "info" / "exclude"
    old_content = files.read_if_exists(exclude_path) or b""
    content = old_content
    for entry in map(_format_entry, remove):
        content = content.replace(entry, b"")
    for entry in map(_format_entry, add):
        if entry in content:
            continue
        if content and not content.endswith(b"\n"):
            content += b"\n"
        content += entry
    if content != old_content:
        files.write_user_file(exclude_path, content)
