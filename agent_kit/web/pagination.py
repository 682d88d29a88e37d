"""Splitting a list into pages, selected by the `page` parameter."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from agent_kit.web.responses import Params

_MAX_PAGE_NUMBER_DIGITS = 9


class Page[T](NamedTuple):
    rows: Sequence[T]
    number: int  # starts at 1
    page_count: int
    row_count: int  # on all pages


def paginate_rows[T](rows: Sequence[T], params: Params, page_size: int, *, default_number: int = 1) -> Page[T]:
    """Return the requested page of `rows`, or the nearest page that exists."""
    page_count = max(ceil(len(rows) / page_size), 1)
    requested = params.get("page", "")[:_MAX_PAGE_NUMBER_DIGITS]
    requested_number = int(requested) if requested.isdecimal() else default_number
    number = min(max(requested_number, 1), page_count)
    start = (number - 1) * page_size
    return Page(rows[start : start + page_size], number, page_count, len(rows))
