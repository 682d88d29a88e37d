"""Which jobs are due and in which order, from the slot and the turn stored for each job.

A job has a turn when its slot is consumed for any reason but the budget. The job with the oldest turn goes first, and
each job keeps a share of the day's budget until its turn, so a frequent or expensive job cannot starve another.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

import msgspec

from agent_kit.hosts import registry
from agent_kit.project import Project, budget
from agent_kit.project.config import Config, ScheduleConfig, get_timezone
from agent_kit.project.jobs import Job, get_job_paths, list_scheduled_jobs
from agent_kit.runs import failures, state
from agent_kit.runs.schedule import slots
from agent_kit.runs.state import LastSlot
from agent_kit.util import clock


class DueJob(NamedTuple):
    """A job and its latest elapsed slot, which is not yet consumed."""

    job: Job
    schedule: ScheduleConfig
    slot: float


def initialize_slots(project: Project, config: Config) -> None:
    """Store the initial slot of each job that has none, so that a new cron expression counts from now."""
    for job, schedule in list_scheduled_jobs(config):
        if _read_last_slot(project, job, schedule) is None:
            consume_slot(project, DueJob(job, schedule, _get_initial_slot(schedule)), is_turn=False)


def find_due_job(project: Project, job: Job, schedule: ScheduleConfig, now: float) -> DueJob | None:
    """Return `job` with the slot that is due at `now`, or None if it has none."""
    last_slot = _read_last_slot(project, job, schedule) or _get_initial_slot(schedule)
    slot = slots.find_due_slot(schedule, last_slot, now)
    return None if slot is None else DueJob(job, schedule, slot)


def list_jobs_by_turn(project: Project, config: Config) -> list[tuple[Job, ScheduleConfig]]:
    """Return the scheduled jobs that are not paused, oldest turn first."""
    jobs = [item for item in list_scheduled_jobs(config) if not failures.is_job_paused(project, item[0].name)]
    return sorted(jobs, key=lambda item: _read_turn_time(project, item[0]))


def consume_slot(project: Project, due_job: DueJob, *, is_turn: bool = True) -> None:
    """Store that the slot of `due_job` is no longer due."""
    paths = get_job_paths(project, due_job.job.name)
    state.write_state(paths.last_slot_path, LastSlot(due_job.slot, due_job.schedule.cron))
    if is_turn:
        state.write_state(paths.last_turn_path, clock.now().timestamp(), durable=False)


def share_budget(project: Project, config: Config, job: Job) -> Config:
    """Return `config` with daily limits that leave a share for each job whose first turn of today is still to come.

    If that leaves nothing for `job`, only jobs with an older turn keep theirs. Raise CallRefusedError if they need all.
    """
    reports_cost = registry.get_host(config.get_host_name(project)).reports_cost
    jobs = list_jobs_by_turn(project, config)
    waiting_names = [
        other.name for other, schedule in jobs if other != job and _is_waiting(project, config, other, schedule)
    ]
    older_names = takewhile(lambda name: name != job.name, (other.name for other, _ in jobs))
    older_waiting_names = [name for name in older_names if name in waiting_names]
    for names in (waiting_names, older_waiting_names):
        shared_config = _deduct_shares(config, len(names))
        with suppress(budget.CallRefusedError):
            budget.check_budget(project, shared_config, "run", reports_cost=reports_cost)
            return shared_config
    raise budget.CallRefusedError(f"The rest of today's budget is reserved for: {', '.join(older_waiting_names)}.")


def get_day_start(config: Config, days_ahead: int = 0) -> float:
    """Return midnight of today's budget day, or of the one `days_ahead` later, in epoch seconds."""
    timezone = get_timezone(config)
    day = clock.now().astimezone(timezone).date() + timedelta(days=days_ahead)
    return datetime.combine(day, datetime.min.time(), timezone).timestamp()


def _is_waiting(project: Project, config: Config, job: Job, schedule: ScheduleConfig) -> bool:
    """Return whether `job` has had no turn today, and is due now or later today."""
    if _read_turn_time(project, job) >= get_day_start(config):
        return False
    now = clock.now().timestamp()
    day_end = get_day_start(config, days_ahead=1)
    next_start_time = slots.find_next_start_time(schedule, now) or day_end
    return next_start_time < day_end or find_due_job(project, job, schedule, now) is not None


def _deduct_shares(config: Config, share_count: int) -> Config:
    """Return `config` with `share_count` runs less a day.

    A share is an equal part of the daily limit, but no more than a run may use. It is at least twice what a run needs
    to start, because the reserve for drafting reduces it.
    """
    limits = config.limits
    job_count = len(list_scheduled_jobs(config))
    usd_share = min(limits.run_usd, max(limits.day_usd / job_count, 2 * budget.MIN_CALL_USD["run"]))
    token_share = min(limits.run_tokens, max(limits.day_tokens // job_count, 2 * budget.MIN_CALL_TOKENS["run"]))
    reduced_limits = msgspec.structs.replace(
        limits,
        day_runs=max(0, limits.day_runs - share_count),
        day_usd=max(0, limits.day_usd - share_count * usd_share),
        day_tokens=max(0, limits.day_tokens - share_count * token_share),
    )
    return msgspec.structs.replace(config, limits=reduced_limits)


def _get_initial_slot(schedule: ScheduleConfig) -> float:
    """Return the slot that makes an interval due at once, and a cron expression wait for its time."""
    return clock.now().timestamp() if schedule.cron else 0


def _read_last_slot(project: Project, job: Job, schedule: ScheduleConfig) -> float | None:
    """Return the last consumed slot, unless a wrong clock or another cron expression stored it."""
    last_slot = state.read_state(get_job_paths(project, job.name).last_slot_path, LastSlot)
    max_slot = clock.now().timestamp() + slots.MAX_CLOCK_SKEW_SECONDS
    if last_slot and last_slot.slot < max_slot and schedule.cron in (None, last_slot.cron):
        return last_slot.slot
    return None


def _read_turn_time(project: Project, job: Job) -> float:
    turn_time = state.read_state(get_job_paths(project, job.name).last_turn_path, float) or 0
    return turn_time if turn_time < clock.now().timestamp() + slots.MAX_CLOCK_SKEW_SECONDS else 0
