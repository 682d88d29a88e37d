"""One tick of the scheduler: for each due job, the checks, the lease and the run.

A tick compares each job's latest elapsed slot with the one stored, so a suspend and a restart are handled alike.
"""

from collections.abc import Iterator

from agent_kit.hosts import registry
from agent_kit.hosts.protocol import EventHandler
from agent_kit.project import Project, alerts, budget, pause
from agent_kit.project.config import Config
from agent_kit.project.jobs import get_job_paths, get_max_run_seconds
from agent_kit.runs import alert_keys, control, failures, recovery, retention, run_store, runner, state
from agent_kit.runs.run_store import Run
from agent_kit.runs.schedule import backoff, lease, turns, user_activity
from agent_kit.runs.schedule.turns import DueJob
from agent_kit.runs.state import SlotRetry
from agent_kit.services import notifications
from agent_kit.util import clock, log
from agent_kit.util.errors import KitError

_logger = log.get_logger(__name__)

_LEASE_RETRY_SECONDS = 300
_MAINTENANCE_INTERVAL_SECONDS = clock.SECONDS_PER_HOUR


def run_tick(project: Project, config: Config, on_event: EventHandler = lambda event: None) -> Iterator[Run]:
    """Execute or skip the due run of each job, at most one per job, and yield its record."""
    recovery.recover_killed_run(project)
    turns.initialize_slots(project, config)
    _run_maintenance_if_due(project, config)  # also while paused
    for job, schedule in turns.list_jobs_by_turn(project, config):
        due_job = turns.find_due_job(project, job, schedule, clock.now().timestamp())
        if due_job is None or _is_delayed(project, due_job):
            continue
        if due_job.slot < backoff.get_backoff_end(project, job):
            turns.consume_slot(project, due_job)
            continue
        run = _process_slot(project, config, due_job, on_event)
        if run is None or run.outcome == "skipped":  # otherwise the run's worker has sent notifications
            notifications.try_send_notifications(project)
        if run:
            yield run


def _run_maintenance_if_due(project: Project, config: Config) -> None:
    now = clock.now().timestamp()
    last_maintenance = state.read_state(project.last_maintenance_path, float) or 0
    if not 0 <= now - last_maintenance < _MAINTENANCE_INTERVAL_SECONDS:
        state.write_state(project.last_maintenance_path, now, durable=False)
        retention.delete_expired_runs(project, config.retention_days)
        failures.delete_removed_jobs(project, config)
        notifications.try_send_notifications(project)


def _is_delayed(project: Project, due_job: DueJob) -> bool:
    """Return whether the slot waits for a pause, a rate limit, a lease retry or a manual run of another job."""
    if pause.get_pause_reason(project) or pause.get_rate_limit_reset(project):
        return True
    active_run = control.find_active_run(project)
    if active_run and active_run.job != due_job.job.name:
        return True
    retry = state.read_state(get_job_paths(project, due_job.job.name).slot_retry_path, SlotRetry)
    if retry is None or retry.slot != due_job.slot:
        return False
    return 0 <= clock.now().timestamp() - retry.attempted_at < _LEASE_RETRY_SECONDS


def _process_slot(project: Project, config: Config, due_job: DueJob, on_event: EventHandler) -> Run | None:
    """Consume the slot and execute or skip its run. If the slot must wait for the lease, return None."""
    job = due_job.job
    try:
        _check_budget(project, config)
        config = turns.share_budget(project, config, job)
    except budget.CallRefusedError as error:
        return _skip_slot(project, due_job, str(error), is_turn=False)
    if user_activity.is_user_active(project):
        return _skip_slot(project, due_job, "A user session is active in this project.")
    if not project.remote_url:
        return _execute_slot(project, config, due_job, on_event)
    try:
        held_lease = lease.acquire_lease(project, job.name, due_job.slot, get_max_run_seconds(job))
    except KitError as error:
        _schedule_lease_retry(project, due_job, error)
        return None
    alerts.clear_alert(project, alert_keys.LEASE)
    if held_lease == "busy":
        _logger.debug("Job %s waits, because another machine is running another job", job.name)
        return None
    if held_lease == "taken":
        return _skip_slot(project, due_job, "Another machine has this slot.")
    try:
        return _execute_slot(project, config, due_job, on_event)
    finally:
        lease.release_lease(project, held_lease)


def _skip_slot(project: Project, due_job: DueJob, reason: str, *, is_turn: bool = True) -> Run:
    turns.consume_slot(project, due_job, is_turn=is_turn)
    _logger.info("Slot %.0f of job %s is due: skipped. %s", due_job.slot, due_job.job.name, reason)
    return run_store.record_skipped_run(project, reason, job=due_job.job.name)


def _execute_slot(project: Project, config: Config, due_job: DueJob, on_event: EventHandler) -> Run:
    job, schedule, slot = due_job
    turns.consume_slot(project, due_job)  # before the run, so that a crash cannot repeat it
    _logger.info("Slot %.0f of job %s is due: starting a run", slot, job.name)
    due_time = slot if schedule.cron else None  # an interval's slot is not a time that the user chose
    try:
        with backoff.preserve_backoffs(project, config):
            run = runner.execute_run(project, config, job, scheduled=True, due_time=due_time, report=on_event)
    except runner.RunInProgressError as error:
        return run_store.record_skipped_run(project, str(error), job=job.name)
    if run.outcome not in ("skipped", "rate_limited", "stopped"):
        backoff.update_backoff(project, due_job, changed=bool(run.changed))
    return run


def _check_budget(project: Project, config: Config) -> None:
    """Update the budget alert, and raise CallRefusedError if a daily limit is reached."""
    reports_cost = registry.get_host(config.get_host_name(project)).reports_cost
    try:
        budget.check_budget(project, config, "run", reports_cost=reports_cost)
    except budget.CallRefusedError as error:
        alerts.post_alert(project, alert_keys.BUDGET_LIMIT, str(error), expiry_days=1)
        raise
    alerts.clear_alert(project, alert_keys.BUDGET_LIMIT)


def _schedule_lease_retry(project: Project, due_job: DueJob, error: KitError) -> None:
    _logger.warning("Cannot acquire the lease, retrying in %d s: %s", _LEASE_RETRY_SECONDS, error)
    alerts.post_alert(project, alert_keys.LEASE, f"Scheduled runs are delayed. {error}")
    retry = SlotRetry(due_job.slot, clock.now().timestamp())
    state.write_state(get_job_paths(project, due_job.job.name).slot_retry_path, retry, durable=False)
