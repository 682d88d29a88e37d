"""One metered model call without tools, hooks or project context, whose response is JSON."""

import shutil
from typing import Any, NamedTuple, TypedDict

from agent_kit.hosts import registry
from agent_kit.hosts.model_calls import log_model_call
from agent_kit.hosts.protocol import ModelCall
from agent_kit.learning.drafting import prompt
from agent_kit.project import Project, budget, config_values, pause, resources
from agent_kit.project.config import Config, get_opt_in_time
from agent_kit.project.paths import OPT_IN_FILE_NAME
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import truncate_line

_MAX_HOST_MESSAGE_LENGTH = 300


class StructuredRequest(NamedTuple):
    """The input of `call_model`."""

    system_prompt_name: str  # of a file in prompts/
    schema: dict[str, Any]
    prompt: str  # in which untrusted text has passed through `prompt.escape_text`
    source_session_id: str | None = None  # the session whose provider the call must use
    timeout_factor: int = 1  # multiplies `learning.timeout`


class CallLimits(TypedDict):
    """The fields of a `ModelCall` that drafting and `verify` share."""

    timeout: float
    max_usd: float
    max_tokens: int
    use_api_key: bool


def get_call_limits(config: Config, reservation: budget.BudgetReservation) -> CallLimits:
    """Return the limits of a call that is charged to `reservation`."""
    return CallLimits(
        timeout=config_values.parse_duration(config.learning.timeout),
        max_usd=reservation.usd,
        max_tokens=reservation.tokens,
        use_api_key=config.auth == "api_key",
    )


def call_model(project: Project, config: Config, host_name: str, request: StructuredRequest) -> object:
    """Return the unescaped, unvalidated response. Raise CallRefusedError if the call can wait, or else KitError."""
    host = registry.get_host(host_name)
    if get_opt_in_time(project) is None:
        raise budget.CallRefusedError(
            f"{OPT_IN_FILE_NAME} was removed. Run `agent-kit init --learning` to opt in again."
        )
    if not shutil.which(host.name):
        raise budget.CallRefusedError(f"`{host.name}` is not on PATH. Install it, or set learning.drafter to offline.")
    system_prompt = resources.render_prompt(project, request.system_prompt_name, config.language)
    with budget.meter_call(project, config, "draft", reports_cost=host.reports_cost) as meter:
        limits = get_call_limits(config, meter.reservation)
        limits["timeout"] *= request.timeout_factor
        model = config.learning.model
        call = ModelCall(prompt=request.prompt, model=model, source_session_id=request.source_session_id, **limits)
        result = log_model_call(
            f"Drafting call to {host.name}",
            call,
            lambda: host.run_draft(project, call, system_prompt, request.schema),
        )
        meter.report_result(result)

    host_message = truncate_line(redact(result.text), _MAX_HOST_MESSAGE_LENGTH)
    if result.outcome == "rate_limited":
        pause.set_rate_limit_reset(project, result.resets_at)
    if result.outcome in budget.REJECTED_OUTCOMES:
        raise budget.CallRefusedError(f"{host.title} rejected the call ({result.outcome}): {host_message}")
    if result.outcome != "ok" and result.structured_output is None:
        raise KitError(f"The drafting call ended as {result.outcome}. {host_message}".strip())
    return prompt.unescape_strings(result.structured_output)
