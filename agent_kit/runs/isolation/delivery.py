"""Committing a run's changes to its job's branch: those between a snapshot before the session and one after it.

The agent's own commits are rebuilt, so that no commit on the branch has a protected file or an output of `run.setup`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent_kit.project import Project
from agent_kit.runs import run_store, state
from agent_kit.runs.isolation import protected_files, submodule_changes
from agent_kit.runs.isolation.safe_git import GITLINK_MODE, TreeEntry
from agent_kit.runs.isolation.worktree import JobWorktree
from agent_kit.runs.run_store import Run
from agent_kit.util import files
from agent_kit.util.redact import redact
from agent_kit.util.text import truncate_line

_MAX_AGENT_COMMITS = 100  # more are combined into one
_MAX_SUBJECT_LENGTH = 72


class RunStart(NamedTuple):
    """A worktree before a session. The file remains until the run's changes are committed."""

    run_id: str
    commit: str
    tree: str
    protected_contents: dict[str, str | None]
    submodule_trees: dict[str, str]


def _get_start_path(worktree: JobWorktree) -> Path:
    return worktree.project.get_worktree_state_path(worktree.job_name, "start")


def read_start(worktree: JobWorktree) -> RunStart | None:
    """Return the start of the run whose changes in `worktree` are not yet committed, if there is one."""
    return state.read_state(_get_start_path(worktree), RunStart)


def record_start(worktree: JobWorktree, run: Run, commit: str) -> None:
    """Take the snapshot from which the changes of `run` are computed. `commit` is the one checked out."""
    contents = protected_files.read_initial_contents(worktree.project, worktree.directory)
    submodule_trees = submodule_changes.write_snapshots(worktree, commit)
    start = RunStart(run.id, commit, worktree.write_snapshot(commit, {}), contents, submodule_trees)
    state.write_state(_get_start_path(worktree), start)
    base = worktree.branch.read_base()
    run.branch = worktree.branch.name
    run.base = base.commit if base else commit
    run.head = commit


def commit_changes(project: Project, run: Run) -> None:
    """Commit what `run` changed, update and save its record, and restore the worktree's instruction files.

    This does nothing if the changes are already committed, and can be repeated after a crash.
    """
    worktree = JobWorktree(project, run.job)
    start = read_start(worktree)
    if start is None or start.run_id != run.id:
        return
    has_worktree = worktree.directory.is_dir()
    builder = _CommitBuilder(worktree, start)
    builder.add_agent_commits()
    if has_worktree:
        builder.add_remaining_changes(_format_message(run))
        run.reverted_paths = _submit_protected_changes(worktree, start, run)
        patch_path = project.get_submodule_patch_path(run.id)
        submodule_changes.move_to_patch(worktree, start.submodule_trees, patch_path)
    run.head = builder.head
    run.changed = sorted(worktree.git.list_changes(start.commit, builder.head))[: run_store.MAX_CHANGED_PATHS]
    with files.acquire_file_lock(project.review_lock_path):
        if base := worktree.branch.read_base():  # earlier work may have been applied during the run
            run.base = base.commit
        if run.changed:
            run.review = "pending"
        else:
            run.head = start.commit
        worktree.git.set_ref(worktree.branch.ref, run.head)
        run_store.save_run(project, run)
    _get_start_path(worktree).unlink()
    if has_worktree:
        worktree.check_out(run.head)


def _submit_protected_changes(worktree: JobWorktree, start: RunStart, run: Run) -> list[str]:
    contents = protected_files.read_contents(worktree.directory, start.protected_contents)
    tracked_paths = set(worktree.list_tracked_paths())
    # `git clean` deletes the copies of untracked instruction files, which proposes nothing.
    contents = {path: text for path, text in contents.items() if text is not None or path in tracked_paths}
    return protected_files.submit_changes(worktree.project, run.session_id or "", start.protected_contents, contents)


def _format_message(run: Run) -> bytes:
    first_line = redact(run.text).strip().partition("\n")[0]
    summary = first_line if run.outcome in ("ok", "denied") else f"Unfinished work ({run.outcome})"
    subject = truncate_line(f"{run.job}: {summary or 'Unattended run'}", _MAX_SUBJECT_LENGTH)
    return f"{subject}\n\nAgent-Kit-Run: {run.id}\n".encode(errors="replace")


class _CommitBuilder:
    """Builds the commits of one run on top of its start commit. `head` is the latest."""

    def __init__(self, worktree: JobWorktree, start: RunStart) -> None:
        self.head = start.commit
        self._worktree = worktree
        self._git = worktree.git
        self._start = start
        self._initial_changes = self._git.list_changes(start.commit, start.tree)
        self._agent_head = worktree.fetch_agent_head() or start.commit

    def add_agent_commits(self) -> None:
        if self._agent_head == self.head or not self._git.is_ancestor(self.head, self._agent_head):
            return
        output = self._git.run("rev-list", "--reverse", "--first-parent", f"{self.head}..{self._agent_head}")
        for commit in output.decode().split()[-_MAX_AGENT_COMMITS:]:
            _, _, message = self._git.run("cat-file", "commit", commit).partition(b"\n\n")
            self._add_commit(commit, message)

    def add_remaining_changes(self, message: bytes) -> None:
        committed_changes = self._list_deliverable_changes(self._agent_head)
        added_entries = {path: entry for path, entry in committed_changes.items() if not entry.is_deleted}
        self._add_commit(self._worktree.write_snapshot(self._start.commit, added_entries), message)

    def _list_deliverable_changes(self, tree: str) -> dict[str, TreeEntry]:
        return {
            path: entry
            for path, entry in self._git.list_changes(self._start.commit, tree).items()
            if entry != self._initial_changes.get(path)
            and entry.mode != GITLINK_MODE
            and (entry.is_deleted or "__pycache__" not in Path(path).parts)  # any test run writes these
            and not protected_files.is_protected(self._worktree.project, self._start.protected_contents, path)
        }

    def _add_commit(self, tree: str, message: bytes) -> None:
        with TemporaryDirectory(dir=self._worktree.project.worktree_state_directory) as scratch_name:
            index_path = Path(scratch_name, "index")
            self._git.run("read-tree", self._start.commit, index_path=index_path)
            self._git.update_index(index_path, self._list_deliverable_changes(tree))
            filtered_tree = self._git.write_tree(index_path)
        if filtered_tree != self._git.get_tree(self.head):
            self.head = self._git.create_commit(filtered_tree, self.head, message)
