"""Unified diffs as data for the templates: one `FileDiff` for each file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent_kit.learning.install.change_set import ChangeSet

type _LineRole = Literal["hunk", "added", "removed", "context"]

_ROLES_BY_PREFIX: dict[str, _LineRole] = {"+": "added", "-": "removed", " ": "context"}
_HUNK_START_PATTERN = re.compile(r"@@ -\S+ \+(\d+)")
_OMITTED_HEADER_PREFIXES = ("index ", "--- ", "+++ ", "similarity index ", "rename to ")
_REGULAR_FILE_MODE = " mode 100644"


class DiffLine(NamedTuple):
    role: _LineRole
    text: str  # without the prefix of an added, removed or context line
    number: int | None  # in the new file


@dataclass
class FileDiff:
    path: str
    notes: list[str]  # such as "new file" or "new mode 100755"
    lines: list[DiffLine]
    is_duplicate: bool = False  # whether an earlier file has the same added and removed lines

    def list_texts(self, role: _LineRole) -> list[str]:
        return [line.text for line in self.lines if line.role == role]


def parse_git_diff(diff: str) -> list[FileDiff]:
    """Parse the output of `git diff`. Every content line has a prefix, so none can pass for a header."""
    file_diffs = []
    for section in f"\n{diff}".removesuffix("\n").split("\ndiff --git ")[1:]:
        header, separator, hunks = section.partition("\n@@ ")
        paths, *header_lines = header.split("\n")
        # Except in a rename, `paths` is "a/PATH b/PATH", and PATH may contain spaces.
        path = paths[len(paths) // 2 + 1 :].replace("b/", "", 1)
        path = next((line.removeprefix("rename to ") for line in header_lines if line.startswith("rename to ")), path)
        notes = [_format_note(line) for line in header_lines if not line.startswith(_OMITTED_HEADER_PREFIXES)]
        lines = _parse_hunks(f"@@ {hunks}".split("\n")) if separator else []
        file_diffs.append(FileDiff(path, notes, lines))
    return file_diffs


def list_file_diffs(change_sets: Iterable[ChangeSet]) -> list[FileDiff]:
    """Return the staged changes of `change_sets`."""
    file_diffs = []
    seen_changes = []
    for change_set in change_sets:
        for path, old_text, new_text in change_set.list_changes():
            file_diff = FileDiff(change_set.get_relative_path(path), [], _parse_hunks(change_set.format_hunks(path)))
            if old_text is None or new_text is None:
                file_diff.notes.append("new file" if old_text is None else "deleted file")
            change = (file_diff.list_texts("added"), file_diff.list_texts("removed"))
            file_diff.is_duplicate = change in seen_changes
            seen_changes.append(change)
            file_diffs.append(file_diff)
    return file_diffs


def _format_note(header_line: str) -> str:
    if header_line.startswith("Binary files "):
        return "binary"
    if header_line.startswith(("new file", "deleted file")):
        return header_line.removesuffix(_REGULAR_FILE_MODE)
    return header_line


def _parse_hunks(raw_lines: list[str]) -> list[DiffLine]:
    lines = []
    number = 0
    for raw_line in raw_lines:
        role = _ROLES_BY_PREFIX.get(raw_line[:1], "hunk")  # also "\ No newline at end of file"
        if role == "hunk":
            lines.append(DiffLine(role, raw_line, None))
            if start_match := _HUNK_START_PATTERN.match(raw_line):
                number = int(start_match[1])
        elif role == "removed":
            lines.append(DiffLine(role, raw_line[1:], None))
        else:
            lines.append(DiffLine(role, raw_line[1:], number))
            number += 1
    return lines
