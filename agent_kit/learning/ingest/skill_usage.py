"""Record each use of an approved skill on its candidate."""

from agent_kit.learning.candidates import models, store
from agent_kit.learning.ingest.session_facts import SessionFacts
from agent_kit.project import Project
from agent_kit.util import hashing


def record_skill_uses(project: Project, facts_by_session: dict[str, SessionFacts]) -> None:
    """Append the skill invocations in `facts_by_session` that are not yet recorded. Call this in a transaction."""
    if not any(facts.skill_invocations for facts in facts_by_session.values()):
        return
    for candidate in store.load_candidates(project).values():
        if candidate.kind != "skill" or candidate.state != "adopted":
            continue
        recorded_ids = {use.id for use in candidate.uses}
        new_uses = [use for use in _list_uses(candidate, facts_by_session) if use.id not in recorded_ids]
        if new_uses:
            store.append_to_record(project, candidate.directories[0], "uses", *new_uses)


def _list_uses(candidate: models.Candidate, facts_by_session: dict[str, SessionFacts]) -> list[models.SkillUse]:
    skill_name = models.get_skill_name(candidate, candidate.text)
    uses = []
    for session_id, facts in facts_by_session.items():
        for invocation in facts.skill_invocations:
            if invocation.skill_name == skill_name:
                use_id = "u-" + hashing.compute_digest(invocation.turn_id)
                uses.append(models.SkillUse(use_id, candidate.id, invocation.timestamp, session_id))
    return uses
