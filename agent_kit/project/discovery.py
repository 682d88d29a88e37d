"""Finding a repository's state directory and checkouts by reading `.git`, without running Git."""

import os
from pathlib import Path

from agent_kit.project.paths import MEMORY_GIT_DIRECTORY_NAME, STATE_DIRECTORY_NAME, get_installation_path
from agent_kit.util import files
from agent_kit.util.errors import KitError


def read_git_directory(directory: Path) -> Path | None:
    """Return the Git directory that `directory/.git` is or points to, or None if there is none."""
    git_path = directory / ".git"
    if os.path.isfile(git_path):
        target = os.fsdecode(git_path.read_bytes()).removeprefix("gitdir:").strip()
        return (directory / target).resolve()
    return git_path if os.path.isfile(git_path / "HEAD") else None


def _get_state_directory(git_directory: Path) -> Path:
    """Return the state directory in the common Git directory, which linked worktrees share."""
    relative_path = files.read_if_exists(git_directory / "commondir") or b""
    common_directory = git_directory / os.fsdecode(relative_path).strip()
    return common_directory.resolve() / STATE_DIRECTORY_NAME


def find_repository(start: Path) -> tuple[Path, Path | None] | None:
    """Return the state directory and the checkout of the repository that contains `start`, or None.

    The checkout is None if `start` is inside memory. A submodule belongs to its superproject if only that is set up.
    """
    start = Path(os.path.realpath(start))
    innermost_location = None
    for directory in (start, *start.parents):
        git_directory = read_git_directory(directory)
        if git_directory is None:
            continue
        if git_directory.parts[-2:] == (STATE_DIRECTORY_NAME, MEMORY_GIT_DIRECTORY_NAME):
            if get_installation_path(git_directory.parent).exists():
                return git_directory.parent, None
            continue
        state_directory = _get_state_directory(git_directory)
        if get_installation_path(state_directory).exists():
            return state_directory, directory
        innermost_location = innermost_location or (state_directory, directory)
        is_submodule = "modules" in git_directory.parts and git_directory.name != ".git"
        if not is_submodule:
            break
    return innermost_location


def list_linked_worktrees(state_directory: Path) -> list[Path]:
    """Return the registered worktree directories of the repository, including deleted ones."""
    pointers = sorted(state_directory.parent.glob("worktrees/*/gitdir"))
    return [(pointer.parent / os.fsdecode(pointer.read_bytes()).strip()).resolve().parent for pointer in pointers]


def is_checkout(state_directory: Path, directory: Path) -> bool:
    """Return whether `directory/.git` is, or points to, the repository that contains `state_directory`."""
    return find_repository(directory) == (state_directory, directory)


def require_linked_repository(state_directory: Path, checkout: Path | None) -> None:
    """Raise KitError if the `.git` file of `checkout` points to a repository that was moved or deleted."""
    git_directory = state_directory.parent
    if checkout and not (git_directory / "HEAD").exists():
        raise KitError(
            f"{checkout / '.git'} points to {git_directory}, which does not exist. If the repository was moved, run "
            "`git worktree repair` in it, then `agent-kit init`. If it was deleted, clone it again."
        )
