"""The hooks and permission rules that `init` installs for Claude Code."""

from pathlib import Path

from agent_kit.hosts import checkouts
from agent_kit.hosts.claude import auto_memory, permissions
from agent_kit.hosts.claude.settings import LOCAL_SETTINGS_PATH
from agent_kit.hosts.hook_settings import PROMPT_HOOK, SESSION_START_HOOK, HookDefinition, ManagedSettings
from agent_kit.hosts.settings_files import is_tracked, read_settings
from agent_kit.project import Project

_HOOKS = (
    SESSION_START_HOOK,
    PROMPT_HOOK,
    HookDefinition("PreToolUse", "tool", timeout=10, matcher="Bash"),
    HookDefinition("SessionEnd", "end", timeout=5),
)


def get_managed_settings(project: Project, directory: Path) -> ManagedSettings:
    """Return agent-kit's entries for the local settings file of the checkout `directory`."""
    path = directory / LOCAL_SETTINGS_PATH
    is_portable = is_tracked(path)
    build_rules = permissions.build_portable_rules if is_portable else permissions.build_interactive_rules
    rules = build_rules(project)
    if denied_commands := sorted({*commands for commands in project.installation.denied_commands.values()}):
        rules["deny"] = [*rules.get("deny", []), *(f"Bash({command} *)" for command in denied_commands)]
    return ManagedSettings(
        project=project,
        host_name="claude",
        path=path,
        hooks=_HOOKS,
        rules=rules,
        is_portable=is_portable,
        # Hooks run in the directory of the agent's last `cd`, which may be in another repository.
        project_directory="${CLAUDE_PROJECT_DIR:-.}",
    )


def build_deny_files(project: Project) -> dict[Path, bytes | None]:
    """Return the local settings, which unlike the shared ones also apply in subdirectories and linked worktrees."""
    settings_files = [
        get_managed_settings(project, directory) for directory in checkouts.list_hook_directories(project)
    ]
    return {settings_file.path: settings_file.build_deny_content() for settings_file in settings_files}


def build_settings_files(project: Project, *, install: bool) -> dict[Path, bytes | None]:
    """Return the local settings of each checkout, and record in the installation where auto memory now is."""
    previous_setting = project.installation.auto_memory_setting
    is_redirected = install and not auto_memory.find_redirect_obstacle(project)
    new_setting = str(project.auto_memory_directory) if is_redirected else None
    contents = {}
    for directory in checkouts.list_hook_directories(project):
        settings_file = get_managed_settings(project, directory)
        if read_settings(settings_file.path).get(auto_memory.DIRECTORY_SETTING) in (None, previous_setting):
            value = None if settings_file.is_portable else new_setting
            settings_file = settings_file._replace(values={auto_memory.DIRECTORY_SETTING: value})
        contents[settings_file.path] = settings_file.build_content(install=install)
    project.installation.auto_memory_setting = new_setting
    return contents
