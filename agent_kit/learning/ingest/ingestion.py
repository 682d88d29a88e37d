"""Ingest transcripts from the spool, from a scan of the hosts' directories, or by path. Each turn is archived once."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agent_kit.hosts import registry, transcript_reader
from agent_kit.hosts.turns import Transcript
from agent_kit.learning.ingest import handoff, retraction, session_facts, skill_usage, spool, transcript_archive
from agent_kit.learning.ingest.job_queue import Job, JobQueue
from agent_kit.memory import reader
from agent_kit.memory.layout import format_session_tombstone
from agent_kit.project import Project, alerts, session_state
from agent_kit.project.branches import read_branch
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock, files, log
from agent_kit.util.errors import describe_exception
from agent_kit.util.text import format_count

_logger = log.get_logger(__name__)

_IDLE_SECONDS = 600  # a file that is unmodified for this long is assumed to be complete
_SCAN_OVERLAP_SECONDS = 7 * clock.SECONDS_PER_DAY  # how far before the previous scan the next one starts
_MAX_DERIVED_SESSION_ID_LENGTH = 100


def ingest_transcript(
    project: Project, queue: JobQueue, path: Path, session_id: str = "", *, scheduled: bool = False
) -> Job:
    """Archive the new turns in the transcript at `path`, and return its job.

    If the file cannot be read, the job is in the `error` state and is named by `session_id` or by the file name.
    """
    session_id = session_id or re.sub(r"[^\w.-]", "_", path.stem, flags=re.ASCII)[:_MAX_DERIVED_SESSION_ID_LENGTH]
    with queue.acquire_lock():
        fingerprint = files.get_stat_fingerprint(path)
        try:
            transcript = transcript_reader.read_transcript(path)
            if transcript.is_subagent:  # the parent's transcript has the user's turns
                return Job(transcript.session_id, state="done", reason="a subagent's transcript")
            session_id = transcript.session_id
            job = queue.get_job(session_id) or Job(session_id, state="done")
            if format_session_tombstone(session_id) not in reader.read_tombstones(project):
                _archive_new_turns(project, queue, job, transcript)
                job.branch = _find_branch(project, transcript, path) or job.branch
                _logger.info("Archived session %s: job is %s", session_id, job.state)
        except Exception as error:  # one bad file must not stop the ingestion of the others
            log.log_failure(_logger, f"Archiving {path}", error)
            queue.roll_back_claims()
            job = queue.get_job(session_id) or Job(session_id)
            job.state = "error"
            job.reason = describe_exception(error)
            job.is_archived = False
            job.queued_at = clock.now().timestamp()
        job.transcript_path = os.fsencode(path.absolute())
        job.transcript_fingerprint = fingerprint
        job.scheduled |= scheduled
        queue.save_jobs(job)
    return job


def _find_branch(project: Project, transcript: Transcript, path: Path) -> str:
    """Return the branch on which the session ended. If HEAD has moved since, return the one of its last prompt."""
    checkout = project.find_checkout(transcript.cwd) if os.path.isdir(transcript.cwd) else None
    branch = read_branch(checkout, unchanged_since=path.stat().st_mtime) if checkout else ""
    return branch or session_state.get_session_branch(project, transcript.session_id)


def _archive_new_turns(project: Project, queue: JobQueue, job: Job, transcript: Transcript) -> None:
    previous_turn_id = job.last_archived_turn_id
    new_turns = (turn for turn in transcript.turns if queue.claim_turn(turn.id))
    last_turn_id = transcript_archive.append_turns(project, job.session_id, transcript.host, new_turns)
    if transcript.abandoned_ids:
        last_turn_id = retraction.retract_turns(project, queue, job, transcript.host, transcript.abandoned_ids)
    if last_turn_id is not None:
        job.last_archived_turn_id = last_turn_id

    has_changed = job.last_archived_turn_id != previous_turn_id
    # A running job is left alone, because its drafter checks for new turns when it finishes.
    if job.state != "running" and (has_changed or not job.is_archived):
        if job.state != "waiting":
            job.queued_at = clock.now().timestamp()
        job.reset_state()
    job.needs_handoff |= has_changed
    job.is_archived = True
    job.skipped_records = dict(transcript.skipped_records)


def retry_failed_jobs(project: Project, queue: JobQueue) -> None:
    """Requeue the failed jobs. A transcript that could not be read is read again, if it still exists."""
    for failed_job in queue.list_jobs_in_state("error"):
        with queue.edit_job(failed_job.session_id) as job:
            job.reset_state()
            job.crash_count = 0
        if not job.is_archived and os.path.exists(job.transcript_path):
            ingest_transcript(project, queue, Path(os.fsdecode(job.transcript_path)), job.session_id)


def write_pending_handoffs(project: Project, queue: JobQueue) -> None:
    """Commit the handoffs and skill uses of all sessions whose archive has changed since the last call."""
    with queue.acquire_lock():
        jobs = queue.list_jobs_needing_handoff()
        if not jobs:
            return
        description = f"session {jobs[0].session_id}" if len(jobs) == 1 else format_count(len(jobs), "session")
        try:
            _commit_handoffs(project, jobs, f"Hand off {description}")
            _logger.info("Processed the handoff of %s", description)
        except Exception as error:  # drafting does not depend on the handoff
            log.log_failure(_logger, f"Handoff of {description}", error)
            message = f"No handoff was written for {description}: {describe_exception(error)}"
            alerts.post_alert(project, "hand-off", message, expiry_days=1)
        for job in jobs:
            job.needs_handoff = False
        queue.save_jobs(*jobs)


def _commit_handoffs(project: Project, jobs: list[Job], commit_message: str) -> None:
    facts_by_session = {}
    for job in jobs:
        facts = session_facts.collect_facts(transcript_archive.read_archived_turns(project, job.session_id))
        facts_by_session[job.session_id] = facts
        if facts.has_human_turn:  # the user resumed a run's session
            job.scheduled = False
    with open_transaction(project, commit_message):
        skill_usage.record_skill_uses(project, facts_by_session)
        sessions = [
            handoff.EndedSession(job.session_id, job.branch, job.scheduled, facts_by_session[job.session_id])
            for job in jobs
        ]
        handoff.write_handoffs(project, sessions)


def drain_spool(project: Project, queue: JobQueue, *, is_opted_in: bool) -> None:
    """Mark each spooled session as ended and, if `is_opted_in`, archive it. Its payload is deleted only afterwards."""
    for path in spool.list_spooled_payloads(project):
        payload = spool.read_payload(project, path)
        if payload is None:
            message = f"An end hook left an unreadable payload ({path.name}). A later scan will ingest its session."
            alerts.post_alert(project, "spool", message, expiry_days=1)
        elif project.find_checkout(payload.cwd):
            shown_entry_ids = session_state.get_shown_entry_ids(project, payload.session_id)
            session_state.save_session_state(project, payload.session_id, shown_entry_ids, ended=True)
            if is_opted_in:
                _ingest_payload(project, queue, payload)
        path.unlink()


def _ingest_payload(project: Project, queue: JobQueue, payload: spool.SpoolPayload) -> None:
    if transcript_path := _find_transcript(project, payload):
        session_id = payload.session_id if re.fullmatch(session_state.SESSION_ID_PATTERN, payload.session_id) else ""
        ingest_transcript(project, queue, transcript_path, session_id, scheduled=payload.scheduled)


def _find_transcript(project: Project, payload: spool.SpoolPayload) -> Path | None:
    if os.path.isfile(payload.transcript_path):
        return Path(payload.transcript_path)
    if payload.host_name in registry.HOST_NAMES:
        return registry.get_host(payload.host_name).find_transcript(project, payload.session_id)
    return None


def find_unread_transcripts(project: Project, queue: JobQueue, modified_after: float) -> Iterator[Path]:
    """Yield the project's transcripts that changed after `modified_after` and after they were last read."""
    fingerprints = {job.transcript_path: job.transcript_fingerprint for job in queue.list_jobs()}
    for host in registry.list_hosts(project):
        for path in host.list_transcripts(project, modified_after):
            if fingerprints.get(os.fsencode(path)) != files.get_stat_fingerprint(path):
                yield path


def scan_transcripts(project: Project, queue: JobQueue, opt_in_time: float) -> None:
    """Ingest the idle transcripts that no end hook reported, and delete the temporary files of killed processes."""
    idle_cutoff = clock.now().timestamp() - _IDLE_SECONDS
    previous_cutoff = files.read_json_state(project.last_scan_path, 0)
    modified_after = max(opt_in_time, previous_cutoff - _SCAN_OVERLAP_SECONDS)
    for path in list(find_unread_transcripts(project, queue, modified_after)):
        if _is_older_than(path, idle_cutoff):
            ingest_transcript(project, queue, path)
    with queue.acquire_lock():
        for path in [*project.transcripts_directory.glob(".*.tmp"), *project.sessions_directory.glob(".*.tmp")]:
            if _is_older_than(path, idle_cutoff):
                path.unlink()
    files.write_atomic(project.last_scan_path, str(idle_cutoff), durable=False)


def _is_older_than(path: Path, cutoff: float) -> bool:
    try:
        return path.stat().st_mtime < cutoff
    except OSError:
        return False
