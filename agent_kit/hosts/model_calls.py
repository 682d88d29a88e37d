"""The steps of a model call that are the same for every host."""

import time
from collections.abc import Callable

from agent_kit.hosts.protocol import CallResult, ModelCall
from agent_kit.project import Project
from agent_kit.util import log
lazy from agent_kit.hosts import subscription
lazy from agent_kit.hosts.provider import ProviderError
lazy from agent_kit.util.processes import ProcessResult, ProcessStartError

_BRIEFING_TAG = "agent-kit-notes"
_MAX_RESPONSE_EXCERPT_LENGTH = 500
_MAX_STDERR_EXCERPT_LENGTH = 2000

_logger = log.get_logger(__name__)


def log_model_call(label: str, call: ModelCall, execute_call: Callable[[], CallResult]) -> CallResult:
    """Log the start and the outcome of `execute_call`, without the prompt or the response, and return its result.

    `label` identifies the call's purpose and host in both records.
    """
    model = call.model or "default"
    _logger.info(
        "%s started: model %s, %d prompt characters, timeout %g s", label, model, len(call.prompt), call.timeout
    )
    start_time = time.monotonic()
    result = execute_call()
    usage = f"{result.tokens} tokens" if result.usd is None else f"${result.usd:.4f}"
    write_record = _logger.info if result.outcome == "ok" else _logger.warning
    write_record("%s ended: %s after %.1f s, %s", label, result.outcome, time.monotonic() - start_time, usage)
    return result


def execute_model_call(project: Project, launch: Callable[[], CallResult]) -> CallResult:
    """Return the result of `launch`, after applying the subscription's usage limits.

    If the host could not be started, return a failed result without usage.
    """
    try:
        result = launch()
    except ProviderError as error:
        return CallResult(outcome="auth", text=str(error))
    except ProcessStartError as error:
        return CallResult(outcome="failed", text=str(error))
    if result.subscription and result.outcome != "rate_limited":
        subscription.apply_usage_limits(project, result.subscription)
    return result


def require_structured_output(result: CallResult) -> CallResult:
    """Mark `result` as failed if it has no JSON response. Both hosts report success for a response in prose."""
    if result.outcome == "ok" and result.structured_output is None:
        result.outcome = "failed"
        result.text = f"The model did not answer in JSON. It said: {result.text[:_MAX_RESPONSE_EXCERPT_LENGTH]}"
    return result


def describe_process_failure(host_name: str, process: ProcessResult) -> str:
    """Return the end of the host's stderr, or else its exit code."""
    stderr_excerpt = process.stderr.strip()[-_MAX_STDERR_EXCERPT_LENGTH:]
    return stderr_excerpt or f"{host_name} stopped with exit code {process.exit_code}."


def format_briefing_block(briefing: str) -> str:
    """Wrap `briefing` in an element to prepend to a prompt.

    The transcript parsers drop a leading element, so the briefing is not archived.
    """
    if not briefing:
        return ""
    escaped_briefing = briefing.replace(f"</{_BRIEFING_TAG}", f"<\\/{_BRIEFING_TAG}")
    return f"<{_BRIEFING_TAG}>\n{escaped_briefing}\n</{_BRIEFING_TAG}>\n\n"
