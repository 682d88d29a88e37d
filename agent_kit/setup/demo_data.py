"""Two weeks of fictional memory, rules and runs for the demo's repository, so that `ui` has data to show."""

from datetime import timedelta
from typing import NamedTuple

from agent_kit.learning.candidates import models, store
from agent_kit.learning.candidates.models import Candidate, CandidateMetadata, ContextTurn, Evidence
from agent_kit.learning.install import decisions, inbox_summary
from agent_kit.memory import goals, layout, working_memory, writer
from agent_kit.project import Project, budget
from agent_kit.runs import run_store
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock


class _Correction(NamedTuple):
    days_ago: int
    agent_text: str
    user_text: str
    quote: str  # follows `user_text` in the same turn


_EXPERIENCES = (
    ("lesson", "The supplier feed has dates in two formats; the older rows put the day first."),
    ("decision", "Chose SQLite for staging, because an import can then be undone in one step."),
    ("lesson", "取引先のCSVはShift_JISだった。読み込む前に文字コードを確かめる。"),
    ("success", "All 1,204 invoices for the quarter matched the ledger."),
    ("surprise", "Two customers share one tax number: they are branches of one firm."),
    ("lesson", "A quoted field may hold a line break, so lines are not rows."),
    ("decision", "Kept the rejected rows in their own table, so that none is lost silently."),
)
_DIARY_PAGES = (
    (
        9,
        "The missing eleven rows",
        "The totals were off, and I looked for a rounding error all morning.\n\nIt was a quoted line break. "
        "I had assumed that one line is one row, and never counted. Next time I will count first.",
    ),
    (4, "文字化けの理由", "取引先の名前が読めない記号になっていた。壊れていたのはファイルではなく、私の読み方だった。"),
)
_DAY_FIRST_CORRECTIONS = (
    _Correction(13, "The report is ready, dated 01/31.", "Almost.", "We write dates day first here."),
    _Correction(10, "Payment is due on 02/03.", "Is that March?", "Always put the day first."),
    _Correction(4, "The summary covers 03/01 to 03/31.", "Thanks.", "Day first, please."),
)
_ISO_DATE_CORRECTIONS = (
    _Correction(3, "The shipment leaves on 06/07.", "The carrier booked it for June.", "Please use ISO dates."),
    _Correction(
        1, "The audit is on 04/05.", "The Osaka office read that as 5 April.", "From now on, write dates as ISO 8601."
    ),
)
_RUN_RESULTS = (
    ("ok", "Imported last night's feed. Row counts match."),
    ("ok", "請求書の下書きを3件作りました。"),
    ("denied", "The feed has moved, and I may not fetch the new address."),
    ("ok", "Nothing new in the feed. Tidied the column notes."),
    ("ok", "Found two duplicate customers, and left a question."),
    ("timeout", "Still comparing the ledger with the invoices."),
    ("ok", "Added a test for quoted line breaks."),
)
_RUN_SLOT_COUNT = 80
_RUN_INTERVAL = timedelta(hours=4)
_RUN_TIMEOUT_SECONDS = 1500
_SECONDS_PER_TOOL_CALL = 20


def add_demo_data(project: Project) -> None:
    """Add the fictional entries, candidates and runs to `project`."""
    origin = writer.WriteOrigin("agent")
    with open_transaction(project, "Add two fictional weeks"):
        _add_experiences(project, origin)
        _add_diary_pages(project)
        goals.add_goal(project, origin, "Close each month without a manual correction", long_term=True)
        question = "Two customers share one tax number. Should they get one invoice or two?"
        working_memory.add_questions(project, [question])
        _add_rules(project)
    inbox_summary.load_inbox_summary(project)  # refreshes the cache
    for index in range(1, _RUN_SLOT_COUNT):
        if index % 5 and index % 11:  # leaves irregular gaps in the timeline
            _add_run(project, index)


def _format_past_timestamp(days_ago: float) -> str:
    return clock.format_iso_timestamp(clock.now() - timedelta(days=days_ago))


def _add_experiences(project: Project, origin: writer.WriteOrigin) -> None:
    for index, (kind, description) in enumerate(_EXPERIENCES):
        timestamp = _format_past_timestamp(days_ago=13 - 2 * index)
        writer.add_experiences(project, origin, [{"timestamp": timestamp, "type": kind, "description": description}])


def _add_diary_pages(project: Project) -> None:
    pages = []
    for days_ago, title, content in _DIARY_PAGES:
        date, _, _ = _format_past_timestamp(days_ago).partition("T")
        pages.append({"id": f"d-day-{days_ago}", "date": date, "title": title, "content": content, "author": "agent"})
    with writer.edit_json_file(project, layout.DIARY_FILE) as diary:
        diary["entries"] = pages + diary["entries"]


def _add_rules(project: Project) -> None:
    """Add a rule that was approved a week ago, and a candidate that conflicts with it."""
    old_rule = _add_rule(project, "Write dates in reports day first, like 31/01.", _DAY_FIRST_CORRECTIONS, [])
    approval = decisions.plan_approval(project, {old_rule.id: old_rule}, old_rule)
    approval.change_set.write_files()
    for _, decision in approval.decisions:
        decision.time = _format_past_timestamp(days_ago=7)
        decision.by = "you"
        store.append_to_record(project, old_rule.directories[0], "decisions", decision)
    _add_rule(project, "Write dates in reports as ISO 8601, like 2027-01-31.", _ISO_DATE_CORRECTIONS, [old_rule.id])


def _add_rule(
    project: Project, text: str, corrections: tuple[_Correction, ...], conflicting_ids: list[str]
) -> Candidate:
    metadata = CandidateMetadata(id=models.compute_candidate_id("rule", text), kind="rule")
    candidate = store.create_candidate(project, store.make_directory_name(text), metadata, text)
    for correction in corrections:
        evidence = Evidence(
            f"v-{correction.days_ago}",
            candidate.id,
            _format_past_timestamp(correction.days_ago),
            session=f"day-{correction.days_ago}",
            speaker="human",
            quote=correction.quote,
            context=[
                ContextTurn("agent", correction.agent_text),
                ContextTurn("human", f"{correction.user_text} {correction.quote}"),
            ],
            conflicts_with=conflicting_ids,
        )
        store.append_to_record(project, candidate.directories[0], "evidence", evidence)
    return candidate


def _add_run(project: Project, index: int) -> None:
    """Add the run from `index` intervals ago. Modular arithmetic varies its cost and duration deterministically."""
    start_time = clock.now() - index * _RUN_INTERVAL
    outcome, text = _RUN_RESULTS[index % len(_RUN_RESULTS)]
    run = run_store.create_run(start_time, host="claude", outcome=outcome, text=text)
    run.cost_usd = round(0.3 + index * 37 % 13 / 10, 2)
    run.seconds = _RUN_TIMEOUT_SECONDS if outcome == "timeout" else 90 + index * 53 % 600
    run.tool_call_count = int(run.seconds // _SECONDS_PER_TOOL_CALL)
    if outcome == "denied":
        run.refused = [run_store.DeniedToolCall("WebFetch", "https://example.com/feed", "permissions: full")]
    run_store.save_run(project, run)
    day = start_time.astimezone().date().isoformat()
    budget.record_usage(project, budget.BudgetReservation(day, run.id, usd=0, tokens=0), run.cost_usd, tokens=0)
