"""The background worker that hooks start, as `python -m agent_kit.services.worker STATE_DIRECTORY`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from agent_kit.learning.candidates import proposals
from agent_kit.learning.ingest import spool
from agent_kit.learning.ingest.job_queue import open_job_queue
from agent_kit.project import Project, alerts, config, load_project, log_handler, session_state
from agent_kit.project.user_scope import find_user_scope
from agent_kit.services import abandoned_wraps, session_start, start_cache, worker_stages
from agent_kit.services.worker_stages import acquire_stage_lock, acquire_worker_lock, isolate_step
from agent_kit.sync import pending
from agent_kit.util import files, log
from agent_kit.util.fingerprints import InputState
lazy from agent_kit.learning.drafting import recurring
lazy from agent_kit.learning.drafting.drafter import Drafter

_logger = log.get_logger("agent_kit.services.worker")  # __name__ is "__main__" in the worker process

_RETRIED_ALERT_PREFIXES = ("worker-", "commit")  # the failures of steps that each worker tries again


def run_worker(project: Project, *, draft: bool = True, background: bool = False, run_branch: str = "") -> None:
    """Archive and hand off ended sessions, sync, draft candidates if `draft`, and notify the user.

    With `background`, return early if another worker is already queued to do the remaining work. `run_branch` is
    the branch of the run that has just ended.
    """
    with acquire_worker_lock(project), suppress(worker_stages.StageAlreadyQueuedError):
        with acquire_stage_lock(project, "intake", coalesce=background):
            _run_intake_stage(project, run_ended=not background, run_branch=run_branch)
        # Sync precedes drafting, so that the drafter knows the other machines' candidates.
        with acquire_stage_lock(project, "sync", coalesce=background):
            synced_commit = worker_stages.run_sync_step(project)
        if draft and config.get_opt_in_time(project) is not None:
            with acquire_stage_lock(project, "draft", coalesce=background):
                _run_draft_stage(project)
        worker_stages.run_final_steps(project, synced_commit)
        if background:  # only then is the environment that of the hooks
            with isolate_step(project, "start-cache"):
                session_start.refresh_rendered_starts(project)
                _record_idle_state(project)


def _has_unfinished_work(project: Project) -> bool:
    """Return whether a later worker may have something to do even if no file changes."""
    if any(memory and memory.remote_url for memory in (project, find_user_scope())):
        return True
    if any(alert.key.startswith(_RETRIED_ALERT_PREFIXES) for alert in alerts.list_alerts(project)):
        return True
    if spool.list_spooled_payloads(project) or pending.list_batches(project):
        return True
    if any(map(Path.is_file, abandoned_wraps.list_input_paths(project))):
        return True
    if config.get_opt_in_time(project) is None:
        return False
    unscanned_sessions = session_state.list_recent_sessions(project, files.read_json_state(project.last_scan_path, 0))
    with open_job_queue(project) as queue:
        has_open_jobs = bool(queue.list_jobs_in_state("waiting", "running"))
    return has_open_jobs or not all(has_ended for _, has_ended in unscanned_sessions.values())


def _record_idle_state(project: Project) -> None:
    """Record whether the start hook needs a worker, as long as nothing that the worker reads changes."""
    input_paths = [*session_start.iter_project_inputs(project), project.opt_in_path]
    input_paths += [project.spool_directory, project.pending_directory, project.proposals_directory]
    input_paths += [project.sandbox_pending_directory, project.search_index_path]
    if config.get_opt_in_time(project) is not None:
        input_paths += [project.session_state_directory, project.queue_path]
    input_state = InputState(input_paths)
    key = start_cache.get_environment_key(project.state_directory)
    data = input_state.encode_value(key, not _has_unfinished_work(project))
    files.write_atomic(Path(start_cache.get_idle_path(project.state_directory)), data, durable=False)


def _run_intake_stage(project: Project, *, run_ended: bool, run_branch: str) -> None:
    with isolate_step(project, "wrap"):
        abandoned_wraps.save_abandoned_inputs(project, run_ended=run_ended, run_branch=run_branch)
    with isolate_step(project, "learning"), open_job_queue(project) as queue:
        worker_stages.ingest_ended_sessions(project, queue)
    with isolate_step(project, "proposals"):
        proposals.collect_queued_requests(project)


def _run_draft_stage(project: Project) -> None:
    with isolate_step(project, "drafting"), open_job_queue(project) as queue:
        drafter = Drafter(project, queue)
        drafter.recover_killed_jobs()
        if drafter.can_draft_automatically():
            recurring.run_recurring_pass(project, queue, drafter, "worker")
            drafter.draft_sessions(drafter.list_due_sessions())


def main() -> None:
    """Run the worker for the state directory in `sys.argv[1]`."""
    state_directory = Path(sys.argv[1])
    log_handler.enable_logging(state_directory)
    _logger.info("Worker started")
    try:
        run_worker(load_project(state_directory), background=True)
    except Exception as error:
        log.log_failure(_logger, "Worker", error)
        sys.exit(1)
    _logger.info("Worker finished")


if __name__ == "__main__":
    main()
    os._exit(0)  # skips unloading the modules
