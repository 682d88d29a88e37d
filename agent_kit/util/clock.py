"""The current time, and parsing and formatting of timestamps. Call `clock.now()` qualified, so tests can replace it."""

import re
import time
from datetime import UTC, datetime

from agent_kit.util.text import format_count

SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MAX_UNPARSED_LENGTH = 30

_STORED_FORMAT = re.compile(r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d[-+]\d\d:\d\d)?", re.ASCII)  # what agent-kit writes
# These patterns are rarely needed, so they are compiled on first use.
_YEAR_FIRST_PATTERN = r"(?i)(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?(?:[T\s]+(\d{1,2}):(\d\d)(.*))?"
_EPOCH_PATTERN = r"\d{10}(\d{3}|\.\d+)?"  # seconds or milliseconds
_NUMERIC_DATE_PATTERN = r"(\d\d?)([-/.])(\d\d?)\2(\d{4})\b"
_NAMED_MONTH_PATTERN = r"(?:\w+, )?(\d\d?)?[ -]?([A-Za-z]{3})[a-z]*\.?[ -](?:(\d\d?),? )?(\d{4}),?"


def now() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def format_iso_timestamp(timestamp: datetime | None = None) -> str:
    """Return `timestamp` (default: now) in the stored format: ISO 8601 in this machine's time zone."""
    return (timestamp or now()).astimezone().isoformat(timespec="seconds")


def _reorder_numeric_date(match: re.Match[str]) -> str:
    """Return a date such as `14.03.2025` or `3/14/2025` with the year first; an ambiguous one unchanged."""
    first, separator, second, year = match.groups()
    if int(second) > len(_MONTHS):
        return f"{year}-{first}-{second}"
    if separator == "." or int(first) > len(_MONTHS) or int(first) == int(second):
        return f"{year}-{second}-{first}"
    return match[0]


def _move_year_first(text: str) -> str:
    """Rewrite the date at the start of `text` as year-month-day. Raise ValueError for an unknown month name."""
    if match := re.match(_NUMERIC_DATE_PATTERN, text):
        return _reorder_numeric_date(match) + text[match.end() :]
    if match := re.match(_NAMED_MONTH_PATTERN, text):
        leading_day, month_name, trailing_day, year = match.groups()
        month = _MONTHS.index(month_name.lower()) + 1
        return f"{year}-{month}-{leading_day or trailing_day}{text[match.end() :]}"
    return text


def _convert_to_iso(match: re.Match[str]) -> str:
    """Return a match of `_YEAR_FIRST_PATTERN` in ISO 8601. Its suffix holds the seconds, the time zone, or AM or PM."""
    year, month, day, hour, minute, suffix = match.groups("")
    suffix = suffix.upper().replace(" ", "").replace("UTC", "Z").replace("GMT", "Z").replace("JST", "+09:00")
    if suffix.endswith(("AM", "PM")):
        hour_offset = 12 if suffix.endswith("PM") else 0
        hour = str(int(hour) % 12 + hour_offset)
        suffix = suffix[:-2]
    return f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}{suffix}"


def parse_timestamp(value: object) -> datetime | None:
    """Parse a stored or hand-typed timestamp, or epoch seconds, and convert it to this machine's time zone.

    A value with no UTC offset is local. Return None if `value` is invalid or ambiguous, as `01/02/2025` is.
    """
    text = value.strip() if isinstance(value, str) else ""
    if not text:
        return None
    try:
        if _STORED_FORMAT.fullmatch(text):
            return datetime.fromisoformat(text).astimezone()
        if text[4:5] != "-" and re.fullmatch(_EPOCH_PATTERN, text):
            return datetime.fromtimestamp(int(text[:10]), UTC).astimezone()
        match = re.fullmatch(_YEAR_FIRST_PATTERN, text) or re.fullmatch(_YEAR_FIRST_PATTERN, _move_year_first(text))
        return datetime.fromisoformat(_convert_to_iso(match)).astimezone() if match else None
    except ValueError, OverflowError:
        return None


def parse_epoch_seconds(value: object) -> float:
    """Return the timestamp `value` in epoch seconds, or 0 if it cannot be parsed, so that it sorts first."""
    timestamp = parse_timestamp(value)
    return timestamp.timestamp() if timestamp else 0.0


def format_date(value: str) -> str:
    """Format the timestamp `value` as a local date. A value that cannot be parsed is only truncated."""
    timestamp = parse_timestamp(value)
    return timestamp.date().isoformat() if timestamp else value[:_MAX_UNPARSED_LENGTH]


def format_timestamp(value: str) -> str:
    """Format `value` as a local date and time, or with `format_date` if it has no valid time of day."""
    timestamp = parse_timestamp(value) if ":" in value else None
    return f"{timestamp:%Y-%m-%d %H:%M}" if timestamp else format_date(value)


def format_relative_time(value: str) -> str:
    """Format the age of the timestamp `value`, such as `3 hours ago`."""
    elapsed_seconds = now().timestamp() - parse_epoch_seconds(value)
    for unit, unit_seconds in (("day", SECONDS_PER_DAY), ("hour", SECONDS_PER_HOUR), ("minute", SECONDS_PER_MINUTE)):
        if elapsed_seconds >= unit_seconds:
            return f"{format_count(int(elapsed_seconds // unit_seconds), unit)} ago"
    return "just now"


def get_zone_key() -> str:
    """Return this machine's UTC offsets, for the key of a cache that holds local dates."""
    return f"{time.timezone}/{time.altzone}"
