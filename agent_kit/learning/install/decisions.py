"""Validate the user's decisions on candidates, and turn each into a `DecisionPlan`."""

from collections.abc import Sequence

import msgspec

from agent_kit.learning.candidates import deny_commands, draft_format, precedence, store
from agent_kit.learning.candidates.draft_format import compute_wording_key
from agent_kit.learning.candidates.models import Candidate, CandidatesById
from agent_kit.learning.install.change_set import find_unapplied_candidates
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.decision_plan import DecisionPlan
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import truncate_line

_MAX_ERROR_QUOTE_LENGTH = 200


class UnresolvedConflictError(KitError):
    """The candidate contradicts an approved one, and neither a replacement nor a precedence was specified."""


def is_conflict_resolved(candidate: Candidate, other: Candidate) -> bool:
    """Return whether the two candidates have an order, or approving `candidate` replaces `other` anyway."""
    return other.id in candidate.precedence or other.id in candidate.metadata.supersedes


def list_unresolved_conflicts(candidates: CandidatesById, candidate: Candidate) -> list[Candidate]:
    """Return the approved candidates that contradict `candidate` and have no order relative to it."""
    return [
        other
        for other in store.list_conflicts(candidates, candidate)
        if other.state == "adopted" and not is_conflict_resolved(candidate, other)
    ]


def _find_other_approved(
    candidates: CandidatesById, candidate: Candidate, references: Sequence[str]
) -> list[Candidate]:
    """Resolve `references`, each of which must name an approved candidate other than `candidate`."""
    others = [store.find_candidate(candidates, reference) for reference in references]
    for other in others:
        if other.state != "adopted" or other.id == candidate.id or "fact" in (candidate.kind, other.kind):
            raise KitError(f"{other.id} is not another approved rule or skill. `agent-kit rules` lists those.")
    return others


def _list_superseded(candidates: CandidatesById, candidate: Candidate) -> list[Candidate]:
    return [candidates[other_id] for other_id in candidate.metadata.supersedes if other_id in candidates]


def _require_resolved_conflicts(candidates: CandidatesById, candidate: Candidate, resolved_ids: set[str]) -> None:
    for other in list_unresolved_conflicts(candidates, candidate):
        if other.id not in resolved_ids:
            raise UnresolvedConflictError(
                f"{candidate.id} conflicts with the approved {other.id}: "
                f"{truncate_line(other.body, _MAX_ERROR_QUOTE_LENGTH)}\n"
                f"To resolve it, --replace {other.id} retires that one; --before {other.id} or --after {other.id} "
                "keeps both, and states whether the new one comes first."
            )


def _require_hand_edits_kept(candidate: Candidate) -> None:
    """Refuse a draft that was reworded without an edit which the user made in an instruction file."""
    draft_key = compute_wording_key(draft_format.get_draft_body(candidate.kind, candidate.draft))
    for edit in candidate.hand_edits:
        edit_key = compute_wording_key(draft_format.get_draft_body(candidate.kind, edit))
        is_shortened = edit_key in compute_wording_key(candidate.decisions[-1].text)
        is_in_draft = edit_key == draft_key or (edit_key in draft_key and not is_shortened)
        if not is_in_draft:
            raise KitError(
                f"{candidate.id} was edited in an instruction file, and this approval would discard that edit: "
                f"{truncate_line(edit_key, _MAX_ERROR_QUOTE_LENGTH)}\n"
                f"Give it the same wording in the instruction files and in memory's {candidate.draft_path}."
            )


def _is_draft_empty(candidate: Candidate) -> bool:
    """Return whether the draft would change nothing. Raise KitError if it is invalid."""
    return not draft_format.get_draft_body(candidate.kind, candidate.render_draft()) and not candidate.metadata.replaces


def _render_valid_draft(candidate: Candidate) -> str:
    if _is_draft_empty(candidate):
        raise KitError(
            f"The draft of {candidate.id} is empty. Write it in memory's {candidate.draft_path}, or reject it."
        )
    return candidate.render_draft()


def _is_approved_as_drafted(candidate: Candidate, *, local: bool) -> bool:
    """Return whether approving `candidate` with `local` would only repeat its current approval."""
    if candidate.state != "adopted":
        return False
    approval = candidate.decisions[-1]
    return (
        approval.local == local
        and approval.deny_commands == candidate.drafted_deny_commands
        and draft_format.remove_precedence_lines(approval.text) == candidate.render_draft()
    )


def has_unapproved_draft(candidate: Candidate) -> bool:
    """Return whether `candidate` is approved, and its draft has been reworded since."""
    if candidate.state != "adopted" or candidate.kind == "fact" or candidate.is_draft_from_checkout:
        return False
    try:
        draft_key = compute_wording_key(candidate.render_draft())
    except KitError:
        return True
    approved_keys = map(compute_wording_key, (candidate.text, candidate.decisions[-1].text))
    return draft_key not in approved_keys or candidate.drafted_deny_commands != candidate.deny_commands


def _plan_fact_approval(plan: DecisionPlan, candidate: Candidate, *, local: bool) -> DecisionPlan:
    if local:
        raise KitError(f"{candidate.id} changes memory, so it cannot be local. Approve it without --local.")
    if candidate.state == "adopted":
        raise KitError(f"{candidate.id} is approved. To reword it, run `agent-kit retire {candidate.id}` first.")
    plan.stage_approval(candidate, _render_valid_draft(candidate), [], local=False)
    return plan


def plan_approval(
    project: Project,
    candidates: CandidatesById,
    candidate: Candidate,
    *,
    local: bool = False,
    replace: Sequence[str] = (),
    before: Sequence[str] = (),
    after: Sequence[str] = (),
) -> DecisionPlan:
    """Plan to approve `candidate`, which may also have been rejected, retired or edited since its approval.

    It retires the candidates in `replace`, takes precedence over those in `before`, and yields to those in `after`.
    """
    replaced = _find_other_approved(candidates, candidate, replace)
    lower_priority = _find_other_approved(candidates, candidate, before)
    higher_priority = _find_other_approved(candidates, candidate, after)
    plan = DecisionPlan(project, candidates, f"Approve {candidate.id}")
    if candidate.kind == "fact":
        return _plan_fact_approval(plan, candidate, local=local)
    if candidate.state != "adopted":
        superseded = [other for other in _list_superseded(candidates, candidate) if other.state == "adopted"]
        local = local or any(other.is_local for other in superseded)  # it repeats their private text
        replaced += superseded
    resolved_ids = {other.id for other in (*replaced, *lower_priority, *higher_priority)}
    if not resolved_ids and _is_approved_as_drafted(candidate, local=local):
        return plan_checkout_update(project, candidates, only_id=candidate.id)
    _require_resolved_conflicts(candidates, candidate, resolved_ids)
    _require_hand_edits_kept(candidate)
    text = _render_valid_draft(candidate)

    for other in {other.id: other for other in replaced}.values():
        if local and not other.is_local:
            lower_priority.append(other)
            plan.change_set.warnings.append(f"{other.id} is shared, so it stays. This rule overrides it for you only.")
        else:
            plan.stage_retirement(other, _format_replacement_reason(candidate))
    for other in (*lower_priority, *higher_priority):
        if candidate.kind == other.kind == "identity":
            raise KitError(f"Two identity changes cannot be ordered. Use --replace {other.id}, or reword one.")
        precedence.set_order(plan.outcome[candidate.id], plan.outcome[other.id], is_first=other in lower_priority)
    plan.stage_approval(candidate, text, candidate.drafted_deny_commands, local=local)
    return plan


def _format_replacement_reason(candidate: Candidate) -> str:
    return f"Replaced by {candidate.id}"


def plan_rejection(project: Project, candidate: Candidate, reason: str = "") -> DecisionPlan:
    if candidate.state == "adopted":
        raise KitError(f"{candidate.id} is approved. Use `agent-kit retire {candidate.id}` to remove it.")
    plan = DecisionPlan(project, {candidate.id: candidate}, f"Reject {candidate.id}")
    plan.add_decision(candidate, "reject", reason)
    return plan


def plan_retirement(project: Project, candidate: Candidate, reason: str = "") -> DecisionPlan:
    """Plan to remove `candidate`, and to restore the rules or facts that it superseded."""
    if candidate.state != "adopted":
        raise KitError(f"{candidate.id} is {candidate.state}, not approved, so there is nothing to remove.")
    candidates = load_checkout_candidates(project) | {candidate.id: candidate}
    plan = DecisionPlan(project, candidates, f"Retire {candidate.id}")
    plan.stage_retirement(candidate, reason)
    for other in _list_superseded(candidates, candidate):
        if other.state == "retired" and other.decisions[-1].reason == _format_replacement_reason(candidate):
            approval = other.approvals[-1]
            removed_text = draft_format.render_approved_text(other.id, other.kind, "", other.decisions[-1].text)
            plan.stage_approval(other, removed_text, approval.deny_commands, local=approval.local)
    return plan


def plan_checkout_update(project: Project, candidates: CandidatesById, only_id: str | None = None) -> DecisionPlan:
    """Plan to apply the decisions that were made in other checkouts. A candidate that fails becomes a warning."""
    plan = DecisionPlan(project, candidates, commit_message="")
    unapplied = [
        candidate for candidate in find_unapplied_candidates(project, candidates) if only_id in (None, candidate.id)
    ]
    unapplied.sort(key=lambda candidate: candidate.state == "adopted")  # removals first
    for candidate in unapplied:
        try:
            with plan.change_set.revert_on_error():  # a candidate is applied for all hosts or for none
                plan.stage_latest_decision(candidate)
        except KitError as error:
            plan.change_set.warnings.append(f"{candidate.id} is skipped: {error}")
    if only_id is None:
        plan.change_set.denied_commands.remove_unknown_rules(candidates)
    return plan


def revert_draft(project: Project, candidate: Candidate) -> None:
    """Replace the draft of an approved `candidate` with its installed text."""
    text = draft_format.remove_precedence_lines(candidate.text) + deny_commands.format_lines(candidate.deny_commands)
    edit_draft(project, candidate, text)


def edit_draft(project: Project, candidate: Candidate, text: str) -> None:
    """Replace the draft of `candidate` with `text`. An installed copy changes only with the next approval."""
    require_user("edit a draft")
    text = redact(text.replace("\r\n", "\n")).strip()
    edited = msgspec.structs.replace(candidate, draft=text)
    if _is_draft_empty(edited):
        raise KitError(f"The new draft of {candidate.id} is empty, so the previous one was kept.")
    deny_commands.validate_commands(edited.drafted_deny_commands)
    if candidate.is_draft_from_checkout:  # the editor showed the installed text, so the next approval may replace it
        plan = DecisionPlan(project, load_checkout_candidates(project), f"Record the installed text of {candidate.id}")
        plan.record_approval(candidate, candidate.text, candidate.deny_commands, local=candidate.is_local)
        plan.apply()
    with open_transaction(project, f"Edit the draft of {candidate.id}"):
        files.write_atomic(project.memory_directory / candidate.draft_path, text + "\n")
    candidate.draft = text
    candidate.is_draft_from_checkout = False
