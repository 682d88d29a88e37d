"""Stage edits to a checkout's files in memory, so that they can be shown as a diff and then written unchanged."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agent_kit.project import Project, git_exclude, protected_baseline
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

SKILL_FILE_NAME = "SKILL.md"
_DIFF_HEADER_LINE_COUNT = 2


class FileChange(NamedTuple):
    """A staged change. A text of None means that the file does not exist."""

    path: Path
    old_text: str | None
    new_text: str | None


class StagedFiles:
    """The original and the staged text of each file that was read. Only `write_files` changes the checkout."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.checkout = project.checkout
        self._original_texts: dict[Path, str | None] = {}
        self._staged_texts: dict[Path, str | None] = {}
        self._is_git_ignored: dict[Path, bool] = {}

    def get_relative_path(self, path: Path) -> str:
        return str(path) if self.project.is_user_scope else os.path.relpath(path, self.checkout)

    def read_file(self, path: Path) -> str | None:
        """Return the staged text of `path`, including a BOM, or None if the file does not exist."""
        if path not in self._staged_texts:
            data = files.read_if_exists(path)
            files.decode_utf8(data or b"", path)  # raises KitError for another encoding
            text = None if data is None else data.decode()
            self._original_texts[path] = text
            self._staged_texts[path] = text
        return self._staged_texts[path]

    def stage_file(self, path: Path, text: str | None) -> None:
        """Stage `text` for `path`, which `read_file` must have read. None deletes the file."""
        self._staged_texts[path] = text

    def stage_git_ignore(self, paths: list[Path], *, is_ignored: bool) -> None:
        """Stage whether Git ignores `paths`. Refuse to ignore a tracked file."""
        self._is_git_ignored |= dict.fromkeys(paths, is_ignored)
        git_paths = self._to_git_paths(paths) if is_ignored else []
        if git_paths and (tracked_paths := git.list_tracked_files(self.checkout, *git_paths)):
            raise KitError(f"{tracked_paths[0]} is tracked by Git, so --local cannot use it. Untrack it first.")

    @contextmanager
    def revert_on_error(self) -> Iterator[None]:
        """Discard the texts that the `with` block staged if it raises KitError."""
        saved_texts = dict(self._staged_texts)
        try:
            yield
        except KitError:
            self._staged_texts = self._original_texts | saved_texts
            raise

    def list_changes(self) -> list[FileChange]:
        return [
            FileChange(path, self._original_texts[path], new_text)
            for path, new_text in self._staged_texts.items()
            if new_text != self._original_texts[path]
        ]

    def format_hunks(self, path: Path, context: int = 2) -> list[str]:
        """Return the unified diff of `path` with `context` lines of context, without the file name header."""
        old_lines = (self._original_texts[path] or "").splitlines()
        new_lines = (self._staged_texts[path] or "").splitlines()
        diff_lines = list(difflib.unified_diff(old_lines, new_lines, n=context, lineterm=""))
        return diff_lines[_DIFF_HEADER_LINE_COUNT:]

    def format_diff(self) -> str:
        lines = []
        for change in self.list_changes():
            name = self.get_relative_path(change.path)
            lines += [f"--- {name}", f"+++ {name}", *self.format_hunks(change.path)]
        return "\n".join(lines)

    def write_files(self) -> None:
        """Write all staged changes, or none if one of their files has changed since it was read."""
        changes = self.list_changes()
        for change in changes:
            expected_data = None if change.old_text is None else change.old_text.encode()
            if files.read_if_exists(change.path) != expected_data:
                name = self.get_relative_path(change.path)
                raise KitError(f"{name} changed after it was shown. Nothing was written; try again.")
        self._update_git_exclude(changes)
        for change in changes:
            self._write_change(change)

    def _to_git_paths(self, paths: Iterable[Path]) -> list[str]:
        """Resolve symlinks in `paths`, and return those inside the checkout, relative to it."""
        root = self.checkout.resolve()
        real_paths = (path.resolve() for path in paths)
        return [str(path.relative_to(root)) for path in real_paths if path.is_relative_to(root)]

    def _update_git_exclude(self, changes: list[FileChange]) -> None:
        is_ignored = self._is_git_ignored | {change.path: False for change in changes if change.new_text is None}
        ignored_paths = self._to_git_paths(path for path in is_ignored if is_ignored[path])
        unignored_paths = self._to_git_paths(path for path in is_ignored if not is_ignored[path])
        git_exclude.update_git_exclude(self.project.state_directory, ignored_paths, unignored_paths)

    def _write_change(self, change: FileChange) -> None:
        path, old_text, new_text = change
        protected_baseline.record_write(self.project, path, old_text, new_text)
        if new_text is not None:
            files.write_user_file(path, new_text)
            return
        path.resolve().unlink()
        if path.name == SKILL_FILE_NAME:
            with suppress(OSError):  # the user may have added files to the skill's directory
                path.parent.rmdir()
