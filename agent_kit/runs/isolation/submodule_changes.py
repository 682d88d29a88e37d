"""A run's edits inside submodules. The job's branch cannot hold them, so they are saved as a patch and reverted."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_kit.runs.isolation.safe_git import SafeGit
from agent_kit.runs.isolation.worktree import JobWorktree
from agent_kit.util import files
from agent_kit.util.file_removal import clear_path

_PATCH_OPTIONS = ("-r", "--patch", "--binary", "--no-renames", "--no-ext-diff", "--no-textconv")


def _create_git(worktree: JobWorktree) -> SafeGit:
    """Return a Git that keeps the submodules' files out of the user's object database."""
    files.make_private_directory(worktree.submodule_objects_directory)
    return SafeGit(worktree.project, object_directory=worktree.submodule_objects_directory)


def _write_snapshot(safe_git: SafeGit, directory: Path, index_path: Path) -> str:
    safe_git.add_files(directory, index_path)
    return safe_git.write_tree(index_path)


def _get_real_directory(worktree: JobWorktree, path: str) -> Path:
    """Return the directory of the submodule at `path`, recreated if the agent deleted it or made it a symlink."""
    directory = worktree.directory / path
    if not directory.is_dir() or directory.resolve() != worktree.directory.resolve() / path:
        clear_path(worktree.directory, path).mkdir()
    return directory


def write_snapshots(worktree: JobWorktree, commit: str) -> dict[str, str]:
    """Return a tree of the current files of each submodule of `commit`, by path."""
    trees_by_path = {}
    for path in worktree.list_submodules(commit):
        with TemporaryDirectory(dir=worktree.project.worktree_state_directory) as scratch_name:
            directory = _get_real_directory(worktree, path)
            trees_by_path[path] = _write_snapshot(_create_git(worktree), directory, Path(scratch_name, "index"))
    return trees_by_path


def move_to_patch(worktree: JobWorktree, trees_by_path: Mapping[str, str], patch_path: Path) -> None:
    """Append the changes since the snapshots `trees_by_path` to `patch_path`, and revert them."""
    for path, old_tree in trees_by_path.items():
        safe_git = _create_git(worktree)
        directory = _get_real_directory(worktree, path)
        with TemporaryDirectory(dir=worktree.project.worktree_state_directory) as scratch_name:
            index_path = Path(scratch_name, "index")
            new_tree = _write_snapshot(safe_git, directory, index_path)
            prefix_options = (f"--src-prefix=a/{path}/", f"--dst-prefix=b/{path}/")
            patch = safe_git.run("diff-tree", *_PATCH_OPTIONS, *prefix_options, old_tree, new_tree)
            if not patch:
                continue
            saved_patches = files.read_if_exists(patch_path) or b""
            if patch not in saved_patches:  # it is there if a crash preceded the revert
                files.write_atomic(patch_path, saved_patches + patch)
            safe_git.run("read-tree", "--reset", "-u", old_tree, directory=directory, index_path=index_path)
