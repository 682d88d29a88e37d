"""The provider and credentials that Codex uses in a project.

Codex ignores providers in a project's config. They come from the user's config and from `--profile NAME`, which layers
`$CODEX_HOME/NAME.config.toml` over it.
"""

import re
from collections.abc import Mapping
from compression import zstd
from contextlib import suppress
from pathlib import Path

from agent_kit.hosts.codex import rollouts
from agent_kit.hosts.codex.config import (
    API_KEY_VARIABLE,
    PROJECT_CONFIG_PATH,
    get_codex_home,
    get_user_config_path,
    read_config,
)
from agent_kit.hosts.instruction_files import read_text_or_empty
from agent_kit.hosts.json_values import JsonObject, parse_json_object
from agent_kit.hosts.provider import Provider, select_cloud_options, select_cloud_secret_names
from agent_kit.hosts.transcript_files import list_modified_since
from agent_kit.project import Project
lazy from agent_kit.hosts.codex.app_server import query_state

_VENDOR_PROVIDER = "openai"
_VENDOR_URL = "https://api.openai.com/v1"
_PROFILE_SUFFIX = ".config.toml"
_PROJECT_KEYS = ("model", "forced_login_method", "forced_chatgpt_workspace_id", "cli_auth_credentials_store")
_OPTION_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "CODEX_OSS_BASE_URL", "CODEX_OSS_PORT")


def _get_provider_id(config: JsonObject) -> str:
    return str(config.get("model_provider") or _VENDOR_PROVIDER)


def get_provider_definition(config: JsonObject) -> JsonObject:
    """Return the selected entry of `model_providers`, which is empty for a built-in provider."""
    return dict((config.get("model_providers") or {}).get(_get_provider_id(config)) or {})


def _read_session_metadata(path: Path) -> JsonObject:
    open_rollout = zstd.open if path.suffix == ".zst" else open
    with suppress(OSError, EOFError, zstd.ZstdError), open_rollout(path, "rb") as rollout:
        return dict(parse_json_object(rollout.readline()).get("payload") or {})
    return {}


def _find_session_provider(project: Project, env: Mapping[str, str], session_id: str | None) -> str | None:
    """Return the provider id of `session_id`, or else of the user's latest session in `project`."""
    if path := rollouts.find_rollout(session_id, env):
        return _read_session_metadata(path).get("model_provider")
    for path in reversed(list_modified_since(rollouts.list_rollouts(env), 0)):
        metadata = _read_session_metadata(path)
        if metadata.get("thread_source", "user") == "user" and project.find_checkout(metadata.get("cwd") or "/"):
            return metadata.get("model_provider")
    return None


def find_profile(project: Project, env: Mapping[str, str], session_id: str | None = None) -> str | None:
    """Return the profile that selects the session's provider, or None where the base config does or no profile does.

    A rollout records its provider but not its profile.
    """
    default_provider = _get_provider_id(read_config(get_user_config_path(env)))
    profile_by_provider: dict[str | None, str] = {}
    for path in sorted(get_codex_home(env).glob(f"*{_PROFILE_SUFFIX}")):
        provider_id = read_config(path).get("model_provider", default_provider)
        if provider_id != default_provider:
            profile_by_provider.setdefault(provider_id, path.name.removesuffix(_PROFILE_SUFFIX))
    if not profile_by_provider:
        return None
    return profile_by_provider.get(_find_session_provider(project, env, session_id))


def _merge_tables(base: JsonObject, overlay: JsonObject) -> JsonObject:
    merged = dict(base)
    for key, value in overlay.items():
        both_are_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge_tables(base[key], value) if both_are_tables else value
    return merged


def apply_profile(config: JsonObject, profile: str | None, env: Mapping[str, str]) -> JsonObject:
    """Merge `profile` into `config`. `codex app-server` does not accept `--profile`."""
    if profile is None:
        return config
    return _merge_tables(config, read_config(get_codex_home(env) / f"{profile}{_PROFILE_SUFFIX}"))


def read_user_config(project: Project, env: Mapping[str, str]) -> JsonObject:
    """Return the user's config, merged with the profile of their latest session in `project`."""
    return apply_profile(read_config(get_user_config_path(env)), find_profile(project, env), env)


def read_dotenv_names(env: Mapping[str, str]) -> set[str]:
    """Return the variables that Codex loads from `$CODEX_HOME/.env`. It skips names that start with `CODEX_`."""
    dotenv_text = read_text_or_empty(get_codex_home(env) / ".env")
    return set(re.findall(r"(?m)^\s*(?:export\s+)?(?!CODEX_)(\w+)\s*=", dotenv_text))


def get_provider(config: JsonObject, env: Mapping[str, str]) -> Provider:
    """Return the provider that `config` and `env` select."""
    provider_id = _get_provider_id(config)
    definition = get_provider_definition(config)
    base_url = config.get("openai_base_url") or env.get("OPENAI_BASE_URL") or _VENDOR_URL
    credential_names = set((definition.get("env_http_headers") or {}).values())
    if definition.get("env_key"):
        credential_names.add(definition["env_key"])
    elif provider_id == _VENDOR_PROVIDER or definition.get("requires_openai_auth"):
        credential_names |= {API_KEY_VARIABLE, "CODEX_ACCESS_TOKEN"}
    options = {name: env[name] for name in _OPTION_VARIABLES if env.get(name) and name not in credential_names}
    secret_names = {name for name in credential_names if env.get(name)}
    if provider_id.startswith("amazon-bedrock") or definition.get("aws"):
        options |= select_cloud_options("aws", env)
        secret_names |= select_cloud_secret_names("aws", env)
    return Provider(
        host_name="codex",
        has_custom_endpoint=provider_id != _VENDOR_PROVIDER or base_url.rstrip("/") != _VENDOR_URL,
        options=options,
        secret_names=secret_names,
        optional_names=read_dotenv_names(env),
        key_name=API_KEY_VARIABLE,
        settings_hint=f"put one in {get_codex_home(env) / '.env'}. For {API_KEY_VARIABLE}, "
        "run `codex login --with-api-key` and unset the variable",
    )


def export_project_config(checkout: Path, env: Mapping[str, str]) -> JsonObject:
    """Return the model and login settings that apply in `checkout`, for a call that starts in another directory."""
    project_config = read_config(checkout / PROJECT_CONFIG_PATH)
    if project_config.keys().isdisjoint(_PROJECT_KEYS):
        return {}
    effective_config = query_state(checkout, env).config  # without the project's layer, unless it is trusted
    return {
        key: value
        for key, value in project_config.items()
        if key in _PROJECT_KEYS and effective_config.get(key) == value
    }
