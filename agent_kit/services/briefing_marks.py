"""Marking the lines of a briefing that repeat a corrected or forgotten value."""

from collections.abc import Iterable, Sequence

from agent_kit.memory import briefing_items, layout
from agent_kit.memory.briefing_cache import FileSummary, load_file_summary
from agent_kit.memory.briefing_items import SummaryItem
from agent_kit.project import Project
from agent_kit.project.user_scope import include_user_scope
from agent_kit.util import clock, files
lazy from agent_kit.search import outdated

_CACHE_NAME = "marks"
_CORRECTION_FILES = (layout.REPLACEMENTS_FILE, layout.TOMBSTONES_FILE)
_BRIEFED_FILES = (*layout.MEMORY_FILES, *layout.BRIEFED_INDEX_FILES)
_FACT_ROLES = (briefing_items.FACT, briefing_items.PINNED_FACT)


def _mark_item(values: list[outdated.OutdatedValue], item: SummaryItem) -> str:
    """Return the text of `item` with a label on each line that repeats one of `values`, and on its first line.

    The first line's label precedes the text, so that it remains when the item is shortened.
    """

    def find_label(text: str) -> str:
        asserted_at = item.time if item.role in _FACT_ROLES else 0
        value = outdated.find_outdated_value(values, text, entry_id=item.entry_id, asserted_at=asserted_at)
        return value.label if value else ""

    item_label = find_label(item.text)
    if not item_label:
        return item.text
    first_line, *lines = item.text.removeprefix("- ").split("\n")
    marked_lines = [f"- [{'partly ' if lines else ''}{item_label}] {first_line}"]
    for line in lines:
        label = find_label(line)
        marked_lines.append(f"{line} [{label}]" if label else line)
    return "\n".join(marked_lines)


def _compute_marked_texts(project: Project, summaries: Iterable[FileSummary]) -> dict[str, str]:
    values = outdated.load_outdated_values(project)
    items = [item for summary in summaries for item in summary.items if item.role != briefing_items.TOPIC_LIST]
    return {item.text: text for item in items if (text := _mark_item(values, item)) != item.text}


def load_marked_texts(project: Project, memories: Sequence[Project] = ()) -> dict[str, str]:
    """Map the text of each item that repeats an outdated value to its marked text. The result is cached.

    `memories` is the result of `include_user_scope`, if the caller has it.
    """
    memories = memories or include_user_scope(project)
    correction_paths = [memory.memory_directory / name for memory in memories for name in _CORRECTION_FILES]
    if not any(path.exists() for path in correction_paths):
        return {}
    paths = [*(project.memory_directory / name for name in _BRIEFED_FILES), *correction_paths]
    summaries = (load_file_summary(project, name) for name in _BRIEFED_FILES)
    marked_texts: dict[str, str] = files.get_cached_value(
        project.get_briefing_cache_path(_CACHE_NAME),
        f"{files.get_stat_fingerprint(*paths)} {clock.get_zone_key()}",
        lambda: _compute_marked_texts(project, summaries),
    )
    return marked_texts


def apply_marks(summary: FileSummary, marked_texts: dict[str, str]) -> FileSummary:
    """Return `summary` with the `marked_texts` from `load_marked_texts` in its items."""
    items = [
        item._replace(text=marked_texts[item.text]) if item.text in marked_texts else item for item in summary.items
    ]
    return summary._replace(items=items)
