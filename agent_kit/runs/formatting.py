"""Plain-text rendering of run records."""

from collections.abc import Iterator

from agent_kit.runs.run_store import Run
from agent_kit.util import clock
from agent_kit.util.text import format_count, truncate_line

_MAX_DETAIL_LENGTH = 200
_MAX_CHECK_LINES = 20
_MIN_DELAY_SECONDS = 600  # a shorter delay is not reported


def format_cost(usd: float | None, tokens: int) -> str:
    """Format usage as dollars, tokens or both. An amount below one cent gets four decimal places."""
    usd = usd or 0.0
    dollars = f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:.2f}"
    if not tokens:
        return dollars
    token_count = format_count(tokens, "token")
    return f"{dollars} and {token_count}" if usd else token_count


def format_seconds(seconds: float) -> str:
    """Format a duration in seconds if it is under a minute, and otherwise in whole minutes."""
    if seconds < clock.SECONDS_PER_MINUTE:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(int(seconds // clock.SECONDS_PER_MINUTE), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def format_limit(run: Run) -> str | None:
    """Return which limit stopped `run`, if one did. `run.text` is then only the agent's last response."""
    if run.outcome == "timeout":
        return f"Stopped by `run.timeout` after {format_seconds(run.seconds)}."
    if run.outcome == "budget":
        unit = "tokens" if run.cost_usd is None else "usd"
        cost = format_cost(run.cost_usd, run.tokens)
        return f"Stopped by `limits.run_{unit}` or `limits.day_{unit}` after {cost}."
    return None


def format_delay(run: Run) -> str | None:
    """Return how long after its cron slot `run` started, or None if it was on time."""
    if not run.due:
        return None
    seconds = clock.parse_epoch_seconds(run.started) - clock.parse_epoch_seconds(run.due)
    return None if seconds < _MIN_DELAY_SECONDS else format_seconds(seconds)


def format_check_result(run: Run) -> str:
    return f"check {run.check}" if run.check else "not checked"


def format_review_commands(run: Run) -> str:
    return f"`agent-kit runs diff {run.id}`, then `runs apply` or `runs discard`."


def _format_review_details(run: Run) -> Iterator[str]:
    if run.machine:
        yield f"Machine: {run.machine}, which has the run's branch and log"
    if run.check:
        yield f"Check: {run.check}"
        for line in run.check_output.splitlines()[-_MAX_CHECK_LINES:]:
            yield f"    {line}"
    if run.review:
        yield f"Review: {run.review}, branch {run.branch}"
    if run.apply_error:
        yield f"    Not applied automatically. {run.apply_error}"
    if run.review == "pending" and not run.machine:
        yield f"    {format_review_commands(run)}"


def format_run_details(run: Run) -> Iterator[str]:
    """Yield the lines that `run` and `show` print for `run`."""
    cost = format_cost(run.cost_usd, run.tokens)
    tool_calls = format_count(run.tool_call_count, "tool call")
    yield f"{run.id}  {run.outcome} · {cost} · {run.seconds:.0f} s · {tool_calls}"
    for line in run.text.splitlines():
        yield f"    {line}"
    if limit := format_limit(run):
        yield limit
    if run.due and (delay := format_delay(run)):
        yield f"Started {delay} late: it was due at {clock.format_timestamp(run.due)}."
    if run.outcome == "running":
        yield f"`agent-kit runs log {run.id} --follow` shows its progress, and `agent-kit runs stop` stops it."
    elif run.outcome != "skipped":
        yield f"Changed: {', '.join(run.changed) or 'nothing'}"
    yield from _format_review_details(run)
    for denial in run.refused:
        yield f"Refused: {denial.tool} {truncate_line(denial.detail, _MAX_DETAIL_LENGTH)}"
        if denial.config_line:
            yield f"    To allow it, under `run:` in agent-kit.yaml: {denial.config_line}"
        else:
            yield "    No setting allows that."
    for path in run.reverted_paths:
        yield f"Left off the branch, and saved as a candidate: {path}"
    if run.session_id:
        yield f"Session: {run.session_id}"
