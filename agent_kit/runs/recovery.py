"""The run lock, and recovery of a run whose process was killed.

The run lock is only ever acquired under the recovery lock. A process that starts a run therefore waits for a recovery
in progress, instead of mistaking it for another run.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from agent_kit.project import Project, budget, pause
from agent_kit.project.unattended import is_unattended_run
from agent_kit.util import clock, files, log
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts import registry
lazy from agent_kit.runs import outcome, run_store, state
lazy from agent_kit.runs.isolation.worktree import JobWorktree
lazy from agent_kit.services import worker

_logger = log.get_logger(__name__)


@contextmanager
def acquire_run_lock(project: Project) -> Iterator[bool]:
    """Hold the run lock, after finalizing a killed run. Yield False without waiting if another run holds it."""
    with ExitStack() as stack:
        with files.acquire_file_lock(project.recovery_lock_path):
            lock_fd = stack.enter_context(files.acquire_file_lock(project.run_lock_path, wait=False))
            if lock_fd is not None:
                _finalize_killed_run(project)
        yield lock_fd is not None


def recover_killed_run(project: Project) -> None:
    """Finalize a killed run and ingest its session. Do nothing if there is none, or if a run is in progress."""
    if not project.active_run_path.exists() or is_unattended_run():
        return
    with (
        files.acquire_file_lock(project.recovery_lock_path),
        files.acquire_file_lock(project.run_lock_path, wait=False) as lock_fd,
    ):
        if lock_fd is None:
            return
        run_branch = _finalize_killed_run(project)
    worker.run_worker(project, draft=False, run_branch=run_branch or "")


def _finalize_killed_run(project: Project) -> str | None:
    """Complete the commit, record and usage of the active run, if any, and return its branch. Hold the run lock."""
    active_run = state.read_state(project.active_run_path, state.ActiveRun)
    if active_run is None:
        return None
    reservation = active_run.reservation
    with files.acquire_file_lock(project.host_lock_path):  # waits until the supervisor has stopped the host
        end_time = project.host_lock_path.stat().st_mtime
    run = run_store.find_run(project, active_run.run_id)
    if run is None:
        run = run_store.create_run(cost_usd=reservation.usd, tokens=reservation.tokens)
    if run.outcome == "running":
        _logger.warning("Recovering run %s, whose process was killed", run.id)
        run.outcome = "failed"
        run.text = "agent-kit was killed during this run."
        run.seconds = round(max(0, end_time - clock.parse_epoch_seconds(run.started)), 1)
    if run.host:
        try:
            registry.get_host(run.host).recover_session(project, JobWorktree(project, run.job).directory)
        except (KitError, OSError) as error:
            pause.pause_project(project, f"memory could not be checked after {run.id} ({error}). Review it.")
    outcome.save_final_record(project, run)
    with suppress(budget.CallRefusedError):  # a corrupt ledger refuses the next run
        budget.record_usage(project, reservation, run.cost_usd, run.tokens)
    outcome.close_run(project, run)
    return run.branch
