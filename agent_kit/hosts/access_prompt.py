"""The sentences of a run's prompt that state what the agent may run and spend."""

import os

from agent_kit.hosts import private_repository
from agent_kit.hosts.protocol import Host, ModelCall
from agent_kit.project import Project, resources
from agent_kit.project.config import RunConfig

_WRAP_UP_FRACTION = 0.6  # of the limit


def describe_access(project: Project, host: Host, run_config: RunConfig, language: str) -> str:
    """Return what the agent may read, write and run under `run_config`."""
    name: str = run_config.permissions
    if name == "edit" and not host.has_sandbox():
        name = "edit-no-sandbox"
    commands = [run_config.check, *run_config.allow]
    allowed = ", ".join(f"`{command}`" for command in commands if command) or "-"
    sentences = [resources.render_prompt(project, f"access-{name}", language, allowed=allowed).strip()]
    if name == "full" or (name == "edit" and private_repository.is_available(os.environ)):
        sentences.append(resources.render_prompt(project, "access-commit", language).strip())
    return " ".join(sentences)


def describe_budget(project: Project, call: ModelCall, language: str) -> str:
    """Return the limit of `call`, and the usage at which the agent must wrap up."""
    if call.max_usd:
        name = "budget-usd"
        limit = f"${call.max_usd:.2f}"
        wrap_at = f"${call.max_usd * _WRAP_UP_FRACTION:.2f}"
    else:
        name = "budget-tokens"
        limit = f"{call.max_tokens:,}"
        wrap_at = f"{call.max_tokens * _WRAP_UP_FRACTION:,.0f}"
    return resources.render_prompt(project, name, language, limit=limit, wrap_at=wrap_at).strip()
