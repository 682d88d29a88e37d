"""Preparing a job's worktree for a run, and removing the worktrees and branches that are no longer needed."""

from contextlib import suppress

from agent_kit.hosts import environment
from agent_kit.project import Project
from agent_kit.project.config import Config
from agent_kit.project.config_values import parse_duration
from agent_kit.project.jobs import DEFAULT_JOB_NAME, list_jobs
from agent_kit.runs import check, recovery, review, run_store
from agent_kit.runs.isolation import delivery, inherited_files
from agent_kit.runs.isolation.worktree import JobWorktree, list_job_names
from agent_kit.runs.run_store import Run
from agent_kit.util import files, hashing, log
from agent_kit.util.errors import KitError
from agent_kit.util.file_removal import remove_path
from agent_kit.util.processes import run_process

_logger = log.get_logger(__name__)


def prepare_worktree(project: Project, config: Config, job_name: str, *, prefer_pristine: bool = False) -> JobWorktree:
    """Check out the job's unreviewed work, or else the user's HEAD. The caller must hold the run lock.

    The worktree is rebuilt when `run.setup` or its inputs have changed and, with `prefer_pristine`, when an agent
    has used it and left no unreviewed work. Raise KitError if `run.setup` fails.
    """
    worktree = JobWorktree(project, job_name)
    _commit_leftover_changes(worktree)
    worktree.require_branch_not_checked_out()
    with files.acquire_file_lock(project.review_lock_path):
        review.record_manual_reviews(project, job_name)
        base = worktree.branch.select_start()
    setup = config.run.setup
    setup_inputs = [setup, worktree.git.get_tree(base) if setup else None, worktree.list_submodules(base)]
    setup_digest = hashing.compute_digest(setup_inputs)
    can_become_pristine = prefer_pristine and not worktree.is_pristine() and not worktree.branch.has_unreviewed_work()
    if can_become_pristine or worktree.read_setup_digest() != setup_digest:
        # `run.setup` has no sandbox, so it must find only the user's own commit, and no file of the agent's.
        worktree.remove()
        worktree.check_out(base)
        worktree.clone_submodules(base)
        if setup:
            _run_setup(worktree, setup, parse_duration(config.run.timeout))
        worktree.save_state(setup_digest)
    worktree.check_out(worktree.branch.read_tip() or base)
    return worktree


def _commit_leftover_changes(worktree: JobWorktree) -> None:
    """Commit the changes of an earlier run whose commit failed, as on a full disk, before they are overwritten."""
    if start := delivery.read_start(worktree):
        run = run_store.find_run(worktree.project, start.run_id)
        if run is None:
            run = run_store.create_run(outcome="failed", job=worktree.job_name, branch=worktree.branch.name)
            run.id = start.run_id
        delivery.commit_changes(worktree.project, run)


def _run_setup(worktree: JobWorktree, command: str, timeout: float) -> None:
    _logger.info("Running run.setup for job %s", worktree.job_name)
    env = environment.deactivate_virtual_environment(environment.build_host_environment({}))
    process = run_process(
        environment.build_shell_command(command, worktree.directory), cwd=worktree.directory, env=env, timeout=timeout
    )
    if failure := check.describe_failure(process, timeout):
        raise KitError(f"run.setup failed in {worktree.directory}: {command}\n{failure}")


def start_run(project: Project, config: Config, run: Run) -> JobWorktree:
    """Prepare the worktree for `run`, and record the state from which its changes are computed."""
    worktree = prepare_worktree(project, config, run.job)
    worktree.mark_used()
    delivery.record_start(worktree, run, worktree.branch.read_tip() or "")
    run_store.save_run(project, run)
    return worktree


def remove_unused_worktrees(project: Project, config: Config) -> None:
    """Remove the worktree and branch of each job that left the config or was not used for the retention period."""
    configured_names = {DEFAULT_JOB_NAME, *(job.name for job in list_jobs(config))}
    recent_names = {run.job for run in run_store.iter_recent_runs(project, config.retention_days)}
    scheduled_names = {job.name for job in list_jobs(config) if job.schedule}  # `when` uses the worktree
    used_names = scheduled_names | (configured_names & recent_names)
    _remove_worktrees(project, [name for name in list_job_names(project) if name not in used_names])


def remove_all_worktrees(project: Project) -> list[JobWorktree]:
    """Remove every worktree and branch that has no unreviewed work, and return the others."""
    job_names = list_job_names(project)
    with recovery.acquire_run_lock(project) as is_acquired:
        if not is_acquired:  # a run is using one of them
            return [JobWorktree(project, name) for name in job_names]
        return _remove_worktrees(project, job_names)


def _remove_worktrees(project: Project, job_names: list[str]) -> list[JobWorktree]:
    """Remove the worktrees and branches of `job_names`, and return those that are kept for their unreviewed work."""
    kept_worktrees = []
    for job_name in job_names:
        worktree = JobWorktree(project, job_name)
        with files.acquire_file_lock(project.review_lock_path):
            review.record_manual_reviews(project, job_name)
            if worktree.branch.has_unreviewed_work() or delivery.read_start(worktree):
                kept_worktrees.append(worktree)
                continue
            worktree.remove()
            worktree.state_path.unlink()
            with suppress(KitError):  # a branch that the user has checked out is theirs
                worktree.require_branch_not_checked_out()
                worktree.branch.delete()
        inherited_files.remove_inherited_files(worktree.directory)  # each run copies them again
        with suppress(OSError):  # it holds another job's worktree
            worktree.directory.parent.rmdir()
    if not list_job_names(project):
        remove_path(project.private_repository_directory)
    return kept_worktrees
