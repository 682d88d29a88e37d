"""`schedule install` and `schedule uninstall`: the scheduler as an operating system service, and its environment."""

import os
from contextlib import suppress

from agent_kit import __version__
from agent_kit.hosts import provider, registry
from agent_kit.project import Project, alerts
from agent_kit.project.config import load_config_with_fallback
from agent_kit.project.installation import InstalledService
from agent_kit.project.unattended import require_user
from agent_kit.runs import alert_keys
from agent_kit.util import files
from agent_kit.util.errors import KitError
lazy from agent_kit.runs.schedule import service_managers

# A service definition must contain no secret, so proxy URLs, which may include one, are not copied.
_COPIED_VARIABLES = (
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "TZ",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "XDG_CONFIG_HOME",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
)


def install_service(project: Project) -> list[str]:
    """Install and start the service, replacing an existing one. Return messages for the user."""
    require_user("install the scheduler")
    if not project.launcher_path.exists():
        raise KitError(f"{project.launcher_path} is missing. Run `agent-kit init` first.")
    manager = service_managers.detect_manager()
    providers = [host.get_provider(project, os.environ) for host in registry.list_hosts(project)]
    env = _build_environment(providers)
    is_reinstall = uninstall_service(project)
    path = manager.get_definition_path(project, env)
    files.write_user_file(path, manager.render_definition(project, env))
    _save_service(project, InstalledService(manager.name, path, env))
    for host_provider in providers:
        provider.record_missing_variables(project, host_provider)
    try:
        manager.start_service(project, path)
    except KitError as error:
        if is_reinstall:  # the user had a schedule, so it must not disappear
            raise KitError(f"{error} {path} is kept; run `agent-kit schedule install` to retry.") from None
        with suppress(KitError):
            uninstall_service(project)
        path.unlink(missing_ok=True)
        _save_service(project, None)
        raise
    return [
        f"Installed the scheduler with {manager.name}: {path}",
        manager.lifetime_note,
        "It has your PATH and provider variables, but no secret. `agent-kit doctor` checks it as the service.",
        *check_providers(project),
    ]


def uninstall_service(project: Project) -> bool:
    """Stop and remove the service. Return False if none is installed."""
    require_user("remove the scheduler")
    service = project.installation.service
    if service is None:
        return False
    service_managers.MANAGERS_BY_NAME[service.manager].remove_service(project, service.path)
    project.last_tick_path.unlink(missing_ok=True)
    project.service_log_path.unlink(missing_ok=True)
    provider.clear_missing_variables(project)
    _save_service(project, None)
    for key in (*alert_keys.SCHEDULER_KEYS, alert_keys.SERVICE_LOGIN):  # otherwise only a scheduler clears these
        alerts.clear_alert(project, key)
    return True


def restart_outdated_scheduler(project: Project) -> list[str]:
    """Restart the service if its process still executes another version of agent-kit. Return messages for the user."""
    lock_path = project.scheduler_lock_path
    if files.read_if_exists(lock_path) in (None, __version__.encode()) or not files.is_locked(lock_path):
        return []
    service = project.installation.service
    if service is None:
        return ["`agent-kit schedule` still executes the previous version of agent-kit. Stop it, and start it again."]
    if service.manager == service_managers.Cron.name:  # each tick is a new process
        return []
    manager = service_managers.MANAGERS_BY_NAME[service.manager]
    definition = files.read_if_exists(service.path) or manager.render_definition(project, service.env)
    manager.remove_service(project, service.path)
    files.write_user_file(service.path, definition)
    try:
        manager.start_service(project, service.path)
    except KitError as error:
        return [f"The scheduler's service did not restart after the upgrade: {error}"]
    return ["Restarted the scheduler's service, which still executed the previous version of agent-kit."]


def check_providers(project: Project) -> list[str]:
    """Return why the installed service would refuse model calls, given the providers that this process selects."""
    service = project.installation.service
    if service is None:
        return []
    config = load_config_with_fallback(project)
    use_api_key = config.auth == "api_key"
    messages = []
    for host in registry.list_hosts(project):
        if host.name not in (config.get_host_name(project), config.learning.drafter):
            continue
        provider.observe_provider(project, host.get_provider(project, os.environ), use_api_key=use_api_key)
        service_provider = host.get_provider(project, service.env)
        try:
            provider.require_service_variables(project, service_provider, service.env, use_api_key=use_api_key)
        except provider.ProviderError as error:
            messages.append(str(error))
    return messages


def _build_environment(providers: list[provider.Provider]) -> dict[str, str]:
    """Return the service's environment. Its PATH is this process's, without relative and duplicate entries."""
    path_entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    env = {"PATH": os.pathsep.join(dict.fromkeys(filter(os.path.isabs, path_entries)))}
    env |= {name: os.environ[name] for name in _COPIED_VARIABLES if name in os.environ}
    for host_provider in providers:
        env |= host_provider.get_service_environment()
    env[provider.SERVICE_VARIABLE] = "1"
    return env


def _save_service(project: Project, service: InstalledService | None) -> None:
    project.installation.service = service
    project.save_installation()
