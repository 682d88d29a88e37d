"""Which instruction file Codex loads in a checkout, and the limits that apply to it and to skills."""

from pathlib import Path
from typing import Any

from agent_kit.hosts.codex.config import PROJECT_CONFIG_PATH, get_user_config_path, read_config
from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.skills import SKILL_FILE_NAME, parse_skill_front_matter
from agent_kit.util import files

_SHARED_FILE_NAME = "AGENTS.md"
_OVERRIDE_FILE_NAME = "AGENTS.override.md"
_DEFAULT_MAX_BYTES = 32_768
_MAX_SKILL_NAME_LENGTH = 64


def select_rule_file(checkout: Path, *, local: bool) -> Path:
    """Return the file that Codex loads. The override file, if it exists, is loaded instead of AGENTS.md."""
    override_path = checkout / _OVERRIDE_FILE_NAME
    return override_path if local or override_path.is_file() else checkout / _SHARED_FILE_NAME


def list_load_warnings(checkout: Path, path: Path, content: bytes, *, includes_shared_file: bool) -> list[str]:
    """Return the reasons why writing `content` to `path` would not take full effect."""
    config_layers = [read_config(checkout / PROJECT_CONFIG_PATH), read_config(get_user_config_path())]
    if path.name == SKILL_FILE_NAME:
        return _list_skill_warnings(path.parent.name, content, config_layers)
    warnings = []
    max_bytes = _get_setting(config_layers, "project_doc_max_bytes", default=_DEFAULT_MAX_BYTES)
    if len(content) > max_bytes:
        warnings.append(
            f"Codex reads the first {max_bytes:,} bytes of {path.name}, which would have {len(content):,}. "
            f"Shorten it, or raise `project_doc_max_bytes` in {PROJECT_CONFIG_PATH}."
        )
    if path.name != _OVERRIDE_FILE_NAME:
        if (checkout / _OVERRIDE_FILE_NAME).is_file():
            warnings.append(f"Codex reads {_OVERRIDE_FILE_NAME} instead of {path.name}.")
    elif not includes_shared_file and not path.exists() and files.read_if_exists(checkout / _SHARED_FILE_NAME):
        warnings.append(f"Once {_OVERRIDE_FILE_NAME} exists, Codex stops reading {_SHARED_FILE_NAME}.")
    return warnings


def _list_skill_warnings(skill_name: str, content: bytes, config_layers: list[JsonObject]) -> list[str]:
    front_matter = parse_skill_front_matter(content)
    declared_name = str(front_matter.get("name", skill_name))
    if not front_matter.get("description") or len(declared_name) > _MAX_SKILL_NAME_LENGTH:
        return [f"Codex skips a skill that has no description, or a name of over {_MAX_SKILL_NAME_LENGTH} characters."]
    feature_layers = [layer.get("features", {}) for layer in config_layers]
    if _get_setting(feature_layers, "omit_skill_descriptions", default=True):
        usage = f"Call it as ${skill_name}" if skill_name.isascii() else "Ask for it by name"  # `$name` is ASCII only
        return [
            f"Codex shows the model only the name of a skill. {usage}, or set "
            f"`omit_skill_descriptions = false` under `[features]` in {PROJECT_CONFIG_PATH}."
        ]
    return []


def _get_setting(layers: list[JsonObject], key: str, default: object) -> Any:
    """Return the value of `key` in the first of `layers` that sets it."""
    return next((layer[key] for layer in layers if key in layer), default)
