"""A project and its machine-local state. Hooks import this package, so loading a project never runs Git."""

import os
from contextlib import suppress
from pathlib import Path

from agent_kit.project.discovery import find_repository, is_checkout, list_linked_worktrees, require_linked_repository
from agent_kit.project.installation import DEFAULT_SYNC_BRANCH, Installation, read_installation
from agent_kit.project.paths import ProjectPaths, get_installation_path, get_user_scope_directory
from agent_kit.util import files
from agent_kit.util.errors import KitError


class NotSetUpError(KitError):
    """The directory is not in a project that `init` has set up."""


class Project(ProjectPaths):
    """One project: its paths, its installation record and the checkout that the command runs in."""

    def __init__(self, state_directory: Path, installation: Installation, checkout: Path | None = None) -> None:
        root = Path(os.path.normpath(state_directory / installation.root))
        super().__init__(root, state_directory, root / installation.memory_path)
        self.installation = installation
        self.checkout = checkout or root  # differs from `root` in a linked worktree
        self.defers_commits = False  # see `sync.transaction.defer_commits`

    @property
    def host_names(self) -> list[str]:
        """The hosts that agent-kit is installed for."""
        return list(self.installation.host_names)

    @property
    def remote_url(self) -> str | None:
        """The remote that memory is synced with, if there is one."""
        return self.installation.remote_url

    @property
    def sync_branch(self) -> str:
        """The remote branch that memory is synced with."""
        return self.installation.sync_branch or DEFAULT_SYNC_BRANCH

    @property
    def machine_id(self) -> str:
        """The random name that `init` gave this clone."""
        return self.installation.machine_id

    @property
    def has_standard_layout(self) -> bool:
        """Whether the repository is `root/.git`: not bare elsewhere, a submodule or made with --separate-git-dir."""
        return self.git_directory == self.root / ".git"

    @property
    def is_user_scope(self) -> bool:
        """Whether this is the user scope. The names are compared first, so that a project needs no system call."""
        directory = get_user_scope_directory()
        return self.root.name == directory.name and self.root.resolve() == directory.resolve()

    def save_installation(self) -> None:
        """Write `installation` to disk."""
        files.write_atomic(self.installation_path, files.encode_json(self.installation.to_json()))

    def find_checkout(self, directory: str | Path) -> Path | None:
        """Return the checkout of this project that contains `directory`, or None if there is none."""
        try:
            location = find_repository(Path(directory))
        except OSError, ValueError:  # `directory` is not a valid path
            return None
        if location is None:
            return None
        state_directory, checkout = location
        if state_directory != self.state_directory:
            return None
        return checkout or self.root


def find_root(state_directory: Path, installation: Installation, checkout: Path | None) -> Path | None:
    """Return the checkout that holds memory, even if it was moved apart from the repository; None if it is gone."""
    project = Project(state_directory, installation)
    if project.has_standard_layout or is_checkout(state_directory, project.root):
        return project.root
    _, current_checkout = find_repository(checkout or Path.cwd()) or (None, None)
    for directory in filter(None, [current_checkout, *list_linked_worktrees(state_directory)]):
        has_memory = (directory / installation.memory_path / ".git").is_file()
        if has_memory and is_checkout(state_directory, directory):
            return directory
    return None


def load_project(state_directory: Path, checkout: Path | None = None) -> Project:
    """Load the project of `state_directory`, and update its installation record if the root was moved."""
    installation = read_installation(state_directory)
    project = Project(state_directory, installation, checkout)
    root = find_root(state_directory, installation, checkout)
    if root is None:
        raise KitError(
            f"{project.root}, the checkout that held memory, was moved or deleted. Run `agent-kit init` in its new "
            "location, or in another worktree to restore memory from its history."
        )
    if root != project.root:
        installation.root = os.path.relpath(root, state_directory)
        project = Project(state_directory, installation, checkout)
        with suppress(OSError):  # `.git` is read-only in a sandbox
            project.save_installation()
    return project


def find_project(start: Path | None = None) -> Project:
    """Load the project that contains `start` (default: the working directory). Raise KitError if there is none."""
    start = start or Path.cwd()
    state_directory, checkout = find_repository(start) or (None, None)
    if state_directory is not None:
        require_linked_repository(state_directory, checkout)
    if state_directory is None or not get_installation_path(state_directory).exists():
        raise NotSetUpError(f"agent-kit is not set up in {start}. Run `agent-kit init` in your project.")
    if os.geteuid() == 0 and state_directory.stat().st_uid != 0:  # files created by root would lock the owner out
        raise KitError(f"{state_directory} belongs to another user. Run agent-kit as that user, not as root.")
    return load_project(state_directory, checkout)
