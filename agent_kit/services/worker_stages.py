"""The stages and steps that the background worker and `learn` share.

There are three stages: intake, sync and draft. Each has its own lock, so a handoff waits for neither the network nor
a model.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal

from agent_kit import search
from agent_kit.learning.ingest import ingestion
from agent_kit.learning.ingest.job_queue import JobQueue
from agent_kit.learning.install import inbox_summary
from agent_kit.project import Project, alerts, config
from agent_kit.project.user_scope import find_user_scope
from agent_kit.services import briefing_marks, notifications
from agent_kit.sync import remote
from agent_kit.sync.repository import MemoryRepository
from agent_kit.util import files, log
from agent_kit.util.errors import describe_exception

_logger = log.get_logger(__name__)

Stage = Literal["intake", "sync", "draft"]


class StageAlreadyQueuedError(Exception):
    """Another worker is already waiting for the stage, and will execute it and the later stages."""


@contextmanager
def acquire_worker_lock(project: Project) -> Iterator[None]:
    """Hold the shared lock that shows other processes that a worker is active. It does not exclude other workers."""
    with project.worker_lock_path.open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        yield


@contextmanager
def acquire_stage_lock(project: Project, stage: Stage, *, coalesce: bool = False) -> Iterator[None]:
    """Hold the exclusive lock of `stage`.

    With `coalesce`, raise StageAlreadyQueuedError instead of waiting behind another waiter. However many hooks fire,
    a stage then has one active worker and at most one waiting.
    """
    with ExitStack() as stage_lock:
        with ExitStack() as waiter_lock:
            if coalesce:
                waiter_path = project.get_stage_waiter_lock_path(stage)
                if waiter_lock.enter_context(files.acquire_file_lock(waiter_path, wait=False)) is None:
                    raise StageAlreadyQueuedError
            stage_lock.enter_context(files.acquire_file_lock(project.get_stage_lock_path(stage)))
        yield


@contextmanager
def isolate_step(project: Project, step_name: str) -> Iterator[None]:
    """Convert an exception in the block to an alert, so that `status` shows it and the next step still runs."""
    alert_key = f"worker-{step_name}"
    _logger.debug("Step %s started", step_name)
    try:
        yield
    except Exception as error:
        log.log_failure(_logger, f"Step {step_name}", error)
        alerts.post_alert(project, alert_key, f"Background work failed ({step_name}). {describe_exception(error)}")
    else:
        alerts.clear_alert(project, alert_key)


def ingest_ended_sessions(project: Project, queue: JobQueue) -> None:
    """Archive and hand off the spooled sessions, and then those that no hook reported."""
    config.require_untracked_config(project)
    opt_in_time = config.get_opt_in_time(project)
    ingestion.drain_spool(project, queue, is_opted_in=opt_in_time is not None)
    if opt_in_time is not None:
        ingestion.write_pending_handoffs(project, queue)  # the scan can be slow, and the next session needs these
        ingestion.scan_transcripts(project, queue, opt_in_time)
        ingestion.write_pending_handoffs(project, queue)


def run_sync_step(project: Project) -> str:
    """Sync memory, and return its last commit from before the sync. A later commit may not have been pushed."""
    synced_commit = MemoryRepository(project).get_last_commit()
    with isolate_step(project, "sync"), suppress(remote.SyncError):
        remote.sync_memory(project)
    with isolate_step(project, "global-sync"):  # its own alerts are not shown, so a SyncError becomes the project's
        if user_scope := find_user_scope():
            remote.sync_memory(user_scope)
    return synced_commit


def run_final_steps(project: Project, synced_commit: str) -> None:
    """Sync again if memory has changed since `synced_commit`, refresh the caches, and send notifications."""
    if MemoryRepository(project).get_last_commit() != synced_commit:
        run_sync_step(project)
    with isolate_step(project, "index"):
        inbox_summary.load_inbox_summary(project)
        search.update_index(project)
        briefing_marks.load_marked_texts(project)
    with isolate_step(project, "notify"):
        notifications.send_notifications(project)
