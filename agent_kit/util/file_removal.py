"""Deleting and replacing paths in a directory that the agent controls, without following its symlinks."""

import os
import shutil
import stat
from pathlib import Path, PurePath


def remove_path(path: Path) -> None:
    """Delete the file, symlink or directory tree at `path`, if any. Read-only directories are deleted too."""
    if not path.is_dir(follow_symlinks=False):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for directory, directory_names, _ in path.walk():
            for name in directory_names:
                (directory / name).chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def clear_path(root: Path, relative_path: str) -> Path:
    """Return `root / relative_path` after deleting it, and making each of its parents a real directory."""
    for relative_parent in reversed(PurePath(relative_path).parents[:-1]):
        parent = root / relative_parent
        if not parent.is_dir(follow_symlinks=False):
            parent.unlink(missing_ok=True)
            os.mkdir(parent)
    path = root / relative_path
    remove_path(path)
    return path
