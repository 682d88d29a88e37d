"""The service managers that can run the scheduler: systemd, launchd, and cron where neither is available."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Protocol

from agent_kit.project import Project
from agent_kit.util.errors import KitError

_STOP_TIMEOUT_SECONDS = 90  # for a run to stop the host, check instruction files, save its record and commit
_COMMAND_TIMEOUT_SECONDS = _STOP_TIMEOUT_SECONDS + 30
_RESTART_DELAY_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.5
_NOT_EXECUTED_EXIT_CODE = 127


class ServiceManager(Protocol):
    """Defines, starts and removes the scheduler service of a project."""

    name: str  # stored in the installation record
    lifetime_note: str  # tells the user when the service runs

    def get_definition_path(self, project: Project, env: dict[str, str]) -> Path:
        """Return the path of the file that defines the service."""

    def render_definition(self, project: Project, env: dict[str, str]) -> bytes:
        """Return the content of that file, for a service with the environment `env`."""

    def start_service(self, project: Project, path: Path) -> None:
        """Start the service defined in `path`. Raise KitError on failure."""

    def remove_service(self, project: Project, path: Path) -> None:
        """Stop the service and delete `path`."""


class Systemd:
    """A systemd user unit that runs the scheduler loop."""

    name = "systemd"
    lifetime_note = "To keep it running after you log out, run `loginctl enable-linger` once."

    def get_definition_path(self, project: Project, env: dict[str, str]) -> Path:
        config_directory = env.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        return Path(config_directory, "systemd", "user", f"{_get_service_name(project)}.service")

    def render_definition(self, project: Project, env: dict[str, str]) -> bytes:
        # systemd rejects some characters in the executable's path and in WorkingDirectory, so sh receives both.
        command = ("/bin/sh", "-c", 'cd "$0" && exec "$1" schedule', str(project.root), str(project.launcher_path))
        command_line = " ".join(map(_quote_for_systemd, command)).replace("$", "$$")
        assignments = [_quote_for_systemd(f"{name}={value}") for name, value in env.items()]
        lines = [
            "[Unit]",
            "Description=agent-kit scheduler",
            "",
            "[Service]",
            f"ExecStart={command_line}",
            *(f"Environment={assignment}" for assignment in assignments),
            "Restart=always",
            f"RestartSec={_RESTART_DELAY_SECONDS}",
            "KillMode=mixed",
            f"TimeoutStopSec={_STOP_TIMEOUT_SECONDS}",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return os.fsencode("\n".join(lines) + "\n")

    def start_service(self, project: Project, path: Path) -> None:
        _run_command("systemctl", "--user", "daemon-reload")
        _run_command("systemctl", "--user", "enable", "--now", path.name)

    def remove_service(self, project: Project, path: Path) -> None:
        _run_command("systemctl", "--user", "disable", "--now", path.name, check=False)
        path.unlink(missing_ok=True)
        _run_command("systemctl", "--user", "daemon-reload", check=False)


class Launchd:
    """A launchd agent that runs the scheduler loop."""

    name = "launchd"
    lifetime_note = "It runs while you are logged in; a sleeping Mac catches up with one run when it wakes."

    def get_definition_path(self, project: Project, env: dict[str, str]) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{_get_service_name(project)}.plist"

    def render_definition(self, project: Project, env: dict[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": _get_service_name(project),
                "ProgramArguments": [str(project.launcher_path), "schedule"],
                "RunAtLoad": True,
                "WorkingDirectory": str(project.root),
                "EnvironmentVariables": env,
                "KeepAlive": True,
                "ThrottleInterval": _RESTART_DELAY_SECONDS,
                "ExitTimeOut": _STOP_TIMEOUT_SECONDS,
                "StandardErrorPath": str(project.service_log_path),
            }
        )

    def start_service(self, project: Project, path: Path) -> None:
        domain = f"gui/{os.getuid()}"
        target = f"{domain}/{_get_service_name(project)}"
        _run_command("launchctl", "enable", target, check=False)  # `bootstrap` fails for a disabled service
        # It also fails until launchd has unloaded the previous instance, which may be after `bootout` returns.
        deadline = time.monotonic() + _COMMAND_TIMEOUT_SECONDS
        command = ("launchctl", "bootstrap", domain, str(path))
        is_loaded = True
        while is_loaded and time.monotonic() < deadline:
            if _run_command(*command, check=False).returncode == 0:
                return
            is_loaded = _run_command("launchctl", "print", target, check=False).returncode == 0
            time.sleep(_POLL_INTERVAL_SECONDS)
        _run_command(*command)

    def remove_service(self, project: Project, path: Path) -> None:
        _run_command("launchctl", "bootout", f"gui/{os.getuid()}/{_get_service_name(project)}", check=False)
        path.unlink(missing_ok=True)


class Cron:
    """A crontab line that runs one tick a minute. A script sets the environment, because the line must be short."""

    name = "cron"
    lifetime_note = "It runs whenever the cron daemon does, whether or not you are logged in."

    def get_definition_path(self, project: Project, env: dict[str, str]) -> Path:
        return project.cron_script_path

    def render_definition(self, project: Project, env: dict[str, str]) -> bytes:
        assignments = [f"{name}={value}" for name, value in env.items()]
        command_line = shlex.join(["env", *assignments, str(project.launcher_path), "schedule", "--once"])
        log_path = shlex.quote(str(project.service_log_path))
        return os.fsencode(f"cd {shlex.quote(str(project.root))} && exec {command_line} 2>{log_path}\n")

    def start_service(self, project: Project, path: Path) -> None:
        entry = f"* * * * * /bin/sh {shlex.quote(str(path))} >/dev/null 2>&1"
        _replace_crontab_entry(project, entry.replace("%", r"\%"))

    def remove_service(self, project: Project, path: Path) -> None:
        _replace_crontab_entry(project, None)
        path.unlink(missing_ok=True)


MANAGERS_BY_NAME: dict[str, ServiceManager] = {manager.name: manager for manager in (Systemd(), Launchd(), Cron())}


def detect_manager() -> ServiceManager:
    """Return the preferred manager on this machine. Raise KitError if there is none."""
    if sys.platform == "darwin":
        return Launchd()
    if _run_command("systemctl", "--user", "show-environment", check=False).returncode == 0:
        return Systemd()
    if shutil.which("crontab"):
        return Cron()
    raise KitError("There is no systemd user session, launchd or cron here. Run `agent-kit schedule` in tmux instead.")


def _get_service_name(project: Project) -> str:
    return f"agent-kit-{project.machine_id}"


def _quote_for_systemd(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n")
    return f'"{escaped}"'


def _replace_crontab_entry(project: Project, entry: str | None) -> None:
    """Remove this project's line from the user's crontab, and append `entry` unless it is None."""
    result = _run_command("crontab", "-l", check=False)
    stderr = result.stderr.strip()
    if result.returncode and stderr and not re.search("no crontab|can't open", stderr):
        raise KitError(f"`crontab -l` failed: {stderr} Your crontab is unchanged.")
    marker = f"# {_get_service_name(project)}"
    old_lines = result.stdout.removesuffix("\n").split("\n") if result.stdout else []
    lines = [line for line in old_lines if not line.endswith(marker)]
    if entry:
        lines.append(f"{entry} {marker}")
    _run_command("crontab", "-", stdin="".join(f"{line}\n" for line in lines))


def _run_command(*command: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    """Run `command`. If `check`, raise KitError when it cannot start, times out or exits with an error."""
    try:
        result = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            errors="surrogateescape",
            timeout=_COMMAND_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        result = subprocess.CompletedProcess(command, _NOT_EXECUTED_EXIT_CODE, "", str(error))
    if check and result.returncode:
        raise KitError(
            f"`{shlex.join(command)}` failed: {result.stderr.strip()} Run `agent-kit schedule` in a terminal instead."
        )
    return result
