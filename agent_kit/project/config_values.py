"""Parsers for the config's string values: durations, quiet hours, time zones, cron expressions and job names.

Each raises ValueError with a message for the user.
"""

import re
import unicodedata
lazy from zoneinfo import ZoneInfo

lazy from cronsim import CronSim, CronSimError

from agent_kit.util import clock

_SECONDS_BY_UNIT = {"s": 1, "m": clock.SECONDS_PER_MINUTE, "h": clock.SECONDS_PER_HOUR, "d": clock.SECONDS_PER_DAY}
_DURATION_TERM_PATTERN = r"(\d{1,6}(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*"
_TIME_OF_DAY_PATTERN = r"([01]?\d|2[0-4]):([0-5]\d)"
_MAX_JOB_NAME_LENGTH = 50
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as `90s`, `25m` or `1h30m`. A number without a unit is invalid."""
    normalized_text = text.strip().lower()
    terms = re.findall(_DURATION_TERM_PATTERN, normalized_text)
    seconds = sum(float(number) * _SECONDS_BY_UNIT[unit[0]] for number, unit in terms)
    unparsed_text = re.sub(_DURATION_TERM_PATTERN, "", normalized_text)
    if not seconds or unparsed_text:
        raise ValueError(f"{text!r} is not a duration; write it like 90s, 25m or 2h")
    return seconds


def parse_quiet_hours(text: str) -> tuple[int, int]:
    """Return the start and end of a range such as `23:00-07:00`, in minutes after midnight."""
    match = re.fullmatch(rf"{_TIME_OF_DAY_PATTERN}\s*[-–~〜～]\s*{_TIME_OF_DAY_PATTERN}", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a range of hours; write it like 23:00-07:00")
    start_hour, start_minute, end_hour, end_minute = map(int, match.groups())
    return start_hour % 24 * 60 + start_minute, end_hour % 24 * 60 + end_minute


def validate_timezone(name: str) -> None:
    """Check that `name` is an IANA time zone."""
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone; write it like Asia/Tokyo") from None


def expand_cron_alias(expression: str) -> str:
    """Return the five fields for an alias such as `@daily`, and any other `expression` unchanged."""
    return _CRON_ALIASES.get(expression.strip().lower(), expression)


def validate_cron(expression: str) -> None:
    """Check that `expression` is a cron expression or alias."""
    try:
        CronSim(expand_cron_alias(expression), clock.now())
    except CronSimError as error:
        raise ValueError(f"{expression!r} is not a cron expression ({error}); write it like '0 9 * * 1-5'") from None


def normalize_job_name(name: str) -> str:
    """Return `name` in lowercase NFKC, so that two jobs cannot share a file on a case-insensitive file system."""
    return unicodedata.normalize("NFKC", name).lower()


def parse_job_name(text: str) -> str:
    """Return the normalized job name, which is valid in a branch name and in a file name."""
    name = normalize_job_name(text)
    if not re.fullmatch(r"\w[\w-]*", name) or len(name) > _MAX_JOB_NAME_LENGTH:
        raise ValueError(f"{text!r} is not a job name; use at most {_MAX_JOB_NAME_LENGTH} letters, digits, - and _")
    return name
