"""Candidates as the CLI, the web UI and the MCP server report them."""

import msgspec

from agent_kit.learning.candidates.draft_format import get_draft_body
from agent_kit.learning.candidates.models import (
    Candidate,
    CandidateKind,
    CandidatesById,
    CandidateState,
    Decision,
    Evidence,
    get_skill_name,
)
from agent_kit.learning.candidates.store import list_conflicts

REVIEW_CHECKLIST = (
    "Intent: is this what you meant, and permanently?",
    "Conditions: does it say when it applies?",
    "One-off details: any file, name or number that will not recur?",
    "Conflicts: does it contradict an existing rule?",
    "Secrets: anything that should not be in a tracked file?",
)


class CandidateReport(msgspec.Struct, kw_only=True):
    """One element of `review --json`. The encoded field names are its public keys."""

    id: str
    kind: CandidateKind
    text: str
    standing: str
    state: CandidateState
    name: str
    origin: str
    importance: str
    confidence: str
    session_count: int = msgspec.field(name="conversations")
    first_seen: str | None = msgspec.field(name="first")
    last_seen: str | None = msgspec.field(name="last")
    check: str | None
    probe: str | None
    target: str | None
    replaces: str | None
    deny_commands: list[str]
    supersedes: list[str]
    conflict_ids: list[str] = msgspec.field(name="conflicts_with")
    draft_path: str = msgspec.field(name="draft")  # relative to the memory directory
    evidence: list[Evidence]
    decisions: list[Decision]


def build_candidate_report(candidate: Candidate, candidates: CandidatesById) -> CandidateReport:
    metadata = candidate.metadata
    return CandidateReport(
        id=candidate.id,
        kind=candidate.kind,
        text=get_draft_body(candidate.kind, candidate.text),
        standing=candidate.standing,
        state=candidate.state,
        name=get_skill_name(candidate, candidate.text) if candidate.kind == "skill" else metadata.name,
        origin=metadata.origin,
        importance=metadata.importance,
        confidence=candidate.confidence,
        session_count=candidate.session_count,
        first_seen=candidate.evidence[0].time if candidate.evidence else None,
        last_seen=candidate.evidence[-1].time if candidate.evidence else None,
        check=metadata.check,
        probe=metadata.probe,
        target=metadata.target,
        replaces=metadata.replaces,
        deny_commands=candidate.deny_commands,
        supersedes=metadata.supersedes,
        conflict_ids=[conflict.id for conflict in list_conflicts(candidates, candidate)],
        draft_path=candidate.draft_path,
        evidence=candidate.evidence,
        decisions=candidate.decisions,
    )


def list_inbox(candidates: CandidatesById, *, include_watching: bool = False) -> list[Candidate]:
    """Return the undecided candidates that are ready, and with `include_watching` those that lack evidence too."""
    return [
        candidate
        for candidate in candidates.values()
        if candidate.state == "waiting" and (include_watching or candidate.standing == "ready")
    ]
