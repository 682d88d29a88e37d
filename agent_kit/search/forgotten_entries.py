"""Reading forgotten entries from memory's Git history, so that a tombstone holds nothing derived from their text."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from agent_kit.memory import json_lines, layout, reader, segments, working_memory
from agent_kit.project import Project
from agent_kit.util import clock
from agent_kit.util.errors import KitError
lazy from agent_kit.util import git

_SOURCE_PATTERN = r"[0-9a-f]{40}:[\w./-]+"  # a tombstone may come from another machine


def build_tombstone_fields(project: Project, file_name: str, entry_id: str, commit_id: str) -> dict[str, object]:
    """Return the fields by which `read_forgotten_entry` finds `entry_id` in `file_name`, as of `commit_id`."""
    paths = [file_name]
    if file_name == layout.EXPERIENCES_FILE:
        paths = [*segments.find_segments(project, [entry_id]), file_name]
    return {"time": clock.format_iso_timestamp(), "sources": [f"{commit_id}:{path}" for path in paths]}


def read_forgotten_entry(project: Project, row: dict[str, Any]) -> reader.MemoryEntry | None:
    """Return the entry that the tombstone `row` deleted, or None if it names no commit that the history has."""
    file_name, _, entry_id = str(row.get("id")).partition("#")
    sources = row.get("sources")
    for source in sources if isinstance(sources, list) else ():
        if isinstance(source, str) and re.fullmatch(_SOURCE_PATTERN, source):
            with suppress(KitError, KeyError):
                return _find_entry(file_name, _read_committed_file(project, source), entry_id)
    return None


@lru_cache(maxsize=1)  # the tombstones of one deletion are adjacent
def _read_committed_file(project: Project, source: str) -> bytes:
    git_directory = project.memory_git_directory
    return git.run_git(git_directory, f"--git-dir={git_directory}", "cat-file", "blob", source)


def _find_entry(file_name: str, data: bytes, entry_id: str) -> reader.MemoryEntry:
    """Return the entry `entry_id` in `data`, or raise KeyError. Of the log, only lines with that id are parsed."""
    if file_name == layout.EXPERIENCES_FILE and entry_id.encode(errors="replace") in data:
        data = b"\n".join(json_lines.find_lines_containing(data, entry_id.encode(errors="replace")))
    return _parse_entries_by_id(file_name, data)[entry_id]


@lru_cache(maxsize=1)
def _parse_entries_by_id(file_name: str, data: bytes) -> dict[str, reader.MemoryEntry]:
    if file_name == layout.WORKING_MEMORY_FILE:
        entries = working_memory.list_entries(working_memory.parse_sections(data))
    else:
        entries = reader.parse_entries(file_name, data)
    return {entry.id: entry for entry in entries}
