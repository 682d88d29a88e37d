"""The `review` command."""

from collections.abc import Iterator

lazy import msgspec

from agent_kit.cli.confirmation import is_interactive
from agent_kit.cli.output import print_json, print_lines, style_text
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import Project, find_project
from agent_kit.project.session_state import get_current_session_id
from agent_kit.util.errors import KitError
from agent_kit.util.id_prefixes import expand_id_prefix
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import indent_lines
lazy from agent_kit.cli.formatting import format_diff, format_inbox, format_inbox_notes, format_recent_runs
lazy from agent_kit.cli.review_tui import run_review
lazy from agent_kit.learning.candidates.reports import CandidateReport
lazy from agent_kit.learning.install import decisions
lazy from agent_kit.learning.install.checkout_view import load_checkout_candidates
lazy from agent_kit.reports.formatting import format_record
lazy from agent_kit.reports.inbox import Inbox, InboxItem, load_inbox
lazy from agent_kit.reports.records import EntryList
lazy from agent_kit.runs.review import UnreviewedWork, read_diff


def review_inbox(
    reference: Annotated[
        str | None, Argument(metavar="ID", help="Only this run, job, question or candidate, with its exact change.")
    ] = None,
    include_watching: Annotated[bool, Option("--all", help="Include candidates with insufficient evidence.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the candidates as JSON.")] = False,
) -> None:
    """Decide on the runs, questions and candidates that wait for you. Without a terminal, list them."""
    project = find_project()
    inbox = load_inbox(project, include_watching=include_watching or reference is not None)
    items = list(inbox.iter_items()) if reference is None else [_find_item(inbox, reference)]
    local_items = [item for item in items if not _is_remote_work(item)]
    if as_json:
        print_json(msgspec.to_builtins([item for item in items if isinstance(item, CandidateReport)]))
    # A host can give its agent a terminal, on which a key would bypass the host's confirmation prompt.
    elif local_items and is_interactive() and not get_current_session_id():
        run_review(project, local_items, format_recent_runs(inbox.recent_runs))
        print_lines(format_inbox_notes(inbox))
    elif reference is None:
        print_lines(format_inbox(inbox))
    else:
        print_lines(_format_item(project, items[0]))


def _is_remote_work(item: InboxItem) -> bool:
    return isinstance(item, UnreviewedWork) and bool(item.latest_run.machine)


def _find_item(inbox: Inbox, reference: str) -> InboxItem:
    items_by_reference: dict[str, InboxItem] = {item.id: item for item in inbox.iter_items()}
    for work in inbox.work:
        items_by_reference.setdefault(work.latest_run.job, work)
        items_by_reference |= {run.id: work for run in work.runs}
    if item := items_by_reference.get(expand_id_prefix(reference, items_by_reference)):
        return item
    raise KitError(f"Nothing with the id {reference!r} is waiting. `agent-kit review` lists what is.")


def _format_item(project: Project, item: InboxItem) -> Iterator[str]:
    if isinstance(item, UnreviewedWork):
        for run in item.runs:
            yield from format_record(run)
        if not _is_remote_work(item):
            yield from format_diff(read_diff(project, item.latest_run))
    elif isinstance(item, CandidateReport):
        yield from format_record(item)
        yield from _format_approval_preview(project, item)
    else:
        yield from format_record(EntryList(item.id, [item]))


def _format_approval_preview(project: Project, report: CandidateReport) -> Iterator[str]:
    candidates = load_checkout_candidates(project)
    for conflict_id in report.conflict_ids:
        yield f"Conflicts with {conflict_id}:"
        yield indent_lines(candidates[conflict_id].body)
    try:
        change_set = decisions.plan_approval(project, candidates, candidates[report.id]).change_set
    except KitError as error:
        yield style_text(str(error), "yellow")
        return
    yield "Approving it makes this change:"
    yield from format_diff(change_set.format_diff())
    for caveat in change_set.list_caveats():
        yield style_text(f"Note: {caveat}", "yellow")
