"""The locations of Codex's config files, and reading them."""

import os
from collections.abc import Mapping
from pathlib import Path
lazy import tomllib

from agent_kit.hosts.json_values import JsonObject
lazy from agent_kit.hosts.instruction_files import read_text_or_empty

API_KEY_VARIABLE = "CODEX_API_KEY"
PROJECT_CONFIG_PATH = ".codex/config.toml"
SKILLS_DIRECTORY = ".agents/skills"
SANDBOX_TABLE = "sandbox_workspace_write"


def get_codex_home(env: Mapping[str, str] = os.environ) -> Path:
    """Return the user's Codex directory under `env`."""
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))


def get_user_config_path(env: Mapping[str, str] = os.environ) -> Path:
    """Return the config file that applies to all of the user's projects."""
    return get_codex_home(env) / "config.toml"


def read_config(path: Path) -> JsonObject:
    """Parse the TOML file at `path`. A missing or invalid file reads as empty; Codex itself rejects an invalid one."""
    try:
        return tomllib.loads(read_text_or_empty(path))
    except tomllib.TOMLDecodeError:
        return {}
