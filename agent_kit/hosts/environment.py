"""The environment variables of a host process that agent-kit starts."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_kit.hosts.protocol import SessionCall
from agent_kit.project import Project
from agent_kit.util import git
from agent_kit.util.redact import redact

# A worker started by a hook inherits these. With them, the host would attribute its call to the hook's session.
_SESSION_VARIABLE_PATTERN = re.compile(
    r"CLAUDECODE|CLAUDE_(PID|ENV_FILE|PROJECT_DIR|CODE_(ENTRYPOINT|SSE_PORT|SESSION_(ID|ATTENDED)|MESSAGING_\w+))"
    r"|CODEX_(THREAD_ID|SESSION_ID|INTERNAL_ORIGINATOR_OVERRIDE)"
)
_SECRET_NAME_PATTERN = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK|(KEY|TOKEN|COOKIE)S?(_|$)|(^|_)(AUTH|PASS|PAT|DSN|HEADERS|JWT)(_|$)|_PWD$",
    re.IGNORECASE,
)
_VARIABLE_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# These tools fail if they cannot write their cache, and the user's own cache must not hold what the agent built.
_CACHE_VARIABLES = ("GOCACHE", "UV_CACHE_DIR", "npm_config_cache", "CCACHE_DIR")
_PROJECT_TOOL_DIRECTORIES = (".venv/bin", "venv/bin", "node_modules/.bin")


def build_host_environment(overrides: Mapping[str, str]) -> dict[str, str]:
    """Return this process's environment with `overrides`, without the variables of a parent session or of Git."""
    git.scrub_environment()
    inherited = {name: value for name, value in os.environ.items() if not _SESSION_VARIABLE_PATTERN.fullmatch(name)}
    return {**inherited, **overrides}


def build_session_variables(project: Project, call: SessionCall) -> dict[str, str]:
    """Return the variables that `call` adds to the environment."""
    search_path = call.env.get("PATH", os.environ.get("PATH", os.defpath))
    if call.persist:
        # The launcher's directory comes last, so that it shadows no executable.
        search_path += f"{os.pathsep}{project.launcher_path.parent}"
    return {**call.env, "PATH": search_path}


def format_tool_path(directory: Path) -> str:
    """Return the PATH entries of the tools that `run.setup` installs in the worktree `directory`.

    The agent can write there, so they are only for its commands, and never for the host or the sandbox program.
    """
    return os.pathsep.join(str(directory / name) for name in _PROJECT_TOOL_DIRECTORIES)


def format_tool_path_export(directory: Path) -> str:
    """Return the shell line that prepends `format_tool_path` to PATH."""
    return f'export PATH={shlex.quote(format_tool_path(directory))}:"$PATH"\n'


def build_shell_command(command: str, directory: Path) -> list[str]:
    """Return the arguments that run `command` with the tools of the worktree `directory`, and stderr in stdout."""
    return ["/bin/sh", "-c", f"exec 2>&1; {format_tool_path_export(directory)}{command}"]


def deactivate_virtual_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` without the user's virtual environments, into which `pip` or `poetry` would install a worktree."""
    entries = env.get("PATH", os.defpath).split(os.pathsep)
    search_path = os.pathsep.join(entry for entry in entries if not os.path.exists(Path(entry).parent / "pyvenv.cfg"))
    return {name: value for name, value in env.items() if name != "VIRTUAL_ENV"} | {"PATH": search_path}


def list_secret_variables(env: Mapping[str, str]) -> list[str]:
    """Return the names in `env` whose name or value looks like a credential, such as a URL with a password."""
    return [
        name
        for name, value in env.items()
        if _VARIABLE_NAME_PATTERN.fullmatch(name) and (_SECRET_NAME_PATTERN.search(name) or redact(value) != value)
    ]


@contextmanager
def create_cache_directory() -> Iterator[Path]:
    """Create a directory that sandboxed commands may write, and delete it on exit."""
    with TemporaryDirectory(prefix="agent-kit-", ignore_cleanup_errors=True) as directory:
        yield Path(directory).resolve()


def build_cache_variables(cache_directory: Path) -> dict[str, str]:
    """Return the variables that move the caches of build tools into `cache_directory`."""
    return {name: str(cache_directory / name.lower()) for name in _CACHE_VARIABLES}
