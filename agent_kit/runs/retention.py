"""Deletion of expired runs, their transcripts and old state files. Memory and the user's sessions are never deleted."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from agent_kit.project import Project
from agent_kit.runs import run_store
from agent_kit.runs.isolation.safe_git import SafeGit
from agent_kit.runs.run_store import Run
from agent_kit.util import clock
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts import registry, transcript_reader
lazy from agent_kit.learning.ingest import job_queue, transcript_archive


def find_unattended_transcript(project: Project, run: Run) -> Path | None:
    """Return the host's transcript of `run`, or None if it is missing or the user has since resumed the session."""
    with suppress(KitError, OSError):
        path = registry.get_host(run.host).find_transcript(project, run.session_id or "")
        if path and all(turn.speaker != "human" for turn in transcript_reader.read_transcript(path).turns):
            return path
    return None


def delete_expired_runs(project: Project, days: int) -> None:
    """Delete the runs older than `days` with their transcripts, and ledgers and session state one day older."""
    if run_ids := run_store.list_expired_run_ids(project, days):
        retained_session_ids = {run.session_id for run in run_store.iter_recent_runs(project, days)}
        with job_queue.open_job_queue(project) as queue:
            for run_id in run_ids:
                run = run_store.find_run(project, run_id)
                if run and _is_retained_for_review(run, days):
                    continue
                if run and run.reviewed_at:
                    SafeGit(project).delete_ref(run_store.get_discarded_ref(run.id))
                if run and run.session_id not in retained_session_ids:
                    _delete_transcripts(project, queue, run)
                run_store.delete_run(project, run_id)
    _delete_state_before(project, run_store.get_cutoff_time(days + 1))


def _is_retained_for_review(run: Run, days: int) -> bool:
    """Return whether the work of `run` is unreviewed, or was discarded in the last `days`."""
    if run.review == "discarded":
        return clock.parse_epoch_seconds(run.reviewed_at) >= run_store.get_cutoff_time(days).timestamp()
    return run.review == "pending"


def _delete_transcripts(project: Project, queue: job_queue.JobQueue, run: Run) -> None:
    """Delete agent-kit's archive and the host's transcript of `run`."""
    if not run.session_id:
        return
    job = queue.get_job(run.session_id)
    if job and job.scheduled:
        transcript_archive.delete_archive(project, job.session_id)
        queue.expire_job(job.session_id)
    if path := find_unattended_transcript(project, run):
        path.unlink(missing_ok=True)


def _delete_state_before(project: Project, cutoff_time: datetime) -> None:
    for path in project.ledger_directory.glob("*.json"):
        if path.stem < cutoff_time.date().isoformat():
            path.unlink(missing_ok=True)
    for path in project.session_state_directory.glob("*"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < cutoff_time.timestamp():
                path.unlink()
