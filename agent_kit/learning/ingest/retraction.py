"""Retract what was derived from turns that the user abandoned after they had been archived."""

from agent_kit.learning.candidates import evidence_ids, store
from agent_kit.learning.ingest import transcript_archive
from agent_kit.learning.ingest.job_queue import Job, JobQueue
from agent_kit.project import Project
from agent_kit.sync.tombstones import apply_tombstones
from agent_kit.sync.transaction import open_transaction


def retract_turns(project: Project, queue: JobQueue, job: Job, host_name: str, abandoned_ids: set[str]) -> str:
    """Remove `abandoned_ids` from the session's evidence and archive, and return the id of its last remaining turn."""
    removed_ids = set()
    last_turn_id = ""
    for turn in transcript_archive.read_archived_turns(project, job.session_id):
        if turn.id in abandoned_ids:
            removed_ids.add(turn.id)
        else:
            last_turn_id = turn.id
        if turn.id == job.last_drafted_turn_id:
            job.last_drafted_turn_id = last_turn_id
    if removed_ids:
        _remove_evidence(project, job.session_id, removed_ids)  # first, so that a crash leaves the work to be redone
        transcript_archive.remove_turns(project, job.session_id, host_name, removed_ids)
        queue.release_claims(removed_ids)
        job.drafted_part_count = 0
        job.needs_handoff = True
    return last_turn_id


def _remove_evidence(project: Project, session_id: str, turn_ids: set[str]) -> None:
    """Tombstone the quotes of `turn_ids`. A candidate that loses its evidence is no longer ready for review."""
    tombstones = set()
    paths = set()
    for candidate in store.load_candidates(project).values():
        record_paths = {store.get_record_path(directory) for directory in candidate.directories}
        for evidence in candidate.evidence:
            if evidence.session != session_id:
                continue
            retracted_ids = (
                evidence_ids.compute_evidence_id(candidate.id, turn_id, evidence.quote) for turn_id in turn_ids
            )
            if evidence.id in retracted_ids:
                paths |= record_paths
                tombstones |= {f"{path}#{evidence.id}" for path in record_paths}
    if tombstones:
        with open_transaction(project, f"Retract evidence from the abandoned turns of {session_id}"):
            apply_tombstones(project, tombstones, paths)
