"""A decision on a candidate as a page describes it. Previews and submissions build their plans here."""

from dataclasses import dataclass, field

from agent_kit.learning.candidates.models import Candidate, CandidatesById, DecisionAction
from agent_kit.learning.install import decisions, global_approval
from agent_kit.learning.install.decision_plan import DecisionPlan
from agent_kit.project import Project
from agent_kit.project.user_scope import find_user_scope
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.web.responses import Params

LOCATIONS = ("shared", "local", "global")
PAST_TENSES = {"approve": "Approved", "reject": "Rejected", "retire": "Retired"}
_DIGEST_LENGTH = 32


@dataclass(frozen=True)
class DecisionRequest:
    project: Project  # the memory that holds `candidate`, which may be the user scope
    candidates: CandidatesById
    candidate: Candidate
    action: DecisionAction
    location: str = "shared"  # one of LOCATIONS; "global" moves a project's candidate to the user scope
    resolutions: Params = field(default_factory=dict)  # "replace", "before" or "after", by the conflicting id
    reason: str = ""

    def build_plans(self) -> list[DecisionPlan]:
        """Return the plans to apply, in order. Raise KitError if the decision is not possible."""
        if self.action == "reject":
            return [decisions.plan_rejection(self.project, self.candidate, self.reason)]
        if self.action == "retire":
            return [decisions.plan_retirement(self.project, self.candidate, self.reason)]
        destination_candidates = self.load_destination_candidates()
        replace, before, after = (
            [other_id for other_id in destination_candidates if self.resolutions.get(other_id) == resolution]
            for resolution in ("replace", "before", "after")
        )
        if self.location == "global":
            approval = global_approval.plan_global_approval(
                _get_user_scope(), self.candidate, replace=replace, before=before, after=after
            )
            return [approval, global_approval.plan_project_removal(self.project, self.candidate)]
        local = self.location == "local"
        approval = decisions.plan_approval(
            self.project, self.candidates, self.candidate, local=local, replace=replace, before=before, after=after
        )
        return [approval]

    def load_destination_candidates(self) -> CandidatesById:
        """Return the candidates with which an approval can conflict, including this one."""
        if self.location == "global":
            return global_approval.load_candidates_with_copy(_get_user_scope(), self.candidate)
        return self.candidates


def _get_user_scope() -> Project:
    if user_scope := find_user_scope():
        return user_scope
    raise KitError("The user scope does not exist yet. Select All projects to create it.")


def compute_version(candidate: Candidate) -> str:
    """Return a digest that changes with each edit of `candidate` and each decision on it."""
    return compute_digest([candidate.id, candidate.draft, len(candidate.decisions)], _DIGEST_LENGTH)


def compute_plan_digest(candidate: Candidate, plans: list[DecisionPlan], *, include_diff: bool = True) -> str:
    """Return a digest of what `plans` record and write.

    Without `include_diff`, it covers the texts and the paths, which other approvals in the same file do not change.
    """
    digest_input: list[object] = [compute_version(candidate)]
    for plan in plans:
        for _, decision in plan.decisions:
            digest_input += [decision.candidate_id, decision.action, decision.number, decision.text, decision.local]
            digest_input += [decision.resolved_conflict_ids, decision.preceded_ids, decision.deny_commands]
        digest_input.append([str(change.path) for change in plan.change_set.list_changes()])
        if include_diff:
            digest_input.append(plan.change_set.format_diff())
    return compute_digest(digest_input, _DIGEST_LENGTH)
