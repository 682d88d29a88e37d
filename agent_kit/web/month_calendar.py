"""The calendar of one month, with the number of entries on each day in this machine's time zone."""

import calendar
from collections import Counter
from datetime import date
from math import ceil
from typing import NamedTuple

from agent_kit.util import clock

_LEVEL_COUNT = 3
_MONTH_LENGTH = len("YYYY-MM")


class CalendarDay(NamedTuple):
    date: date
    entry_count: int
    level: int  # 0 for no entries, up to `_LEVEL_COUNT` for the month's maximum


class MonthCalendar(NamedTuple):
    first_day: date
    today: date
    weeks: list[list[CalendarDay | None]]  # Monday first; None for a day of another month
    entry_count: int
    previous_month: str | None  # the nearest month that has entries or contains today, as YYYY-MM
    next_month: str | None


def parse_day(text: str) -> date | None:
    """Return the local date that `text` names, in any spelling that memory accepts, or None."""
    timestamp = clock.parse_timestamp(text)
    return timestamp.date() if timestamp else None


def build_month_calendar(day_counts: Counter[str], day: date | None) -> MonthCalendar:
    """Return the month that contains `day` (default: today). The keys of `day_counts` are ISO dates."""
    today = clock.now().astimezone().date()
    first_day = (day or today).replace(day=1)
    month = first_day.isoformat()[:_MONTH_LENGTH]
    month_counts = [count for iso_date, count in day_counts.items() if iso_date.startswith(month)]
    max_count = max(month_counts, default=1)

    def build_day(day_number: int) -> CalendarDay:
        day_date = first_day.replace(day=day_number)
        count = day_counts[day_date.isoformat()]
        return CalendarDay(day_date, count, ceil(_LEVEL_COUNT * count / max_count))

    weeks = calendar.Calendar().monthdayscalendar(first_day.year, first_day.month)
    months = {iso_date[:_MONTH_LENGTH] for iso_date in (*day_counts, today.isoformat()) if iso_date}
    return MonthCalendar(
        first_day=first_day,
        today=today,
        weeks=[[build_day(day_number) if day_number else None for day_number in week] for week in weeks],
        entry_count=sum(month_counts),
        previous_month=max((other for other in months if other < month), default=None),
        next_month=min((other for other in months if other > month), default=None),
    )
