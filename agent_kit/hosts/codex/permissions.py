"""Codex's sandbox permissions for unattended sessions, and the level that a denied call would need."""

import re

from agent_kit.hosts.codex.config import SANDBOX_TABLE
from agent_kit.hosts.command_policy import COMMANDS_DENIED_IN_RUNS
from agent_kit.hosts.instruction_files import INSTRUCTION_DIRECTORY_NAMES, INSTRUCTION_FILE_NAMES
from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.sandbox_policy import PathModes, list_denied_subtrees
from agent_kit.project.config import Permissions

# Codex's names for the temporary directories, each with the config key that keeps it read-only.
_EXCLUDE_KEY_BY_TEMPORARY_DIRECTORY = {":tmpdir": "exclude_tmpdir_env_var", ":slash_tmp": "exclude_slash_tmp"}
_PROTECTED_NAMES = (
    *INSTRUCTION_FILE_NAMES,
    *INSTRUCTION_DIRECTORY_NAMES,
    "learning-candidates",
    "forgotten.jsonl",
    "memory/sessions",
)
_PROTECTED_PATTERN = re.compile(
    "|".join(map(re.escape, _PROTECTED_NAMES))
    + rf"|\.git/(agent-kit|hooks|config)|agent-kit ({'|'.join(COMMANDS_DENIED_IN_RUNS)})"
)
_REPOSITORY_OR_NETWORK_PATTERN = re.compile(r"\.git/|Operation not permitted")


def build_permission_profile(modes: PathModes, level: Permissions, codex_config: JsonObject) -> JsonObject:
    """Return the permission profile that enforces `modes`. The longest matching path applies."""
    filesystem: JsonObject = {":root": "read"}
    # Codex cannot make a path inside a denied directory read-only, so the path's siblings are denied instead.
    flat_modes: PathModes = {path: mode for path, mode in modes.items() if mode != "deny"}
    flat_modes |= dict.fromkeys(list_denied_subtrees(modes), "deny")
    for path, mode in flat_modes.items():
        filesystem[str(path)] = {".": mode}  # with a plain mode, a path that contains `[` is parsed as a glob
    if level != "observe":
        sandbox_config = codex_config.get(SANDBOX_TABLE) or {}
        for name, exclude_key in _EXCLUDE_KEY_BY_TEMPORARY_DIRECTORY.items():
            if not sandbox_config.get(exclude_key):
                filesystem[name] = "write"
    return {"filesystem": filesystem, "network": {"enabled": level == "full"}}


def find_required_level(tool_input: str, output: str, current_level: Permissions) -> Permissions | None:
    """Return the level that would permit a call that the sandbox denied. No level permits writing a protected path."""
    if current_level == "full" or _PROTECTED_PATTERN.search(tool_input):
        return None
    if _REPOSITORY_OR_NETWORK_PATTERN.search(output):
        return "full"
    return "edit" if current_level == "observe" else None
