"""Reading what the worker prepared for the start hook. This module imports nothing slow; `session_start` writes."""

import os
import time
lazy from pathlib import Path

from agent_kit.util.fingerprints import read_if_unchanged
lazy from agent_kit.hosts.protocol import Host

SESSION_ID_PLACEHOLDER = "00000000-0000-0000-0000-000000000000"  # as long as the hosts' ids, so the text still fits
TIME_PLACEHOLDER = "{time}"


def is_cli_on_path(host: Host) -> bool:
    """Return whether a session of `host` can call `agent-kit` by that name."""
    path_directories = os.environ.get("PATH", "").split(os.pathsep)
    return host.hook_can_extend_path or any(os.access(f"{path}/agent-kit", os.X_OK) for path in path_directories)


def get_environment_key(state_directory: Path | str) -> tuple[object, ...]:
    """Return the inputs other than files: where the project and the user scope are, and the time zone."""
    return str(state_directory), os.environ.get("HOME"), os.environ.get("XDG_DATA_HOME"), time.timezone, time.altzone


def get_start_key(state_directory: Path | str, host: Host, checkout: Path | str) -> tuple[object, ...]:
    return *get_environment_key(state_directory), str(checkout), is_cli_on_path(host)


def get_start_path(state_directory: Path | str, host: Host, checkout: Path | str) -> str:
    """Return the cache's path. The inode number identifies `checkout`, because a hash function needs an import."""
    return f"{state_directory}/start-{host.name}-{os.stat(checkout).st_ino}.cache"


def find_nearest_checkout(directory: str) -> str:
    """Return the innermost directory that has a `.git` and contains `directory`, or else the root directory."""
    directory = os.path.realpath(directory)
    while directory != os.sep and not os.path.exists(f"{directory}/.git"):
        directory = os.path.dirname(directory)
    return directory


def get_idle_path(state_directory: Path | str) -> str:
    return f"{state_directory}/idle.cache"


def read_rendered_start(state_directory: Path | str, host: Host, checkout: Path | str) -> dict[str, str] | None:
    """Return the result of `session_start.refresh_rendered_starts`, or None if one of its inputs has changed."""
    key = get_start_key(state_directory, host, checkout)
    rendered_start: dict[str, str] | None = read_if_unchanged(get_start_path(state_directory, host, checkout), key)
    return rendered_start


def is_worker_idle(state_directory: str) -> bool:
    """Return whether the last worker left nothing to do, and nothing that it reads has changed since."""
    return bool(read_if_unchanged(get_idle_path(state_directory), get_environment_key(state_directory)))
