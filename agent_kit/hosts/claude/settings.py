"""The locations and the precedence of Claude Code's settings files."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts.json_values import JsonObject
from agent_kit.project import Project
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts.settings_files import read_settings

SKILLS_DIRECTORY = ".claude/skills"
SHARED_SETTINGS_PATH = ".claude/settings.json"
LOCAL_SETTINGS_PATH = ".claude/settings.local.json"
MANAGED_SETTINGS_NAME = "managed-settings.json"
_MANAGED_DIRECTORIES = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


class SettingsFile(NamedTuple):
    """A parsed settings file."""

    path: Path
    rule_root: Path  # the directory that a leading `/` refers to in the file's permission rules
    document: JsonObject


def get_config_directory(env: Mapping[str, str] = os.environ) -> Path:
    """Return the user's Claude Code directory under `env`."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))


def get_user_settings_path(env: Mapping[str, str] = os.environ) -> Path:
    """Return the settings file that applies to all of the user's projects."""
    return get_config_directory(env) / "settings.json"


def list_project_settings_paths(project: Project, checkout: Path) -> list[Path]:
    """Return the project-level settings files of `checkout`, lowest precedence first.

    The main checkout's local settings also apply in a linked worktree.
    """
    paths = [checkout / SHARED_SETTINGS_PATH, project.root / LOCAL_SETTINGS_PATH, checkout / LOCAL_SETTINGS_PATH]
    return list(dict.fromkeys(paths))


def read_settings_files(project: Project, checkout: Path, env: Mapping[str, str]) -> Iterator[SettingsFile]:
    """Yield the settings files that apply in `checkout`, lowest precedence first. Skip invalid or unreadable ones."""
    rule_roots = {get_user_settings_path(env): get_config_directory(env)}
    for path in list_project_settings_paths(project, checkout):
        rule_roots[path] = checkout
    for directory in _MANAGED_DIRECTORIES:
        rule_roots[Path(directory, MANAGED_SETTINGS_NAME)] = checkout
    for path, rule_root in rule_roots.items():
        try:
            document = read_settings(path)
        except KitError, OSError:
            continue
        yield SettingsFile(path, rule_root, document)


def find_file_disabling_hooks(project: Project, checkout: Path, env: Mapping[str, str]) -> Path | None:
    """Return the settings file that disables agent-kit's hooks in `checkout`, if any."""
    disabling_path = None
    for path, _, document in read_settings_files(project, checkout, env):
        if "disableAllHooks" in document:
            disabling_path = path if document["disableAllHooks"] else None
        if document.get("allowManagedHooksOnly") and str(path.parent) in _MANAGED_DIRECTORIES:
            return path
    return disabling_path
