"""Instruction files in a worktree: they are copied from the checkout, and a run's change to one becomes a candidate."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import takewhile
from pathlib import Path, PurePath

from agent_kit.hosts import instruction_files, review_skill
from agent_kit.learning.candidates import draft_format, proposals
from agent_kit.learning.candidates.models import CandidateKind, CandidateMetadata, compute_candidate_id
from agent_kit.memory.writer import WriteOrigin
from agent_kit.project import Project
from agent_kit.project.paths import CONFIG_FILE_NAME, OPT_IN_FILE_NAME
from agent_kit.runs.isolation.branch import get_user_checkout
from agent_kit.util.file_removal import clear_path

type Contents = dict[str, str | None]  # by relative path; None for an imported file that does not exist

_MAX_TEXT_BYTES = 1_000_000
_MAX_CANDIDATES = 20  # for one run
_SKIPPED_DIRECTORY_NAMES = (".git", "node_modules", "__pycache__")
_LOCAL_SETTINGS_PATH = ".claude/settings.local.json"


def _walk_instruction_paths(directory: Path) -> Iterator[str]:
    """Yield the relative paths of the instruction files and symlinks outside installed packages."""
    for parent, directory_names, file_names in directory.walk():
        if "pyvenv.cfg" in file_names and parent != directory:
            directory_names.clear()
            continue
        directory_names[:] = [name for name in directory_names if name not in _SKIPPED_DIRECTORY_NAMES]
        relative_parent = parent.relative_to(directory)
        for name in file_names:
            if instruction_files.is_instruction_path(relative_parent / name):
                yield str(relative_parent / name)


def _list_sources(project: Project, directory: Path) -> list[str]:
    """Return the checkout's instruction files that belong in the worktree `directory`, symlinks last."""
    checkout = get_user_checkout(project).resolve()
    # These may hold credentials. A host reads none of them from a worktree, or finds the main checkout's by itself.
    private_paths = {CONFIG_FILE_NAME, OPT_IN_FILE_NAME}
    if project.has_standard_layout:
        private_paths.add(_LOCAL_SETTINGS_PATH)
    named_paths = set(instruction_files.walk_instruction_files(checkout))
    # A file in a directory that the worktree lacks, such as an ignored clone, does not apply to the run.
    paths = {path for path in named_paths if (directory / _get_scope(path.relative_to(checkout))).is_dir()}
    paths = {path for path in paths if not path.is_relative_to(project.memory_directory)}
    # Only the user invokes this skill, and Codex starts dozens of sandboxes to load even one.
    paths = {path for path in paths if not review_skill.is_managed_file(path)}
    paths |= instruction_files.list_referenced_paths(paths, checkout, project.memory_directory)
    ordered_paths = sorted(filter(os.path.isfile, paths), key=lambda path: (path.resolve() != path, path))
    relative_paths = [str(path.relative_to(checkout)) for path in ordered_paths if path.is_relative_to(checkout)]
    return [path for path in relative_paths if path not in private_paths and ".git" not in PurePath(path).parts]


def _get_scope(relative_path: PurePath) -> PurePath:
    """Return the directory to which the instruction file at `relative_path` applies."""
    names = instruction_files.INSTRUCTION_DIRECTORY_NAMES
    return PurePath(*takewhile(lambda part: part.lower() not in names, relative_path.parent.parts))


def copy_instruction_files(project: Project, directory: Path) -> set[str]:
    """Make the instruction files in `directory` equal to the checkout's, and return the paths that this changed."""
    checkout = get_user_checkout(project)
    source_paths = _list_sources(project, directory)
    changed_paths = set()
    for relative_path in list(_walk_instruction_paths(directory)):
        path = directory / relative_path
        source = checkout / relative_path
        if path.is_symlink():
            is_current = source.is_symlink() and source.readlink() == path.readlink()
        else:
            is_current = relative_path in source_paths
        if not is_current:
            path.unlink()
            changed_paths.add(relative_path)
    for relative_path in source_paths:
        path = directory / relative_path
        source = checkout / relative_path
        is_inside = path.resolve().is_relative_to(directory)  # the checkout is not readable during a run
        if not (is_inside and path.is_file() and path.read_bytes() == source.read_bytes()):
            shutil.copy(source, clear_path(directory, relative_path))
            changed_paths.add(relative_path)
    return changed_paths


def _read_content(path: Path) -> str | None:
    """Return the text of `path`, or a description if it is a symlink or not text."""
    if path.parent.resolve() != path.parent:
        return None
    if path.is_symlink():
        return f"A symlink to {str(path.readlink())!r}"
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    size = path.stat().st_size
    if size > _MAX_TEXT_BYTES:
        return f"A file of {size} bytes"
    data = path.read_bytes()
    if b"\0" in data:
        return f"A binary file with SHA-256 {sha256(data).hexdigest()}"
    return data.decode("utf-8-sig", "replace")


def read_initial_contents(project: Project, directory: Path) -> Contents:
    """Return the instruction files in `directory`, with the files that they import or link to."""
    named_paths = {directory / path for path in _walk_instruction_paths(directory)}
    referenced_paths = instruction_files.list_referenced_paths(named_paths, directory, project.memory_directory)
    paths = [path for path in referenced_paths if path.is_relative_to(directory) and not path.is_dir()]
    return read_contents(directory, (str(path.relative_to(directory)) for path in paths))


def read_contents(directory: Path, extra_paths: Iterable[str]) -> Contents:
    """Return the instruction files in `directory`, and `extra_paths`."""
    return {path: _read_content(directory / path) for path in {*_walk_instruction_paths(directory), *extra_paths}}


def is_protected(project: Project, initial_contents: Contents, relative_path: str) -> bool:
    """Return whether a change to `relative_path` must stay off the branch. So must one that replaces its parent."""
    if instruction_files.is_instruction_path(relative_path):
        return True
    path = PurePath(relative_path.casefold())
    memory_path = project.installation.memory_path.casefold()
    if path.is_relative_to(memory_path):
        return True
    prefix = f"{path}/"
    return any(f"{other.casefold()}/".startswith(prefix) for other in (*initial_contents, memory_path))


def submit_changes(project: Project, session_id: str, old: Contents, new: Mapping[str, str | None]) -> list[str]:
    """Submit each difference between `old` and `new` as a candidate, and return the paths."""
    changed_paths = sorted(path for path in new if (old.get(path) or "") != (new[path] or ""))
    for path in changed_paths[:_MAX_CANDIDATES]:
        _submit_change(project, session_id, PurePath(path), old.get(path), new[path] or "")
    return changed_paths


def _submit_change(project: Project, session_id: str, path: PurePath, old_text: str | None, new_text: str) -> None:
    is_new_skill = path.name == "SKILL.md" and old_text is None
    kind: CandidateKind = "skill" if is_new_skill else "identity"
    replaced_text, text = ("", new_text) if is_new_skill else _strip_common_lines(old_text or "", new_text)
    if not (replaced_text or text):  # only whitespace changed
        return
    candidate_id = compute_candidate_id(kind, f"{path} {replaced_text} {text}")
    name = draft_format.slugify(path.parent.name, candidate_id)
    metadata = CandidateMetadata(id=candidate_id, kind=kind, name=name, origin="guard")
    if not is_new_skill:
        metadata.target = str(path)
        metadata.replaces = replaced_text or None
    reason = f"A run changed {path}. The change was left out of its branch."
    proposals.submit_candidate(project, WriteOrigin("agent", session_id), metadata, text, reason)


def _strip_common_lines(old_text: str, new_text: str) -> tuple[str, str]:
    """Return both texts without the lines with which both start and end."""
    old_lines = old_text.splitlines()
    new_lines = new_text.splitlines()
    for index in (0, -1):
        while old_lines and new_lines and old_lines[index] == new_lines[index]:
            del old_lines[index]
            del new_lines[index]
    return "\n".join(old_lines).strip(), "\n".join(new_lines).strip()
