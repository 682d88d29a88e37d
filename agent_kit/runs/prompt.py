"""The prompt that starts a run."""

import re
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from agent_kit.hosts import registry
from agent_kit.hosts.access_prompt import describe_access, describe_budget
from agent_kit.hosts.protocol import SessionCall
from agent_kit.project import Project, resources
from agent_kit.project.config import Config, get_timezone
from agent_kit.project.config_values import parse_duration
from agent_kit.runs import run_store
from agent_kit.runs.run_store import Run
from agent_kit.services.related_entries import build_task_context
from agent_kit.util import clock
from agent_kit.util.redact import redact
from agent_kit.util.text import escape_control_characters

_WRAP_TIME_FRACTION = 0.2  # of the timeout, reserved for `agent-kit wrap`
_MAX_WRAP_SECONDS = 300
_MAX_WHEN_OUTPUT_LENGTH = 8000


class PromptContext(NamedTuple):
    """What the prompt tells the agent about its run."""

    run: Run
    call: SessionCall
    task: str
    when_output: str
    briefed_entry_ids: list[str]


def build_run_prompt(project: Project, config: Config, context: PromptContext) -> str:
    """Return the `wake` prompt, the task, and a section for each other part of `context` that applies."""
    render = partial(_render_section, project, config.language)
    run = context.run
    sections = [_render_wake_prompt(project, config), context.task]
    sections.append(render("worktree", directory=context.call.directory, branch=run.branch))
    sections.append(describe_access(project, registry.get_host(run.host), config.run, config.language))
    sections.append(describe_budget(project, context.call, config.language))
    if config.run.check:
        sections.append(render("check", command=_quote_data(config.run.check)))
        if failure := _find_last_check_failure(project, run):
            sections.append(render("check-failed", output=_quote_data(failure)))
    if context.when_output.strip():
        sections.append(render("when", output=_quote_data(redact(context.when_output)[-_MAX_WHEN_OUTPUT_LENGTH:])))
    if context.task:
        sections.append(build_task_context(project, context.task, config.language, set(context.briefed_entry_ids)))
    return "\n\n".join(filter(None, sections))


def _render_section(project: Project, language: str, name: str, **values: object) -> str:
    return resources.render_prompt(project, f"run-{name}", language, **values).strip()


def _quote_data(text: str) -> str:
    """Return `text` in a code fence that is longer than any run of backticks in it."""
    longest_length = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_length + 1)
    return f"{fence}\n{escape_control_characters(text.strip())}\n{fence}"


def _find_last_check_failure(project: Project, run: Run) -> str | None:
    """Return the output of the job's latest check if it failed, unless it checked work that was then discarded."""
    for earlier_run in run_store.iter_recent_runs(project):
        if earlier_run.job != run.job:
            continue
        if earlier_run.review == "discarded" or earlier_run.check == "passed":
            return None
        if earlier_run.check == "failed":
            return earlier_run.check_output
    return None


def _render_wake_prompt(project: Project, config: Config) -> str:
    now = clock.now()
    timeout = parse_duration(config.run.timeout)
    wrap_seconds = min(timeout * _WRAP_TIME_FRACTION, _MAX_WRAP_SECONDS)
    deadline_format = "%H:%M:%S" if timeout < clock.SECONDS_PER_DAY else "%Y-%m-%d %H:%M"

    def format_time_after(seconds: float, time_format: str) -> str:
        return (now + timedelta(seconds=seconds)).astimezone(get_timezone(config)).strftime(time_format)

    autonomy_text = resources.render_prompt(project, f"autonomy-{config.run.autonomy}", config.language)
    wake_text = resources.render_prompt(
        project,
        "wake",
        config.language,
        now=format_time_after(0, "%A %Y-%m-%d %H:%M %Z"),
        deadline=format_time_after(timeout, deadline_format),
        wrap_by=format_time_after(timeout - wrap_seconds, deadline_format),
        autonomy=autonomy_text.strip(),
        permissions=config.run.permissions,
    )
    return wake_text.strip()
