"""The process that commits after a write, as `python -m agent_kit.services.committer STATE_DIRECTORY`.

Its stdin holds the waiter lock of the commit stage, so that a burst of writes starts only one such process.
"""

import gc
import os
import sys
import time
from pathlib import Path

from agent_kit.project import Project, load_project
from agent_kit.sync import transaction
from agent_kit.util import files
lazy from agent_kit import search
lazy from agent_kit.memory import briefing_cache
lazy from agent_kit.project import alerts, log_handler
lazy from agent_kit.services import session_start
lazy from agent_kit.sync import commit, pending
lazy from agent_kit.util import log
lazy from agent_kit.util.errors import describe_exception

_IDLE_SECONDS = 0.25  # without a write, after which a burst has ended
_MAX_DELAY_SECONDS = 5


def _wait_for_end_of_burst(project: Project) -> None:
    deadline = time.monotonic() + _MAX_DELAY_SECONDS
    previous_fingerprints = None
    while time.monotonic() < deadline:
        fingerprints = pending.get_file_fingerprints(project)
        if fingerprints == previous_fingerprints:
            return
        previous_fingerprints = fingerprints
        time.sleep(_IDLE_SECONDS)


def run_committer(project: Project) -> None:
    """Commit the pending writes, and refresh the caches that hooks read."""
    _wait_for_end_of_burst(project)
    if not project.memory_git_directory.exists() or not project.memory_directory.exists():
        return  # A lock would recreate the deleted directory. `init` commits the journal.
    with files.acquire_file_lock(project.get_stage_lock_path(transaction.COMMIT_STAGE)):
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())  # from here on, a write starts a new committer
        transaction.repair_files(project, wait=True)
        briefing_cache.refresh_briefing_cache(project)
        search.try_update_index(project)
        session_start.refresh_rendered_starts(project)


def main() -> None:
    """Run the committer for the state directory in `sys.argv[1]`."""
    gc.disable()  # in so short a process, collecting only costs time
    project = load_project(Path(sys.argv[1]))
    try:
        run_committer(project)
    except Exception as error:
        log_handler.enable_logging(project.state_directory)
        log.log_failure(log.get_logger("agent_kit.services.committer"), "Commit", error)
        text = f"Memory is saved, but its background commit failed: {describe_exception(error)}. Run `agent-kit sync`."
        alerts.post_alert(project, commit.COMMIT_FAILURE_ALERT, text)
        sys.exit(1)


if __name__ == "__main__":
    main()
    os._exit(0)  # skips unloading the modules
