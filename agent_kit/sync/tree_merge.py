"""Merging a commit fetched from the remote into the memory directory and its branch."""

from collections.abc import Callable
from typing import NamedTuple

from agent_kit.memory import layout, reader
from agent_kit.project import Project
from agent_kit.project.resources import read_resource
from agent_kit.sync import file_merge, format_file, merge_context, originals, project_identity, working_tree
from agent_kit.sync.log_merge import LogMerger, select_log_files
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.sync.repository import (
    BRANCH_NAME,
    LAST_COMMIT_REF,
    OBJECT_ID_LENGTH,
    MemoryRepository,
    Tree,
    TreeChanges,
    compute_blob_id,
)
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

_TEMPLATE_LANGUAGES = ("en", "ja")


class MergeResult(NamedTuple):
    """The outcome of `merge_commit`."""

    changed_paths: list[str]
    warnings: list[str]


class _Trees(NamedTuple):
    base: Tree
    ours: Tree
    theirs: Tree


class _TreeMerger:
    """Merges three trees file by file, and writes the results to the memory directory."""

    def __init__(self, project: Project, trees: _Trees, read_blob: Callable[[str], bytes]) -> None:
        self._project = project
        self._trees = trees
        self._read_blob = read_blob
        self._context = MergeContext(reader.read_tombstones(project), is_remote=True)
        # A remote that lost a memory file was emptied, so none of its deletions is deliberate.
        self._is_remote_wiped = any(name in trees.base and name not in trees.theirs for name in layout.MEMORY_FILES)
        self._changes: TreeChanges = {}

    def merge_trees(self) -> tuple[TreeChanges, list[str]]:
        """Return the changes to our tree, and the warnings for the user."""
        theirs = self._trees.theirs
        # Tombstones come first because they apply to the other files, then deletions, which free paths for additions.
        paths = self._trees.ours.keys() | theirs.keys()
        for path in sorted(paths, key=lambda path: (path != layout.TOMBSTONES_FILE, path in theirs, path)):
            if self._needs_merge(path):
                self._merge_path(path)
        self._merge_log()
        self._changes |= merge_context.write_quarantined_files(self._project, self._context)
        merge_context.post_merge_alerts(self._project, self._context)
        return self._changes, list(self._context.warnings.values())

    def _needs_merge(self, path: str) -> bool:
        base_id, our_id, their_id = (tree.get(path) for tree in self._trees)
        has_their_change = their_id != our_id and (their_id != base_id or layout.is_entry_file(path))
        if not has_their_change and not self._context.is_path_forgotten(path):
            return False
        return layout.is_syncable(path) and not layout.is_log_file(path)

    def _merge_path(self, path: str) -> None:
        base, ours, theirs = (self._read_blob(tree[path]) if path in tree else None for tree in self._trees)
        if self._context.is_path_forgotten(path):
            merged = None
        elif theirs is None:
            is_deletable = base == ours and not self._is_remote_wiped and not layout.is_restored_on_delete(path)
            merged = None if is_deletable else ours
        elif not working_tree.is_regular_path(self._project, path):
            self._handle_blocked_path(FileVersions(path, base, ours, theirs))
            return
        elif path == layout.FORMAT_FILE:
            merged = project_identity.merge_format_files(ours, theirs)
        else:
            merged = file_merge.merge_file(self._context, FileVersions(path, base, ours, theirs))
        if merged == ours:
            return
        self._write_file(path, merged, ours)
        self._changes[path] = self._trees.theirs.get(path) if merged == theirs else merged  # reuses their blob
        if path == layout.TOMBSTONES_FILE:
            self._context.tombstones = reader.read_tombstones(self._project)

    def _merge_log(self) -> None:
        base_tree, our_tree, their_tree = map(select_log_files, self._trees)
        if their_tree == our_tree:
            return
        merger = LogMerger(self._project, self._context, our_tree, self._read_blob)
        merger.merge_remote(base_tree, their_tree)
        merger.seal_head()
        results = merger.list_results()
        working_tree.require_regular_paths(self._project, results)
        for path, merged in results.items():
            ours = merger.committed_files.get(path)
            if merged != ours:
                self._write_file(path, merged, ours)
                is_their_blob = merged is not None and compute_blob_id(merged) == their_tree.get(path)
                self._changes[path] = their_tree[path] if is_their_blob else merged

    def _handle_blocked_path(self, versions: FileVersions) -> None:
        """Quarantine the remote's version of a path that is a directory or a symlink on this machine."""
        path = versions.path
        cause = f"The remote's {path} conflicts with a local directory or symlink"
        self._context.quarantine_content(path, versions.theirs, cause)
        if working_tree.has_symlink(self._project, path):  # Otherwise the commit would revert the remote's change.
            self._changes[path] = file_merge.merge_file(self._context, versions)

    def _write_file(self, path: str, merged: bytes | None, ours: bytes | None) -> None:
        """Write `merged` to `path`, and merge again if a text file was edited since `ours` was committed."""
        is_written = working_tree.replace_if_unchanged(self._project, path, merged, ours)
        if is_written or not merged or layout.is_entry_file(path):  # The next commit repairs an entry file.
            return
        disk_data = files.read_if_exists(self._project.memory_directory / path)
        if disk_data:
            merged = file_merge.merge_file(self._context, FileVersions(path, ours, merged, disk_data)) or merged
            originals.save_original(self._project, self._context, path, disk_data)
        working_tree.replace_if_unchanged(self._project, path, merged, disk_data)


def _infer_base_tree(repository: MemoryRepository, their_commit: str) -> Tree:
    """Return a base for unrelated histories: our files that are templates or occur in the history of `their_commit`."""
    object_list = repository.run_git("rev-list", "--objects", their_commit).decode(errors="replace")
    known_ids = {line[:OBJECT_ID_LENGTH] for line in object_list.split("\n")}
    for language in _TEMPLATE_LANGUAGES:
        template = read_resource(f"memory_template/{layout.WORKING_MEMORY_FILE}", language)
        known_ids.add(compute_blob_id(template.encode()))
    return {path: blob_id for path, blob_id in repository.list_tree(LAST_COMMIT_REF).items() if blob_id in known_ids}


def _require_memory_branch(project: Project, their_tree: Tree) -> None:
    """Refuse an unrelated branch that has files but no format.json, such as a branch of source code."""
    if their_tree and layout.FORMAT_FILE not in their_tree and project.sync_branch != BRANCH_NAME:
        raise KitError(
            f"the branch {project.sync_branch} holds something other than memory; choose another with --branch"
        )


def merge_commit(repository: MemoryRepository, their_commit: str, *, merge_unrelated: bool) -> MergeResult:
    """Merge `their_commit`. Files are written before the branch moves, so that a crash leaves only hand edits."""
    project = repository.project
    our_commit = repository.get_last_commit()
    base_commit = repository.run_git_text("merge-base", our_commit, their_commit, allowed_exit_codes=(0, 1))
    if base_commit == their_commit:
        return MergeResult(changed_paths=[], warnings=[])
    their_tree = repository.list_tree(their_commit)
    if not base_commit:
        _require_memory_branch(project, their_tree)

    with git.open_blob_reader(project.memory_git_directory, layout.MAX_FILE_BYTES) as read_blob:
        if layout.FORMAT_FILE in their_tree:
            their_format_file = read_blob(their_tree[layout.FORMAT_FILE])
            format_file.require_supported_format_file(their_format_file, "the remote's memory")
            if not base_commit and not merge_unrelated:
                project_identity.require_same_project(project, their_format_file)
        base_tree = repository.list_tree(base_commit) if base_commit else _infer_base_tree(repository, their_commit)
        trees = _Trees(base_tree, repository.list_tree(LAST_COMMIT_REF), their_tree)
        changes, warnings = _TreeMerger(project, trees, read_blob).merge_trees()

    if base_commit == our_commit and _produces_tree_of(repository, changes, their_commit):
        repository.advance_branch(their_commit)
    else:
        repository.create_commit(changes, "Merge memory from another machine", parents=[our_commit, their_commit])
    return MergeResult(list(changes), warnings)


def _produces_tree_of(repository: MemoryRepository, changes: TreeChanges, commit_id: str) -> bool:
    """Stage `changes`, and return whether the result equals the tree of `commit_id`."""
    return repository.stage_changes(changes) == repository.run_git_text("rev-parse", f"{commit_id}^{{tree}}")
