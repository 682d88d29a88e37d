"""Exponential backoff of a job after consecutive runs that change nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.project.config import Config
from agent_kit.project.jobs import Job, get_job_paths, list_scheduled_jobs
from agent_kit.runs import changes, state
from agent_kit.runs.schedule import slots
from agent_kit.runs.schedule.turns import DueJob
from agent_kit.runs.state import IdleBackoff
from agent_kit.util import clock, files, git, hashing

MAX_BACKOFF_SECONDS = 8 * clock.SECONDS_PER_HOUR
_MAX_EXPONENT = 20
_NO_BACKOFF = IdleBackoff(idle_run_count=0, end_time=0, inputs_digest="")
_FILES_OF_EVERY_RUN = frozenset(layout.MEMORY_FILES) - {layout.GOALS_FILE}


def update_backoff(project: Project, due_job: DueJob, *, changed: bool) -> None:
    """Record whether the run of `due_job` changed anything. From the second idle run in a row, the delay doubles."""
    job, schedule, slot = due_job
    idle_run_count = 0 if changed else _read_backoff(project, job).idle_run_count + 1
    backoff = _NO_BACKOFF._replace(idle_run_count=idle_run_count)
    if idle_run_count > 1:
        interval = next(slots.iter_slots_after(schedule, slot), slot) - slot
        delay = min(interval * 2 ** min(idle_run_count - 1, _MAX_EXPONENT), MAX_BACKOFF_SECONDS)
        backoff = IdleBackoff(idle_run_count, slot + delay, _compute_inputs_digest(project))
    _write_backoff(project, job, backoff)


def get_backoff_end(project: Project, job: Job) -> float:
    """Return when the backoff ends, or 0 if there is none. Any change to the project, config or memory ends it."""
    backoff = _read_backoff(project, job)
    remaining_seconds = backoff.end_time - clock.now().timestamp()
    if 0 < remaining_seconds <= MAX_BACKOFF_SECONDS and backoff.inputs_digest == _compute_inputs_digest(project):
        return backoff.end_time
    return 0


@contextmanager
def preserve_backoffs(project: Project, config: Config) -> Iterator[None]:
    """Keep the entries and the handoff that a run writes in this block from ending the backoff of other jobs."""
    jobs = [job for job, _ in list_scheduled_jobs(config) if get_backoff_end(project, job)]
    if not jobs:
        yield
        return
    initial_digest = _compute_inputs_digest(project, excluded_files=_FILES_OF_EVERY_RUN)
    yield
    if _compute_inputs_digest(project, excluded_files=_FILES_OF_EVERY_RUN) == initial_digest:
        inputs_digest = _compute_inputs_digest(project)
        for job in jobs:
            _write_backoff(project, job, _read_backoff(project, job)._replace(inputs_digest=inputs_digest))


def _read_backoff(project: Project, job: Job) -> IdleBackoff:
    return state.read_state(get_job_paths(project, job.name).idle_backoff_path, IdleBackoff) or _NO_BACKOFF


def _write_backoff(project: Project, job: Job, backoff: IdleBackoff) -> None:
    state.write_state(get_job_paths(project, job.name).idle_backoff_path, backoff)


def _compute_inputs_digest(project: Project, excluded_files: frozenset[str] = frozenset()) -> str:
    """Return a digest of everything that could give the agent new work, except the memory files `excluded_files`."""
    try:
        fingerprints = changes.fingerprint_project(project)
    except git.GitError:  # the next run reports the error
        return ""
    paths = [project.config_path]
    if layout.WORKING_MEMORY_FILE not in excluded_files:
        paths.append(project.memory_directory / layout.WORKING_MEMORY_FILE)
    for file_name in excluded_files:
        fingerprints.pop(f"{project.memory_directory.name}/{file_name}", None)
    return hashing.compute_digest((fingerprints, files.get_stat_fingerprint(*paths)))
