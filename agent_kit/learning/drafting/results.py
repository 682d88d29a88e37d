"""Save the results of drafting to memory: candidates, session summaries and error reports."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from agent_kit.learning.candidates import draft_format, duplicates, models, sanitize, store
from agent_kit.learning.candidates.models import Candidate, CandidateMetadata, CandidatesById, Evidence
from agent_kit.learning.drafting.evidence import QuoteVerifier
from agent_kit.learning.drafting.response_schema import Draft, SessionSummary
from agent_kit.learning.ingest import handoff
from agent_kit.memory import layout, reader, writer
from agent_kit.project import Project
from agent_kit.project.installation import FORMAT_VERSION
from agent_kit.sync.transaction import open_transaction
from agent_kit.sync.working_tree import replace_if_unchanged
from agent_kit.util import clock, files, hashing
from agent_kit.util.text import truncate_line

_MAX_TEXT_LENGTH = draft_format.MAX_DRAFT_LENGTH // 2
_MAX_SUMMARY_LENGTH = 1500
_REPORT_DIGEST_LENGTH = 8


class SavePolicy(NamedTuple):
    """Which drafts of one response become new candidates, and the origin that those record."""

    origin: Literal["drafter", "offline"]
    max_new_candidates: int
    min_session_count: int  # of the sessions that verified quotes come from


SESSION_POLICY = SavePolicy("drafter", max_new_candidates=3, min_session_count=1)
OFFLINE_POLICY = SESSION_POLICY._replace(origin="offline")
RECURRING_POLICY = SavePolicy("drafter", max_new_candidates=10, min_session_count=3)


def load_instruction_candidates(project: Project) -> CandidatesById:
    """Return the candidates that a draft can repeat or contradict."""
    candidates = store.load_candidates(project).values()
    return {candidate.id: candidate for candidate in candidates if candidate.kind in ("rule", "skill", "identity")}


def save_drafts(
    project: Project, verifier: QuoteVerifier, drafts: Sequence[Draft], directory_name: str, policy: SavePolicy
) -> int:
    """Save the `drafts` that have evidence as candidates, most important first, and return the count of new ones.

    A draft that duplicates an existing candidate only adds its evidence to that candidate. Call this in a transaction.
    """
    if not drafts:
        return 0
    candidates = load_instruction_candidates(project)
    created_count = 0
    for draft in sorted(drafts, key=lambda draft: models.get_importance_rank(draft.importance)):
        if duplicate := _find_duplicate(candidates, draft):
            _append_evidence(project, duplicate, verifier.collect_additional_evidence(draft, duplicate))
        elif created_count < policy.max_new_candidates:
            candidate_id = models.compute_candidate_id(draft.kind, draft.text)
            evidence = verifier.collect_evidence(draft, candidate_id)
            if len({row.session for row in evidence}) < policy.min_session_count:
                continue
            if len(draft.text) <= _MAX_TEXT_LENGTH and sanitize.sanitize_instruction(draft.text):
                candidate = _create_candidate(project, directory_name, candidate_id, draft, policy)
                _append_evidence(project, candidate, evidence)
                candidates[candidate_id] = candidate
                created_count += 1
    return created_count


def _find_duplicate(candidates: dict[str, Candidate], draft: Draft) -> Candidate | None:
    """Return the candidate in `draft.same_as` unless `draft` contradicts it, or else one with equivalent text."""
    duplicate_key = duplicates.compute_duplicate_key(draft.text)
    referenced = candidates.get(draft.same_as or "")
    if (
        referenced
        and referenced.id not in draft.conflicts_with
        and not referenced.duplicate_key.contradicts(duplicate_key)
    ):
        return referenced
    if identical := candidates.get(models.compute_candidate_id(draft.kind, draft.text)):
        return identical
    return next((candidate for candidate in candidates.values() if candidate.duplicate_key == duplicate_key), None)


def _create_candidate(
    project: Project, directory_name: str, candidate_id: str, draft: Draft, policy: SavePolicy
) -> Candidate:
    metadata = CandidateMetadata(
        id=candidate_id,
        kind=draft.kind,
        name=draft_format.slugify(draft.name, candidate_id),
        importance=draft.importance or "medium",
        signal=draft.signal,
        check=draft.check,
        probe=draft.probe,
        origin=policy.origin,
        conflicts_with=draft.conflicts_with,
    )
    if draft.kind == "skill":
        text = draft_format.render_skill(candidate_id, draft.name, draft.applies_when or "", draft.text, draft.check)
    else:
        text = draft_format.render_rule(draft.text, draft.applies_when, draft.check, draft.deny_commands or ())
    return store.create_candidate(project, directory_name, metadata, text)


def _append_evidence(project: Project, candidate: Candidate, evidence_list: list[Evidence]) -> None:
    if evidence_list:
        store.append_to_record(project, candidate.directories[0], "evidence", *evidence_list)
        candidate.evidence += evidence_list


def save_summary(project: Project, session_id: str, summary: SessionSummary, end_timestamp: str) -> None:
    """Add `summary` to the session's automatic handoff and to the experiences. Call this in a transaction.

    It is marked as drafted, and is never written to the diary or to knowledge.
    """
    fields = filter(None, (summary.title.strip(), summary.text.strip()))
    text = truncate_line(": ".join(fields), _MAX_SUMMARY_LENGTH)
    if not text:
        return
    handoff.prepend_summary(project, session_id, text, summary.next)
    if any(entry.text == text for _, entry in reader.find_entries(project, session_id, "session")):
        return
    experience = {
        "timestamp": clock.format_iso_timestamp(clock.parse_timestamp(end_timestamp)),
        "type": "conversation",
        "description": text,
        "metadata": {"drafted": True},
    }
    writer.add_experiences(project, writer.WriteOrigin(handoff.DRAFTER_AUTHOR, session_id), [experience])


def write_error_report(project: Project, session_id: str, reason: str) -> None:
    """Commit an error.json among the candidates, which says why drafting from `session_id` failed."""
    path = _get_error_report_path(session_id)
    previous_report = files.read_if_exists(project.memory_directory / path)
    report = {"format": FORMAT_VERSION, "session": session_id, "time": clock.format_iso_timestamp(), "error": reason}
    with open_transaction(project, f"Record the drafting error of session {session_id}"):
        replace_if_unchanged(project, path, files.encode_json(report), previous_report)


def delete_error_report(project: Project, session_id: str) -> None:
    """Delete the error.json of `session_id`, if there is one."""
    path = _get_error_report_path(session_id)
    if previous_report := files.read_if_exists(project.memory_directory / path):
        with open_transaction(project, f"Clear the drafting error of session {session_id}"):
            replace_if_unchanged(project, path, None, previous_report)


def _get_error_report_path(session_id: str) -> str:
    return f"{layout.CANDIDATES_PREFIX}failed-{hashing.compute_digest(session_id, _REPORT_DIGEST_LENGTH)}/error.json"
