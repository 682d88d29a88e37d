"""Routes for one candidate: its page, and the forms that decide on it or edit its draft."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from agent_kit.learning.candidates import reports
from agent_kit.learning.candidates.models import Candidate, CandidatesById, ContextTurn, DecisionAction, Evidence
from agent_kit.learning.candidates.store import find_candidate, list_conflicts
from agent_kit.learning.ingest.transcript_archive import is_archived
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.decisions import UnresolvedConflictError
from agent_kit.project import Project
from agent_kit.services.scopes import select_memory
from agent_kit.setup.user_scope import ensure_user_scope, register_hosts
from agent_kit.util.clock import parse_epoch_seconds
from agent_kit.util.errors import KitError
from agent_kit.web.decision_requests import (
    LOCATIONS,
    PAST_TENSES,
    DecisionRequest,
    compute_plan_digest,
    compute_version,
)
from agent_kit.web.diffs import FileDiff, list_file_diffs
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, Redirect, TemplateResponse

_EVIDENCE_PAGE_SIZE = 5
_ACTIONS: dict[str, DecisionAction] = {"reject": "reject", "retire": "retire"}  # any other value previews an approval
_RESOLUTIONS = ("replace", "before", "after")
_STALE_PLAN_MESSAGE = "This changed after it was shown, so nothing was written. Review the current version."


class _Conflict(NamedTuple):
    candidate: Candidate
    needs_resolution: bool


class _Preview(NamedTuple):
    """What a decision would write, or the `error` that prevents it."""

    conflicts: list[_Conflict]
    diffs: list[FileDiff]
    caveats: list[str]
    plan_digest: str = ""  # empty if there is nothing to submit
    error: str = ""


class _EvidenceGroup(NamedTuple):
    """Quotes that have the same surrounding turns."""

    evidence: Evidence  # of the first quote
    turns: list[ContextTurn]
    quotes: list[str]
    is_archived: bool


def show_candidate(project: Project, params: Params, form_error: str = "") -> TemplateResponse:
    """Show one candidate, with a preview of the `action`. `form_error` is why a submitted form was rejected."""
    action = params["action"] if params.get("action") in ("edit", "retire") else "approve"
    request = _parse_request(project, {**params, "action": action})
    candidate = request.candidate
    context = {
        "candidate": reports.build_candidate_report(candidate, request.candidates),
        "draft": candidate.draft,
        "version": compute_version(candidate),
        "has_unapproved_draft": decisions.has_unapproved_draft(candidate),
        "action": action,
        "choices": _get_choices(request),
        "location": request.location,
        "is_global": request.project.is_user_scope,
        "preview": _preview_decision(request),
        "form_error": form_error,
        "page": paginate_rows(_group_evidence(request.project, candidate), params, _EVIDENCE_PAGE_SIZE),
        "checklist": reports.REVIEW_CHECKLIST,
        "next_id": _find_next_ready_id(request.candidates, candidate),
    }
    return TemplateResponse("candidate.html", context, HTTPStatus.CONFLICT if form_error else HTTPStatus.OK)


def submit_decision(project: Project, params: Params) -> TemplateResponse | Redirect:
    """Apply a decision, only if `plan_digest` proves that it is the one that was previewed."""
    request = _parse_request(project, params)
    candidate = request.candidate
    try:
        plans = request.build_plans()
        is_rejection = request.action == "reject"  # it writes no file
        digest = compute_version(candidate) if is_rejection else compute_plan_digest(candidate, plans)
        if params.get("plan_digest") != digest:
            return show_candidate(project, params, _STALE_PLAN_MESSAGE)
        for plan in plans:
            plan.apply()
    except UnresolvedConflictError:
        return show_candidate(project, params, _STALE_PLAN_MESSAGE)
    except KitError as error:
        return show_candidate(project, params, str(error))
    message = f"{PAST_TENSES[request.action]} `{candidate.id}`."
    # `candidate.state` is still the state before the decision.
    if candidate.state == "waiting" and (next_id := _find_next_ready_id(request.candidates, candidate)):
        return Redirect("item", {"id": next_id}, message)
    return Redirect("rules" if candidate.state == "adopted" else "", {}, message)


def submit_draft(project: Project, params: Params) -> TemplateResponse | Redirect:
    """Save an edited draft, only if `version` proves that it has not changed since the form was shown."""
    request = _parse_request(project, params)
    form_params = {**params, "action": "edit"}
    if params.get("version") != compute_version(request.candidate):
        message = "The draft changed while you were editing it. Saving again replaces it with your text."
        return show_candidate(project, form_params, message)
    try:
        decisions.edit_draft(request.project, request.candidate, params.get("text", ""))
    except KitError as error:
        return show_candidate(project, form_params, str(error))
    return Redirect("item", _get_choices(request), "Saved the draft. It takes effect when you approve it.")


def submit_draft_revert(project: Project, params: Params) -> TemplateResponse | Redirect:
    """Discard the rewording of an approved candidate, only if it is the `version` that was shown."""
    request = _parse_request(project, params)
    if params.get("version") != compute_version(request.candidate):
        return show_candidate(project, params, _STALE_PLAN_MESSAGE)
    decisions.revert_draft(request.project, request.candidate)
    return Redirect("item", _get_choices(request), "Discarded the rewording.")


def submit_global_location(project: Project, params: Params) -> Redirect:
    """Preview an approval for all projects. This is a POST because the preview needs the user scope to exist."""
    register_hosts(ensure_user_scope(), project.host_names)
    return Redirect("item", {"id": params.get("id", ""), "where": "global"})


def _parse_request(project: Project, params: Params) -> DecisionRequest:
    candidate_id = params.get("id", "")
    memory = select_memory(candidate_id, project, is_global=True) if params.get("scope") == "global" else project
    candidates = load_checkout_candidates(memory)
    candidate = find_candidate(candidates, candidate_id)
    location = "local" if candidate.approvals and candidate.approvals[-1].local else "shared"
    if params.get("where") in LOCATIONS and not memory.is_user_scope:
        location = params["where"]
    return DecisionRequest(
        memory,
        candidates,
        candidate,
        action=_ACTIONS.get(params.get("action", ""), "approve"),
        location=location,
        resolutions={name: value for name, value in params.items() if name[1:2] == "-" and value in _RESOLUTIONS},
        reason=params.get("reason", "").strip(),
    )


def _get_choices(request: DecisionRequest) -> dict[str, str]:
    """Return the parameters that every link and form on the candidate's page preserves."""
    choices = {"id": request.candidate.id, "where": request.location, **request.resolutions}
    if request.project.is_user_scope:
        choices["scope"] = "global"
    return choices


def _find_next_ready_id(candidates: CandidatesById, candidate: Candidate) -> str:
    """Return the id of the next candidate in the inbox, wrapping around, or an empty string if there is no other."""
    ready_ids = [ready_candidate.id for ready_candidate in reports.list_inbox(candidates)]
    if candidate.id in ready_ids:
        index = ready_ids.index(candidate.id)
        ready_ids = ready_ids[index + 1 :] + ready_ids[:index]
    return ready_ids[0] if ready_ids else ""


def _preview_decision(request: DecisionRequest) -> _Preview:
    conflicts: list[_Conflict] = []
    try:
        conflicts = _list_conflicts(request)
        plans = request.build_plans()
    except UnresolvedConflictError:
        return _Preview(conflicts, [], [], error="Resolve the conflict to see the change.")
    except KitError as error:
        return _Preview(conflicts, [], [], error=str(error))
    diffs = list_file_diffs(plan.change_set for plan in plans)
    has_effect = diffs or any(plan.decisions for plan in plans)
    plan_digest = compute_plan_digest(request.candidate, plans) if has_effect else ""
    return _Preview(conflicts, diffs, [*plan.change_set.list_caveats() for plan in plans], plan_digest)


def _list_conflicts(request: DecisionRequest) -> list[_Conflict]:
    candidates = request.load_destination_candidates()
    candidate = candidates[request.candidate.id]
    unresolved_ids = {other.id for other in decisions.list_unresolved_conflicts(candidates, candidate)}
    return [_Conflict(other, other.id in unresolved_ids) for other in list_conflicts(candidates, candidate)]


def _group_evidence(project: Project, candidate: Candidate) -> list[_EvidenceGroup]:
    """Group the evidence by its surrounding turns: the user's quotes first, then the newest."""
    groups: dict[bytes, _EvidenceGroup] = {}
    sorted_evidence = sorted(
        candidate.evidence, key=lambda evidence: (evidence.speaker != "human", -parse_epoch_seconds(evidence.time))
    )
    for evidence in sorted_evidence:
        turns = evidence.context or [ContextTurn(evidence.speaker, evidence.quote)]
        key = msgspec.json.encode([evidence.session, turns])
        if key not in groups:
            groups[key] = _EvidenceGroup(evidence, turns, [], is_archived(project, evidence.session))
        groups[key].quotes.append(evidence.quote)
    return list(groups.values())
