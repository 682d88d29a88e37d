"""The environment variables that select a model provider, and what the scheduler's service needs of them.

A service unit holds no secret. So the names of the variables that it lacks are stored, and a model call in the service
is refused without them: the host would silently use its default endpoint or a stored login.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_kit.project import Project
from agent_kit.util import files
from agent_kit.util.errors import KitError

SERVICE_VARIABLE = "AGENT_KIT_SERVICE"  # "1" in the service's environment
_OPAQUE_TOKEN_PATTERN = re.compile(r"[\w-]{20,}")
_CLOUD_OPTION_PATTERNS = {
    "aws": r"AWS_(CA_BUNDLE|CONFIG_FILE|(DEFAULT_)?(PROFILE|REGION)|ENDPOINT_URL\w*|ROLE_ARN|SHARED_CREDENTIALS_FILE"
    r"|USE_FIPS_ENDPOINT|WEB_IDENTITY_TOKEN_FILE)",
    "google": r"CLOUD_ML_REGION|CLOUDSDK_CONFIG|GCLOUD_PROJECT|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)"
    r"|VERTEX_REGION_\w+",
    "azure": r"AZURE_(CLIENT_CERTIFICATE_PATH|CLIENT_ID|CONFIG_DIR|FEDERATED_TOKEN_FILE|TENANT_ID)",
}
_CLOUD_SECRET_NAMES = {
    "aws": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    "google": ("CLOUDSDK_AUTH_ACCESS_TOKEN",),
    "azure": ("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD"),
}


class ProviderError(KitError):
    """A model call would not use the provider or the credentials of the user's own sessions."""


class Provider(NamedTuple):
    """One host's provider, as an environment and the host's settings select it."""

    host_name: str
    has_custom_endpoint: bool  # a gateway or a cloud provider, not the vendor's own API
    options: dict[str, str]  # the environment's variables that hold an endpoint, a region, a model or a path
    secret_names: set[str]  # the environment's variables that hold a credential
    optional_names: set[str]  # variables that a call does not need, because the settings replace them
    key_name: str  # the API key variable to which a subscription login is preferred
    settings_hint: str  # where this host's settings can supply a variable

    def get_service_environment(self) -> dict[str, str]:
        """Return the `options` that may be written to a service unit."""
        return {name: value for name, value in self.options.items() if not _is_url_with_secret(value)}


def select_cloud_options(cloud: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of `env` that configure the SDK of `cloud` and hold no secret."""
    return {name: value for name, value in env.items() if value and re.fullmatch(_CLOUD_OPTION_PATTERNS[cloud], name)}


def select_cloud_secret_names(cloud: str, env: Mapping[str, str]) -> set[str]:
    """Return the names of the variables of `env` that hold a credential for `cloud`."""
    return {name for name in _CLOUD_SECRET_NAMES[cloud] if env.get(name)}


def _is_url_with_secret(value: str) -> bool:
    if "://" not in value:
        return False
    try:
        url = urlsplit(value)
    except ValueError:
        return True
    return bool("@" in value or url.query or url.fragment or _OPAQUE_TOKEN_PATTERN.search(url.path))


def _read_missing_variables(project: Project) -> dict[str, list[str]]:
    return dict(files.read_json_state(project.service_variables_path, {}))


def clear_missing_variables(project: Project) -> None:
    """Delete the names that `record_missing_variables` stored."""
    project.service_variables_path.unlink(missing_ok=True)


def record_missing_variables(project: Project, provider: Provider) -> None:
    """Store the names of the variables of `provider` that the installed service does not have."""
    service = project.installation.service
    if not service:
        return
    missing_names = {*provider.options, *provider.secret_names} - provider.optional_names - service.env.keys()
    names_by_host = _read_missing_variables(project)
    stored_names = set(names_by_host.get(provider.host_name, []))
    if not missing_names <= stored_names:
        names_by_host[provider.host_name] = sorted(stored_names | missing_names)
        files.write_atomic(project.service_variables_path, files.encode_json(names_by_host))


def observe_provider(project: Project, provider: Provider, *, use_api_key: bool) -> None:
    """Record a provider that the user selected after `schedule install`, or before it stored variable names."""
    if provider.has_custom_endpoint or use_api_key:
        record_missing_variables(project, provider)


def check_provider(project: Project, provider: Provider, env: Mapping[str, str], *, use_api_key: bool) -> None:
    """Record `provider`, and raise `ProviderError` if `env` cannot reach it. Call this before every model call."""
    observe_provider(project, provider, use_api_key=use_api_key)
    require_service_variables(project, provider, env, use_api_key=use_api_key)


def require_service_variables(
    project: Project, provider: Provider, env: Mapping[str, str], *, use_api_key: bool
) -> None:
    """Raise `ProviderError` if `env` is the service's and lacks a variable that the user's sessions have."""
    service = project.installation.service
    if not service:
        return
    # A unit without SERVICE_VARIABLE cannot be distinguished from a shell, so every environment is checked then.
    if SERVICE_VARIABLE in service.env and SERVICE_VARIABLE not in env:
        return
    required_names = set(_read_missing_variables(project).get(provider.host_name, [])) - provider.optional_names
    if not provider.has_custom_endpoint and not use_api_key:
        required_names.discard(provider.key_name)
    if missing_names := sorted(required_names - env.keys()):
        raise ProviderError(
            f"The scheduler's service lacks {', '.join(missing_names)}, which your own sessions use, so it calls no "
            f"model. A service gets no key or other secret: {provider.settings_hint}. If the variable is not a secret, "
            f"run `agent-kit schedule install` again from the shell in which you start `{provider.host_name}`."
        )
