"""A cached summary of each memory file for the briefing, so that a hook's cost does not grow with memory."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
lazy from collections import Counter
lazy from zlib import crc32

from agent_kit.memory import briefing_items, layout
from agent_kit.memory.briefing_items import (
    MAX_ITEM_LENGTH,
    MAX_TITLE_LENGTH,
    SummaryItem,
    format_block,
    format_entry_line,
    format_line,
    format_reference,
)
from agent_kit.project import Project
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.memory import (
    corrections,
    diary,
    goals,
    handoff_excerpts,
    json_entries,
    json_lines,
    json_lists,
    pins,
    reader,
    segments,
    working_memory,
)
lazy from agent_kit.util.hashing import compute_digest
lazy from agent_kit.util.redact import redact

_CACHE_FORMAT = 3
_MAX_TOPIC_LENGTH = 80
_MAX_REASON_LENGTH = 100

_MAX_SECTIONS = 50
_MAX_EXPERIENCES = 10
_MAX_ANSWERS = 20
_MAX_DIARY_ENTRIES = 3
_MAX_GOALS = 100
_MAX_FACTS = 100
_MAX_TOPICS = 50
_MAX_INDEX_LINES = 200
_EXPERIENCE_TAIL_LINES = 100
_EXPERIENCE_TAIL_BYTES = 2_000_000  # in which answers are looked for

type _Conflicts = dict[str, list[str]]


class FileSummary(NamedTuple):
    """The part of one memory file that a briefing can show."""

    items: list[SummaryItem]  # highest priority first
    omitted_count: int  # current entries that have no item
    entry_count: int  # entries in the file, or the revision of working memory; a decrease means that some are missing
    conflict_count: int
    warnings: Sequence[str] = ()
    question_count: int = 0  # the open questions of working memory


def _count_conflicts(data: bytes) -> int:
    lines = b"".join(json_lines.find_lines_containing(data, b"(conflict"))
    return len(re.findall(json_entries.CONFLICT_SUFFIX_PATTERN.encode() + b'":', lines))


def _list_current_entries(entries: list[reader.MemoryEntry], replacements: dict[str, str]) -> list[reader.MemoryEntry]:
    """Return the `entries` that have no correction, newest first. Equal times are in reverse file order."""
    current_entries = [entry for entry in entries if entry.id not in replacements]
    current_entries.sort(key=lambda entry: clock.parse_epoch_seconds(entry.time))
    return current_entries[::-1]


def _format_handoff(project: Project, handoff: reader.MemoryEntry) -> SummaryItem:
    branch = working_memory.get_branch(handoff)
    role = briefing_items.SCHEDULED_HANDOFF if handoff.title else briefing_items.ATTENDED_HANDOFF
    if working_memory.is_automatic(handoff):
        role = briefing_items.AUTOMATIC_HANDOFF
    reference = format_reference(handoff, branch and f"branch {format_line(branch, MAX_TITLE_LENGTH)}")
    body = format_block(handoff_excerpts.insert_excerpt(project, handoff.session, handoff.text))
    return SummaryItem(
        handoff.id, f"- Hand-off {reference}{body}", role, branch, clock.parse_epoch_seconds(handoff.time)
    )


def _format_other_sections(sections: working_memory.Sections) -> Iterator[SummaryItem]:
    """Yield an item for each section that has text and is not a handoff."""
    for key, lines in sections.items():
        heading, _ = key
        body = redact("\n".join(lines[1:] if heading else lines))
        if len(body) > MAX_ITEM_LENGTH * 4:  # bounds the cost of the pattern below
            body = body[: MAX_ITEM_LENGTH * 2] + "\n" + body[-MAX_ITEM_LENGTH * 2 :]
        body = re.sub(r"(?s)<!--.*?-->|\A# [^\n]*", "", body)  # comments, and the title of the file
        if body.strip() and not working_memory.parse_handoff(lines):
            title = format_line(heading.removeprefix("##").removeprefix(" "), MAX_TITLE_LENGTH) or "Top of the file"
            yield SummaryItem("", f"- {title}{format_block(body)}", is_required=key == working_memory.QUESTIONS_KEY)


def _summarize_working_memory(project: Project, data: bytes) -> FileSummary:
    sections = working_memory.parse_sections(data)
    items = [_format_handoff(project, handoff) for handoff in working_memory.list_handoffs(sections)]
    other_items = sorted(_format_other_sections(sections), key=lambda item: not item.is_required)
    items += other_items[:_MAX_SECTIONS]
    omitted_count = len(other_items[_MAX_SECTIONS:])
    revision = working_memory.get_revision(sections)
    question_count = len(working_memory.list_questions(sections))
    return FileSummary(items, omitted_count, revision, conflict_count=0, question_count=question_count)


def _format_conflict_label(entry: reader.MemoryEntry, conflicts: _Conflicts) -> str:
    return f"conflicts with {' and '.join(conflicts[entry.id])}" if entry.id in conflicts else ""


def _is_answer(entry: reader.MemoryEntry) -> bool:
    return entry.title == "answer" and bool(reader.get_field(entry.value, "question"))


def _format_answers(data: bytes, replacements: dict[str, str]) -> Iterator[SummaryItem]:
    """Yield the newest answers in `data`, because a branch's next session can be many experiences later."""
    lines = b"\n".join(json_lines.find_lines_containing(data, b'"question"'))
    answers = list(filter(_is_answer, reader.parse_entries(layout.EXPERIENCES_FILE, lines)))
    for answer in _list_current_entries(answers, replacements)[:_MAX_ANSWERS]:
        text = f"- Answered question {format_reference(answer)}{format_block(answer.text)}"
        time = clock.parse_epoch_seconds(answer.time)
        yield SummaryItem(answer.id, text, briefing_items.ANSWER, time=time, is_required=True)


def _count_head_entries(head: bytes) -> int:
    """Count the valid lines at the end of `head`, where a manual edit is likely, and all lines before them."""
    tail = json_lines.get_last_lines(head, _EXPERIENCE_TAIL_LINES)
    earlier_count = head.count(b"\n", 0, len(head) - len(tail) + 1) if len(tail) < len(head) else 0
    return earlier_count + len(reader.parse_json_lines(layout.EXPERIENCES_FILE, json_lines.split_lines(tail)))


def _count_segment(project: Project, path: str) -> list[int]:
    """Return the number of lines and of conflicts in the segment at `path`."""

    def compute_counts() -> list[int]:
        data = segments.read_segment(project, path)
        return [data.count(b"\n"), _count_conflicts(data)]

    fingerprint = files.get_stat_fingerprint(project.memory_directory / path)
    return list(files.get_cached_value(project.get_segment_cache_path(path, ".counts"), fingerprint, compute_counts))


def _summarize_experiences(project: Project, head: bytes) -> FileSummary:
    """Parse only the end of the log, and count the lines before it."""
    replacements = reader.read_replacements(project)
    data = segments.prepend_segments(project, head, min_size=_EXPERIENCE_TAIL_BYTES)
    tail = json_lines.get_last_lines(data, _EXPERIENCE_TAIL_LINES + len(replacements))
    entries = reader.parse_entries(layout.EXPERIENCES_FILE, tail)
    segment_counts = [_count_segment(project, path) for path in segments.list_segment_paths(project)]
    conflict_count = _count_conflicts(head) + sum(count for _, count in segment_counts)
    entry_count = sum(line_count for line_count, _ in segment_counts) + _count_head_entries(head)
    current_entries = _list_current_entries(entries, replacements)
    replaced_count = sum(entry_id.startswith(("e-", "h-")) for entry_id in replacements)
    total_count = max(entry_count - replaced_count, len(current_entries))
    # A displaced handoff is out of date, or belongs to another branch.
    shown_entries = [
        entry for entry in current_entries if entry.title != working_memory.HANDOFF_KIND and not _is_answer(entry)
    ]
    conflicts = corrections.find_conflicts(project)
    items = [
        SummaryItem(entry.id, format_entry_line(entry, _format_conflict_label(entry, conflicts)))
        for entry in shown_entries[:_MAX_EXPERIENCES]
    ]
    items += _format_answers(data, replacements)
    return FileSummary(items, max(total_count - len(items), 0), entry_count, conflict_count)


def _summarize_diary(project: Project, data: bytes) -> FileSummary:
    """Parse the diary, which may have no blocks, unless only tombstones that do not concern it have changed."""
    replacements = reader.read_replacements(project)
    key = f"{_CACHE_FORMAT} {compute_digest([len(data), crc32(data), *replacements])} {clock.get_zone_key()}"
    cache_path = project.get_briefing_cache_path(f"{layout.DIARY_FILE}.content")
    items, *fields = files.get_cached_value(
        cache_path, key, lambda: _summarize_diary_entries(project, data, replacements)
    )
    return FileSummary([SummaryItem(*item) for item in items], *fields)


def _summarize_diary_entries(project: Project, data: bytes, replacements: dict[str, str]) -> FileSummary:
    replaced_ids = {entry_id for entry_id in replacements if not entry_id.startswith(("e-", "h-", "k-"))}
    entries, unparsed_count = diary.parse_newest_entries(project, data, _MAX_DIARY_ENTRIES + len(replaced_ids))
    current_entries = _list_current_entries(entries, replacements)
    items = []
    for entry in current_entries[:_MAX_DIARY_ENTRIES]:
        title = format_line(entry.title, MAX_TITLE_LENGTH)
        items.append(SummaryItem(entry.id, f"- {format_reference(entry)} {title}{format_block(entry.text)}"))
    omitted_count = len(current_entries) - len(items) + unparsed_count
    if unparsed_count and (unparsed_ids := replaced_ids - {entry.id for entry in entries}):
        stored_ids = json_lists.list_item_ids(data)
        omitted_count -= sum(entry_id.encode(errors="replace") in stored_ids for entry_id in unparsed_ids)
    return FileSummary(items, omitted_count, len(entries) + unparsed_count, _count_conflicts(data))


def _format_goal(goal: reader.MemoryEntry) -> str:
    priority = goals.get_priority(goal)
    labels = [] if priority == "normal" else [f"{priority} priority"]
    if goals.is_blocked(goal):
        reason = format_line(reader.get_field(goal.value, "reason"), _MAX_REASON_LENGTH)
        labels.append(f"blocked: {reason}" if reason else "blocked")
    return format_entry_line(goal, *labels)


def _summarize_goals(_project: Project, data: bytes) -> FileSummary:
    entries = reader.parse_entries(layout.GOALS_FILE, data)
    open_goals = goals.select_open_goals(entries)
    top_user_goal = next(filter(reader.is_written_by_user, open_goals), None)
    items = [
        SummaryItem(goal.id, _format_goal(goal), is_required=goal is top_user_goal)
        for index, goal in enumerate(open_goals)
        if index < _MAX_GOALS or goal is top_user_goal
    ]
    return FileSummary(items, len(open_goals) - len(items), len(entries), _count_conflicts(data))


def _format_topics(facts: list[reader.MemoryEntry]) -> SummaryItem:
    fact_counts = Counter(fact.title.partition(" / ")[0] for fact in facts)
    topics = [
        f"{format_line(topic, _MAX_TOPIC_LENGTH)} ({count})" for topic, count in fact_counts.most_common(_MAX_TOPICS)
    ]
    if len(fact_counts) > _MAX_TOPICS:
        topics.append("…")
    return SummaryItem("", f"- Topics: {', '.join(topics)}", briefing_items.TOPIC_LIST)


def _list_knowledge_warnings(
    project: Project, pinned_facts: list[reader.MemoryEntry], conflicts: _Conflicts
) -> Iterator[str]:
    pinned_size = pins.measure_pinned_facts(pinned_facts)
    if pinned_size > (limit := pins.get_pin_limit(project)):
        yield (
            f"After a sync or a manual edit, the pinned facts take {pinned_size:,} bytes. The limit is {limit:,}, "
            "so a briefing may shorten them. Run `agent-kit unpin ID`."
        )
    for entry_id, other_ids in conflicts.items():
        if entry_id < min(other_ids):
            yield (
                f"{' and '.join([entry_id, *other_ids])} conflict: two machines corrected one entry differently. "
                f"`agent-kit remember TEXT --replaces {entry_id}` replaces both."
            )


def _summarize_knowledge(project: Project, data: bytes) -> FileSummary:
    """List the pinned facts, the user's other facts, the agent's, and the topics."""
    entries = reader.parse_entries(layout.KNOWLEDGE_FILE, data)
    facts = _list_current_entries(entries, reader.read_replacements(project))
    conflicts = corrections.find_conflicts(project)
    pinned_facts = list(filter(pins.is_pinned, facts))
    other_facts = [fact for fact in facts if not pins.is_pinned(fact)]
    other_facts.sort(key=reader.is_written_by_user, reverse=True)
    scope_label = "global" if project.is_user_scope else ""
    items = []
    for fact in (*pinned_facts, *other_facts[:_MAX_FACTS]):
        label = _format_conflict_label(fact, conflicts)
        time = clock.parse_epoch_seconds(fact.time)
        if pins.is_pinned(fact):
            text = briefing_items.format_pinned_fact(fact, scope_label, label)
            items.append(SummaryItem(fact.id, text, briefing_items.PINNED_FACT, time=time, is_required=True))
        else:
            items.append(SummaryItem(fact.id, format_entry_line(fact, label), briefing_items.FACT, time=time))
    if facts:
        items.append(_format_topics(facts))
    warnings = list(_list_knowledge_warnings(project, pinned_facts, conflicts))
    return FileSummary(items, len(other_facts[_MAX_FACTS:]), len(entries), _count_conflicts(data), warnings)


def _summarize_index(_project: Project, data: bytes) -> FileSummary:
    """List the first lines of a Markdown memory's index. A heading becomes an item, so that it starts no section."""
    lines = [line for line in redact(data.decode("utf-8-sig", "replace")).splitlines() if line.strip("#-*= \t")]
    texts = [re.sub(r"^\s*(#+|[-*])\s+", "", line) for line in lines[:_MAX_INDEX_LINES]]
    items = [SummaryItem("", f"- {format_line(text, briefing_items.MAX_LINE_LENGTH)}") for text in texts]
    return FileSummary(items, len(lines) - len(items), len(lines), conflict_count=0)


_SUMMARIZERS = {
    **dict.fromkeys(layout.BRIEFED_INDEX_FILES, _summarize_index),
    layout.WORKING_MEMORY_FILE: _summarize_working_memory,
    layout.EXPERIENCES_FILE: _summarize_experiences,
    layout.DIARY_FILE: _summarize_diary,
    layout.GOALS_FILE: _summarize_goals,
    layout.KNOWLEDGE_FILE: _summarize_knowledge,
}


def _summarize_file(project: Project, file_name: str) -> FileSummary:
    return _SUMMARIZERS[file_name](project, reader.read_memory_file(project, file_name) or b"")


def _read_previous_summary(project: Project, file_name: str) -> FileSummary:
    """Return the cached summary even if it is stale, or an empty one."""
    match files.read_json_state(project.get_briefing_cache_path(file_name)):
        case {"value": [list(), int(), int(), int(), *_] as fields}:
            return FileSummary(*fields)
        case _:
            return FileSummary(items=[], omitted_count=0, entry_count=0, conflict_count=0)


def _summarize_if_intact(project: Project, file_name: str) -> FileSummary | None:
    """Return the summary if a cheap check shows that no entry is missing: a longer log, or no older revision."""
    is_working_memory = file_name == layout.WORKING_MEMORY_FILE
    is_checkable = is_working_memory or file_name == layout.EXPERIENCES_FILE
    if not is_checkable or not (project.memory_directory / file_name).exists():
        return None
    previous_count = _read_previous_summary(project, file_name).entry_count
    with suppress(KitError):
        summary = _summarize_file(project, file_name)
        added_count = summary.entry_count - previous_count
        if is_working_memory:
            return summary if added_count >= 0 else None
        # A stale copy of the head repeats the lines that were sealed since.
        may_be_stale = added_count > _EXPERIENCE_TAIL_LINES and segments.list_segment_paths(project)
        if added_count > 0 and not may_be_stale:
            return summary
    return None


def _compute_summary(project: Project, file_name: str, repair: Callable[[], None] | None) -> FileSummary:
    if repair is None:
        try:
            return _summarize_file(project, file_name)
        except KitError:
            return _read_previous_summary(project, file_name)
    if summary := _summarize_if_intact(project, file_name):
        return summary
    repair()
    return load_file_summary(project, file_name)


def load_file_summary(project: Project, file_name: str, repair: Callable[[], None] | None = None) -> FileSummary:
    """Return the summary of `file_name`, or its previous one if the file is corrupt.

    If a hand edit may have removed entries, call `repair` first.
    """
    input_names = [file_name, layout.REPLACEMENTS_FILE, layout.TOMBSTONES_FILE]
    if file_name == layout.EXPERIENCES_FILE:
        input_names.append(layout.SEGMENTS_PREFIX)  # Replacing a segment changes its directory.
    fingerprint = files.get_stat_fingerprint(*(project.memory_directory / name for name in input_names))
    items, *fields = files.get_cached_value(
        project.get_briefing_cache_path(file_name),
        f"{_CACHE_FORMAT} {fingerprint} {clock.get_zone_key()}",
        lambda: _compute_summary(project, file_name, repair),
    )
    return FileSummary([SummaryItem(*item) for item in items], *fields)


def list_pinned_items(project: Project) -> list[SummaryItem]:
    """Return the cached items of the pinned facts of `project`."""
    items = load_file_summary(project, layout.KNOWLEDGE_FILE).items
    return [item for item in items if item.role == briefing_items.PINNED_FACT]


def refresh_briefing_cache(project: Project) -> None:
    """Recompute every stale summary. Writers call this, so that hooks find the cache valid."""
    for file_name in layout.MEMORY_FILES:
        load_file_summary(project, file_name)
