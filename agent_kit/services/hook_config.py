"""The cached settings of the hooks."""

from agent_kit.project import Project
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.project.config import load_config, load_config_with_fallback


class HookConfig(NamedTuple):
    """The settings of agent-kit.yaml that hooks use. If it is invalid, they come from the fallback config."""

    language: str
    on_prompt: bool
    error: str | None = None


def _read_hook_config(project: Project) -> HookConfig:
    try:
        config = load_config(project)
    except KitError as error:
        config = load_config_with_fallback(project)
        return HookConfig(config.language, config.recall.on_prompt, str(error))
    return HookConfig(config.language, config.recall.on_prompt)


def load_hook_config(project: Project) -> HookConfig:
    """Return the hooks' settings from a cache, because parsing YAML takes longer than the rest of a hook."""
    cache_key = files.get_stat_fingerprint(project.config_path)
    fields = files.get_cached_value(project.config_cache_path, cache_key, lambda: _read_hook_config(project)._asdict())
    cached = HookConfig(**fields)
    # An error may have a cause that the cache key does not cover, so it is checked again.
    return _read_hook_config(project) if cached.error else cached
