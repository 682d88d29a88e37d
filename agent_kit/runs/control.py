"""Finding and stopping the run in progress from another process.

A stop request is a file that the run polls, so no signal is sent to a process ID that may have been reused.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.runs import run_store, state
from agent_kit.runs.run_store import Run
from agent_kit.util import files, processes
from agent_kit.util.errors import KitError

STOPPED_MESSAGE = "Stopped by `agent-kit runs stop`."
POLL_INTERVAL_SECONDS = 0.2
_STOP_TIMEOUT_SECONDS = 90


@contextmanager
def accept_stop_requests(project: Project) -> Iterator[None]:
    """Mark a run as in progress, and let a stop request end any program that it starts in this block."""
    project.stop_request_path.unlink(missing_ok=True)
    with files.acquire_file_lock(project.progress_lock_path), processes.stop_when(project.stop_request_path.exists):
        yield


def is_stop_requested(project: Project) -> bool:
    """Return whether `runs stop` was called for the run in progress."""
    return project.stop_request_path.exists()


def find_active_run(project: Project) -> Run | None:
    """Return the record of the run in progress. A killed run is not in progress."""
    active_run = state.read_state(project.active_run_path, state.ActiveRun)
    if active_run is None or not files.is_locked(project.progress_lock_path):
        return None
    return run_store.find_run(project, active_run.run_id)


def stop_run(project: Project) -> Run | None:
    """Stop the run in progress, wait until it has ended, and return its record. Return None if there is no run."""
    require_user("stop a run")
    if not files.is_locked(project.progress_lock_path):
        return None
    active_run = find_active_run(project)  # None while `when` is evaluated
    project.stop_request_path.touch(files.PRIVATE_FILE_MODE)
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    # The next run deletes the request.
    while files.is_locked(project.progress_lock_path) and is_stop_requested(project):
        if time.monotonic() > deadline:
            raise KitError(f"The run has not ended after {_STOP_TIMEOUT_SECONDS} s. See `agent-kit logs`.")
        time.sleep(POLL_INTERVAL_SECONDS)
    if active_run:
        return run_store.find_run(project, active_run.id)
    return next(run_store.iter_recent_runs(project), None)
