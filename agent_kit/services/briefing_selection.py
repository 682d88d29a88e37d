"""Choosing, from the cached summaries, the handoffs and answers that concern a branch."""

from agent_kit.memory.briefing_cache import FileSummary
from agent_kit.memory.briefing_items import ANSWER, ATTENDED_HANDOFF, AUTOMATIC_HANDOFF, SCHEDULED_HANDOFF, SummaryItem
from agent_kit.services.briefing_layout import SectionContent
from agent_kit.util import clock

_WRITTEN_ROLES = (ATTENDED_HANDOFF, SCHEDULED_HANDOFF)
_HANDOFF_ROLES = (*_WRITTEN_ROLES, AUTOMATIC_HANDOFF)
_MAX_SHOWN_HANDOFFS = 3
_MAX_LISTED_BRANCHES = 5
_MIN_ANSWER_SECONDS = 7 * clock.SECONDS_PER_DAY


def list_branch_handoffs(summary: FileSummary, branch: str) -> list[SummaryItem]:
    """Return the handoffs of `branch` and those that name no branch, newest first."""
    return [item for item in summary.items if item.role in _HANDOFF_ROLES and item.branch in ("", branch)]


def _select_last_written(handoffs: list[SummaryItem]) -> list[SummaryItem]:
    """Return the first written one of `handoffs`, and the first attended one, which may be the same."""
    written = [item for item in handoffs if item.role in _WRITTEN_ROLES]
    return written[:1] + [item for item in written if item.role == ATTENDED_HANDOFF][:1]


def _select_required_handoffs(summary: FileSummary, branch: str, user_branch: str) -> list[SummaryItem]:
    own_handoffs = list_branch_handoffs(summary, branch)
    selected = own_handoffs[:1] + _select_last_written(own_handoffs)
    for name in (branch, user_branch):
        selected += _select_last_written([item for item in summary.items if item.branch == name])
    # A new branch usually continues the work of another one.
    selected = selected or [item for item in summary.items if item.role == ATTENDED_HANDOFF][:1]
    return list(dict.fromkeys(selected))


def _list_other_branches(summary: FileSummary, shown_handoffs: list[SummaryItem]) -> list[SummaryItem]:
    """Return one item that names the latest handoff of each recent branch without any of `shown_handoffs`."""
    shown_branches = {"", *(item.branch for item in shown_handoffs)}
    references: dict[str, str] = {}
    for item in summary.items:
        if item.branch not in shown_branches:
            references.setdefault(item.branch, f"{item.branch} [{item.entry_id}]")
    reference_list = ", ".join(list(references.values())[:_MAX_LISTED_BRANCHES])
    return [SummaryItem("", f"- Hand-offs of other branches: {reference_list}")] if references else []


def _select_answers(experiences: FileSummary, own_handoffs: list[SummaryItem]) -> list[SummaryItem]:
    """Return the recent answers, and all that were given after the last written one of `own_handoffs`."""
    handoff_times = [item.time for item in _select_last_written(own_handoffs)[:1]]
    cutoff = min([clock.now().timestamp() - _MIN_ANSWER_SECONDS, *handoff_times])
    return [item for item in experiences.items if item.role == ANSWER and item.time >= cutoff]


def select_working_content(
    summary: FileSummary, experiences: FileSummary, branch: str, user_branch: str
) -> SectionContent:
    """Return the working memory of a session on `branch`. `user_branch` differs from it in a run."""
    own_handoffs = list_branch_handoffs(summary, branch)
    required_handoffs = _select_required_handoffs(summary, branch, user_branch)
    older_handoffs = [item for item in own_handoffs[:_MAX_SHOWN_HANDOFFS] if item not in required_handoffs]
    items = [
        *(item._replace(is_required=True) for item in required_handoffs),
        *_select_answers(experiences, own_handoffs),
        *(item for item in summary.items if item.role not in _HANDOFF_ROLES),
        *older_handoffs,
        *_list_other_branches(summary, required_handoffs),
    ]
    return SectionContent(items, summary.omitted_count)
