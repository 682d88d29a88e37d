"""The interactive `review`: show one item of the inbox at a time, and act on single key presses."""

from collections import Counter
from contextlib import suppress

from rich.console import RenderableType

from agent_kit.cli.formatting import format_diff
from agent_kit.cli.review_candidate import review_candidate
from agent_kit.cli.review_screen import render_heading, render_question, render_text, render_work
from agent_kit.cli.review_terminal import Outcome, console, read_key, read_line, read_menu_key, show_in_pager
from agent_kit.learning.candidates.reports import CandidateReport
from agent_kit.project import Project
from agent_kit.reports.inbox import InboxItem, list_open_questions
from agent_kit.reports.records import EntrySummary
from agent_kit.runs import review, run_log
from agent_kit.runs.review import UnreviewedWork
from agent_kit.runs.run_store import Run
from agent_kit.services.question_commands import answer_question
from agent_kit.util.errors import KitError
from agent_kit.util.text import escape_control_characters

_WORK_MENU = "[a]pply  [d]iscard  [v]iew diff  [c]heck output  [l]og  [s]kip  [q]uit"
_QUESTION_MENU = "[a]nswer  [s]kip  [q]uit"
_EXIT_OUTCOMES = {"s": Outcome.SKIPPED, "q": Outcome.QUIT}
_MENU_HEIGHT = 4  # with two lines of an error message, and the line of the cursor


def run_review(project: Project, items: list[InboxItem], first_status_line: str) -> None:
    """Review each of `items` until the user quits, then print the count of each outcome."""
    counts = Counter[str]()
    status_line = first_status_line
    recovery_notes = []
    with suppress(KeyboardInterrupt, EOFError):
        for position, item in enumerate(items, 1):
            heading: list[RenderableType] = [render_text(status_line, "green")]
            heading.append(render_heading(f"{position}/{len(items)}  {item.id}"))
            outcome = _review_item(project, item, heading)
            if outcome is Outcome.QUIT:
                break
            if outcome is not Outcome.SKIPPED:
                counts[outcome] += 1
            if outcome is Outcome.DISCARDED:
                recovery_notes.append(render_text(f"`agent-kit runs apply {item.id}` recovers the discarded work."))
            status_line = f"{item.id} {outcome}."
    counts["still waiting"] = len(items) - counts.total()
    summary = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
    console.print("", render_text(f"{summary}.", "bold"), *recovery_notes, sep="\n")


def _review_item(project: Project, item: InboxItem, heading: list[RenderableType]) -> Outcome:
    match item:
        case UnreviewedWork():
            return _review_work(project, item.latest_run.job, heading)
        case EntrySummary():
            return _review_question(project, item, heading)
        case CandidateReport():
            return review_candidate(project, item.id, heading)


def _review_work(project: Project, job_name: str, heading: list[RenderableType]) -> Outcome:
    """Show the job's work until a key ends its review. It is reloaded each time, since a run can add to it."""
    error_message = ""
    while work := review.find_unreviewed_work(project, job_name):
        diff = review.read_diff(project, work.latest_run)
        screen = render_work(console, heading, work, diff, console.height - _MENU_HEIGHT)
        key = read_menu_key(_WORK_MENU, "advclsq", screen, error_message)
        error_message = ""
        try:
            if outcome := _handle_work_key(key, project, work.latest_run, diff):
                return outcome
        except KitError as error:
            error_message = str(error)
    return Outcome.DECIDED_ELSEWHERE


def _handle_work_key(key: str, project: Project, run: Run, diff: str) -> Outcome | None:
    """Perform the action for `key`. Return None if the work is to be shown again."""
    match key:
        case "a" if run.check != "failed" or read_key("The check failed. Apply? [y]es  [n]o", "yn", []) == "y":
            review.apply_run(project, run.id, expected_range=review.get_commit_range(run))
            return Outcome.APPLIED
        case "d":
            review.discard_run(project, run.id, expected_range=review.get_commit_range(run))
            return Outcome.DISCARDED
        case "v":
            show_in_pager(list(format_diff(diff)))
        case "c":
            _page_text(run.check_output, "Only the output of a failed check is kept.")
        case "l":
            _page_text("\n".join(run_log.iter_log_lines(project, run.id)), f"{run.id} has no log.")
    return _EXIT_OUTCOMES.get(key)


def _page_text(text: str, empty_message: str) -> None:
    if not text:
        raise KitError(empty_message)
    show_in_pager(escape_control_characters(text).split("\n"))


def _review_question(project: Project, question: EntrySummary, heading: list[RenderableType]) -> Outcome:
    while any(other.id == question.id for other in list_open_questions(project)):
        key = read_menu_key(_QUESTION_MENU, "asq", [*heading, *render_question(question)], "")
        if key in _EXIT_OUTCOMES:
            return _EXIT_OUTCOMES[key]
        if answer := read_line("Your answer (Enter to go back): "):
            try:
                answer_question(project, question.id, answer)
            except KitError as error:  # the typed answer stays on the screen
                read_key("[c]ontinue", "c", [render_text(str(error), "red")])
            else:
                return Outcome.ANSWERED
    return Outcome.DECIDED_ELSEWHERE
