"""Routes for the first page: everything that waits for the user, and the form that answers and decides."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from agent_kit.learning.candidates.draft_format import get_draft_body, parse_skill
from agent_kit.learning.candidates.models import Candidate, CandidatesById, DecisionAction
from agent_kit.learning.candidates.reports import CandidateReport, build_candidate_report
from agent_kit.learning.candidates.store import find_candidate
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.decision_plan import DecisionPlan
from agent_kit.learning.install.inbox_summary import load_inbox_summary
from agent_kit.project import Project, budget
from agent_kit.project.config import load_config_with_fallback
from agent_kit.reports.inbox import list_open_questions, load_inbox
from agent_kit.runs.schedule.health import get_schedule_status
from agent_kit.services.question_commands import answer_question
from agent_kit.services.user_message import count_unreviewed_jobs
from agent_kit.setup.problems import list_setup_problems
from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line
from agent_kit.web.decision_requests import PAST_TENSES, DecisionRequest, compute_plan_digest, compute_version
from agent_kit.web.diffs import FileDiff, list_file_diffs
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, Redirect, TemplateResponse

_TABS = ("ready", "watching", "rejected", "retired")
_PAGE_SIZE = 50
_MAX_LISTED_TEXT_LENGTH = 800  # a longer text is truncated, so it can be approved only on its own page
_MAX_ERROR_QUOTE_LENGTH = 60
_DECISION_FIELD_PREFIX = "decision-"


class _Approval(NamedTuple):
    """All that approving a candidate from the list does."""

    digest: str
    text: str
    description: str  # of a skill
    replaced_texts: list[str]
    diffs: list[FileDiff]
    caveats: list[str]


class _CandidateRow(NamedTuple):
    report: CandidateReport
    version: str
    approval: _Approval | None  # None if the candidate must be opened first
    error: str = ""


def count_inbox_items(project: Project) -> int:
    """Return the number of jobs with unreviewed work, open questions and ready candidates."""
    ready_count = len(load_inbox_summary(project).ready_ids)
    return count_unreviewed_jobs(project) + len(list_open_questions(project)) + ready_count


def show_inbox(project: Project, params: Params) -> TemplateResponse:
    inbox = load_inbox(project)
    config = load_config_with_fallback(project)
    candidates = inbox.all_candidates
    candidates_by_tab = {
        tab: [candidate for candidate in candidates.values() if _get_tab(candidate) == tab] for tab in _TABS
    }
    current_tab = params["tab"] if params.get("tab") in _TABS else "ready"
    page = paginate_rows(candidates_by_tab[current_tab], params, _PAGE_SIZE)
    daily_usage = None
    with suppress(KitError):  # `inbox.warnings` reports a corrupt ledger
        daily_usage = budget.get_daily_usage(project, budget.get_budget_day(config))
    context = {
        "inbox": inbox,
        "warnings": [*inbox.warnings, *(" ".join(problem) for problem in list_setup_problems(project))],
        "reworded_candidates": list(filter(decisions.has_unapproved_draft, candidates.values())),
        "candidates_by_tab": candidates_by_tab,
        "current_tab": current_tab,
        "page": page,
        "rows": [_build_row(project, candidates, candidate) for candidate in page.rows],
        "daily_usage": daily_usage,
        "limits": config.limits,
        "next_run_time": get_schedule_status(project, config).next_run_time,
    }
    return TemplateResponse("inbox.html", context)


def submit_inbox(project: Project, params: Params) -> Redirect:
    """Answer the `question`, or else apply the selected decisions. The form's other input is preserved."""
    page_params = {name: params[name] for name in ("tab", "page") if name in params}
    if question_id := params.get("question"):
        try:
            answer_question(project, question_id, params.get(f"text-{question_id}", ""))
        except KitError as error:
            return Redirect("", page_params, errors=(str(error),), form_values=params)
        other_values = {name: value for name, value in params.items() if name != f"text-{question_id}"}
        return Redirect("", page_params, "Answered. The next session and run get your answer.", (), other_values)
    message, errors = _apply_decisions(project, params)
    return Redirect("", page_params, message, tuple(errors), params)


def _get_tab(candidate: Candidate) -> str:
    return candidate.standing if candidate.state == "waiting" else candidate.state


def _plan_approval(project: Project, candidates: CandidatesById, candidate: Candidate) -> tuple[DecisionPlan, str]:
    """Return the plan and digest of an approval from the list, which replaces the conflicting rules."""
    resolutions = {other.id: "replace" for other in decisions.list_unresolved_conflicts(candidates, candidate)}
    (plan,) = DecisionRequest(project, candidates, candidate, "approve", resolutions=resolutions).build_plans()
    is_diff_listed = candidate.kind in ("identity", "fact")
    return plan, compute_plan_digest(candidate, [plan], include_diff=is_diff_listed)


def _build_row(project: Project, candidates: CandidatesById, candidate: Candidate) -> _CandidateRow:
    row = _CandidateRow(build_candidate_report(candidate, candidates), compute_version(candidate), None)
    if candidate.state != "waiting":
        return row
    try:
        plan, digest = _plan_approval(project, candidates, candidate)
    except KitError as error:
        return row._replace(error=str(error))
    *retirements, (_, decision) = plan.decisions
    text = get_draft_body(candidate.kind, decision.text)
    if len(text) > _MAX_LISTED_TEXT_LENGTH:
        return row
    approval = _Approval(
        digest=digest,
        text=text,
        description=parse_skill(decision.text).description if candidate.kind == "skill" else "",
        replaced_texts=[other.body for other, _ in retirements],
        diffs=list_file_diffs([plan.change_set]),
        caveats=plan.change_set.list_caveats(),
    )
    return row._replace(approval=approval)


def _apply_decisions(project: Project, params: Params) -> tuple[str, list[str]]:
    """Apply each field `decision-ID=ACTION:DIGEST`. Return a confirmation, and an error for each refused one."""
    counts = Counter[DecisionAction]()
    errors = []
    for name, value in params.items():
        if name.startswith(_DECISION_FIELD_PREFIX):
            try:
                counts[_apply_decision(project, name.removeprefix(_DECISION_FIELD_PREFIX), value)] += 1
            except (KitError, OSError) as error:
                errors.append(str(error))
    if not counts and not errors:
        errors.append("No decision was selected. Select Approve or Reject for a candidate.")
    return " ".join(f"{PAST_TENSES[action]} {count}." for action, count in sorted(counts.items())), errors


def _apply_decision(project: Project, candidate_id: str, value: str) -> DecisionAction:
    candidates = load_checkout_candidates(project)
    candidate = find_candidate(candidates, candidate_id)
    label = f"`{candidate.id}` ({truncate_line(candidate.body, _MAX_ERROR_QUOTE_LENGTH)})"
    if candidate.state != "waiting":
        raise KitError(f"{label} was skipped: it has been {PAST_TENSES[candidate.decisions[-1].action].lower()} since.")
    action: DecisionAction = "approve" if value.startswith("approve:") else "reject"
    if action == "approve":
        plan, digest = _plan_approval(project, candidates, candidate)
    else:
        plan = decisions.plan_rejection(project, candidate)
        digest = compute_version(candidate)
    if value != f"{action}:{digest}":
        raise KitError(f"{label} was skipped: it or a conflicting rule changed after it was shown. Review it again.")
    plan.apply()
    return action
