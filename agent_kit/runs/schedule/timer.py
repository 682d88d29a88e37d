"""The APScheduler timer that wakes the scheduler loop when a job is due.

A fired job only sets an event. Runs execute in the main thread, where Ctrl-C reaches them and they cannot overlap.
"""

import math
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from agent_kit.project.config import Config, ScheduleConfig
from agent_kit.project.jobs import list_scheduled_jobs
from agent_kit.runs.schedule import slots

_RETRY_INTERVAL_SECONDS = 60  # for slots that wait for a lease, a rate limit or another run
_WATCH_INTERVAL_SECONDS = 1  # also wakes APScheduler after a system suspend, which its own sleep does not count
_WAIT_TIMEOUT_SECONDS = 2 * _RETRY_INTERVAL_SECONDS  # APScheduler fires nothing after the clock is set back
_JOB_STORE = "jobs"


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires at a schedule's start times. APScheduler's CronTrigger differs from cron in weekdays and clock changes."""

    def __init__(self, schedule: ScheduleConfig) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        """Return the first start time after `now`, rounded up to a second, so that missed slots fire once."""
        start_time = slots.find_next_start_time(self._schedule, now.timestamp())
        return None if start_time is None else datetime.fromtimestamp(math.ceil(start_time), UTC)


class TickTimer:
    """Requests a tick at each job's start time, once a minute, and when the value of `get_fingerprint` changes."""

    def __init__(self, get_fingerprint: Callable[[], str]) -> None:
        self._get_fingerprint = get_fingerprint
        self._fingerprint = get_fingerprint()
        self._tick_event = threading.Event()
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
        self._scheduler.add_jobstore("memory", _JOB_STORE)
        self._scheduler.add_job(self._tick_event.set, "interval", seconds=_RETRY_INTERVAL_SECONDS)
        self._scheduler.add_job(self._compare_fingerprint, "interval", seconds=_WATCH_INTERVAL_SECONDS)
        self._scheduler.start()

    def set_jobs(self, config: Config) -> None:
        """Replace the timer's jobs with the scheduled jobs of `config`."""
        self._scheduler.remove_all_jobs(_JOB_STORE)
        for job, schedule in list_scheduled_jobs(config):
            self._scheduler.add_job(self._tick_event.set, SlotTrigger(schedule), name=job.name, jobstore=_JOB_STORE)

    def wait_for_tick(self) -> None:
        """Block until a tick is requested. Requests since the previous call count as one."""
        self._tick_event.wait(_WAIT_TIMEOUT_SECONDS)
        self._tick_event.clear()

    def close(self) -> None:
        """Stop the timer's threads."""
        self._scheduler.shutdown(wait=False)

    def _compare_fingerprint(self) -> None:
        fingerprint = self._get_fingerprint()
        if fingerprint != self._fingerprint:
            self._fingerprint = fingerprint
            self._tick_event.set()
