"""The Markdown, text and JSON Lines files that users and hosts add to memory, which `recall` and `show` read."""

import os
from collections.abc import Iterator

from agent_kit.memory import layout
from agent_kit.project import Project

WORKING_MEMORY_ID = "working-memory"

_SUFFIXES = (".md", ".markdown", ".txt", ".jsonl")
# Candidates are left out because only approved ones may be recalled.
_MANAGED_PREFIXES = (layout.CANDIDATES_PREFIX, layout.QUARANTINE_PREFIX)
_MANAGED_FILES = (*layout.MEMORY_FILES, layout.TOMBSTONES_FILE, layout.REPLACEMENTS_FILE)


def is_text_file(project: Project, path: str) -> bool:
    """Return whether `path`, which may be arbitrary user input, is a text file in memory, and not behind a symlink."""
    full_path = os.path.join(os.path.realpath(project.memory_directory), path)
    return _has_text_name(path) and os.path.isfile(full_path) and os.path.realpath(full_path) == full_path


def list_searchable_paths(project: Project, *, include_sessions: bool) -> Iterator[str]:
    """Yield each text file, session archive and segment, and each subdirectory with a trailing slash; no symlink."""
    pending_directories = [""]
    while pending_directories:
        directory = pending_directories.pop()
        for entry in _scan_directory(project, directory):
            path = directory + entry.name
            if not _is_visible(path):
                continue
            if entry.is_file(follow_symlinks=False) and (_is_managed_source(path) or _has_text_name(path)):
                yield path
            elif entry.is_dir(follow_symlinks=False) and f"{path}/" not in _MANAGED_PREFIXES:
                if include_sessions or f"{path}/" != layout.SESSIONS_PREFIX:
                    pending_directories.append(f"{path}/")
                yield f"{path}/"


def is_session_archive(path: str) -> bool:
    """Return whether `path` is an abridged session. Other files in its directory are the user's."""
    return path.startswith(layout.SESSIONS_PREFIX) and path.endswith(".jsonl") and path.count("/") == 1


def _is_managed_source(path: str) -> bool:
    return is_session_archive(path) or layout.is_segment(path)


def _scan_directory(project: Project, directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(project.memory_directory / directory))
    except OSError:
        return []


def _has_text_name(path: str) -> bool:
    is_managed = path in _MANAGED_FILES or path.startswith(_MANAGED_PREFIXES) or _is_managed_source(path)
    return path.lower().endswith(_SUFFIXES) and not is_managed and _is_visible(path)


def _is_visible(path: str) -> bool:
    return layout.is_syncable(path) and path.isprintable()
