"""Render the screens of the interactive review: a job's work, a question, and a candidate with its evidence."""

from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from agent_kit.cli.formatting import get_diff_style
from agent_kit.learning.candidates import deny_commands
from agent_kit.learning.candidates.draft_format import get_draft_body
from agent_kit.learning.candidates.models import Candidate, CandidatesById, ContextTurn, Evidence
from agent_kit.learning.candidates.reports import REVIEW_CHECKLIST, CandidateReport, build_candidate_report
from agent_kit.learning.candidates.store import list_conflicts
from agent_kit.learning.install.decision_plan import DecisionPlan
from agent_kit.learning.install.decisions import UnresolvedConflictError
from agent_kit.reports.formatting import format_candidate_summary, format_evidence_source, join_labels, select_evidence
from agent_kit.reports.records import EntrySummary
from agent_kit.runs.formatting import format_check_result, format_cost, format_limit
from agent_kit.runs.review import UnreviewedWork
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.text import escape_control_characters, format_count, truncate_line

_MAX_QUOTES = 2
_QUOTE_CONTEXT_LENGTH = 160  # characters on each side of a quote
_MAX_CONFLICT_TEXT_LENGTH = 200
_IDENTITY_DIFF_CONTEXT_LINES = 2
_MAX_LISTED_RUNS = 3
_MAX_RUN_TEXT_LENGTH = 240
_MAX_CHECK_LINES = 5
_MIN_DIFF_LINES = 5
_CHECK_STYLES = {"passed": "green", "failed": "bold red", None: "yellow"}

type _LabeledRow = tuple[Text, Text]


def render_text(text: str, style: str = "") -> Text:
    """Return `text` with control characters escaped and without markup interpretation."""
    return Text(escape_control_characters(text), style)


def render_heading(title: str) -> Rule:
    return Rule(render_text(title, "bold"), align="left", style="dim")


def render_question(question: EntrySummary) -> Iterator[RenderableType]:
    yield render_text("The agent asks", "bold")
    yield Padding(render_text(question.text), (0, 0, 1, 2), expand=False)


def render_work(
    console: Console, heading: list[RenderableType], work: UnreviewedWork, diff: str, max_height: int
) -> list[RenderableType]:
    """Return the screen for `work`, with as much of `diff` as fits in `max_height` lines of `console`."""
    screen = [*heading, *_render_work_summary(work), ""]
    free_height = max(max_height - len(console.render_lines(Group(*screen))) - 1, _MIN_DIFF_LINES)
    diff_lines = diff.removesuffix("\n").split("\n")
    for index, line in enumerate(diff_lines):
        text = render_text(line, get_diff_style(line))
        free_height -= len(text.wrap(console, console.width))
        if free_height < 0:
            omitted_lines = format_count(len(diff_lines) - index, "more line")
            return [*screen, render_text(f"{omitted_lines}: press v.", "yellow")]
        screen.append(text)
    return [*screen, ""]


def _render_work_summary(work: UnreviewedWork) -> Iterator[RenderableType]:
    run = work.latest_run
    cost = format_cost(sum(run.cost_usd or 0 for run in work.runs), sum(run.tokens for run in work.runs))
    labels = join_labels((run.branch or "", format_count(len(work.runs), "run"), cost))
    yield Text.assemble(render_text(f"{labels} · "), render_text(format_check_result(run), _CHECK_STYLES[run.check]))
    rows = [
        (
            render_text(f"{clock.format_timestamp(listed_run.started)} {listed_run.outcome}", "dim"),
            render_text(format_limit(listed_run) or truncate_line(listed_run.text, _MAX_RUN_TEXT_LENGTH)),
        )
        for listed_run in work.runs[-_MAX_LISTED_RUNS:]
    ]
    if check_lines := run.check_output.splitlines()[-_MAX_CHECK_LINES:]:
        check_text = "\n".join(truncate_line(line, _MAX_RUN_TEXT_LENGTH) for line in check_lines)
        rows.append((render_text("check output", "dim"), render_text(check_text, "red")))
    yield _render_rows(rows)
    if run.apply_error:
        yield render_text(f"Not applied automatically. {run.apply_error}", "yellow")


def render_candidate(
    candidate: Candidate, candidates: CandidatesById, plan_or_error: DecisionPlan | KitError
) -> Iterator[RenderableType]:
    """Yield the review screen. The diff follows the evidence, so that it is visible when the user presses a key."""
    report = build_candidate_report(candidate, candidates)
    yield render_text(format_candidate_summary(report))
    yield ""
    yield from _render_evidence(report)
    yield ""
    if isinstance(plan_or_error, DecisionPlan):
        yield from render_plan(plan_or_error)
    else:
        yield from _render_blocked_draft(report, plan_or_error)
    for conflict in list_conflicts(candidates, candidate):
        text = truncate_line(get_draft_body(conflict.kind, conflict.text), _MAX_CONFLICT_TEXT_LENGTH)
        yield render_text(f"Conflicts with the {conflict.state} {conflict.id}: {text}", "yellow")
    yield ""
    yield _render_checklist()
    yield ""


def render_plan(plan: DecisionPlan) -> Iterator[RenderableType]:
    """Yield the diff of each file that `plan` writes. Only an identity edit is shown with context lines."""
    change_set = plan.change_set
    edits_identity = any(candidate.kind == "identity" for candidate, _ in plan.decisions)
    context_line_count = _IDENTITY_DIFF_CONTEXT_LINES if edits_identity else 0
    for path, old_content, new_content in change_set.list_changes():
        if old_content is None:
            verb = "Creates"
        elif new_content is None:
            verb = "Deletes"
        else:
            verb = "Changes"
        yield render_text(f"{verb} {change_set.get_relative_path(path)}", "bold")
        diff_lines = change_set.format_hunks(path, context_line_count)[1:]  # without the first hunk header
        yield _render_rows(map(_render_diff_line, diff_lines))
    for caveat in change_set.list_caveats():
        yield render_text(f"Note: {caveat}", "yellow")


def _render_rows(rows: Iterable[_LabeledRow]) -> Padding:
    """Render two columns. Long lines wrap within the second, so that no text can be mistaken for a label."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, content in rows:
        table.add_row(label, content)
    return Padding(table, (0, 0, 0, 2), expand=False)


def _render_diff_line(line: str) -> _LabeledRow:
    style = get_diff_style(line)
    if line.startswith("@"):
        return render_text("⋮", style), render_text("")
    return render_text(line[0], style), render_text(line[1:], style)


def _render_blocked_draft(report: CandidateReport, error: KitError) -> Iterator[RenderableType]:
    """Yield the draft in place of a diff that `error` prevented. Conflicts are listed separately."""
    yield render_text("Draft", "bold")
    yield _render_rows(
        [
            (
                render_text("+", "green"),
                render_text(report.text + deny_commands.format_lines(report.deny_commands), "green"),
            )
        ]
    )
    if not isinstance(error, UnresolvedConflictError):
        yield render_text(str(error), "red")


def _render_checklist() -> Padding:
    rows = []
    for line in REVIEW_CHECKLIST:
        topic, _, question = line.partition(": ")
        rows.append((render_text(topic, "dim"), render_text(question, "dim")))
    return _render_rows(rows)


def _render_evidence(report: CandidateReport) -> Iterator[RenderableType]:
    selected_evidence = select_evidence(report, _MAX_QUOTES)
    for evidence in selected_evidence:
        yield render_text(f"Quoted from the {format_evidence_source(evidence)}", "bold")
        yield _render_rows(_render_context_turns(evidence))
    if omitted_count := len(report.evidence) - len(selected_evidence):
        yield render_text(f"  {omitted_count} more: agent-kit show {report.id}", "dim")


def _render_context_turns(evidence: Evidence) -> Iterator[_LabeledRow]:
    """Yield the turns around the quote, with the quote highlighted. If no turn contains it, it is appended."""
    quote = " ".join(evidence.quote.split())
    turns = list(evidence.context)
    matching_turns = [turn for turn in turns if quote in turn.text]
    if matching_turns:
        quoted_turn = min(matching_turns, key=lambda turn: turn.speaker != evidence.speaker)
    else:
        quoted_turn = ContextTurn(evidence.speaker, quote)
        turns.append(quoted_turn)
    for turn in turns:
        if turn is quoted_turn:
            yield render_text(turn.speaker), _highlight_quote(turn.text, quote)
        else:
            yield render_text(turn.speaker, "dim"), render_text(truncate_line(turn.text, _QUOTE_CONTEXT_LENGTH), "dim")


def _highlight_quote(text: str, quote: str) -> Text:
    prefix, _, suffix = text.partition(quote)
    if len(prefix) > _QUOTE_CONTEXT_LENGTH:
        prefix = "…" + prefix[-_QUOTE_CONTEXT_LENGTH:]
    if len(suffix) > _QUOTE_CONTEXT_LENGTH:
        suffix = suffix[:_QUOTE_CONTEXT_LENGTH] + "…"
    return Text.assemble(render_text(prefix), render_text(f"“{quote}”", "bold yellow"), render_text(suffix))
