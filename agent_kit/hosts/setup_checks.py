"""The setup checks that are the same for every host."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from agent_kit.hosts.protocol import Problem
from agent_kit.project import Project
from agent_kit.util.errors import KitError
lazy from agent_kit.util.processes import run_process

CHECK_TIMEOUT_SECONDS = 30
RUN_INIT_FIX = "Run `agent-kit init`."
USER_NAMESPACE_FIX = "Allow `bwrap` to create user namespaces: AppArmor or the container's settings may forbid it."
_LAUNCHER_TIMEOUT_SECONDS = 5  # well below the timeout of any hook whose output the host waits for
_MAX_STDERR_EXCERPT_LENGTH = 300
_UNKNOWN_OPTION = "--agent-kit-probe"
_NPM_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex"}


def check_executable(host_name: str, env: Mapping[str, str]) -> list[Problem]:
    """Report a host whose executable is not on the PATH of `env`."""
    if shutil.which(host_name, path=env.get("PATH", os.defpath)):
        return []
    fix = f"Add its directory to PATH, or run `npm install -g {_NPM_PACKAGES[host_name]}`."
    return [Problem(f"`{host_name}` is not on PATH.", fix)]


def check_options(host_name: str, arguments: Iterable[str], env: Mapping[str, str]) -> list[Problem]:
    """Report the first of `arguments` that the host does not accept. This starts no session.

    Both hosts name the first unknown option and exit, so a host that names `_UNKNOWN_OPTION` accepts the others.
    """
    fix = f"Run `{host_name} update`, or `npm install -g {_NPM_PACKAGES[host_name]}`."
    probe_command = [host_name, *arguments, _UNKNOWN_OPTION]
    try:
        stderr = run_process(probe_command, env=env, cwd=Path("/"), timeout=CHECK_TIMEOUT_SECONDS).stderr
        if _UNKNOWN_OPTION in stderr:
            return []
        version_output = run_process([host_name, "--version"], env=env, timeout=CHECK_TIMEOUT_SECONDS).stdout
    except KitError as error:
        return [Problem(str(error), fix)]
    version = version_output.strip() or "unknown"
    error_line = re.search(r"(?im)^error.*", stderr)
    cause = error_line[0] if error_line else _truncate_stderr(stderr)
    return [Problem(f"{host_name} version {version} lacks an option that runs or drafting use. {cause}".strip(), fix)]


def check_scripts(project: Project, env: Mapping[str, str], *, thorough: bool) -> list[Problem]:
    """Report a missing hook script or launcher. With `thorough`, also report a launcher that fails or is slow."""
    for script_path in (project.hook_script_path, project.launcher_path):
        if not os.access(script_path, os.X_OK):
            return [Problem(f"{script_path} is missing or not executable, so hooks do nothing.", RUN_INIT_FIX)]
    if not thorough:
        return []
    command = ["/bin/sh", str(project.launcher_path), "--version"]
    process = run_process(command, env=env, timeout=_LAUNCHER_TIMEOUT_SECONDS, grace_period=0.5)
    if process.timed_out:
        message = f"agent-kit takes over {_LAUNCHER_TIMEOUT_SECONDS} s to start, so hooks may time out."
        return [Problem(message, "Install it on a local disk.")]
    if process.exit_code:
        return [Problem(f"{project.launcher_path} fails: {_truncate_stderr(process.stderr)}", RUN_INIT_FIX)]
    return []


def _truncate_stderr(stderr: str) -> str:
    return stderr.strip()[-_MAX_STDERR_EXCERPT_LENGTH:]
