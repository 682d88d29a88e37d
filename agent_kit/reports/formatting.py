"""Format records as lines of plain text, for a user or a model to read."""

from collections import Counter
from collections.abc import Iterable, Iterator

from agent_kit.memory.reader import format_value
from agent_kit.reports.records import EntryList, EntryRecord, EntrySummary, FileRecord, Record, SessionRecord
from agent_kit.util import clock
from agent_kit.util.text import format_count, indent_lines, truncate_line
lazy from agent_kit.learning.candidates.models import Evidence
lazy from agent_kit.learning.candidates.reports import CandidateReport
lazy from agent_kit.runs.formatting import format_run_details

_DETAIL_KEYS = (
    "status",
    "priority",
    "reason",
    "pinned",
    "branch",
    "notes",
    "metadata",
    "source",
    "session",
    "replaces",
    "replaced_by",
)
_MAX_LISTED_REPEATS = 20
_MAX_REPEAT_LENGTH = 120
_CONFLICT_KEY_MARKER = " (conflict "
_ORIGIN_LABELS = {"agent": "proposed by the agent", "guard": "reverted change from a run"}


def format_record(record: Record) -> Iterator[str]:
    """Yield the lines that `show` prints for `record`."""
    match record:  # the lazily imported types come last, so that the other cases do not load them
        case EntryRecord():
            yield from _format_entry(record)
        case EntryList():
            for entry in record.entries:
                yield from _format_entry(entry)
        case FileRecord():
            yield record.text
        case SessionRecord():
            for turn in record.turns:
                label = turn.speaker if turn.speaker == "tool" else f"[{turn.number}] {turn.speaker}"
                yield f"{label}: {turn.command}".rstrip()
                yield indent_lines(turn.text)
            if record.next_turn:
                yield f"More: `agent-kit show {record.id} --turn {record.next_turn}`"
        case CandidateReport():
            yield from _format_candidate(record)
        case _:
            yield from format_run_details(record)


def join_labels(labels: Iterable[str]) -> str:
    """Join the non-empty `labels` into one line."""
    return " · ".join(label for label in labels if label)


def format_candidate_summary(report: CandidateReport) -> str:
    """Describe the candidate's kind, state and strength of evidence in one line."""
    dates = [clock.format_date(timestamp) for timestamp in (report.first_seen, report.last_seen) if timestamp]
    labels = (
        report.kind,
        report.standing if report.state == "waiting" else report.state,
        _ORIGIN_LABELS.get(report.origin, ""),
        f"{report.importance} importance",
        f"{report.confidence} confidence",
        format_session_count(report),
        " to ".join(dict.fromkeys(dates)),
    )
    return join_labels(labels)


def format_session_count(report: CandidateReport) -> str:
    user_session_count = len({row.session for row in report.evidence if row.speaker == "human" and not row.proposed})
    if user_session_count > 1:
        return f"you asked for this in {user_session_count} sessions"
    return format_count(report.session_count, "session") if report.session_count else ""


def select_evidence(report: CandidateReport, limit: int) -> list[Evidence]:
    """Return the best `limit` quotes: the user's first, and one from each session before a second from any."""
    counts_by_session = Counter[str]()

    def get_sort_key(evidence: Evidence) -> tuple[bool, int]:
        counts_by_session[evidence.session] += 1
        return evidence.speaker != "human", counts_by_session[evidence.session]

    return sorted(report.evidence, key=get_sort_key)[:limit]


def format_evidence_source(evidence: Evidence) -> str:
    source = f"{evidence.speaker}, {clock.format_date(evidence.time)}"
    return f"{source} in session {evidence.session}" if evidence.session else source


def format_evidence(report: CandidateReport, limit: int) -> Iterator[str]:
    """Yield the best `limit` quotes with their context, the user's in other sessions, and the count of omitted ones."""
    selected_evidence = select_evidence(report, limit)
    for evidence in selected_evidence:
        yield f"  {format_evidence_source(evidence)}:"
        yield indent_lines(evidence.quote, "    > ")
        for turn in evidence.context:
            yield indent_lines(f"{turn.speaker}: {turn.text}", "      ")
    shown_session_ids = {evidence.session for evidence in selected_evidence}
    repeat_by_session = {
        evidence.session: evidence
        for evidence in report.evidence
        if evidence.speaker == "human" and evidence.session not in shown_session_ids
    }
    repeats = list(repeat_by_session.values())[-_MAX_LISTED_REPEATS:]
    for evidence in repeats:
        yield f"  {format_evidence_source(evidence)}: {truncate_line(evidence.quote, _MAX_REPEAT_LENGTH)}"
    if omitted_count := len(report.evidence) - len(selected_evidence) - len(repeats):
        yield f"  {omitted_count} more: `agent-kit show {report.id}`"


def format_denied_commands(report: CandidateReport) -> Iterator[str]:
    for command in report.deny_commands:
        yield indent_lines(f"Denies: {command}")


def _format_candidate(report: CandidateReport) -> Iterator[str]:
    yield f"{report.id}  {format_candidate_summary(report)}"
    yield indent_lines(report.text)
    yield from format_denied_commands(report)
    if report.draft_path:
        yield f"Draft: {report.draft_path} in the memory directory"
    for decision in report.decisions:
        timestamp = clock.format_timestamp(decision.time)
        yield f"{decision.action.title()}: {decision.by}, {timestamp}. {decision.reason}".rstrip()
    yield "Evidence:"
    yield from format_evidence(report, len(report.evidence))


def _format_entry(entry: EntrySummary) -> Iterator[str]:
    labels = (entry.kind, entry.title, clock.format_timestamp(entry.time), entry.author)
    yield f"{entry.id}  {join_labels(labels)}"
    yield indent_lines(entry.text)
    fields = entry.to_json()
    detail_keys = [key for key in _DETAIL_KEYS if fields.get(key)]
    conflict_keys = [key for key in fields if _CONFLICT_KEY_MARKER in key]
    for key in detail_keys + conflict_keys:
        yield f"    {key}: {format_value(fields[key])}"
