"""One unattended run from start to end: the lock, the budget, the host session and the cleanup."""

from contextlib import ExitStack
from datetime import UTC, datetime

import msgspec

from agent_kit.hosts import registry
from agent_kit.hosts.protocol import EventHandler, StreamEvent
from agent_kit.project import Project, budget
from agent_kit.project.config import Config, Permissions
from agent_kit.project.jobs import Job, get_job
from agent_kit.project.unattended import require_user
from agent_kit.runs import control, failures, outcome, precondition, recovery, retention, run_store, workspace
from agent_kit.runs.run_store import Run
from agent_kit.runs.session import RunSession
from agent_kit.runs.tasks import build_delay_note
from agent_kit.services import worker
from agent_kit.util import clock, log
from agent_kit.util.errors import KitError

_logger = log.get_logger(__name__)

# After these, a drafting call would probably fail too, or the user has asked for no more calls.
_OUTCOMES_WITHOUT_DRAFTING = ("failed", "auth", "rate_limited", "stopped", "running")


class RunInProgressError(KitError):
    """Another process holds the run lock."""


def execute_run(
    project: Project,
    config: Config,
    job: Job | None = None,
    *,
    timeout: float | None = None,
    task: str = "",
    permissions: Permissions | None = None,
    scheduled: bool = False,
    due_time: float | None = None,
    report: EventHandler = lambda event: None,
) -> Run:
    """Execute one run of `job` and return its record, with the outcome `skipped` if `when` or the budget refuses it.

    `timeout` and `permissions` override `config`, `task` is appended to the prompt, and `report` receives each event.
    `due_time` is the cron slot, in epoch seconds. Raise RunInProgressError if another run is in progress.
    """
    require_user("start a run")
    if not project.host_names:
        raise KitError("agent-kit was uninstalled here. Run `agent-kit init` first.")
    job = job or get_job(config)
    config = _override_config(msgspec.structs.replace(config, run=job.run), timeout, permissions)
    with recovery.acquire_run_lock(project) as is_acquired:
        if not is_acquired:
            raise RunInProgressError("A run is already in progress in this project. `agent-kit runs` shows it.")
        run = _create_run(project, config, job, scheduled=scheduled, due_time=due_time)
        task = "\n\n".join(filter(None, (job.prompt.strip(), task.strip(), build_delay_note(project, config, run))))
        try:
            with control.accept_stop_requests(project):
                run = _execute_if_needed(project, config, job, run, task, report)
        finally:
            if run.outcome != "skipped":
                should_draft = scheduled and run.outcome not in _OUTCOMES_WITHOUT_DRAFTING
                worker.run_worker(project, draft=should_draft, run_branch=run.branch or "")
        retention.delete_expired_runs(project, config.retention_days)
        workspace.remove_unused_worktrees(project, config)
    return run


def _create_run(project: Project, config: Config, job: Job, *, scheduled: bool, due_time: float | None) -> Run:
    host = registry.get_host(config.get_host_name(project))
    return run_store.create_run(
        job=job.name,
        host=host.name,
        scheduled=scheduled,
        due=None if due_time is None else clock.format_iso_timestamp(datetime.fromtimestamp(due_time, UTC)),
        permissions=config.run.permissions,
        cost_usd=0.0 if host.reports_cost else None,
    )


def _execute_if_needed(project: Project, config: Config, job: Job, run: Run, task: str, report: EventHandler) -> Run:
    """Evaluate `when`, reserve the budget and execute the session. Return `run`, or the record of a skipped run."""
    when_result = precondition.WhenResult()
    try:
        if job.when:
            report(StreamEvent("text", f"Evaluating `when` of job {job.name}: {job.when}"))
            when_result = precondition.evaluate_when(project, config, run, job.when)
    except KitError as error:
        run.outcome = "failed"
        run.text = str(error)
        run_store.save_run(project, run)
        failures.record_outcome(project, run)
        return run
    if when_result.skip_reason:
        failures.reset_failure_count(project, job.name)
        return run_store.record_skipped_run(project, when_result.skip_reason, job=job.name, scheduled=run.scheduled)
    reports_cost = registry.get_host(run.host).reports_cost
    metering = ExitStack()
    try:
        meter = metering.enter_context(budget.meter_call(project, config, "run", reports_cost=reports_cost))
    except budget.CallRefusedError as error:
        _logger.info("Run skipped: %s", error)
        return run_store.record_skipped_run(project, str(error), job=job.name, scheduled=run.scheduled)
    run.started = clock.format_iso_timestamp()  # `run.seconds` excludes `when`
    session = RunSession(project, config, run, task, report, when_result.output)
    try:
        with metering:
            session.execute_session(meter)
        session.check_and_apply()
    finally:
        # Without a final record, the run stays active so that recovery commits its changes.
        if session.has_final_record:
            outcome.close_run(project, run, interrupted=session.was_interrupted)
    return run


def _override_config(config: Config, timeout: float | None, permissions: Permissions | None) -> Config:
    run_config = config.run
    if timeout:
        hours, seconds = divmod(timeout, clock.SECONDS_PER_HOUR)
        run_config = msgspec.structs.replace(run_config, timeout=f"{hours:.0f}h{seconds:f}s")
    if permissions:
        run_config = msgspec.structs.replace(run_config, permissions=permissions)
    return msgspec.structs.replace(config, run=run_config)
