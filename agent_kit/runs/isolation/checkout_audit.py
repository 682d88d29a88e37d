"""Checks after a run on what lies outside its worktree: the checkout's protected files, and the user's decisions."""

import os
from pathlib import Path

from agent_kit.hosts import instruction_files
from agent_kit.memory import layout
from agent_kit.project import Project, protected_baseline
from agent_kit.runs.isolation.branch import get_user_checkout
from agent_kit.runs.isolation.safe_git import SafeGit, read_head, split_paths
from agent_kit.sync import working_tree
from agent_kit.sync.repository import UNTRACKED, MemoryRepository, acquire_memory_lock
from agent_kit.util import files, git


def _compute_digests(project: Project, checkout: Path) -> dict[str, str]:
    paths = set()
    for directory in {project.root, checkout}:
        paths |= instruction_files.list_instruction_files(directory, project.memory_directory)
    return {
        str(path.resolve()): protected_baseline.compute_digest(path.read_bytes()) for path in paths if path.is_file()
    }


def record_baseline(project: Project) -> None:
    """Record the checkout's protected files before a run at `full`, the only level that can write them."""
    checkout = get_user_checkout(project).resolve()
    baseline = protected_baseline.Baseline(str(checkout), read_head(checkout), _compute_digests(project, checkout))
    protected_baseline.save_baseline(project, baseline)


def list_unexplained_changes(project: Project) -> list[str]:
    """Return the protected files that differ from the baseline, except through a move of HEAD or an approval."""
    baseline = protected_baseline.read_baseline(project)
    if baseline is None:
        return []
    checkout = Path(baseline.checkout)
    digests = _compute_digests(project, checkout)
    paths = [path for path in baseline.digests | digests if baseline.digests.get(path) != digests.get(path)]
    relative_paths = {os.path.relpath(path, checkout) for path in paths}
    if relative_paths:
        relative_paths -= _list_checked_out_paths(project, checkout, baseline.head)
    return sorted(relative_paths)


def _list_checked_out_paths(project: Project, checkout: Path, old_head: str | None) -> set[str]:
    """Return the paths that changed between `old_head` and HEAD, and whose files match HEAD."""
    head = read_head(checkout)
    if head is None or head == old_head:
        return set()
    safe_git = SafeGit(project)
    changes = safe_git.list_changes(old_head or safe_git.run("mktree").decode().strip(), head)
    arguments = ("diff-index", "--name-only", "--no-renames", "--ignore-submodules", "-z", "HEAD")
    modified_paths = split_paths(git.run_git(checkout, *safe_git.build_options(), *arguments))
    checked_out_paths = {path for path, entry in changes.items() if entry.is_deleted != (checkout / path).exists()}
    return checked_out_paths.difference(modified_paths)


def revert_decision_records(project: Project, run_id: str) -> list[str]:
    """Revert the candidate records and tombstones that were written directly during a run, and return their paths.

    agent-kit commits its own changes to these at once. Each reverted file is first copied to the state directory.
    Drafts are left alone, because users edit them.
    """
    reverted_paths = []
    with acquire_memory_lock(project) as lock_fd:
        repository = MemoryRepository(project, lock_fd)
        for name, status in repository.list_changes().items():
            if not (layout.is_decision_file(name) and layout.is_entry_file(name)):
                continue
            if not working_tree.is_regular_path(project, name):
                continue
            data = files.read_if_exists(project.memory_directory / name)
            if not data:  # the next commit restores a deleted record
                continue
            files.write_atomic(project.reverted_records_directory / run_id / name, data)
            committed_data = None if status == UNTRACKED else repository.read_committed_file(name)
            if working_tree.replace_if_unchanged(project, name, committed_data, data):
                reverted_paths.append(f"{project.installation.memory_path}/{name}")
    return reverted_paths
