"""Fitting list items into a maximum length: allocate shares, shorten long items, and omit the last ones."""

from bisect import bisect_right
from collections.abc import Callable
from operator import add

from agent_kit.memory.briefing_items import SummaryItem
from agent_kit.util.light_typing import NamedTuple

type Measure = Callable[[str], int]  # returns the length of a text in the host's unit

_MIN_SHORTENED_ITEM_LENGTH = 420  # later items are omitted so that no item is shortened below this
_MIN_SOLE_ITEM_LENGTH = 80  # a shorter item would be little more than its reference
_FOOTER_COUNTS_LENGTH = 24  # reserved for the counts in a section's footer
_REQUIRED_ITEM_WEIGHT = 3


class Briefing(NamedTuple):
    """The text of a briefing or of one section, and the ids of the entries that it shows."""

    text: str
    entry_ids: list[str]
    user_message: str = ""  # what the start hook shows to the user only


class SectionContent(NamedTuple):
    """What one section would show without a limit on its length."""

    items: list[SummaryItem]
    omitted_count: int  # entries that have no item


def truncate_text(text: str, max_length: int, measure: Measure, *, keep_end: bool = False) -> str:
    """Shorten `text` until `measure(text)` is at most `max_length`: at its end, or with `keep_end` in its middle."""
    if measure(text) <= max_length:
        return text
    first_line_length = len(text.partition("\n")[0])  # an item's reference, which is kept whole if possible

    def shorten_text(character_count: int) -> str:
        end_length = max(character_count - first_line_length, 0) // 2 if keep_end else 0
        return text[: character_count - end_length] + "…" + text[len(text) - end_length :]

    character_counts = range(1, min(len(text), max_length))
    fitting_count = bisect_right(character_counts, max_length, key=lambda count: measure(shorten_text(count)))
    return shorten_text(fitting_count) if fitting_count else ""


def allocate_lengths(requested_lengths: list[int], weights: list[int], max_length: int) -> list[int]:
    """Split `max_length` by `weights`, up to `requested_lengths`, redistributing unused length."""
    lengths = [0] * len(requested_lengths)
    remaining_length = max_length
    remaining_weight = sum(weights)
    for index in sorted(range(len(lengths)), key=lambda index: requested_lengths[index] / weights[index]):
        share = remaining_length * weights[index] // remaining_weight
        lengths[index] = max(0, min(requested_lengths[index], share))
        remaining_length -= lengths[index]
        remaining_weight -= weights[index]
    return lengths


def measure_items(items: list[SummaryItem], measure: Measure) -> list[int]:
    """Return the length of each of `items`, including its newline."""
    return [measure(item.text) + 1 for item in items]


def _get_weight(item: SummaryItem) -> int:
    return _REQUIRED_ITEM_WEIGHT if item.is_required else 1


def _select_fitting_items(items: list[SummaryItem], max_length: int, measure: Measure) -> list[SummaryItem]:
    """Return the required `items`, and the leading others that fit into `max_length` if long ones are shortened."""

    def get_min_length(item: SummaryItem) -> int:
        return min(measure(item.text) + 1, _MIN_SHORTENED_ITEM_LENGTH * _get_weight(item))

    total_length = sum(get_min_length(item) for item in items if item.is_required)
    selected_items = []
    for item in items:
        if not item.is_required:
            total_length += get_min_length(item)
        if item.is_required or total_length <= max_length:
            selected_items.append(item)
    return selected_items or (items[:1] if max_length >= _MIN_SOLE_ITEM_LENGTH else [])


def _format_footer(counts: list[str], show_name: str) -> str:
    return f"({', '.join(counts)}: `agent-kit show {show_name}`)"


def measure_footer(show_name: str) -> int:
    """Return the length to reserve for the footer that names `agent-kit show` with `show_name`."""
    return len(_format_footer([], show_name)) + _FOOTER_COUNTS_LENGTH


def allocate_section_lengths(
    contents: list[SectionContent], show_names: list[str], weights: list[int], max_length: int, measure: Measure
) -> list[int]:
    """Split `max_length` across `contents`: their footers, then the start of each required item, then by `weights`."""
    required_lengths = []
    other_lengths = []
    for content in contents:
        required_items = [item for item in content.items if item.is_required]
        required_length = sum(min(size, _MIN_SHORTENED_ITEM_LENGTH) for size in measure_items(required_items, measure))
        required_lengths.append(required_length)
        other_lengths.append(sum(measure_items(content.items, measure)) - required_length)
    lengths = list(map(measure_footer, show_names))
    for requested_lengths in (required_lengths, other_lengths):
        extra_lengths = allocate_lengths(requested_lengths, weights, max_length - sum(lengths))
        lengths = list(map(add, lengths, extra_lengths, strict=True))
    return lengths


def render_section(content: SectionContent, show_name: str, max_length: int, measure: Measure) -> Briefing:
    """Render the items that fit into `max_length`, and a footer that counts the omitted and shortened ones."""
    if content.omitted_count or sum(measure_items(content.items, measure)) > max_length:
        max_length -= measure_footer(show_name)
    items = _select_fitting_items(content.items, max_length, measure)
    lengths = allocate_lengths(measure_items(items, measure), list(map(_get_weight, items)), max_length)
    lines = [
        truncate_text(item.text, length - 1, measure, keep_end="\n" in item.text)
        for item, length in zip(items, lengths, strict=True)
    ]
    counts = []
    if omitted_count := content.omitted_count + len(content.items) - len(items):
        counts.append(f"{omitted_count:,} more")
    if shortened_count := sum(line != item.text for line, item in zip(lines, items, strict=True)):
        counts.append(f"{shortened_count} shortened")
    if counts:
        lines.append(_format_footer(counts, show_name))
    return Briefing("\n".join(lines), [item.entry_id for item in items if item.entry_id])
