"""Writing files in the memory directory without following a symlink or overwriting a concurrent edit.

Every `path` is relative to the memory directory.
"""

import os
from collections.abc import Iterable
from pathlib import PurePath

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.util import files
from agent_kit.util.errors import KitError

_MAX_FILE_NAME_BYTES = 255
_MANAGED_PATHS = (
    *layout.MEMORY_FILES,
    layout.FORMAT_FILE,
    layout.TOMBSTONES_FILE,
    layout.REPLACEMENTS_FILE,
    layout.CANDIDATES_PREFIX,
    layout.QUARANTINE_PREFIX,
)


def is_regular_path(project: Project, path: str) -> bool:
    """Return whether `path` is a regular file or can be created as one, and none of its components is a symlink."""
    current_path = project.memory_directory
    for part in path.split("/"):
        if os.path.lexists(current_path) and not current_path.is_dir():
            return False
        current_path /= part
        if len(os.fsencode(part)) > _MAX_FILE_NAME_BYTES or current_path.is_symlink():
            return False
    return current_path.is_file() or not current_path.exists()


def has_symlink(project: Project, path: str) -> bool:
    """Return whether any component of `path` is a symlink."""
    prefixes = (PurePath(path), *PurePath(path).parents[:-1])
    return any(os.path.islink(project.memory_directory / prefix) for prefix in prefixes)


def require_no_symlinks(project: Project) -> None:
    """Refuse a symlink at a path that agent-kit writes: a write would change or publish a file outside memory."""
    for name in _MANAGED_PATHS:
        path = project.memory_directory / name
        if path.is_symlink():
            raise KitError(
                f"{path} is a symlink to {path.readlink()}, which cannot be committed or synced. Nothing was written. "
                "Replace the symlink with a copy of its target, or delete it to restore the last committed version."
            )


def require_regular_paths(project: Project, paths: Iterable[str]) -> None:
    """Raise KitError unless each of `paths` is a regular file or can be created as one."""
    for path in paths:
        if not is_regular_path(project, path):
            raise KitError(
                f"Cannot write {project.memory_directory / path}: a symlink, a file or a directory is in the way. "
                "Rename or remove it."
            )


def _delete_if_unchanged(project: Project, path: str, expected_data: bytes | None) -> bool:
    """Delete the file and its empty parent directories, unless its content differs from `expected_data`."""
    target = project.memory_directory / path
    if files.read_if_exists(target) != expected_data:
        return False
    target.unlink()
    for directory in target.parents[: path.count("/")]:
        if not any(directory.iterdir()):
            directory.rmdir()
    return True


def replace_if_unchanged(project: Project, path: str, new_data: bytes | None, expected_data: bytes | None) -> bool:
    """Write `new_data` to `path`, or delete the file if `new_data` is None.

    Return False and change nothing if the content is no longer `expected_data`, or `path` is not a regular file.
    """
    if new_data == expected_data:
        return True
    if not is_regular_path(project, path):
        return False
    if path.startswith(layout.CANDIDATES_PREFIX) and project.candidates_directory.is_dir():
        os.utime(project.candidates_directory)  # invalidates the cached summary of the candidates
    if new_data is None:
        return _delete_if_unchanged(project, path, expected_data)
    try:
        files.write_if_unchanged(project.memory_directory / path, new_data, expected_data)
    except files.ConcurrentEditError:
        return False
    return True
