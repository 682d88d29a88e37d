"""Bringing a job's commits into the user's checkout. They are merged in a scratch directory first."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from agent_kit.project import Project
from agent_kit.runs.isolation import clean_filters
from agent_kit.runs.isolation.branch import get_user_checkout
from agent_kit.runs.isolation.safe_git import SafeGit, TreeEntry, read_head, split_paths
from agent_kit.util import git
from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line

_MAX_PATH_LIST_LENGTH = 500
_OPERATIONS_BY_STATE_NAME = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


def merge_into_checkout(project: Project, base: str, head: str, subject: str) -> None:
    """Commit the changes from `base` to `head` on the checkout's branch, or raise KitError and change nothing.

    If the checkout is at `base` and no file needs a filter, it is fast-forwarded. Otherwise the changes become one
    commit with `subject`.
    """
    checkout = get_user_checkout(project)
    safe_git = SafeGit(project)
    _require_no_operation_in_progress(checkout)
    user_head = read_head(checkout)
    tree = _build_merged_tree(safe_git, base, head, user_head)
    changes = safe_git.list_changes(user_head or base, tree)
    if user_head not in (None, base) and not changes:
        return
    affects_filters = _affects_filters(safe_git, changes)
    options = safe_git.build_options(keep_filters=not affects_filters)
    filtered_entries = clean_filters.filter_changes(safe_git, checkout, base, changes)
    if filtered_entries and affects_filters:
        raise KitError(
            f"Nothing was applied: the work may change your Git filters, which {_format_paths(filtered_entries)} "
            f"needs. Review it, then run `git merge --squash {head[:12]}` and `git add --renormalize .`, and commit."
        )
    target = head
    if filtered_entries or user_head != base:
        tree = clean_filters.replace_entries(safe_git, tree, filtered_entries)
        target = safe_git.create_commit(tree, user_head, _combine_messages(safe_git, base, head, subject))
    if paths := _list_overwritten_paths(checkout, options, changes):
        raise KitError(
            f"Nothing was applied: it would overwrite your uncommitted {_format_paths(paths)}. "
            "Commit, stash or move that first."
        )
    merge_options = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", "--no-squash")
    try:
        git.run_git(checkout, *options, "merge", "--quiet", *merge_options, target)
    except git.GitError as error:
        raise KitError(f"Nothing was applied. {error}") from None


def _format_paths(paths: Iterable[str]) -> str:
    return truncate_line(", ".join(sorted(paths)), _MAX_PATH_LIST_LENGTH)


def _require_no_operation_in_progress(checkout: Path) -> None:
    git_directory = Path(os.fsdecode(git.run_git(checkout, "rev-parse", "--absolute-git-dir")).removesuffix("\n"))
    for name, operation in _OPERATIONS_BY_STATE_NAME.items():
        if (git_directory / name).exists():
            raise KitError(f"Nothing was applied: a {operation} is in progress in {checkout}. Finish it first.")


def _build_merged_tree(safe_git: SafeGit, base: str, head: str, user_head: str | None) -> str:
    """Return the tree of `user_head` with the changes from `base` to `head`."""
    if user_head is None and safe_git.run("ls-tree", base):
        raise KitError("Nothing was applied: the checkout's branch has no commits. Switch to another branch.")
    if user_head is None or user_head == base:
        return safe_git.get_tree(head)
    return _merge_trees(safe_git, base, head, user_head)


def _combine_messages(safe_git: SafeGit, base: str, head: str, subject: str) -> bytes:
    messages = safe_git.run("log", "--reverse", "--format=%B", f"{base}..{head}")
    is_single_commit = safe_git.resolve_revision(f"{head}^") == base
    message = messages if is_single_commit else f"{subject}\n\n".encode() + messages
    return message.strip() + b"\n"


def _merge_trees(safe_git: SafeGit, base: str, head: str, user_head: str) -> str:
    """Return the three-way merge. `merge-tree` accepts an explicit base only from Git 2.40."""
    with TemporaryDirectory(prefix="agent-kit-") as scratch_name:
        index_path = Path(scratch_name, "index")
        directory = Path(scratch_name, "tree")
        directory.mkdir()
        safe_git.run("read-tree", user_head, directory=directory, index_path=index_path)
        arguments = ("-c", "merge.directoryRenames=true", "merge-recursive", base, "--", user_head, head)
        try:
            safe_git.run(*arguments, directory=directory, index_path=index_path)
        except git.GitError:
            records = split_paths(safe_git.run("ls-files", "--unmerged", "-z", index_path=index_path))
            if not records:
                raise
            paths = {record.partition("\t")[2] for record in records}
            raise KitError(
                f"Nothing was applied: the work conflicts with your commits in {_format_paths(paths)}. "
                f"Resolve that with `git merge {head[:12]}`, or discard the work."
            ) from None
        return safe_git.write_tree(index_path)


def _affects_filters(safe_git: SafeGit, changes: Mapping[str, TreeEntry]) -> bool:
    """Return whether `changes` could select one of the user's filters, or replace a script that one executes."""
    commands = [command for key, command in safe_git.driver_commands.items() if key.startswith("filter.")]
    names = {PurePath(path).name.lower() for path in changes}
    return ".gitattributes" in names or any(name in command.lower() for name in names for command in commands)


def _list_overwritten_paths(checkout: Path, options: list[str], changes: Mapping[str, TreeEntry]) -> set[str]:
    """Return the modified, staged, deleted, untracked and ignored files that `changes` would replace."""
    arguments = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules")
    records = split_paths(git.run_git(checkout, *options, "--no-optional-locks", *arguments))
    paths = {record[len("XY ") :] for record in records}.intersection(changes)
    tracked_paths = set(split_paths(git.run_git(checkout, *options, "ls-files", "-z")))
    for path in changes.keys() - tracked_paths:
        # A directory is replaced if it has only tracked files, which Git checks.
        if os.path.lexists(checkout / path) and not (checkout / path).is_dir(follow_symlinks=False):
            paths.add(path)
    return paths
