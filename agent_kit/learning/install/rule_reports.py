"""Approved rules and skills, with the evidence of whether they work."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import msgspec

from agent_kit.learning.candidates.models import Candidate, CandidatesById, Evidence
from agent_kit.learning.candidates.reports import CandidateReport, build_candidate_report
from agent_kit.learning.candidates.store import list_conflicts
from agent_kit.learning.install.change_set import find_unapplied_candidates
from agent_kit.learning.install.decisions import has_unapproved_draft
from agent_kit.project import Project
from agent_kit.util import clock, files
from agent_kit.util.text import format_count

_UNUSED_SKILL_AGE = timedelta(days=30)


class Verification(msgspec.Struct, kw_only=True):
    """The stored result of a candidate's latest `verify`."""

    time: str
    host: str
    finding: str
    approval_id: str = msgspec.field(name="approval")


class RuleReport(CandidateReport, kw_only=True):
    """One element of `rules --json`. The encoded field names are its public keys."""

    approved_by: str
    approved_at: str = msgspec.field(name="approved")
    local: bool
    is_global: bool = msgspec.field(name="global")
    in_checkout: bool
    corrections_before: int
    corrections_after: int
    use_count: int = msgspec.field(name="uses")
    verification: Verification | None = msgspec.field(name="verified")
    warnings: list[str] = msgspec.field(name="flags")


def split_corrections(candidate: Candidate) -> tuple[list[Evidence], list[Evidence]]:
    """Return the user's quotes about an approved `candidate`, one per session: before its approval, and after."""
    approval_time = clock.parse_epoch_seconds(candidate.decisions[-1].time)
    before_by_session = {}
    after_by_session = {}
    for evidence in candidate.evidence:
        if evidence.speaker != "human" or evidence.proposed:
            continue
        if clock.parse_epoch_seconds(evidence.time) <= approval_time:
            before_by_session[evidence.session] = evidence
        elif evidence.corrected is not False:
            after_by_session[evidence.session] = evidence
    return list(before_by_session.values()), list(after_by_session.values())


def build_rule_reports(project: Project, candidates: CandidatesById) -> list[RuleReport]:
    """Return a report for each approved rule, skill and identity change."""
    unapplied_ids = {candidate.id for candidate in find_unapplied_candidates(project, candidates)}
    stored_verifications = files.read_json_state(project.verification_results_path, {})
    reports = []
    for candidate in candidates.values():
        if candidate.state != "adopted" or candidate.kind == "fact":
            continue
        approval = candidate.decisions[-1]
        corrections_before, corrections_after = split_corrections(candidate)
        in_checkout = candidate.id not in unapplied_ids
        warnings = _iter_warnings(
            candidate, candidates, in_checkout=in_checkout, correction_count=len(corrections_after)
        )
        report = RuleReport(
            **msgspec.structs.asdict(build_candidate_report(candidate, candidates)),
            approved_by=approval.by,
            approved_at=approval.time,
            local=approval.local,
            is_global=project.is_user_scope,
            in_checkout=in_checkout,
            corrections_before=len(corrections_before),
            corrections_after=len(corrections_after),
            use_count=len(candidate.uses),
            verification=_get_verification(candidate, stored_verifications),
            warnings=list(warnings),
        )
        reports.append(report)
    return reports


def _get_verification(candidate: Candidate, stored_verifications: dict[str, Any]) -> Verification | None:
    """Return the verification of the current approval. One of an earlier wording does not apply."""
    stored = stored_verifications.get(candidate.id, {})
    if stored.get("approval") != candidate.decisions[-1].id:
        return None
    return msgspec.convert(stored, Verification)


def _iter_warnings(
    candidate: Candidate, candidates: CandidatesById, *, in_checkout: bool, correction_count: int
) -> Iterator[str]:
    if not in_checkout:
        yield "Not in this checkout: run `agent-kit rules --apply`."
    if has_unapproved_draft(candidate):
        yield f"The reworded draft is not approved yet: `agent-kit approve {candidate.id}`."
    if correction_count:
        yield f"Ignored: corrected in {format_count(correction_count, 'session')} since. Reword it, or retire it."
    if _is_unused_skill(candidate):
        yield f"Unused since it was approved. Try `agent-kit verify {candidate.id}`, or retire it."
    for conflict in list_conflicts(candidates, candidate):
        if conflict.state == "adopted" and conflict.id not in candidate.precedence:
            yield (
                f"Conflicts with {conflict.id}. Retire one, or order them: "
                f"`agent-kit approve {candidate.id} --before {conflict.id}`."
            )


def _is_unused_skill(candidate: Candidate) -> bool:
    if candidate.kind != "skill" or candidate.uses:
        return False
    age_seconds = clock.now().timestamp() - clock.parse_epoch_seconds(candidate.decisions[-1].time)
    return age_seconds > _UNUSED_SKILL_AGE.total_seconds()
