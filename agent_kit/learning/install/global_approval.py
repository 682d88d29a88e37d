"""Approving a candidate for all projects, which moves it from the project's memory to the user scope."""

from collections.abc import Sequence

import msgspec

from agent_kit.learning.candidates.conflicts import link_conflicts
from agent_kit.learning.candidates.models import Candidate, CandidatesById
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.decision_plan import DecisionPlan
from agent_kit.project import Project
from agent_kit.util.errors import KitError

_MOVE_REASON = "The user approved it for all projects."


def _copy_to_user_scope(candidate: Candidate, existing: Candidate | None) -> Candidate:
    """Return `candidate` as the user scope stores it. Its quotes stay in the project."""
    if existing:
        return msgspec.structs.replace(existing, draft=candidate.draft, is_draft_from_checkout=True)
    return Candidate(msgspec.structs.replace(candidate.metadata), directories=[], draft=candidate.draft)


def load_candidates_with_copy(user_scope: Project, candidate: Candidate) -> CandidatesById:
    """Return the candidates of `user_scope`, with a copy of the project's `candidate` and its conflicts there."""
    candidates = load_checkout_candidates(user_scope)
    candidates[candidate.id] = _copy_to_user_scope(candidate, candidates.get(candidate.id))
    link_conflicts(user_scope, candidates)
    return candidates


def plan_global_approval(
    user_scope: Project,
    candidate: Candidate,
    *,
    replace: Sequence[str] = (),
    before: Sequence[str] = (),
    after: Sequence[str] = (),
) -> DecisionPlan:
    """Plan to approve a copy of `candidate` in `user_scope`. The options name candidates of the user scope."""
    if candidate.kind not in ("rule", "skill"):
        raise KitError(f"{candidate.id} is neither a rule nor a skill. Approve it without --global.")
    candidates = load_candidates_with_copy(user_scope, candidate)
    copy = candidates[candidate.id]
    return decisions.plan_approval(user_scope, candidates, copy, replace=replace, before=before, after=after)


def plan_project_removal(project: Project, candidate: Candidate) -> DecisionPlan:
    """Plan to take `candidate` out of the inbox or the instruction files of `project`, as the user scope has it."""
    plan = DecisionPlan(project, load_checkout_candidates(project), f"Move {candidate.id} to the user scope")
    if candidate.state == "adopted":
        plan.stage_retirement(candidate, _MOVE_REASON)
    elif candidate.state == "waiting":
        plan.add_decision(candidate, "reject", _MOVE_REASON)
    return plan
