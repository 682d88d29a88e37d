"""Whether a scheduler is alive, and when it starts the next run of each job."""

import math
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from agent_kit.hosts import registry
from agent_kit.project import Project, budget, pause
from agent_kit.project.config import Config, ScheduleConfig, get_timezone
from agent_kit.project.jobs import Job, get_max_run_seconds, list_jobs
from agent_kit.runs import failures
from agent_kit.runs.schedule import backoff, slots, turns
from agent_kit.util import clock, files

_EPSILON_SECONDS = 0.001  # subtracted from a bound so that a slot exactly at the bound is included
_MAX_CRON_TICK_AGE_SECONDS = 180
_MAX_TICK_OVERHEAD_SECONDS = clock.SECONDS_PER_HOUR  # in addition to the run's timeouts


class JobStatus(NamedTuple):
    """A job's schedule, and its next run or the reason why it has none."""

    name: str
    frequency: str
    next_run_time: datetime | None
    description: str

    def to_json(self) -> dict[str, Any]:
        """Return an element of `jobs` in `status --json`."""
        next_run = self.next_run_time.isoformat() if self.next_run_time else None
        return {"name": self.name, "schedule": self.frequency, "next_run": next_run, "status": self.description}


@dataclass(frozen=True, kw_only=True)
class ScheduleStatus:
    """The state of the scheduler. `next_run_time` is the earliest of all jobs."""

    is_running: bool
    next_run_time: datetime | None
    description: str
    jobs: list[JobStatus]
    has_named_jobs: bool

    def to_json(self) -> dict[str, Any]:
        """Return the keys that `status --json` and `schedule status --json` share."""
        return {
            "next_run": self.next_run_time.isoformat() if self.next_run_time else None,
            "schedule": self.description,
            "jobs": [job.to_json() for job in self.jobs],
        }


def get_schedule_status(project: Project, config: Config) -> ScheduleStatus:
    """Return the state of the scheduler and of each job."""
    is_running = is_scheduler_alive(project, config)
    is_paused = bool(pause.get_pause_reason(project))
    stop_reason = None
    if is_paused or not is_running:
        stop_reason = "paused" if is_paused else "not running"
    jobs = [_get_job_status(project, config, job, stop_reason) for job in list_jobs(config)]
    next_run_time = min((job.next_run_time for job in jobs if job.next_run_time), default=None)
    description = _describe_next_run(next_run_time) if next_run_time else stop_reason or "no job has a next run"
    if not is_running and not is_paused:
        description += "; `agent-kit schedule install` starts it"
    return ScheduleStatus(
        is_running=is_running,
        next_run_time=next_run_time,
        description=description,
        jobs=jobs,
        has_named_jobs=config.jobs is not None,
    )


def describe_frequency(schedule: ScheduleConfig | None) -> str:
    """Return `schedule` as it is shown next to a job's name."""
    if schedule is None:
        return "manual"
    return f"at `{schedule.cron}`" if schedule.cron else f"every {schedule.every}"


def is_scheduler_alive(project: Project, config: Config) -> bool:
    """Return whether cron ran a tick recently, or a scheduler loop holds its lock and has not hung."""
    if _get_file_age(project.last_tick_path) < _MAX_CRON_TICK_AGE_SECONDS:
        return True
    max_tick_seconds = max(map(get_max_run_seconds, list_jobs(config)), default=0) + _MAX_TICK_OVERHEAD_SECONDS
    has_heartbeat = _get_file_age(project.scheduler_lock_path) < max_tick_seconds
    return has_heartbeat and files.is_locked(project.scheduler_lock_path)


def _get_job_status(project: Project, config: Config, job: Job, stop_reason: str | None) -> JobStatus:
    next_run_time = None
    if job.schedule is None:
        description = f"`agent-kit run {job.name}` starts it"
    elif failures.is_job_paused(project, job.name):
        description = f"paused: {pause.PAUSED_BY_FAILURES} `agent-kit resume` resumes it"
    elif stop_reason:
        description = stop_reason
    elif timestamp := _find_next_run_time(project, config, job, job.schedule):
        next_run_time = datetime.fromtimestamp(timestamp).astimezone(get_timezone(config))
        description = _describe_next_run(next_run_time)
    else:
        description = "every slot is within quiet hours"
    return JobStatus(job.name, describe_frequency(job.schedule), next_run_time, description)


def _describe_next_run(next_run_time: datetime) -> str:
    return f"next run {next_run_time:%a %Y-%m-%d %H:%M %Z}"


def _find_next_run_time(project: Project, config: Config, job: Job, schedule: ScheduleConfig) -> float | None:
    """Return the next start time in epoch seconds, given the backoff, the rate limit and the daily budget."""
    start_time = clock.now().timestamp()
    if rate_limit_reset := pause.get_rate_limit_reset(project):
        start_time = max(start_time, rate_limit_reset.timestamp())
    min_slot = backoff.get_backoff_end(project, job)
    if _is_budget_exhausted(project, config):
        min_slot = max(min_slot, turns.get_day_start(config, days_ahead=1))
    due_job = turns.find_due_job(project, job, schedule, start_time)
    if due_job and due_job.slot >= min_slot:
        return start_time
    return slots.find_next_start_time(schedule, max(start_time, min_slot - _EPSILON_SECONDS))


def _is_budget_exhausted(project: Project, config: Config) -> bool:
    if project.active_run_path.exists():  # the ledger includes the active run's whole reservation
        return False
    host = registry.get_host(config.get_host_name(project))
    try:
        budget.check_budget(project, config, "run", reports_cost=host.reports_cost)
    except budget.CallRefusedError:
        return True
    return False


def _get_file_age(path: Path) -> float:
    return time.time() - path.stat().st_mtime if path.exists() else math.inf
