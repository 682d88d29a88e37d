"""The setup checks for Codex."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from agent_kit.hosts.checkouts import get_hook_directory
from agent_kit.hosts.codex.config import API_KEY_VARIABLE, get_user_config_path
from agent_kit.hosts.codex.hook_settings import RULES_PATH, TRUST_INSTRUCTIONS, get_managed_settings
from agent_kit.hosts.hook_settings import is_agent_kit_hook
from agent_kit.hosts.protocol import AuthenticationProblem, Problem
from agent_kit.hosts.setup_checks import (
    CHECK_TIMEOUT_SECONDS,
    RUN_INIT_FIX,
    USER_NAMESPACE_FIX,
    check_executable,
    check_options,
    check_scripts,
)
from agent_kit.project import Project
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts.codex import launcher, provider
lazy from agent_kit.hosts.codex.app_server import CodexState, query_state
lazy from agent_kit.util.processes import run_process


def check_setup(project: Project, env: dict[str, str], *, thorough: bool) -> list[Problem]:
    """Return the setup problems. Codex is started only with `thorough`."""
    problems = _check_project_files(project)
    is_installed = not problems
    problems += check_scripts(project, env, thorough=thorough)
    executable_problems = check_executable("codex", env)
    if thorough and not executable_problems:
        executable_problems = check_options("codex", launcher.REQUIRED_OPTIONS, env) or _check_feature_flags(env)
    problems += executable_problems
    if thorough and not executable_problems:
        problems += _check_host_state(project, env, is_installed=is_installed)
    return problems


def _check_project_files(project: Project) -> list[Problem]:
    if problems := get_managed_settings(project, get_hook_directory(project)).check_file():
        return problems
    if not (project.checkout / RULES_PATH).exists():  # Codex runs no hooks in a worktree without .codex/
        return [Problem(f"Codex is not set up in {project.checkout}.", RUN_INIT_FIX)]
    return []


def _check_feature_flags(env: Mapping[str, str]) -> list[Problem]:
    options = [f"--disable={name}" for name in launcher.REQUIRED_FEATURES]
    command = ["codex", *options, "features", "list"]
    stderr = run_process(command, env=env, cwd=Path("/"), timeout=CHECK_TIMEOUT_SECONDS).stderr
    if match := re.search(r"Unknown feature flag: (\S+)", stderr):
        message = f"codex lacks the feature flag {match[1]}, which runs or drafting use."
        return [Problem(message, "Run `codex update`, and upgrade agent-kit.")]
    return []


def _check_host_state(project: Project, env: Mapping[str, str], *, is_installed: bool) -> Iterator[Problem]:
    try:
        state = query_state(project.root, env)
    except KitError as error:
        yield Problem(str(error), f"Correct {get_user_config_path(env)}, or run `codex update`.")
        return
    yield from _check_credentials(project, state, env)
    yield from _check_hooks(project, state, is_installed=is_installed)
    command = ["codex", "sandbox", "--permission-profile=:read-only", "--", "/bin/sh", "-c", ":"]
    if run_process(command, env=env, cwd=project.root, timeout=CHECK_TIMEOUT_SECONDS).exit_code:
        yield Problem("Codex cannot start its sandbox, so runs cannot execute any command.", USER_NAMESPACE_FIX)


def _check_credentials(project: Project, state: CodexState, env: Mapping[str, str]) -> Iterator[Problem]:
    config = provider.apply_profile(state.config, provider.find_profile(project, env), env)
    definition = provider.get_provider_definition(config)
    requires_login = definition.get("requires_openai_auth") if definition else state.login.get("requiresOpenaiAuth")
    if requires_login and not state.login.get("account") and not env.get(API_KEY_VARIABLE):
        yield AuthenticationProblem("Codex is not logged in.", "Run `codex login`.")
    key_name = definition.get("env_key")
    if key_name and not env.get(key_name) and key_name not in provider.read_dotenv_names(env):
        yield AuthenticationProblem(
            f"Codex's model provider needs {key_name}, which is not set.", "Set it where agent-kit runs."
        )


def _check_hooks(project: Project, state: CodexState, *, is_installed: bool) -> Iterator[Problem]:
    for warning in state.hook_warnings:
        if warning.startswith("failed to parse"):
            yield Problem(f"Codex {warning}", "Correct that file: none of its hooks run.")
    features = state.config.get("features") or {}
    if features.get("hooks") is False:
        yield Problem("Codex's hooks are turned off.", "Run `codex features enable hooks`.")
    elif is_installed and not _are_hooks_trusted(project, state):
        yield Problem("Codex does not trust agent-kit's hooks, so sessions start without memory.", TRUST_INSTRUCTIONS)


def _are_hooks_trusted(project: Project, state: CodexState) -> bool:
    hooks = [hook for hook in state.hooks if is_agent_kit_hook(project, hook.get("command"))]
    return bool(hooks) and all(hook["trustStatus"] == "trusted" and hook["enabled"] for hook in hooks)
