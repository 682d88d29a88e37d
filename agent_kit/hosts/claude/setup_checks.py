"""The setup checks for Claude Code."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from agent_kit.hosts.checkouts import get_hook_directory
from agent_kit.hosts.claude import settings
from agent_kit.hosts.claude.hook_settings import get_managed_settings
from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.protocol import AuthenticationProblem, Problem
from agent_kit.hosts.settings_files import RULE_KINDS
from agent_kit.hosts.setup_checks import (
    CHECK_TIMEOUT_SECONDS,
    USER_NAMESPACE_FIX,
    check_executable,
    check_options,
    check_scripts,
)
from agent_kit.project import Project
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts.claude import launcher, provider, sandbox
lazy from agent_kit.project.config import load_config_with_fallback
lazy from agent_kit.project.jobs import list_jobs
lazy from agent_kit.util.processes import run_process


def check_setup(project: Project, env: dict[str, str], *, thorough: bool) -> list[Problem]:
    """Return the setup problems. Claude Code is started only with `thorough`."""
    problems = get_managed_settings(project, get_hook_directory(project)).check_file()
    problems += check_scripts(project, env, thorough=thorough)
    problems += _check_settings_files(project, env)
    executable_problems = check_executable("claude", env)
    if thorough and not executable_problems:
        executable_problems = check_options("claude", launcher.REQUIRED_OPTIONS, env)
    problems += executable_problems
    if thorough and not executable_problems:
        problems += _check_host_state(project, env)
        problems += _check_sandbox(project, env)
    return problems


def _check_settings_files(project: Project, env: Mapping[str, str]) -> Iterator[Problem]:
    if disabling_path := settings.find_file_disabling_hooks(project, project.root, env):
        yield Problem(
            f"{disabling_path} turns hooks off, so sessions start without memory.",
            "Remove `disableAllHooks` or `allowManagedHooksOnly` from it.",
        )
    for settings_file in settings.read_settings_files(project, project.root, env):
        yield from _check_ignored_rules(settings_file.path, settings_file.document)


def _check_ignored_rules(path: Path, document: JsonObject) -> Iterator[Problem]:
    """Report the permission rules that Claude Code ignores without a warning."""
    for kind in RULE_KINDS:
        if kind in document:
            yield Problem(f"{path}: Claude Code ignores a top-level `{kind}`.", "Move it under `permissions`.")
        rules = document.get("permissions", {}).get(kind, [])
        for rule in map(str, rules):
            edit_rule = "Edit" + rule.removeprefix("Write")
            if re.fullmatch(r"Write\((?!\*\)).+\)", rule) and edit_rule not in rules:
                yield Problem(f"{path}: `{rule}` has no effect.", f"Write it as `{edit_rule}`.")


def _check_host_state(project: Project, env: dict[str, str]) -> Iterator[Problem]:
    """Report unusable provider settings, a missing login, and the invalid settings that `claude doctor` lists."""
    try:
        provider.require_usable_settings(project, project.checkout, env)
    except KitError as error:
        yield Problem(str(error), "")
        return
    # Unlike a session, `auth status` ignores `env` in the settings of a project that is not trusted.
    project_env = provider.export_provider_settings(project, project.checkout, env)["env"]
    if not launcher.is_logged_in(env | project_env, project.checkout):
        yield AuthenticationProblem("Claude Code is not logged in.", "Run `claude auth login`.")
    for message in _list_invalid_settings(project, env):
        yield Problem(message, "Correct it: one invalid value can disable the whole file, including its hooks.")


def _check_sandbox(project: Project, env: Mapping[str, str]) -> Iterator[Problem]:
    config = load_config_with_fallback(project)
    needs_sandbox = any(job.run.permissions == "edit" for job in list_jobs(config))
    if config.get_host_name(project) != "claude" or not needs_sandbox or sandbox.is_available(env):
        return
    fix = "Install bubblewrap and socat, for example with `sudo apt install bubblewrap socat`."
    if all(shutil.which(name, path=env.get("PATH")) for name in ("bwrap", "socat")):
        fix = USER_NAMESPACE_FIX
    yield Problem("There is no sandbox, so runs may execute only `run.check` and `run.allow`, unconfined.", fix)


def _list_invalid_settings(project: Project, env: Mapping[str, str]) -> list[str]:
    offline_env = {**env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    process = run_process(["claude", "doctor"], cwd=project.root, env=offline_env, timeout=CHECK_TIMEOUT_SECONDS)
    _, _, text_after_heading = process.stdout.partition("Invalid settings\n")
    section, _, _ = text_after_heading.partition("\n\n")
    return [line.removeprefix("- ") for line in section.splitlines() if line.startswith("- ")]
