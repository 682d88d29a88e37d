"""Selection of the checkout that contains memory, for every way that Git arranges a repository and its worktrees."""

import os
from pathlib import Path

from agent_kit.project.discovery import find_repository, is_checkout, list_linked_worktrees, require_linked_repository
from agent_kit.project.paths import STATE_DIRECTORY_NAME
from agent_kit.util import git
from agent_kit.util.errors import KitError


def locate_repository(start: Path) -> tuple[Path, Path | None]:
    """Return the state directory and the checkout for `start`; in a bare repository, the checkout is None.

    Outside any repository, return the paths for a new one in `start`.
    """
    start = start.resolve()
    if location := find_repository(start):
        require_linked_repository(*location)
        return location
    stdout = git.run_git(start, "rev-parse", "--absolute-git-dir", allowed_exit_codes=(0, 128))
    if git_directory := stdout.removesuffix(b"\n"):
        return Path(os.fsdecode(git_directory)) / STATE_DIRECTORY_NAME, None
    return start / ".git" / STATE_DIRECTORY_NAME, start


def _query_repository(state_directory: Path, *arguments: str) -> str:
    output = git.run_git(
        state_directory.parent, f"--git-dir={state_directory.parent}", *arguments, allowed_exit_codes=(0, 1)
    )
    return os.fsdecode(output).removesuffix("\n")


def _is_bare(state_directory: Path) -> bool:
    return _query_repository(state_directory, "config", "--type=bool", "core.bare") == "true"


def is_main_checkout(state_directory: Path, directory: Path) -> bool:
    """Return whether `directory` is the repository's main checkout, and not a linked worktree."""
    return (
        is_checkout(state_directory, directory)
        and directory not in list_linked_worktrees(state_directory)
        and not _is_bare(state_directory)
    )


def choose_root(state_directory: Path, checkout: Path | None) -> Path:
    """Return the main checkout if Git records one, else `checkout`, else the worktree of the default branch."""
    git_directory = state_directory.parent
    if not git_directory.exists():
        return git_directory.parent
    worktrees = [
        directory for directory in list_linked_worktrees(state_directory) if is_checkout(state_directory, directory)
    ]
    candidates: list[Path | None]
    if _is_bare(state_directory):
        candidates = [checkout] if checkout in worktrees else []
    elif configured_root := _query_repository(state_directory, "config", "core.worktree"):  # a submodule
        candidates = [(git_directory / configured_root).resolve(), checkout]
    else:
        candidates = [git_directory.parent, checkout]
    default_branch = _query_repository(state_directory, "symbolic-ref", "--quiet", "HEAD")
    worktrees.sort(key=lambda directory: _get_branch(directory) != default_branch)
    for directory in filter(None, [*candidates, *worktrees]):
        if is_checkout(state_directory, directory):
            return directory
    raise KitError(
        f"{git_directory} has no checkout to hold memory. Run `agent-kit init` in one; `git worktree add` creates it."
    )


def _get_branch(worktree: Path) -> str:
    return os.fsdecode(git.run_git(worktree, "symbolic-ref", "--quiet", "HEAD", allowed_exit_codes=(0, 1))).strip()
