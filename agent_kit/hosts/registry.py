"""Lookup of the supported hosts by name."""

lazy from agent_kit.hosts.claude.host import ClaudeHost
lazy from agent_kit.hosts.codex.host import CodexHost
lazy from agent_kit.hosts.protocol import Host
lazy from agent_kit.hosts.user_level import UserLevelClaudeHost, UserLevelCodexHost
lazy from agent_kit.project import Project
lazy from agent_kit.util.errors import KitError

HOST_NAMES = ("claude", "codex")
DEFAULT_HOST_NAME = "claude"


def get_host(name: str) -> Host:
    """Return the host called `name`. Hooks call this, so the host modules import their dependencies lazily."""
    if name == "claude":
        return ClaudeHost()
    if name == "codex":
        return CodexHost()
    raise KitError(f"Unknown host {name!r}. Use {' or '.join(HOST_NAMES)}.")


def list_hosts(project: Project) -> list[Host]:
    """Return the hosts that `init` has set up in `project`. For the user scope, they select user-level files."""
    if project.is_user_scope:
        hosts: list[Host] = [UserLevelClaudeHost(), UserLevelCodexHost()]
        return [host for host in hosts if host.name in project.host_names]
    return [get_host(name) for name in project.host_names]


def get_strictest_host(project: Project) -> Host:
    """Return the host of `project` with the strictest limit on hook output. A text that fits it fits the others."""
    return get_host("codex" if "codex" in project.host_names else DEFAULT_HOST_NAME)
