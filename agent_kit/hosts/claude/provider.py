"""The provider and credentials that Claude Code uses in a checkout."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agent_kit.hosts.claude import settings
from agent_kit.hosts.json_values import JsonObject, format_as_text, parse_json_object
from agent_kit.hosts.provider import Provider, ProviderError, select_cloud_options, select_cloud_secret_names
from agent_kit.hosts.settings_files import parse_settings
from agent_kit.project import Project
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

API_KEY_VARIABLE = "ANTHROPIC_API_KEY"
_AUTH_TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
_LOGIN_TOKEN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
_VENDOR_URL = "https://api.anthropic.com"
_CREDENTIAL_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper")
_PROVIDER_SETTINGS = ("forceLoginMethod", "forceLoginOrgUUID", "model", "modelOverrides")
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_CLOUD_SWITCH_PATTERN = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)")
_MODEL_VARIABLE_PATTERN = re.compile(r"ANTHROPIC_(\w+_)?MODEL")
_OPTION_VARIABLE_PATTERN = re.compile(
    rf"{_CLOUD_SWITCH_PATTERN.pattern}|{_MODEL_VARIABLE_PATTERN.pattern}"
    r"|CLAUDE_CODE_SKIP_\w+_AUTH|CLAUDE_CODE_CLIENT_CERT"
    r"|ANTHROPIC_(\w+_)?(BASE_URL|CONFIG_DIR|LOCATION|PROFILE|PROJECT|REGION|REGION_PREFIX|RESOURCE|SOCKET|TOKEN_FILE)"
    r"|ANTHROPIC_(\w+_)?(ORGANIZATION|PROJECT|RULE|SERVICE_ACCOUNT|WORKSPACE)_ID"
)
_SECRET_VARIABLE_PATTERN = re.compile(
    rf"ANTHROPIC_(\w+_)?(API_KEY|AUTH_TOKEN|CUSTOM_HEADERS|IDENTITY_TOKEN)|{_LOGIN_TOKEN_VARIABLE}"
    r"|CLAUDE_CODE_CLIENT_KEY(_PASSPHRASE)?"
)
_CLOUD_BY_SWITCH = {
    "CLAUDE_CODE_USE_BEDROCK": "aws",
    "CLAUDE_CODE_USE_MANTLE": "aws",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "aws",
    "CLAUDE_CODE_USE_VERTEX": "google",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "google",
    "CLAUDE_CODE_USE_FOUNDRY": "azure",
}
_NETWORK_VARIABLE_PATTERN = re.compile(
    r"(?i)\w*_PROXY|NODE_(EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED|OPTIONS)|SSL_CERT_FILE"
)
_PROVIDER_TEXT_PATTERN = re.compile(rb"ANTHROPIC_|CLAUDE_CODE_USE_|apiKeyHelper")


def _get_env_setting(document: JsonObject) -> dict[str, str]:
    variables = document.get("env")
    if not isinstance(variables, dict):
        return {}
    return {name: format_as_text(value) for name, value in variables.items()}


def _read_global_config(env: Mapping[str, str]) -> JsonObject:
    """Read `.claude.json`, which holds the trust decisions and may hold `env`."""
    directory = Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME") or Path.home())
    return parse_json_object(files.read_if_exists(directory / ".claude.json") or b"")


def _read_provider_documents(project: Project, checkout: Path, env: Mapping[str, str]) -> Iterator[JsonObject]:
    """Yield every settings document that can select a provider, lowest precedence first."""
    yield {"env": _read_global_config(env).get("env")}
    for path, _, document in settings.read_settings_files(project, checkout, env):
        yield document
        if path.name == settings.MANAGED_SETTINGS_NAME:
            for fragment in sorted(path.parent.glob("managed-settings.d/*.json")):
                with suppress(OSError):
                    yield parse_json_object(fragment.read_bytes())
    yield parse_json_object(files.read_if_exists(settings.get_config_directory(env) / "remote-settings.json") or b"")


def get_provider(project: Project, checkout: Path, env: Mapping[str, str]) -> Provider:
    """Return the provider that a session in `checkout` would use under `env`."""
    documents = list(_read_provider_documents(project, checkout, env))
    settings_env = {**_get_env_setting(document) for document in documents}
    effective_env = {**env, **settings_env}
    switches = [
        name
        for name, value in effective_env.items()
        if _CLOUD_SWITCH_PATTERN.fullmatch(name) and value.strip().lower() in ("1", "true", "yes", "on")
    ]
    base_url = effective_env.get("ANTHROPIC_BASE_URL") or _VENDOR_URL
    has_gateway = base_url.rstrip("/").lower() != _VENDOR_URL

    options = {name: value for name, value in env.items() if value and _OPTION_VARIABLE_PATTERN.fullmatch(name)}
    secret_names = {name for name, value in env.items() if value and _SECRET_VARIABLE_PATTERN.fullmatch(name)}
    for cloud in {_CLOUD_BY_SWITCH[name] for name in switches if name in _CLOUD_BY_SWITCH}:
        options |= select_cloud_options(cloud, env)
        secret_names |= select_cloud_secret_names(cloud, env)

    optional_names = {*settings_env, *filter(_MODEL_VARIABLE_PATTERN.fullmatch, env)}
    has_key_helper = any(document.get("apiKeyHelper") for document in documents)
    if switches or has_key_helper or settings_env.get(API_KEY_VARIABLE) or settings_env.get(_AUTH_TOKEN_VARIABLE):
        optional_names |= {API_KEY_VARIABLE, _AUTH_TOKEN_VARIABLE, _LOGIN_TOKEN_VARIABLE}
    if any(document.get("awsCredentialExport") for document in documents):
        optional_names.update(_AWS_KEYS)
    return Provider(
        host_name="claude",
        has_custom_endpoint=has_gateway or bool(switches),
        options=options,
        secret_names=secret_names,
        optional_names=optional_names,
        key_name=API_KEY_VARIABLE,
        settings_hint=f"put one under `env` in {settings.LOCAL_SETTINGS_PATH}, or set `apiKeyHelper` there",
    )


def may_prefer_login(provider: Provider, env: Mapping[str, str]) -> bool:
    """Return whether removing the API key from `env` can only select a login, at the vendor's own API."""
    has_other_credential = API_KEY_VARIABLE in provider.optional_names or bool(env.get(_AUTH_TOKEN_VARIABLE))
    return API_KEY_VARIABLE in env and not provider.has_custom_endpoint and not has_other_credential


def _is_trusted(project: Project, checkout: Path, env: Mapping[str, str]) -> bool:
    entries = _read_global_config(env).get("projects") or {}
    directories = (checkout, project.root, *checkout.parents)
    return any(entries.get(str(directory), {}).get("hasTrustDialogAccepted") for directory in directories)


def _list_redirecting_keys(document: JsonObject) -> list[str]:
    """Return the keys that send a request elsewhere, or that run a command to get a credential."""
    variable_names = [
        name
        for name in _get_env_setting(document)
        if (_OPTION_VARIABLE_PATTERN.fullmatch(name) and not _MODEL_VARIABLE_PATTERN.fullmatch(name))
        or _NETWORK_VARIABLE_PATTERN.fullmatch(name)
    ]
    return variable_names + [key for key in _CREDENTIAL_COMMANDS if document.get(key)]


def _is_tracked_in_checkout(path: Path) -> bool:
    checkout = path.parents[1]
    target = os.path.relpath(path.resolve(), checkout.resolve())
    if target.startswith(".."):  # a symlink to a file outside the checkout
        return False
    return bool(git.list_tracked_files(checkout, target))


def require_usable_settings(project: Project, checkout: Path, env: Mapping[str, str]) -> None:
    """Raise `ProviderError` where `claude --print` would treat provider settings unlike an interactive session.

    With `--print`, it skips an invalid file without a message, and obeys a repository's file without the trust dialog.
    """
    user_settings_path = settings.get_user_settings_path(env)
    for path in (user_settings_path, *settings.list_project_settings_paths(project, checkout)):
        content = files.read_if_exists(path)
        try:
            document = parse_settings(content, path)
        except KitError as error:
            if _PROVIDER_TEXT_PATTERN.search(content or b""):
                raise ProviderError(f"Cannot determine the model provider. {error}") from None
            continue
        keys = _list_redirecting_keys(document)
        if not keys or path == user_settings_path:
            continue
        if not _is_trusted(project, checkout, env) and _is_tracked_in_checkout(path):
            raise ProviderError(
                f"{path} is tracked by Git and sets {', '.join(keys)}, but Claude Code does not trust {checkout}. "
                "Review that file, then start `claude` there and accept the trust dialog."
            )


def export_provider_settings(project: Project, checkout: Path, env: Mapping[str, str]) -> JsonObject:
    """Return the provider settings of `checkout`, as `--settings` for a call in a copy that has no settings files."""
    project_paths = settings.list_project_settings_paths(project, checkout)
    exported: JsonObject = {"env": {}}
    for path, _, document in settings.read_settings_files(project, checkout, env):
        if path not in project_paths:
            continue
        exported["env"] |= _get_env_setting(document)
        exported |= {key: document[key] for key in _PROVIDER_SETTINGS if key in document}
        for key in _CREDENTIAL_COMMANDS:
            if command := document.get(key):
                exported[key] = f"cd {shlex.quote(str(checkout))} && {command}"
    return exported
