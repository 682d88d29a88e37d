"""The hooks, command rules and sandbox config that `init` installs for Codex."""

import codecs
import json
import os
import re
from pathlib import Path

from agent_kit.hosts import checkouts
from agent_kit.hosts.codex.config import PROJECT_CONFIG_PATH, SANDBOX_TABLE, get_user_config_path, read_config
from agent_kit.hosts.command_policy import USER_COMMAND_OPTIONS, USER_COMMANDS
from agent_kit.hosts.hook_settings import PROMPT_HOOK, SESSION_START_HOOK, HookDefinition, ManagedSettings
from agent_kit.hosts.instruction_files import read_text_or_empty
from agent_kit.hosts.settings_files import is_tracked
from agent_kit.project import Project
from agent_kit.project.discovery import is_checkout

RULES_PATH = ".codex/rules/agent-kit.rules"
DENY_RULES_PATH = ".codex/rules/agent-kit-deny.rules"
TRUST_INSTRUCTIONS = "Start `codex` here, trust the folder, and trust agent-kit's three hooks under `/hooks`."
_HOOKS = (SESSION_START_HOOK, PROMPT_HOOK, HookDefinition("SessionEnd", "end", timeout=3))

# These texts identify agent-kit's files on users' disks, so they must not change.
_RULES_HEADER = "# Written by `agent-kit init`, which replaces this file: a person's decisions need a yes.\n"
_DENY_RULES_HEADER = "# Written by agent-kit from approved rules. `agent-kit retire ID` removes a line.\n"
_CONFIG_PREFIX = (
    f"# Written by `agent-kit init`: memory stays writable from any folder.\n[{SANDBOX_TABLE}]\nwritable_roots = "
)


def get_managed_settings(project: Project, directory: Path) -> ManagedSettings:
    """Return agent-kit's entries for the hooks file of the checkout `directory`."""
    path = directory / ".codex/hooks.json"
    return ManagedSettings(
        project=project, host_name="codex", path=path, hooks=_HOOKS, rules={}, is_portable=is_tracked(path)
    )


def build_settings_files(project: Project, *, install: bool) -> dict[Path, bytes | None]:
    """Return the new content of each file. A rules or config file that the user wrote is left out."""
    contents = {}
    for directory in _list_hook_directories(project):
        hooks_file = get_managed_settings(project, directory)
        content = hooks_file.build_content(install=install)
        if content and install:
            content = content.removeprefix(codecs.BOM_UTF8)  # Codex skips a file that has a byte order mark
        contents[hooks_file.path] = content
    for checkout in sorted(filter(Path.is_dir, checkouts.list_checkouts(project))):
        rules_path = checkout / RULES_PATH
        if _can_replace_rules(rules_path):
            contents[rules_path] = _build_rules(project, is_portable=is_tracked(rules_path)) if install else None
        config_path = checkout / PROJECT_CONFIG_PATH
        if _can_replace_config(config_path):
            contents[config_path] = _build_config(project, is_portable=is_tracked(config_path)) if install else None
    deny_files = build_deny_files(project)
    return contents | (deny_files if install else dict.fromkeys(deny_files))


def build_deny_rules(project: Project) -> bytes | None:
    """Return the rules file that forbids the denied commands. Without any, there is no such file."""
    lines = [
        f'prefix_rule(pattern={json.dumps(command.split(), ensure_ascii=False)}, decision="forbidden", '
        f'justification="The approved rule {rule_id} forbids it.")\n'
        for rule_id, commands in sorted(project.installation.denied_commands.items())
        for command in commands
    ]
    return (_DENY_RULES_HEADER + "".join(lines)).encode() if lines else None


def build_deny_files(project: Project) -> dict[Path, bytes | None]:
    """Return the result of `build_deny_rules` for each checkout."""
    content = build_deny_rules(project)
    paths = [checkout / DENY_RULES_PATH for checkout in sorted(filter(Path.is_dir, checkouts.list_checkouts(project)))]
    return {path: content for path in paths if content or path.exists()}


def _list_hook_directories(project: Project) -> list[Path]:
    """Return the directories that need a hooks file.

    Codex treats the repository's parent directory as the main checkout if it has a `.git`, even for a bare repository.
    """
    directories = set(checkouts.list_hook_directories(project))
    repository_parent = project.git_directory.parent
    if is_checkout(project.state_directory, repository_parent):
        directories.add(repository_parent)
    return sorted(directories)


def _can_replace_rules(path: Path) -> bool:
    return not path.exists() or read_text_or_empty(path).startswith(_RULES_HEADER)


def _can_replace_config(path: Path) -> bool:
    return not path.exists() or bool(re.fullmatch(re.escape(_CONFIG_PREFIX) + r"\[.*\]\n", read_text_or_empty(path)))


def _build_rules(project: Project, *, is_portable: bool) -> bytes:
    """Return a rules file that makes Codex prompt before each user command."""
    programs = ["agent-kit"]
    if not is_portable:
        programs.append(str(project.launcher_path))
    patterns: list[list[object]] = [[programs, USER_COMMANDS]]
    patterns += [[programs, command, option] for command, option in USER_COMMAND_OPTIONS]
    text = _RULES_HEADER
    for pattern in patterns:
        text += f'prefix_rule(pattern={json.dumps(pattern, ensure_ascii=False)}, decision="prompt")\n'
    return os.fsencode(text)


def _build_config(project: Project, *, is_portable: bool) -> bytes:
    """Return a project config that makes memory writable in the sandbox."""
    if is_portable:  # Codex resolves a relative root against .codex/
        writable_roots = [f"../{project.installation.memory_path}"]
    else:  # the project's list replaces the user's, so it must repeat it
        user_roots = read_config(get_user_config_path()).get(SANDBOX_TABLE, {}).get("writable_roots", [])
        writable_roots = [*user_roots, str(project.memory_directory.resolve())]
    return os.fsencode(_CONFIG_PREFIX + json.dumps(writable_roots, ensure_ascii=False) + "\n")
