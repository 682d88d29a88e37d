"""Reverting what an unattended session wrote to auto memory or the user scope, which later sessions would load.

Permission rules and the sandbox deny such writes. This covers a command that runs outside the sandbox.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent_kit.hosts import instruction_files
from agent_kit.hosts.claude import auto_memory, sessions
from agent_kit.hosts.json_values import parse_json_object
from agent_kit.memory import layout
from agent_kit.project import Project, alerts
from agent_kit.project.user_scope import find_user_scope
from agent_kit.sync import merge_context
from agent_kit.sync.remote import FETCHED_REF
from agent_kit.sync.repository import UNTRACKED, MemoryRepository, Tree, acquire_memory_lock, compute_blob_id
from agent_kit.sync.transaction import open_transaction, repair_files
from agent_kit.util import clock, files, git, hashing

_ALERT_EXPIRY_DAYS = 7
_MEMORY_SUFFIXES = (".json", ".jsonl", ".md", ".txt")  # other files never reach a model


class _Snapshot(NamedTuple):
    """The protected memory before a run."""

    start_time: float
    was_symlink: bool  # whether the auto memory directory was one
    imported_names: list[str]
    contents: dict[str, bytes]  # by path relative to memory


def _read_other_tool_calls(project: Project, run_directory: Path, since: float) -> str:
    """Return as JSON the messages with tool calls that sessions outside `run_directory` made after `since`."""
    run_transcripts_directory = auto_memory.get_project_directory(run_directory)
    messages = []
    for path in sessions.list_transcripts(project, since):
        if path.parent == run_transcripts_directory:
            continue
        with path.open("rb") as transcript_file:
            for row in (parse_json_object(line) for line in transcript_file if b'"tool_use"' in line):
                if row.get("type") == "assistant" and clock.parse_epoch_seconds(str(row.get("timestamp"))) >= since:
                    messages.append(row.get("message"))
    return json.dumps(messages, ensure_ascii=False)


def _list_fetched_files(project: Project) -> Tree | None:
    """Return the remote's files as of the last fetch, or None if there was none."""
    with suppress(git.GitError):
        return MemoryRepository(project).list_tree(FETCHED_REF)
    return None


def _read_loaded_files(project: Project, imported_names: list[str]) -> dict[str, bytes]:
    """Return the content of auto memory and of `imported_names`, by path relative to memory."""
    auto_files = auto_memory.read_directory(project.auto_memory_directory)
    contents = {layout.AUTO_MEMORY_PREFIX + name: data for name, data in auto_files.items()}
    return contents | {name: files.read_if_exists(project.memory_directory / name) or b"" for name in imported_names}


def _find_run_writes(
    project: Project, snapshot: dict[str, bytes], current_files: dict[str, bytes], run_directory: Path, since: float
) -> list[str]:
    """Return the files that differ from `snapshot`, except those that a sync or another session changed."""
    names = [name for name in snapshot | current_files if snapshot.get(name) != current_files.get(name)]
    if not names:
        return []
    tool_calls = _read_other_tool_calls(project, run_directory, since)
    fetched_files = _list_fetched_files(project)

    def is_explained(name: str) -> bool:
        blob_id = compute_blob_id(current_files[name]) if name in current_files else None
        return f"/{name}" in tool_calls or (fetched_files is not None and fetched_files.get(name) == blob_id)

    return [name for name in names if not is_explained(name)]


def _restore_files(project: Project, originals: dict[Path, bytes | None]) -> None:
    """Quarantine the current content of each file in `originals`, and restore it. None deletes the file."""
    with open_transaction(project, "Revert an unattended run's changes to protected memory"):
        context = merge_context.MergeContext(tombstones=set())
        for path in originals:
            if data := files.read_if_exists(path):
                context.quarantine_content(path.name, data, cause="")
        merge_context.write_quarantined_files(project, context)
        for path, data in originals.items():
            if data is None:
                path.unlink(missing_ok=True)
            else:
                files.write_atomic(path, data)
    text = (
        f"Memory that runs must not write changed during a run, and was reverted. The changed versions are in "
        f"memory's {layout.QUARANTINE_PREFIX} directory: {', '.join(map(str, originals))}"
    )
    alerts.post_alert(project, "protected-memory", text, expiry_days=_ALERT_EXPIRY_DAYS)


def _revert_uncommitted_changes(project: Project, user_scope: Project) -> None:
    """Restore the committed files of `user_scope`. The user's commands commit their writes, and a run cannot."""
    with acquire_memory_lock(user_scope) as lock_fd:
        repository = MemoryRepository(user_scope, lock_fd)
        originals = {}
        for path, status in repository.list_changes().items():
            committed_data = None if status == UNTRACKED else repository.read_committed_file(path)
            absolute_path = user_scope.memory_directory / path
            if path.endswith(_MEMORY_SUFFIXES) and files.read_if_exists(absolute_path) != committed_data:
                originals[absolute_path] = committed_data
        if originals:
            _restore_files(project, originals)


def _get_snapshot_path(project: Project, run_directory: Path) -> Path:
    return project.get_worktree_state_path(hashing.compute_digest(str(run_directory)), "memory")


@contextmanager
def revert_run_writes(project: Project, run_directory: Path) -> Iterator[None]:
    """Revert the changes to auto memory and the user scope by the commands that the block runs in `run_directory`."""
    start_time = time.time()
    instruction_files.create_import_placeholders(project)
    imported_names = instruction_files.list_imported_memory_files(project)
    contents = _read_loaded_files(project, imported_names)
    snapshot = _Snapshot(start_time, project.auto_memory_directory.is_symlink(), imported_names, contents)
    if user_scope := find_user_scope():
        repair_files(user_scope)  # commits the user's earlier hand edits
    files.write_atomic(_get_snapshot_path(project, run_directory), msgspec.msgpack.encode(snapshot))
    try:
        yield
    finally:
        revert_to_snapshot(project, run_directory)


def revert_to_snapshot(project: Project, run_directory: Path) -> None:
    """Do the revert of `revert_run_writes`, unless it is done. Its snapshot is on disk, so that it survives a kill."""
    snapshot_path = _get_snapshot_path(project, run_directory)
    data = files.read_if_exists(snapshot_path)
    if data is None:
        return
    snapshot = msgspec.msgpack.decode(data, type=_Snapshot)
    if project.auto_memory_directory.is_symlink() and not snapshot.was_symlink:
        project.auto_memory_directory.unlink()
    current_files = _read_loaded_files(project, snapshot.imported_names)
    if names := _find_run_writes(project, snapshot.contents, current_files, run_directory, snapshot.start_time):
        _restore_files(project, {project.memory_directory / name: snapshot.contents.get(name) for name in names})
    if user_scope := find_user_scope():
        _revert_uncommitted_changes(project, user_scope)
    snapshot_path.unlink()
