"""Committing the memory directory. Each changed file is validated, redacted and repaired first.

The caller holds the memory lock.
"""

import os
from contextlib import closing

from agent_kit.memory import layout, reader
from agent_kit.project import Project, alerts
from agent_kit.project.unattended import is_unattended_run
from agent_kit.sync import (
    file_merge,
    format_file,
    log_commit,
    merge_context,
    originals,
    pending,
    plain_values,
    working_memory_merge,
    working_tree,
)
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.sync.repository import (
    DELETED,
    IGNORED,
    LAST_COMMIT_REF,
    MISSING_FILE_FINGERPRINT,
    MODIFIED,
    UNTRACKED,
    MemoryRepository,
    TreeChanges,
)
from agent_kit.util import files, git
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import truncate_line

COMMIT_FAILURE_ALERT = "commit"
_MAX_SUBJECT_LENGTH = 72
_MAX_FILE_WARNINGS = 5
_MAX_PATH_LIST_LENGTH = 150
_BINARY_PROBE_BYTES = 8000
_MAX_COMPARED_VERSIONS = 50
_GIT_FATAL_EXIT_CODE = 128


def commit_hand_edits(repository: MemoryRepository, *, include_sessions: bool = False) -> list[str]:
    """Commit the pending writes, then the changes that were made outside a transaction. Return the warnings."""
    warnings = _commit_pending_writes(repository)
    return warnings + _CommitBuilder(repository, is_own_write=False, include_sessions=include_sessions).commit_changes()


def _commit_pending_writes(repository: MemoryRepository) -> list[str]:
    warnings = []
    for batch in pending.list_batches(repository.project):
        if not repository.project.is_user_scope:  # there, only a committed write is known to be the user's
            builder = _CommitBuilder(repository, is_own_write=True, include_sessions=False)
            warnings += builder.commit_snapshots(batch.read_snapshots(), batch.messages)
        batch.delete()
    return warnings


def commit_own_write(repository: MemoryRepository, message: str) -> list[str]:
    """Commit what the current command wrote under `message`, and return the warnings for the user.

    The files are still validated, because an editor takes no lock and may have saved one in the meantime.
    """
    return _CommitBuilder(repository, is_own_write=True, include_sessions=False).commit_changes(message)


class _CommitBuilder:
    """Collects the changed files of one commit, and rewrites those that need repair or redaction."""

    def __init__(self, repository: MemoryRepository, *, is_own_write: bool, include_sessions: bool) -> None:
        self._repository = repository
        self._project = repository.project
        self._is_own_write = is_own_write
        self._include_sessions = include_sessions
        self._context = MergeContext(tombstones=set())
        self._is_wiped = False  # whether the directory was emptied, so that no deletion is deliberate
        self._changes: TreeChanges = {}
        self._symlink_paths: list[str] = []
        self._snapshots: dict[str, bytes] = {}  # content to commit in place of a file's current one

    def commit_changes(self, message: str = "") -> list[str]:
        """Commit under `message`, or else under the list of changed paths. Return the warnings."""
        project = self._project
        working_tree.require_no_symlinks(project)
        format_file.upgrade_memory(project)
        was_gitdir_missing = self._repository.write_gitdir_file()
        fingerprints = _get_memory_file_fingerprints(project)  # before any read, so that a later edit is detected
        statuses = self._list_changes(fingerprints)
        self._is_wiped = was_gitdir_missing or any(statuses.get(name) == DELETED for name in layout.MEMORY_FILES)
        log_paths = set(filter(layout.is_log_file, statuses))
        has_log_changes = log_paths or log_commit.is_seal_due(project)
        if statuses or has_log_changes:
            self._context.tombstones = reader.read_tombstones(project)
        # The tombstones come first, because they apply to the other files.
        for path in sorted(statuses.keys() - log_paths, key=lambda path: (path != layout.TOMBSTONES_FILE, path)):
            if self._is_committable(path, statuses[path]):
                self._add_file(path, statuses[path])
        if has_log_changes:
            self._changes |= log_commit.collect_log_changes(self._repository, self._context, log_paths)
        warnings = self._post_warnings()
        if self._changes:
            self._repository.create_commit(self._changes, self._format_subject(message))
            self._repository.repack_objects()
        self._repository.cache_file_stats(fingerprints)
        alerts.clear_alert(project, COMMIT_FAILURE_ALERT)
        return [*warnings, *_report_symlinks(project, self._symlink_paths)]

    def commit_snapshots(self, snapshots: dict[str, bytes], messages: list[str]) -> list[str]:
        """Commit `snapshots`, whatever their files contain now, under `messages`. Return the warnings."""
        working_tree.require_no_symlinks(self._project)
        format_file.upgrade_memory(self._project)
        self._repository.list_changes()  # recovers from a crash or a manual Git command
        committed_names = self._repository.run_git_text("ls-tree", "--name-only", LAST_COMMIT_REF).splitlines()
        self._context.tombstones = reader.read_tombstones(self._project)
        self._snapshots = snapshots
        for path, data in snapshots.items():
            if path == layout.EXPERIENCES_FILE:
                self._changes |= log_commit.collect_log_changes(self._repository, self._context, head_snapshot=data)
            else:
                self._add_file(path, MODIFIED if path in committed_names else UNTRACKED)
        warnings = self._post_warnings()
        if self._changes:
            self._repository.create_commit(self._changes, self._format_batch_message(messages))
            self._repository.repack_objects()
        return warnings

    def _list_changes(self, fingerprints: dict[str, str]) -> dict[str, str]:
        """Return the status of each changed path, including new memory files that a .gitignore hides."""
        statuses = self._repository.list_changes(include_ignored=self._include_sessions)
        if not self._repository.stat_cached_paths.issuperset(layout.MEMORY_FILES):
            untracked_names = fingerprints.keys() - self._repository.list_tree(LAST_COMMIT_REF).keys()
            statuses |= dict.fromkeys(untracked_names, UNTRACKED)
        return statuses

    def _is_committable(self, path: str, status: str) -> bool:
        """Return whether `path` belongs in the commit. Report or refuse a path that has the wrong file type."""
        is_managed = layout.is_restored_on_delete(path)
        if not layout.is_syncable(path):
            return False
        if status == IGNORED and not is_managed and not path.startswith(layout.SESSIONS_PREFIX):
            return False
        if layout.is_decision_file(path) and self._defer_until_run_ends(path):
            return False
        if not working_tree.is_regular_path(self._project, path):
            self._handle_irregular_path(path)
            return False
        if status in (UNTRACKED, IGNORED) and not is_managed and not _is_scannable_text(self._project, path):
            _report_binary_file(self._project, path)
            return False
        return True

    def _defer_until_run_ends(self, path: str) -> bool:
        """Return whether to leave the decision file `path` uncommitted, because an active run may have forged it.

        During a run it is committed only if the current command's own write changed it.
        """
        if is_unattended_run():
            return True
        if not self._project.active_run_path.exists():
            return False
        fingerprint = files.get_stat_fingerprint(self._project.memory_directory / path)
        is_changed = self._repository.deferred_fingerprints.get(path) != fingerprint
        self._repository.deferred_fingerprints[path] = fingerprint
        return not (self._is_own_write and is_changed)

    def _handle_irregular_path(self, path: str) -> None:
        absolute_path = self._project.memory_directory / path
        if layout.is_restored_on_delete(path):
            raise KitError(f"{absolute_path} is a symlink or a directory. Replace it with a regular file.")
        if absolute_path.is_symlink():
            self._symlink_paths.append(path)

    def _add_file(self, path: str, status: str) -> None:
        """Determine the content that `path` should have, write it to disk and add it to the commit."""
        committed_data = None if status in (UNTRACKED, IGNORED) else self._repository.read_committed_file(path)
        is_snapshot = path in self._snapshots
        disk_data = self._snapshots[path] if is_snapshot else reader.read_memory_file(self._project, path)
        is_truncated = path == layout.WORKING_MEMORY_FILE and committed_data and not disk_data
        is_excluded_session = path.startswith(layout.SESSIONS_PREFIX) and not self._include_sessions
        if self._context.is_path_forgotten(path):
            new_data = None
        elif disk_data is None or is_truncated:
            new_data = self._resolve_deletion(path, committed_data)
        elif is_excluded_session or disk_data == committed_data:
            return
        else:
            new_data = self._resolve_edit(path, committed_data, disk_data)
            originals.save_original(self._project, self._context, path, disk_data)
            self._context.warn_about_renamed_ids(path, disk_data, new_data or b"")
        # Rejected content must be on disk before its file is overwritten.
        self._changes |= merge_context.write_quarantined_files(self._project, self._context)
        is_written = working_tree.replace_if_unchanged(self._project, path, new_data, disk_data)
        if (is_written or is_snapshot) and new_data != committed_data:
            self._changes[path] = new_data
        if path == layout.TOMBSTONES_FILE:
            self._context.tombstones = reader.read_tombstones(self._project)

    def _resolve_deletion(self, path: str, committed_data: bytes | None) -> bytes | None:
        """Return the content with which to restore `path`, or None to accept its deletion."""
        if not self._is_wiped and not layout.is_restored_on_delete(path):
            return None
        self._context.warnings[path] = f"{path} was missing, and was restored from history."
        return committed_data

    def _resolve_edit(self, path: str, committed_data: bytes | None, disk_data: bytes) -> bytes | None:
        """Return the content of `path` with the edit applied, without losing what a stale copy lacks."""
        if committed_data and self._is_stale_copy(path, committed_data, disk_data):
            self._context.stale_paths.add(path)
            if not layout.is_entry_file(path) and _is_in_project_index(self._project, path, disk_data):
                self._context.warnings[path] = (
                    f"The project's Git repository overwrote {path} with an old version. The current one was restored."
                )
                return committed_data
        base = self._find_merge_base(path, committed_data, disk_data)
        return file_merge.merge_file(self._context, FileVersions(path, base, committed_data, disk_data))

    def _is_stale_copy(self, path: str, committed_data: bytes, disk_data: bytes) -> bool:
        """Return whether `disk_data` comes from an earlier committed version. A command's own write never does."""
        if self._is_own_write or path.endswith(".jsonl"):
            return False
        if self._repository.has_blob(disk_data):
            return True
        if path not in layout.ENTRY_KINDS:
            return False
        with closing(self._repository.read_recent_versions(path, _MAX_COMPARED_VERSIONS)) as versions:
            return plain_values.is_edited_old_copy(path, committed_data, disk_data, (data for data, _ in versions))

    def _find_merge_base(self, path: str, committed_data: bytes | None, disk_data: bytes) -> bytes | None:
        """Return the version from which `disk_data` was edited."""
        if path != layout.WORKING_MEMORY_FILE or not committed_data:
            return committed_data
        stale_base = working_memory_merge.find_stale_base(self._repository, committed_data, disk_data)
        if stale_base is None:
            return committed_data
        self._context.warnings[path] = (
            f"{path} was saved from an older revision, so the edit was merged with the newer content. "
            "Reload the file before you edit it again."
        )
        return stale_base

    def _post_warnings(self) -> list[str]:
        context = self._context
        if len(context.warnings) > _MAX_FILE_WARNINGS:
            summary = f"{len(context.warnings)} files were missing or corrupt, and were restored from history."
            context.warnings = {"": summary}
        context.warnings |= {f"{path} secrets": text for path, text in context.redaction_reports.items()}
        merge_context.post_merge_alerts(self._project, context)
        return list(context.warnings.values())

    def _format_subject(self, message: str) -> str:
        subject = truncate_line(redact(message), _MAX_SUBJECT_LENGTH)
        return subject or truncate_line(f"Edit {', '.join(self._changes)}", _MAX_SUBJECT_LENGTH)

    def _format_batch_message(self, messages: list[str]) -> str:
        """Return the only one of `messages`, or else their count and a body that lists them."""
        subjects = [self._format_subject(message) for message in messages or [""]]
        return "\n".join(subjects if len(subjects) == 1 else [f"Save {len(subjects)} writes", "", *subjects])


def _get_memory_file_fingerprints(project: Project) -> dict[str, str]:
    """Return the fingerprint of each of `MEMORY_FILES` that exists."""
    fingerprints = {name: files.get_stat_fingerprint(project.memory_directory / name) for name in layout.MEMORY_FILES}
    return {name: value for name, value in fingerprints.items() if value != MISSING_FILE_FINGERPRINT}


def _is_scannable_text(project: Project, path: str) -> bool:
    """Return whether `path` can be scanned for secrets: UTF-8 text of at most `MAX_EXTRA_FILE_BYTES`."""
    absolute_path = project.memory_directory / path
    with absolute_path.open("rb") as file:
        if b"\0" in file.read(_BINARY_PROBE_BYTES) or os.fstat(file.fileno()).st_size > layout.MAX_EXTRA_FILE_BYTES:
            return False
    data = absolute_path.read_bytes()
    return data.decode(errors="replace").encode() == data


def _is_in_project_index(project: Project, path: str, data: bytes) -> bool:
    """Return whether the project's repository tracks `path` with `data`, which a stash or checkout then wrote."""
    pathspec = f":(literal){project.installation.memory_path}/{path}"
    index_entry = git.run_git(
        project.root, "ls-files", "--stage", "--", pathspec, allowed_exit_codes=(0, _GIT_FATAL_EXIT_CODE)
    )
    object_id = git.run_git(project.root, "hash-object", "--stdin", stdin=data).strip()  # SHA-1 or SHA-256
    return object_id in index_entry


def _report_binary_file(project: Project, path: str) -> None:
    max_megabytes = layout.MAX_EXTRA_FILE_BYTES // layout.BYTES_PER_MEGABYTE
    text = (
        f"{path} is not UTF-8 text under {max_megabytes} MB, so it stays on this machine. "
        "List it in memory's .gitignore to suppress this alert."
    )
    alerts.post_alert(project, "not-text", text, expiry_days=1)


def _report_symlinks(project: Project, paths: list[str]) -> list[str]:
    """Set or clear the alert for the symlinks at `paths`, and return its lines."""
    if not paths:
        alerts.clear_alert(project, "symlinks")
        return []
    text = (
        f"Symlinks in memory are not committed or synced: {truncate_line(', '.join(paths), _MAX_PATH_LIST_LENGTH)}. "
        "Replace each with a copy of its target, or list it in memory's .gitignore."
    )
    alerts.post_alert(project, "symlinks", text)
    return [text]
