"""Terminal text for `status`, `review`, `rules`, `runs` and `learn`. The text of `show` is in reports/formatting.py."""

from collections.abc import Iterator, Mapping

from agent_kit.cli.output import Style, style_text
from agent_kit.util import clock
from agent_kit.util.text import format_count, indent_lines, truncate_line
lazy from agent_kit.hosts.registry import HOST_NAMES, get_host
lazy from agent_kit.learning.candidates.reports import CandidateReport
lazy from agent_kit.learning.ingest.job_queue import Job
lazy from agent_kit.learning.install.rule_reports import RuleReport
lazy from agent_kit.project.jobs import DEFAULT_JOB_NAME
lazy from agent_kit.reports.formatting import format_candidate_summary, format_denied_commands, format_evidence
lazy from agent_kit.reports.inbox import Inbox, RecentRuns
lazy from agent_kit.runs.formatting import format_check_result, format_cost, format_delay, format_review_commands
lazy from agent_kit.runs.review import UnreviewedWork
lazy from agent_kit.runs.run_store import Run
lazy from agent_kit.runs.schedule.health import JobStatus
lazy from agent_kit.setup.status import Status

_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red"}
_MAX_WARNING_LENGTH = 500
_MAX_RULE_TEXT_LENGTH = 200
_MAX_RUN_TEXT_LENGTH = 70
_MAX_CHANGED_PATHS = 8
_MAX_INBOX_QUOTES = 3


def get_diff_style(diff_line: str) -> Style:
    return _DIFF_STYLES.get(diff_line[:1], "dim")


def format_diff(diff: str) -> Iterator[str]:
    """Yield the lines of `diff`, escaped and colored."""
    if diff:
        for line in diff.removesuffix("\n").split("\n"):
            yield style_text(line, get_diff_style(line))


def format_run_row(run: Run) -> str:
    start_time = clock.format_timestamp(run.started)
    cost = format_cost(run.cost_usd, run.tokens)
    denial_label = f"[{len(run.refused)} refused] " if run.refused else ""
    text = truncate_line(run.text, _MAX_RUN_TEXT_LENGTH)
    return f"{run.id}  {start_time}  {run.outcome:<12} {cost:>8}  {_format_run_labels(run)}{denial_label}{text}"


def _format_run_labels(run: Run) -> str:
    labels = [run.job if run.job != DEFAULT_JOB_NAME else None, run.review]
    if delay := format_delay(run):
        labels.append(f"{delay} late")
    if run.check:
        labels.append(format_check_result(run))
    if run.machine:
        labels.append(f"on {run.machine}")
    text = ", ".join(filter(None, labels))
    return f"[{text}] " if text else ""


def format_unreviewed_work(work: UnreviewedWork) -> str:
    run = work.latest_run
    text = f"Unreviewed work on {run.branch} ({format_count(len(work.runs), 'run')}, {format_check_result(run)})"
    if run.machine:
        return f"{text}: review {run.id} on machine {run.machine}."
    text = f"{text}: {format_review_commands(run)}"
    return f"{text} Not applied automatically. {run.apply_error}" if run.apply_error else text


def format_job_row(job: Job) -> str:
    row = f"{job.session_id}  {job.state}  {job.reason}".rstrip()
    if not job.skipped_records:
        return row
    skipped_count = sum(job.skipped_records.values())
    return f"{row} ({format_count(skipped_count, 'unknown record')} skipped)"


def format_recent_runs(recent_runs: RecentRuns) -> str:
    """Return the count and the cost of the runs, or an empty string if there were none."""
    if not recent_runs.started_count:
        return ""
    runs = format_count(recent_runs.started_count, "run")
    return f"{runs} in the last 24 hours, for {format_cost(recent_runs.usd, recent_runs.tokens)}."


def format_inbox_notes(inbox: Inbox) -> Iterator[str]:
    """Yield what `review` cannot decide: the warnings, and the work on other machines."""
    for warning in inbox.warnings:
        yield style_text(f"Alert: {truncate_line(warning, _MAX_WARNING_LENGTH)}", "yellow")
    for work in inbox.work:
        if work.latest_run.machine:
            yield truncate_line(format_unreviewed_work(work), _MAX_WARNING_LENGTH)


def format_inbox(inbox: Inbox) -> Iterator[str]:
    """Yield the non-interactive output of `review`. Stored text is indented, or joined into a labelled line."""
    if recent_runs := format_recent_runs(inbox.recent_runs):
        yield recent_runs
    yield from format_inbox_notes(inbox)
    yield from (format_unreviewed_work(work) for work in inbox.work if not work.latest_run.machine)
    for question in inbox.questions:
        yield f"{question.id}  question: `agent-kit answer {question.id} TEXT`"
        yield indent_lines(question.text)
    yield from _format_candidates(inbox.candidates)
    if not any(inbox.iter_items()):
        yield "Nothing is waiting for review."
    if inbox.hidden_candidate_count:
        yield f"{inbox.hidden_candidate_count} more with insufficient evidence: `agent-kit review --all`."


def _format_candidates(reports: list[CandidateReport]) -> Iterator[str]:
    for report in reports:
        yield f"{report.id}  {format_candidate_summary(report)}"
        yield indent_lines(report.text)
        yield from format_denied_commands(report)
        for conflict_id in report.conflict_ids:
            yield f"  Conflicts with {conflict_id}."
        yield from format_evidence(report, _MAX_INBOX_QUOTES)
        yield ""
    if reports:
        yield "Decide with `agent-kit approve ID` or `agent-kit reject ID`. `agent-kit review ID` shows the change."


def format_rule_report(report: RuleReport) -> Iterator[str]:
    approval_date = clock.format_date(report.approved_at)
    kind: str = report.kind
    if report.is_global or report.local:
        kind = f"{'global' if report.is_global else 'local'} {kind}"
    yield style_text(f"{report.id}  {kind}, approved by {report.approved_by} on {approval_date}", "bold")
    yield f"    {truncate_line(report.text, _MAX_RULE_TEXT_LENGTH)}"
    yield from format_denied_commands(report)
    uses = f"; {format_count(report.use_count, 'use')}" if report.kind == "skill" else ""
    counts = f"{report.corrections_before} before approval, {report.corrections_after} since"
    yield f"    Corrections and repeats: {counts}{uses}."
    if report.verification:
        yield f"    Last verified {clock.format_date(report.verification.time)}: {report.verification.finding}"
    else:
        yield "    Never verified."
    for warning in report.warnings:
        yield style_text(f"    {warning}", "yellow")


def format_status(status: Status) -> Iterator[str]:
    questions = [f"The agent asks ({question.id}): {question.text}" for question in status.inbox.questions]
    action_items = [*status.warnings, *map(format_unreviewed_work, status.inbox.work), *questions]
    if action_items:
        yield style_text("Action required", "yellow")
    else:
        yield style_text("No action required.", "green")
    for action_item in action_items:
        yield f"  - {truncate_line(action_item, _MAX_WARNING_LENGTH)}"
    yield ""
    rows = {
        "Runs": _format_run_counts(status),
        "Changed": _format_changed_paths(status.changed_paths),
        "Today": _format_daily_usage(status),
        "Schedule": status.schedule.description,
        "Inbox": _format_candidate_counts(status.candidate_counts) or "empty",
        "Queue": _format_queue(status),
        "Sync": status.sync_description,
        "Memory": status.suggestion,
    }
    for label, text in rows.items():
        if text:
            yield f"{label:<9} {text}"
        if label == "Schedule" and status.schedule.has_named_jobs:
            yield from format_job_statuses(status.schedule.jobs)


def format_job_statuses(jobs: list[JobStatus]) -> Iterator[str]:
    for job in jobs:
        yield f"          {job.name} ({job.frequency}): {job.description}"


def _format_counts(counts_by_state: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts_by_state.items() if count)


def _format_candidate_counts(counts: Mapping[str, int]) -> str:
    """Format `counts`, whose keys are those of `status --json`, with `adopted` labelled as in every other command."""
    return _format_counts({"approved" if key == "adopted" else key: count for key, count in counts.items()})


def _format_run_counts(status: Status) -> str:
    recent_runs = status.inbox.recent_runs
    text = f"{_format_counts(status.run_counts) or 'none'} in the last 24 hours"
    return f"{text}, for {format_cost(recent_runs.usd, recent_runs.tokens)}" if recent_runs.started_count else text


def _format_changed_paths(paths: list[str]) -> str:
    text = ", ".join(paths[:_MAX_CHANGED_PATHS])
    omitted_count = len(paths) - _MAX_CHANGED_PATHS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _format_queue(status: Status) -> str:
    if not status.is_learning_enabled:
        return "learning is off; `agent-kit init --learning` opts in"
    return _format_counts(status.job_counts) or "empty"


def _format_daily_usage(status: Status) -> str:
    usage = status.daily_usage
    limits = status.limits
    cost = f"{format_cost(usage.usd, 0)} of ${limits.day_usd:.2f}"
    tokens = f"{usage.tokens:,} of {limits.day_tokens:,} tokens"
    amounts = [cost if get_host(name).reports_cost else tokens for name in status.host_names or HOST_NAMES]
    calls = f"{usage.runs} of {limits.day_runs} runs, {usage.drafts} of {limits.day_drafts} drafting calls"
    reservation_note = ", with the budget reserved for the run in progress" if "running" in status.run_counts else ""
    return f"{', '.join(amounts)}{reservation_note}; {calls} (this machine)"
