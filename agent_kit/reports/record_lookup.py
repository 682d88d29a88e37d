"""Find a memory entry, file, session, candidate or run by its id.

Results are redacted here, because a hand edit is not redacted on disk until it is committed.
"""

import os
import sys
from collections.abc import Callable

lazy import msgspec

from agent_kit.memory import entry_lookup, goals, json_lines, layout, reader, text_files, working_memory
from agent_kit.memory.entry_fields import normalize_key
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.reports.records import (
    EntryList,
    EntryRecord,
    EntrySummary,
    FileRecord,
    GoalEntry,
    GoalSummary,
    Record,
    SessionRecord,
)
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact, redact_json
from agent_kit.util.text import normalize_sentence
lazy from agent_kit.learning.candidates.reports import CandidateReport, build_candidate_report
lazy from agent_kit.learning.candidates.store import find_candidate
lazy from agent_kit.learning.install.checkout_view import load_checkout_candidates
lazy from agent_kit.memory import diary
lazy from agent_kit.reports.session_lookup import find_session, read_session_page
lazy from agent_kit.runs.run_store import Run, find_run
lazy from agent_kit.runs.summaries import find_remote_run

DEFAULT_LIST_LIMIT = 50
_FILE_NAMES_BY_LIST_ID = {
    "diary": layout.DIARY_FILE,
    "experiences": layout.EXPERIENCES_FILE,
    "goals": layout.GOALS_FILE,
    "knowledge": layout.KNOWLEDGE_FILE,
}
_WORKING_MEMORY_ID_PREFIXES = ("h-", "q-")
_CANDIDATE_ID_PREFIXES = ("r-", "s-", "i-")
_RUN_ID_PREFIX = "run-"
_ESTIMATED_LINE_BYTES = 1000
_OUT_OF_ORDER_LINES = 100  # Extra lines to parse: a displaced handoff is appended with its original timestamp.

type _Finder = Callable[[Project, str], Record | None]


def find_record(
    project: Project,
    record_id: str,
    limit: int = DEFAULT_LIST_LIMIT,
    *,
    topic: str | None = None,
    turn: int | None = None,
) -> Record:
    """Return the record with `record_id`, or raise KitError. If the id names a list, `limit` is its maximum length."""
    if turn is not None:
        return read_session_page(project, record_id, turn)
    if topic is not None:
        return _list_topic_facts(project, record_id, topic, limit)
    if _FILE_NAMES_BY_LIST_ID.get(record_id) == layout.GOALS_FILE:  # in the briefing's order, closed ones last
        return EntryList(record_id, list(map(_summarize_goal, goals.read_goals(project, include_closed=True)[:limit])))
    if record_id in _FILE_NAMES_BY_LIST_ID:
        entries = _read_latest_entries(project, _FILE_NAMES_BY_LIST_ID[record_id], limit)
        return EntryList(record_id, [summarize_entry(entry) for entry in entries])
    if record_id == text_files.WORKING_MEMORY_ID:
        return FileRecord(record_id, read_working_memory(project))
    for finder in _order_finders(project, record_id):
        if record := finder(project, record_id):
            return record
    raise KitError(f"No record has the id {record_id!r}. Run `agent-kit recall WORDS` to search for ids.")


def read_working_memory(project: Project) -> str:
    sections = working_memory.load_sections(project)
    return redact(working_memory.join_sections(sections.values()))


def list_goals(project: Project, *, include_closed: bool = False) -> list[GoalSummary]:
    return [
        GoalSummary(
            id=goal.id,
            text=redact(goal.text),
            list_name=goal.title,
            status=reader.get_field(goal.value, "status") or "active",
            priority=goals.get_priority(goal),
            author=redact(goal.author),
            reason=redact(reader.get_field(goal.value, "reason")),
        )
        for goal in goals.read_goals(project, include_closed=include_closed)
    ]


def summarize_entry(entry: MemoryEntry) -> EntrySummary:
    """Return the common fields of `entry`, redacted."""
    return EntrySummary(
        id=redact(entry.id),
        kind=entry.kind,
        time=redact(entry.time),
        author=redact(entry.author),
        session_id=redact(entry.session),
        title=redact(entry.title),
        text=redact(entry.text),
    )


def _summarize_goal(goal: MemoryEntry) -> EntrySummary:
    status = ""
    if goals.is_blocked(goal) or not reader.is_open_goal(goal):
        status = redact(reader.get_field(goal.value, "status")) or "completed"
    priority = goals.get_priority(goal)
    return GoalEntry(**vars(summarize_entry(goal)), status=status, priority="" if priority == "normal" else priority)


def _list_topic_facts(project: Project, record_id: str, topic: str, limit: int) -> EntryList:
    """Return the newest `limit` facts of `topic` and its subtopics. Case and word separators are ignored."""
    if _FILE_NAMES_BY_LIST_ID.get(record_id) != layout.KNOWLEDGE_FILE:
        raise KitError(f"{record_id!r} has no topics. Run `agent-kit show knowledge --topic NAME`.")

    def split_topic(title: str) -> list[str]:
        return [normalize_key(part) for part in normalize_sentence(title).split("/")]

    topic_path = split_topic(topic)
    facts = _read_latest_entries(project, layout.KNOWLEDGE_FILE, sys.maxsize)
    matches = [fact for fact in facts if split_topic(fact.title)[: len(topic_path)] == topic_path]
    if not matches:
        raise KitError(f"No fact has the topic {topic!r}. `agent-kit show knowledge` lists facts with their topics.")
    return EntryList(record_id, [summarize_entry(fact) for fact in matches[:limit]])


def _order_finders(project: Project, record_id: str) -> list[_Finder]:
    """Return every finder, the most likely one first, so that a typical lookup reads and imports the least."""
    first_finder: _Finder
    if os.path.exists(project.get_session_path(record_id)):
        first_finder = _find_session
    elif record_id.startswith(_RUN_ID_PREFIX):
        first_finder = _find_run
    elif record_id.startswith(_CANDIDATE_ID_PREFIXES):
        first_finder = _find_candidate
    else:
        first_finder = _find_entry
    finders: list[_Finder] = [_find_entry, _find_text_file, _find_session, _find_candidate, _find_run]
    finders.remove(first_finder)
    return [first_finder, *finders]


def _find_entry(project: Project, entry_id: str) -> EntryRecord | None:
    known_matches = []
    if entry_id.startswith(_WORKING_MEMORY_ID_PREFIXES):
        known_matches = working_memory.find_working_memory_entries(project, entry_id)
    elif not entry_lookup.is_generated_id(entry_id):
        known_matches = entry_lookup.resolve_reference(project, entry_id)
    for _, entry in known_matches or reader.find_entries(project, entry_id):
        return EntryRecord(
            **vars(summarize_entry(entry)),
            replaced_by=reader.read_replacements(project).get(entry.id),
            stored_fields=redact_json(entry.value) if isinstance(entry.value, dict) else {},
        )
    return None


def _find_session(project: Project, session_id: str) -> SessionRecord | None:
    return find_session(project, session_id)  # an indirection, so that only a call imports the archive's modules


def _find_text_file(project: Project, path: str) -> FileRecord | None:
    """Return the Markdown, text or JSON Lines file at `path`, relative to memory or to the project's root."""
    for name in (path, path.removeprefix(f"{project.installation.memory_path}/")):
        if name == layout.WORKING_MEMORY_FILE or text_files.is_text_file(project, name):
            data = reader.read_memory_file(project, name) or b""
            return FileRecord(name, redact(data.decode("utf-8-sig", errors="replace")))
    return None


def _find_candidate(project: Project, candidate_id: str) -> CandidateReport | None:
    """Return the report of the candidate with this id, directory name or draft path."""
    candidates = load_checkout_candidates(project)
    directory_name = candidate_id.partition("/")[0]
    is_directory = bool(candidate_id) and (project.candidates_directory / directory_name / "candidate.json").exists()
    if candidate_id not in candidates and not is_directory:
        return None
    candidate = find_candidate(candidates, candidate_id)
    return _redact_struct(build_candidate_report(candidate, candidates))


def _find_run(project: Project, run_id: str) -> Run | None:
    run = find_run(project, run_id) or find_remote_run(project, run_id)
    return _redact_struct(run) if run else None


def _redact_struct[T: msgspec.Struct](struct: T) -> T:
    return msgspec.convert(redact_json(msgspec.to_builtins(struct)), type(struct))


def _read_log_tail(project: Project, limit: int, replacements: dict[str, str]) -> list[MemoryEntry]:
    """Return the last experiences, of which `limit` or more are not replaced if the log has that many."""
    line_count = limit + _OUT_OF_ORDER_LINES
    while True:
        min_size = line_count * _ESTIMATED_LINE_BYTES
        data = reader.read_with_segments(project, layout.EXPERIENCES_FILE, min_size)
        tail = json_lines.get_last_lines(data, line_count)
        entries = reader.parse_entries(layout.EXPERIENCES_FILE, tail)
        if sum(entry.id not in replacements for entry in entries) >= limit or len(tail) == len(data) < min_size:
            return entries
        line_count *= 2


def _read_latest_entries(project: Project, file_name: str, limit: int) -> list[MemoryEntry]:
    """Return the newest `limit` entries that are not replaced."""
    replacements = reader.read_replacements(project)
    if file_name == layout.EXPERIENCES_FILE:
        entries = _read_log_tail(project, limit, replacements)
    elif file_name == layout.DIARY_FILE:
        data = reader.read_memory_file(project, file_name) or b""
        entries, _ = diary.parse_newest_entries(project, data, limit + len(replacements))
    else:
        entries = reader.read_entries(project, file_name)
    entries = [entry for entry in entries if entry.id not in replacements]
    entries.sort(key=lambda entry: clock.parse_epoch_seconds(entry.time))
    entries.reverse()  # unlike sort(reverse=True), this puts the later of two equal timestamps first
    return entries[:limit]
