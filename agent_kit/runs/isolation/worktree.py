"""A job's linked worktree: creating it, checking out a commit in it and taking a snapshot of its files.

agent-kit keeps its own index of the worktree in the state directory. The worktree's index and administrative directory
belong to the agent, and are rebuilt rather than read.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent_kit.hosts import private_repository
from agent_kit.project import Project
from agent_kit.project.discovery import read_git_directory
from agent_kit.runs import state
from agent_kit.runs.isolation import inherited_files, protected_files
from agent_kit.runs.isolation.branch import JobBranch, get_user_checkout
from agent_kit.runs.isolation.safe_git import TreeEntry, join_paths, list_submodules, split_paths
from agent_kit.util import files, git, log
from agent_kit.util.errors import KitError
from agent_kit.util.file_removal import clear_path, remove_path

_logger = log.get_logger(__name__)


class WorktreeState(NamedTuple):
    """Where a job's worktree is, and what it was set up for."""

    directory: str
    setup_digest: str  # empty until `run.setup` has succeeded
    setup_directories: tuple[str, ...] = ()  # those that `run.setup` created, such as `node_modules/`


def list_job_names(project: Project) -> list[str]:
    """Return the jobs that have a branch on this machine, whether or not they are still configured."""
    return sorted(path.stem for path in project.worktree_state_directory.glob("*.base"))


class JobWorktree:
    """The worktree of one job. Callers that change it hold the run lock."""

    def __init__(self, project: Project, job_name: str) -> None:
        self.project = project
        self.job_name = job_name
        self.branch = JobBranch(project, job_name)
        self.git = self.branch.git
        self.state_path = project.get_worktree_state_path(job_name, "worktree")
        self.submodule_objects_directory = project.get_worktree_state_path(job_name, "submodules")
        self._index_path = project.get_worktree_state_path(job_name, "index")
        self._used_marker_path = project.get_worktree_state_path(job_name, "used")
        self._admin_directory = project.git_directory / "worktrees" / f"agent-kit-{job_name}"
        self.directory = self._select_directory()

    def _select_directory(self) -> Path:
        """Keep the recorded directory if only XDG_STATE_HOME differs, as it may between a shell and a service."""
        directory = self.project.get_worktree_directory(self.job_name)
        recorded = state.read_state(self.state_path, WorktreeState)
        if recorded and Path(recorded.directory).parts[-2:] == directory.parts[-2:]:
            return Path(recorded.directory)
        return directory

    def read_setup_digest(self) -> str:
        """Return the digest given to `save_state`, or an empty string if what was set up has since been deleted."""
        recorded = state.read_state(self.state_path, WorktreeState)
        if recorded is None or not self._index_path.exists():
            return ""
        is_intact = all(os.path.lexists(self.directory / path) for path in (".git", *recorded.setup_directories))
        return recorded.setup_digest if is_intact else ""

    def save_state(self, setup_digest: str) -> None:
        paths = []
        if setup_digest:
            paths = split_paths(self._run_git(self._index_path, "ls-files", "-z", "--others", "--directory"))
        directories = tuple(path for path in paths if path.endswith("/") and "__pycache__" not in path)
        state.write_state(self.state_path, WorktreeState(str(self.directory), setup_digest, directories))

    def mark_used(self) -> None:
        """Record that an agent may have written to the worktree, ignored files included, until it is removed."""
        files.write_atomic(self._used_marker_path, b"")

    def is_pristine(self) -> bool:
        """Return whether the worktree has only the files of the user's commit and of `run.setup`."""
        return not self._used_marker_path.exists() and not self.branch.has_unreviewed_work()

    def require_branch_not_checked_out(self) -> None:
        """Raise KitError if the user has the job's branch checked out, because moving it would move their HEAD."""
        listing = os.fsdecode(self.git.run("worktree", "list", "--porcelain"))
        for block in listing.split("\n\n"):
            lines = block.splitlines()
            if f"branch {self.branch.ref}" not in lines:
                continue
            directory = Path(lines[0].removeprefix("worktree "))
            if directory != self.directory and directory != self._read_registered_directory():
                raise KitError(f"{self.branch.name} is checked out in {directory}. Switch to another branch there.")

    def _read_registered_directory(self) -> Path | None:
        pointer = files.read_if_exists(self._admin_directory / "gitdir")
        return Path(os.fsdecode(pointer).strip()).parent if pointer else None

    def list_submodules(self, commit: str) -> dict[str, str]:
        return list_submodules(self.git.run("ls-tree", "-r", "-z", commit))

    def check_out(self, commit: str) -> None:
        """Make the tracked files those of `commit`, with the checkout's instruction files. Other files are kept."""
        files.make_private_directory(self.directory)
        self._index_path.with_name(f"{self._index_path.name}.lock").unlink(missing_ok=True)  # left by a killed Git
        self._run_git(self._index_path, "read-tree", "--reset", "-u", commit)
        overlaid_paths = protected_files.copy_instruction_files(self.project, self.directory)
        inherited_files.copy_inherited_files(get_user_checkout(self.project), self.directory)
        memory_link = clear_path(self.directory, self.project.installation.memory_path)
        memory_link.symlink_to(self.project.memory_directory)
        self._register_worktree(commit)
        private_repository.discard_commits(self.project)
        agent_index_path = self._admin_directory / "index"
        shutil.copy2(self._index_path, agent_index_path)
        if hidden_paths := overlaid_paths.intersection(self.list_tracked_paths()):
            arguments = ("update-index", "--skip-worktree", "-z", "--stdin")
            self.git.run(*arguments, index_path=agent_index_path, stdin=join_paths(hidden_paths))

    def _register_worktree(self, commit: str) -> None:
        """Replace the administrative directory and `.git`, dropping the agent's settings, locks and merge state."""
        with TemporaryDirectory(dir=self.project.worktree_state_directory) as scratch_name:
            # Git adds a worktree only in an empty directory, and names the administrative directory after it.
            staging_directory = Path(scratch_name, self._admin_directory.name)
            modules_directory = self._admin_directory / "modules"  # of submodules that `run.setup` cloned
            saved_modules_directory = Path(scratch_name, ".modules")
            if modules_directory.is_dir() and not self._admin_directory.is_symlink():
                modules_directory.rename(saved_modules_directory)
            remove_path(self._admin_directory)
            self.git.run("worktree", "add", "--no-checkout", "--detach", str(staging_directory), commit)
            if saved_modules_directory.exists():
                saved_modules_directory.rename(modules_directory)
            (self._admin_directory / "config.worktree").unlink(missing_ok=True)  # the checkout's sparse settings
            (self._admin_directory / "gitdir").write_bytes(os.fsencode(f"{self.directory}/.git\n"))
            clear_path(self.directory, ".git").write_bytes(os.fsencode(f"gitdir: {self._admin_directory}\n"))
        if commit == self.branch.read_tip():
            git.run_git(self.directory, *self.git.build_options(), "symbolic-ref", "HEAD", self.branch.ref)

    def clone_submodules(self, commit: str) -> None:
        """Clone, into a new worktree, the submodules that are initialized in the checkout. No network is used."""
        self._clone_submodules(get_user_checkout(self.project), self.directory, self.list_submodules(commit))

    def _clone_submodules(self, source_root: Path, target_root: Path, commits_by_path: Mapping[str, str]) -> None:
        options = self.git.build_options()
        for path, commit in commits_by_path.items():
            source = source_root / path
            if not (source / ".git").exists():
                continue
            target = clear_path(target_root, path)
            git.run_git(
                target_root, *options, "clone", "--quiet", "--no-local", "--no-checkout", str(source), str(target)
            )
            has_commit = git.run_git(target, "cat-file", "-t", commit, allowed_exit_codes=(0, 128))
            git.run_git(target, *options, "checkout", "--quiet", "--detach", commit if has_commit else "HEAD")
            self._clone_submodules(source, target, list_submodules(git.run_git(target, "ls-tree", "-r", "-z", "HEAD")))

    def list_tracked_paths(self) -> list[str]:
        return split_paths(self._run_git(self._index_path, "ls-files", "-z"))

    def fetch_agent_head(self) -> str | None:
        """Return the commit at which the agent left the worktree, once it is in the user's repository."""
        try:
            if commit := private_repository.import_commits(self.project, self._admin_directory):
                return commit
        except git.GitError as error:
            _logger.warning("Delivering the files of job %s without the agent's commits: %s", self.job_name, error)
        return self.git.resolve_revision(f"worktrees/{self._admin_directory.name}/HEAD^{{commit}}")

    def write_snapshot(self, commit: str, added_entries: Mapping[str, TreeEntry]) -> str:
        """Return a tree of the files that are not ignored or are in `added_entries`. `commit` is checked out."""
        with TemporaryDirectory(dir=self.project.worktree_state_directory) as scratch_name:
            index_path = Path(scratch_name, "index")
            shutil.copy2(self._index_path, index_path)
            self.git.update_index(index_path, added_entries)
            # Git would run `status` in a submodule, under that repository's settings.
            self.git.add_files(self.directory, index_path, excluded_paths=self.list_submodules(commit))
            return self.git.write_tree(index_path)

    def remove(self) -> None:
        """Delete the worktree with all of its files. The branch is kept."""
        self._remove_orphaned_directory()
        self.save_state("")
        remove_path(self.directory)
        remove_path(self._admin_directory)
        remove_path(self.submodule_objects_directory)
        self._index_path.unlink(missing_ok=True)
        self._used_marker_path.unlink(missing_ok=True)

    def _remove_orphaned_directory(self) -> None:
        """Delete the worktree from before the project was moved. If the project was copied, the original keeps it."""
        recorded = state.read_state(self.state_path, WorktreeState)
        if recorded is None:
            return
        git_directory = read_git_directory(Path(recorded.directory))
        if git_directory and not git_directory.exists():
            remove_path(Path(recorded.directory))

    def _run_git(self, index_path: Path, *arguments: str) -> bytes:
        return self.git.run(*arguments, directory=self.directory, index_path=index_path)
