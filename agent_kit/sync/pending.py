"""The journal of writes that are acknowledged but not yet committed. The caller holds the memory lock.

A write is durable in its memory file. The journal adds its commit message, and a snapshot of each file that it
changed, so that an editor which overwrites the file before the commit cannot lose it. The journal is in the state
directory, where it survives the removal of `memory/`, unless a sandbox makes that read-only.
"""

import os
from contextlib import suppress
from pathlib import Path
lazy import shutil

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.sync import working_tree
from agent_kit.util import files

_JOURNALED_FILES = (*layout.MEMORY_FILES, layout.REPLACEMENTS_FILE)
_MANIFEST_NAME = "batch.json"


class PendingBatch:
    """Consecutive writes with no hand edit of their files in between. They become one commit."""

    def __init__(self, project: Project, journal_directory: Path, number: int) -> None:
        self._project = project
        self._directory = journal_directory / str(number)
        self.journal_directory = journal_directory
        self.number = number
        self.messages: list[str] = []
        self.fingerprints: dict[str, str] = {}  # of each memory file when its snapshot was taken
        if self._is_regular_file(_MANIFEST_NAME):
            match files.read_json_state(self._directory / _MANIFEST_NAME):
                case {"messages": list(messages), "fingerprints": dict(fingerprints)}:
                    self.messages = list(map(str, messages))
                    self.fingerprints = fingerprints

    def _is_regular_file(self, name: str) -> bool:
        """Return whether `name` exists and involves no symlink, which a run could aim at a file that it cannot read."""
        path = self._directory / name
        if self.journal_directory == self._project.pending_directory:
            return path.is_file(follow_symlinks=False)
        relative_path = str(path.relative_to(self._project.memory_directory))
        return working_tree.is_regular_path(self._project, relative_path) and path.exists()

    def add_write(self, message: str, fingerprints: dict[str, str]) -> None:
        """Record `message`, and take a snapshot of each file in `fingerprints`."""
        for name in fingerprints:
            data = (self._project.memory_directory / name).read_bytes()
            files.write_atomic(self._directory / name, data, durable=False)
        self.messages.append(message)
        self.fingerprints |= fingerprints
        manifest = {"messages": self.messages, "fingerprints": self.fingerprints}
        files.write_atomic(self._directory / _MANIFEST_NAME, files.encode_json(manifest, indent=None), durable=False)

    def read_snapshots(self) -> dict[str, bytes]:
        """Return the content of each changed file after the batch's last write."""
        return {name: (self._directory / name).read_bytes() for name in _JOURNALED_FILES if self._is_regular_file(name)}

    def delete(self) -> None:
        shutil.rmtree(self._directory)


def _list_journal_batches(project: Project, directory: Path) -> list[PendingBatch]:
    if not directory.is_dir(follow_symlinks=False) or not os.access(directory, os.R_OK):
        return []
    with os.scandir(directory) as entries:
        names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    numbers = [int(name) for name in names if name.isdecimal() and name == str(int(name))]
    return [PendingBatch(project, directory, number) for number in numbers]


def list_batches(project: Project) -> list[PendingBatch]:
    """Return the uncommitted batches, oldest first."""
    directories = (project.pending_directory, project.sandbox_pending_directory)
    batches = [*_list_journal_batches(project, directory) for directory in directories]
    return sorted(batches, key=lambda batch: batch.number)


def get_file_fingerprints(project: Project) -> dict[str, str]:
    """Return the current fingerprint of each file that the journal covers."""
    return {name: files.get_stat_fingerprint(project.memory_directory / name) for name in _JOURNALED_FILES}


def record_write(project: Project, message: str, old_fingerprints: dict[str, str]) -> None:
    """Journal the files that have changed since `get_file_fingerprints` returned `old_fingerprints`."""
    changed_fingerprints = dict(get_file_fingerprints(project).items() - old_fingerprints.items())
    if not changed_fingerprints:
        return
    batches = list_batches(project)
    is_sandboxed = not os.access(project.memory_git_directory, os.W_OK)
    directory = project.sandbox_pending_directory if is_sandboxed else project.pending_directory
    batch = batches[-1] if batches else PendingBatch(project, directory, 1)
    has_hand_edit = not batch.fingerprints.items() <= old_fingerprints.items()  # which may lack the batch's writes
    if has_hand_edit or batch.journal_directory != directory:
        batch = PendingBatch(project, directory, batch.number + 1)
    with suppress(OSError):  # the write itself has succeeded, and is then committed as a hand edit
        batch.add_write(message, changed_fingerprints)
