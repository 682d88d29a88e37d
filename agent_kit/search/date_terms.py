"""Dates as index terms, so that a query that mentions a day or a month matches the entries written then."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from agent_kit.util import clock
from agent_kit.util.light_typing import NamedTuple

_MONTH_NAMES = "january february march april may june july august september october november december"
_ABBREVIATION_LENGTH = 3
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name[:_ABBREVIATION_LENGTH], name)
}
_DAYS_AGO = {"today": 0, "yesterday": 1, "今日": 0, "昨日": 1}
_NUMERIC_DATE_PATTERN = r"(?:(\d{4})[-/年]|(?=\d\d?月))(\d\d?)(?!\d)(?:[-/月](\d\d?)(?!\d))?"
_MAX_DATES_PER_QUERY = 4
_DEFAULT_YEAR = 2000  # a leap year, so that 29 February is valid

# An entry about a day is often written shortly after it.
_FOLLOWING_DAY_COUNT = 4
_FOLLOWING_DAY_WEIGHT = 0.6


class DateTerms(NamedTuple):
    month: str
    month_and_year: str
    month_and_day: str


class _PartialDate(NamedTuple):
    """A date in a query. An omitted component is 0."""

    year: int
    month: int
    day: int


def get_date_terms(day: date) -> DateTerms:
    return DateTerms(f"@{day.month}", f"@{day.month}y{day.year}", f"@{day.month}d{day.day}")


def weigh_query_dates(text: str, words: list[str]) -> dict[str, float]:
    """Return the weight of each date term that the lower-case `text`, split into `words`, refers to."""
    dates = [*_find_numeric_dates(text, words), *_find_month_names(words), *_find_relative_dates(text, words)]
    weights: dict[str, float] = {}
    for year, month, day in dates[:_MAX_DATES_PER_QUERY]:
        try:
            start = date(year or _DEFAULT_YEAR, month, day or 1)
            days = [start + timedelta(offset) for offset in range(_FOLLOWING_DAY_COUNT + 1)] if day else []
        except ValueError, OverflowError:
            continue
        terms = get_date_terms(start)
        weights[terms.month_and_year if year else terms.month] = 1
        for nearby_day in days:
            weights[get_date_terms(nearby_day).month_and_day] = 1 if nearby_day == start else _FOLLOWING_DAY_WEIGHT
    return weights


def _find_numeric_dates(text: str, words: list[str]) -> Iterator[_PartialDate]:
    if "月" in text or any(map(_parse_year, words)):  # avoids compiling the pattern for most queries
        for components in re.findall(_NUMERIC_DATE_PATTERN, text):
            yield _PartialDate._make(int(component or 0) for component in components)


def _find_month_names(words: list[str]) -> Iterator[_PartialDate]:
    padded_words = ["", *words, "", ""]
    for index, word in enumerate(words):
        if word not in _MONTH_NUMBERS:
            continue
        previous_word, _, next_word, second_next_word = padded_words[index : index + 4]
        year = _parse_year(next_word) or _parse_year(second_next_word)
        day = _parse_day(next_word) or _parse_day(previous_word)
        if year or day or len(word) > _ABBREVIATION_LENGTH or previous_word == "in":
            yield _PartialDate(year, _MONTH_NUMBERS[word], day)


def _find_relative_dates(text: str, words: list[str]) -> Iterator[_PartialDate]:
    for word, days_ago in _DAYS_AGO.items():
        if word in (words if word.isascii() else text):
            day = clock.now().astimezone() - timedelta(days_ago)
            yield _PartialDate(day.year, day.month, day.day)


def _parse_year(word: str) -> int:
    return _parse_number(word, digit_counts=(4,))


def _parse_day(word: str) -> int:
    return _parse_number(word, digit_counts=(1, 2))


def _parse_number(word: str, digit_counts: tuple[int, ...]) -> int:
    """Return the value of a cardinal or ordinal number that has one of `digit_counts` digits, or else 0."""
    digits = word[:-2] if word.endswith(("st", "nd", "rd", "th")) else word
    return int(digits) if digits.isdecimal() and len(digits) in digit_counts else 0
