"""The logic of `agent-kit learn`, which does the background worker's work in the foreground."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.learning.candidates import proposals
from agent_kit.learning.drafting import recurring_prompt
from agent_kit.learning.drafting.drafter import OFFLINE_DRAFTER, Drafter
from agent_kit.learning.drafting.prompt import split_transcript
from agent_kit.learning.drafting.recurring import MIN_SESSION_COUNT, RecurringResult, Trigger, run_recurring_pass
from agent_kit.learning.drafting.turn_selection import needs_model_call
from agent_kit.learning.ingest import ingestion, spool, transcript_archive
from agent_kit.learning.ingest.job_queue import Job, JobQueue, JobState, open_job_queue
from agent_kit.project import Project, config
from agent_kit.project.paths import OPT_IN_FILE_NAME
from agent_kit.services import worker_stages
from agent_kit.services.worker_stages import acquire_stage_lock, acquire_worker_lock
from agent_kit.util import clock, files, log
from agent_kit.util.errors import KitError

_logger = log.get_logger(__name__)

_POLL_INTERVAL_SECONDS = 0.2
_UNFINISHED_STATES: tuple[JobState, ...] = ("waiting", "running", "error")

Progress = Callable[[str, Sequence[Any]], Iterable[Any]]  # iterates over a sequence while it shows a labelled bar


class LearnResult(NamedTuple):
    """The final states of the selected jobs, and the outcome of the cross-session pass if it was due."""

    jobs: list[Job]
    recurring: RecurringResult | None


def expand_transcript_paths(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` with each directory replaced by the transcripts directly in it."""
    return [*(_list_transcripts(path) if path.is_dir() else [path]) for path in paths]


def _list_transcripts(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.iterdir() if path.name.endswith((".jsonl", ".jsonl.zst")))
    if not paths:
        raise KitError(
            f"{directory} contains no .jsonl or .jsonl.zst file, and subdirectories are not searched. "
            "To import this project's sessions, run `agent-kit learn --history`."
        )
    return paths


def plan_history_import(project: Project, drafter: str | None, *, recurring_only: bool) -> tuple[list[Path], int]:
    """Return the project's unread transcripts, and the maximum number of model calls needed to draft from them."""
    _require_opt_in(project)
    with open_job_queue(project) as queue:
        paths = list(ingestion.find_unread_transcripts(project, queue, modified_after=0))
        session_count = len(paths) + len(queue.list_jobs())
    if _is_offline(project, drafter):
        return paths, 0
    call_count = 0
    if (paths or recurring_only) and session_count >= MIN_SESSION_COUNT:
        call_count = recurring_prompt.get_max_part_count(session_count)
    if not recurring_only:
        call_count += sum(map(_count_session_calls, paths))
    return paths, call_count


def _is_offline(project: Project, drafter: str | None) -> bool:
    return (drafter or config.load_config(project).learning.drafter) == OFFLINE_DRAFTER


def _count_session_calls(path: Path) -> int:
    with suppress(KitError, OSError):
        turns = list(map(transcript_archive.truncate_tool_turn, read_transcript(path).turns))
        if needs_model_call(turns, scheduled=False):
            return sum(1 for _ in split_transcript(turns))
    return 0


def learn_from_sessions(
    project: Project,
    paths: Sequence[Path] | None = None,
    *,
    drafter: str | None = None,
    retry: bool = False,
    wait: bool = False,
    trigger: Trigger = "learn",
    progress: Progress = lambda label, values: values,
) -> LearnResult:
    """Archive and draft the selected sessions, after the cross-session pass if `trigger` makes it due.

    With `wait`, select the next job. With `paths`, select those transcripts. Otherwise select every unfinished job.
    With `retry`, failed jobs are requeued first, and are selected in addition to `paths`.
    With the trigger `request`, only the cross-session pass drafts, and the jobs keep waiting.
    """
    _require_opt_in(project)
    if trigger == "request" and _is_offline(project, drafter):
        raise KitError("The cross-session pass needs a model. Add `--drafter claude` or `--drafter codex`.")
    _logger.info("Learn started: %d transcript paths, retry=%s, wait=%s", len(paths or ()), retry, wait)
    with open_job_queue(project) as queue:
        with acquire_worker_lock(project), acquire_stage_lock(project, "intake"):
            initial_jobs = queue.list_jobs_in_state(*_UNFINISHED_STATES)
            if retry:
                ingestion.retry_failed_jobs(project, queue)
            worker_stages.ingest_ended_sessions(project, queue)
            proposals.collect_queued_requests(project)
            jobs = initial_jobs + queue.list_jobs_in_state(*_UNFINISHED_STATES)
        if wait:
            jobs = [_wait_for_job(project, queue)]
        with acquire_worker_lock(project):
            if paths is not None and not wait:
                jobs = [ingestion.ingest_transcript(project, queue, path) for path in progress("Archiving", paths)]
                if retry:
                    jobs += [job for job in initial_jobs if job.state == "error"]
            jobs_by_session = {job.session_id: job for job in jobs}
            recurring = _process_sessions(
                project, queue, list(jobs_by_session), drafter, None if wait else trigger, progress
            )
        _logger.info("Learn finished: queue %s", queue.count_jobs_by_state())
        # A subagent's transcript has a job that is reported but never saved.
        final_jobs = [queue.get_job(session_id) or job for session_id, job in jobs_by_session.items()]
        return LearnResult(final_jobs, recurring)


def _require_opt_in(project: Project) -> None:
    config.load_config(project)  # reports an invalid config before any work starts
    if config.get_opt_in_time(project) is None:
        raise KitError(
            f"Learning is off here: there is no {OPT_IN_FILE_NAME}. Run `agent-kit init --learning` to opt in."
        )


def _wait_for_job(project: Project, queue: JobQueue) -> Job:
    """Block until there is a job, and return it. A hook's worker may already have started or finished it."""
    start_time = clock.now().timestamp()
    previous_fingerprint = ""
    while True:
        if spool.list_spooled_payloads(project):
            with acquire_worker_lock(project), acquire_stage_lock(project, "intake"):
                worker_stages.ingest_ended_sessions(project, queue)
        fingerprint = files.get_stat_fingerprint(project.queue_path)
        if fingerprint != previous_fingerprint:
            previous_fingerprint = fingerprint
            for job in queue.list_jobs():
                is_new = job.queued_at >= start_time and (job.last_archived_turn_id or job.reason)
                if is_new or job.state in ("waiting", "running"):
                    return job
        time.sleep(_POLL_INTERVAL_SECONDS)


def _process_sessions(
    project: Project,
    queue: JobQueue,
    session_ids: list[str],
    drafter_name: str | None,
    trigger: Trigger | None,
    progress: Progress,
) -> RecurringResult | None:
    """Run the worker's steps that follow archiving, and draft from `session_ids`."""
    ingestion.write_pending_handoffs(project, queue)
    synced_commit = worker_stages.run_sync_step(project)
    with acquire_stage_lock(project, "draft"):
        drafter = Drafter(project, queue, drafter_name)
        drafter.recover_killed_jobs()
        recurring = run_recurring_pass(project, queue, drafter, trigger) if trigger else None
        if trigger != "request":
            drafter.draft_sessions(progress("Drafting", session_ids))
    worker_stages.run_final_steps(project, synced_commit)
    return recurring
