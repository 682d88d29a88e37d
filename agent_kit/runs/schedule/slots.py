"""Slots: the times, in epoch seconds, at which runs are due. Machines with the same schedule compute the same slots."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import chain, count, islice, takewhile
lazy from zoneinfo import ZoneInfo

lazy from cronsim import CronSim
lazy from tzlocal import get_localzone

from agent_kit.project.config import Config, ScheduleConfig
from agent_kit.project.config_values import expand_cron_alias, parse_duration, parse_quiet_hours
from agent_kit.project.jobs import list_scheduled_jobs
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.util import clock
from agent_kit.util.errors import KitError

MAX_CLOCK_SKEW_SECONDS = clock.SECONDS_PER_DAY  # a stored slot further in the future was written by a wrong clock
_MAX_CRON_CATCH_UP_SECONDS = 40 * clock.SECONDS_PER_DAY
_MAX_START_TIME_CANDIDATES = 3000
_MINUTES_PER_DAY = 24 * 60
_CRON_FIELD_COUNT = 5


def iter_slots_after(schedule: ScheduleConfig, timestamp: float) -> Iterator[float]:
    """Yield the slots later than `timestamp`, in order."""
    if schedule.cron:
        # Unlike a fixed offset, a named time zone lets the expression cross a daylight saving transition.
        start_time = datetime.fromtimestamp(timestamp, _get_timezone(schedule) or get_localzone())
        slots = (time.timestamp() for time in CronSim(expand_cron_alias(schedule.cron), start_time))
    else:
        interval = parse_duration(schedule.every)
        slots = (index * interval for index in count(timestamp // interval + 1))
    # Within a repeated hour, CronSim starts at that hour's first occurrence. An interval's slot may be rounded down.
    return (slot for slot in slots if slot > timestamp)


def is_in_quiet_hours(schedule: ScheduleConfig, timestamp: float) -> bool:
    """Return whether `timestamp` is within `schedule.quiet_hours`, which may span midnight."""
    if not schedule.quiet_hours:
        return False
    start_minute, end_minute = parse_quiet_hours(schedule.quiet_hours)
    local_time = datetime.fromtimestamp(timestamp, UTC).astimezone(_get_timezone(schedule))
    minute = local_time.hour * 60 + local_time.minute
    return (minute - start_minute) % _MINUTES_PER_DAY < (end_minute - start_minute) % _MINUTES_PER_DAY


def find_due_slot(schedule: ScheduleConfig, last_slot: float, now: float) -> float | None:
    """Return the latest slot after `last_slot` and not after `now`, so that missed slots result in one run.

    Quiet hours drop a cron slot. They only delay an interval's slot, because a daily one might otherwise never run.
    """
    if is_in_quiet_hours(schedule, now):
        return None
    max_age = _MAX_CRON_CATCH_UP_SECONDS if schedule.cron else parse_duration(schedule.every)
    slots = iter_slots_after(schedule, max(last_slot, now - max_age))
    elapsed_slots = takewhile(lambda slot: slot <= now, slots)
    if schedule.cron:
        return max((slot for slot in elapsed_slots if not is_in_quiet_hours(schedule, slot)), default=None)
    return max(elapsed_slots, default=None)


def find_next_start_time(schedule: ScheduleConfig, timestamp: float) -> float | None:
    """Return when the first run after `timestamp` can start, or None if quiet hours cover every slot."""
    start_times = iter_slots_after(schedule, timestamp)
    if not schedule.cron:  # a delayed slot starts at the first whole minute outside quiet hours
        slot = next(start_times)
        next_minute = (slot // clock.SECONDS_PER_MINUTE + 1) * clock.SECONDS_PER_MINUTE
        start_times = chain([slot], count(next_minute, clock.SECONDS_PER_MINUTE))
    for start_time in islice(start_times, _MAX_START_TIME_CANDIDATES):
        if not is_in_quiet_hours(schedule, start_time):
            return start_time
    return None


def validate_schedules(config: Config) -> None:
    """Raise KitError if the cron expression of a job is ambiguous or can never start a run.

    These errors stop only the scheduler, so they are not raised when the config is parsed.
    """
    for job, schedule in list_scheduled_jobs(config):
        key = "schedule.cron" if config.jobs is None else f"jobs.{job.name}.cron"
        if schedule.cron and len(expand_cron_alias(schedule.cron).split()) != _CRON_FIELD_COUNT:
            raise KitError(
                f"{CONFIG_FILE_NAME}, {key}: {schedule.cron!r} must have five fields (minute, hour, day, month, "
                "weekday). Delete the field for seconds or years."
            )
        if find_next_start_time(schedule, clock.now().timestamp()) is None:
            raise KitError(
                f"{CONFIG_FILE_NAME}: every time of {key} lies within schedule.quiet_hours. Change one of them."
            )


def _get_timezone(schedule: ScheduleConfig) -> tzinfo | None:
    return ZoneInfo(schedule.timezone) if schedule.timezone else None
