"""The settings of Claude Code's Bash sandbox for an unattended session."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_kit.hosts import os_sandbox
from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.private_repository import PLACEHOLDER_NAMES
from agent_kit.hosts.sandbox_policy import PathModes, get_mode
from agent_kit.project import Project


def is_available(env: Mapping[str, str]) -> bool:
    """Return whether Claude Code can start its sandbox under `env`."""
    has_proxy_relay = sys.platform == "darwin" or shutil.which("socat", path=env.get("PATH", os.defpath))
    return bool(has_proxy_relay) and os_sandbox.is_available(env)


@contextmanager
def delete_placeholders_on_exit(directory: Path) -> Iterator[None]:
    """Delete the empty files that the sandbox leaves in `directory` if Claude Code is killed during a command."""
    initial_paths = _list_possible_placeholders(directory)
    try:
        yield
    finally:
        for path in _list_possible_placeholders(directory) - initial_paths:
            with suppress(OSError):
                if path.is_file() and not path.stat().st_size:
                    path.unlink()


def _list_possible_placeholders(directory: Path) -> set[Path]:
    paths = [directory / name for name in PLACEHOLDER_NAMES]
    return {*filter(os.path.lexists, paths), *directory.glob(".claude/*")}


def build_settings(project: Project, modes: PathModes, secret_names: list[str]) -> JsonObject:
    """Return the `sandbox` setting that enforces `modes` and hides the variables `secret_names`."""
    filesystem: dict[str, list[str]] = {"allowWrite": [], "denyWrite": [], "allowRead": [], "denyRead": []}
    for path, mode in modes.items():
        inherited_mode = get_mode(modes, path.parent)
        if mode == "write":
            filesystem["allowWrite"].append(str(path))
        elif inherited_mode == "write":
            filesystem["denyWrite"].append(str(path))
        if mode == "deny":
            filesystem["denyRead"].append(str(path))
        elif inherited_mode == "deny":
            filesystem["allowRead"].append(str(path))
    if sys.platform == "darwin":  # there is no private repository, and the sandbox would open the user's
        filesystem["denyWrite"].append(str(project.git_directory))
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "allowManagedExcludedCommandsOnly": True,
        "filesystem": filesystem,
        "network": {"allowManagedDomainsOnly": True},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in secret_names]},
    }
