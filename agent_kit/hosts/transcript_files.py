"""Helpers for locating transcript files, which hosts may delete or move at any time."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def list_modified_since(paths: Iterable[Path], since: float) -> list[Path]:
    """Return the `paths` that exist and were modified after `since`, oldest first."""
    modified_times = {}
    for path in paths:
        with suppress(OSError):
            modified_times[path] = path.stat().st_mtime
    recent_paths = [path for path, modified_time in modified_times.items() if modified_time > since]
    return sorted(recent_paths, key=lambda path: modified_times[path])


def is_session_id(text: str) -> bool:
    """Return whether `text` has the form of a session id, which makes it safe in a glob pattern."""
    return bool(re.fullmatch(r"\w[\w-]{0,99}", text))
