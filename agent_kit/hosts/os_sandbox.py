"""Running a command in the operating system's sandbox without a host: bubblewrap on Linux, Seatbelt on macOS."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from agent_kit.hosts.sandbox_policy import PathModes, get_mode
from agent_kit.util.processes import run_process

_PROBE_TIMEOUT_SECONDS = 30
_BUBBLEWRAP_OPTIONS = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# These hold the sockets of services that execute commands outside the sandbox, such as Docker, systemd and tmux.
_REPLACED_DIRECTORIES = (Path("/tmp"), Path("/run"))
_SOCKET_TABLE_PATH = Path("/proc/net/unix")
_SOCKET_PATH_COLUMN = 7
_SEATBELT_PATH = "/usr/bin/sandbox-exec"
_SEATBELT_BASE_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl (subpath "/dev"))
"""
_SEATBELT_RULES = {
    "write": "(allow file-read-data file-write* {path})",
    "read": "(allow file-read-data {path}) (deny file-write* {path})",
    "deny": "(deny file-read-data file-write* {path})",
}


def is_available(env: Mapping[str, str]) -> bool:
    """Return whether the sandbox is installed and can start. Containers and AppArmor can forbid its namespaces."""
    if sys.platform == "darwin":
        return os.path.exists(_SEATBELT_PATH)
    if not shutil.which("bwrap", path=env.get("PATH", os.defpath)):
        return False
    outer_command = ["bwrap", "--dev-bind", "/", "/"]  # Claude Code's sandbox is nested in one like this
    command = [*outer_command, "bwrap", *_BUBBLEWRAP_OPTIONS, "/bin/sh", "-c", ":"]
    return run_process(command, env=env, cwd=Path("/"), timeout=_PROBE_TIMEOUT_SECONDS).exit_code == 0


def build_command_prefix(modes: PathModes, tool_paths: list[Path]) -> list[str]:
    """Return the arguments that run a command under `modes`, without network. On Linux it has a private loopback.

    `tool_paths` stay readable even if they are in a temporary directory.
    """
    if sys.platform == "darwin":
        return [_SEATBELT_PATH, "-p", _build_seatbelt_profile(modes)]
    return ["bwrap", *_BUBBLEWRAP_OPTIONS, *_build_mount_options(modes, tool_paths), "--"]


def _build_seatbelt_profile(modes: PathModes) -> str:
    """Return a profile in which parents precede their children, because the last matching rule applies."""
    rules = [
        _SEATBELT_RULES[mode].format(path=f"(subpath {json.dumps(str(path), ensure_ascii=False)})")
        for path, mode in sorted(modes.items())
    ]
    return _SEATBELT_BASE_PROFILE + "\n".join(rules)


def _build_mount_options(modes: PathModes, tool_paths: list[Path]) -> list[str]:
    mounts: PathModes = {
        path: "read"
        for path in tool_paths
        if any(directory in path.parents for directory in _REPLACED_DIRECTORIES) and get_mode(modes, path) == "read"
    }
    mounts |= modes
    mounts |= {path: "deny" for path in _list_socket_paths() if get_mode(modes, path) == "read"}
    options = [option for directory in _REPLACED_DIRECTORIES for option in ("--tmpfs", str(directory))]
    options += ["--ro-bind-try", "/run/current-system", "/run/current-system"]  # the programs of NixOS
    remount_options = []
    for path, mode in sorted(mounts.items()):
        if mode != "deny":
            options += ["--bind" if mode == "write" else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            options += ["--tmpfs", str(path)]
            remount_options += ["--remount-ro", str(path)]  # last, after the mount points inside it are created
        else:
            options += ["--ro-bind", os.devnull, str(path)]
    return options + remount_options


def _list_socket_paths() -> set[Path]:
    """Return the Unix sockets outside `_REPLACED_DIRECTORIES`. A read-only mount does not prevent connecting."""
    rows = [line.split(maxsplit=_SOCKET_PATH_COLUMN) for line in _SOCKET_TABLE_PATH.read_bytes().splitlines()]
    paths = {Path(os.fsdecode(row[-1])).resolve() for row in rows if row[-1].startswith(b"/")}
    return {path for path in paths if os.path.exists(path) and not any(map(path.is_relative_to, _REPLACED_DIRECTORIES))}
