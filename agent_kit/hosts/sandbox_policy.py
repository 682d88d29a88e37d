"""The paths that a run's commands may read and write. Each sandbox renders this one policy in its own syntax."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from agent_kit.hosts import instruction_files
from agent_kit.hosts.checkouts import list_checkouts
from agent_kit.hosts.credential_paths import list_credential_paths
from agent_kit.project import Project, resources
from agent_kit.project.config import Permissions
from agent_kit.util import files

type AccessMode = Literal["write", "read", "deny"]
type PathModes = dict[Path, AccessMode]  # the longest matching path applies; an unmatched path is read-only


def build_path_modes(
    project: Project, directory: Path, permissions: Permissions, env: Mapping[str, str], *, has_memory: bool = True
) -> PathModes:
    """Return the access modes for commands in `directory`. Every path is resolved and exists."""
    directory = directory.resolve()
    if has_memory:
        _create_protected_memory_paths(project)
    modes = _assign_mode(_list_read_only_paths(project, directory), "read")
    if permissions != "full":
        modes |= _assign_mode(_list_private_paths(project, directory, env), "deny")
        runtime_paths = list_runtime_paths(project, env)
        modes |= {path: "read" for path in runtime_paths if path not in modes and get_mode(modes, path) == "deny"}
    if permissions != "observe":
        modes[directory] = "write"
    if permissions == "full":
        modes |= _assign_mode([project.git_directory], "write")
    if has_memory:
        return modes | _assign_mode([project.memory_directory], "write")
    hidden_modes = _assign_mode([project.memory_directory, project.state_directory], "deny")
    return {
        path: mode for path, mode in modes.items() if not any(map(path.is_relative_to, hidden_modes))
    } | hidden_modes


def get_mode(modes: PathModes, path: Path) -> AccessMode:
    """Return the mode that applies to the resolved `path`."""
    return next((modes[prefix] for prefix in (path, *path.parents) if prefix in modes), "read")


def list_denied_subtrees(modes: PathModes) -> Iterator[Path]:
    """Yield the existing paths that are denied with all of their content, for rules that cannot have exceptions."""
    accessible_paths = {path for path, mode in modes.items() if mode != "deny"}
    ancestors = {parent for path in accessible_paths for parent in path.parents}
    pending_paths = [path for path, mode in modes.items() if mode == "deny"]
    while pending_paths:
        path = pending_paths.pop()
        if path in ancestors:
            pending_paths += [child for child in path.iterdir() if child not in modes]
        elif not path.is_symlink():
            yield path
        elif os.path.isfile(path) and (target := path.resolve()) not in modes and get_mode(modes, target) == "read":
            yield target  # such as an `.env` that several checkouts share


def list_runtime_paths(project: Project, env: Mapping[str, str]) -> list[Path]:
    """Return the directories of agent-kit's own installation and of the programs on PATH."""
    paths = [Path(sys.prefix), Path(sys.base_prefix), *resources.list_installation_directories()]
    for directory in map(Path, env.get("PATH", os.defpath).split(os.pathsep)):
        if not directory.is_absolute():
            continue
        if (directory.parent / "pyvenv.cfg").exists() or directory.parent.name == "node_modules":
            paths.append(directory.parent)
        elif not directory.is_relative_to(project.state_directory):
            paths.append(directory)
    return [path.resolve() for path in paths if os.path.exists(path)]


def _create_protected_memory_paths(project: Project) -> None:
    """Create the missing paths, which a sandbox would either ignore or replace with an unreadable placeholder."""
    for path in (*instruction_files.list_protected_memory_paths(project), project.auto_memory_directory):
        if not path.suffix:
            files.make_private_directory(path)
        elif not path.exists():
            path.touch(0o600)
    instruction_files.create_import_placeholders(project)


def _assign_mode(paths: list[Path], mode: AccessMode) -> PathModes:
    """Skip missing `paths`: to protect one, a sandbox would create an empty file there, such as an ALLOW_LEARNING."""
    return {path.resolve(): mode for path in paths if os.path.exists(path)}


def _list_read_only_paths(project: Project, directory: Path) -> list[Path]:
    instruction_directories = [directory / name for name in instruction_files.INSTRUCTION_DIRECTORY_NAMES]
    paths = [
        project.root,
        project.config_path,
        project.opt_in_path,
        project.prompt_overrides_directory,
        project.git_directory,
        project.git_directory / "hooks",
        project.git_directory / "config",
        project.state_directory,
        project.memory_gitdir_path,
        directory / ".git",
        *instruction_files.list_run_read_only_paths(project),
        *instruction_directories,
    ]
    for root in {directory, project.memory_directory}:
        for path in sorted(map(Path.resolve, instruction_files.list_instruction_files(root, project.memory_directory))):
            is_link_to_checkout = path.is_relative_to(project.root) and not path.is_relative_to(root)
            if not is_link_to_checkout and not any(parent in instruction_directories for parent in path.parents):
                paths.append(path)
    return paths


def _list_private_paths(project: Project, directory: Path, env: Mapping[str, str]) -> list[Path]:
    """Return the other checkouts, the state that the agent's commands do not read, and the user's credentials."""
    public_state_paths = (
        project.installation_path,
        project.config_backup_path,
        project.bin_directory,
        project.memory_git_directory,
        project.stat_cache_path,
        project.pause_path,
    )
    state_paths = [path for path in project.state_directory.iterdir() if path not in public_state_paths]
    return [
        *(checkout for checkout in list_checkouts(project) if checkout.resolve() != directory),
        *(path for path in state_paths if path.is_dir() or path.name.startswith(project.queue_path.name)),
        project.originals_directory,
        *list_credential_paths(env),
    ]
