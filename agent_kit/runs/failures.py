"""Each job's alerts and count of consecutive failures, and the pause that follows too many."""

import shutil

from agent_kit.project import Project, alerts, pause
from agent_kit.project.config import Config, load_config_with_fallback
from agent_kit.project.jobs import DEFAULT_JOB_NAME, get_job_paths, list_jobs, list_scheduled_jobs
from agent_kit.runs import alert_keys, state
from agent_kit.runs.run_store import Run
from agent_kit.util.text import truncate_line

_MAX_ALERT_TEXT_LENGTH = 200


def record_outcome(project: Project, run: Run) -> None:
    """Update the alerts and the failure count of the job of `run`. A scheduled run at the limit pauses the job."""
    _update_alerts(project, run)
    if run.outcome == "rate_limited":
        return
    if not _is_failure(run):
        reset_failure_count(project, run.job)
        return
    paths = get_job_paths(project, run.job)
    failure_count = (state.read_state(paths.failure_count_path, int) or 0) + 1
    state.write_state(paths.failure_count_path, failure_count)
    if failure_count >= pause.FAILURES_BEFORE_PAUSE and run.scheduled:
        _pause_job(project, run.job)


def is_job_paused(project: Project, job_name: str) -> bool:
    """Return whether repeated failures paused the job."""
    return get_job_paths(project, job_name).pause_path.exists()


def reset_jobs(project: Project) -> None:
    """Clear the failure count, the pause, the backoff and the alerts of every job."""
    for job_name in (DEFAULT_JOB_NAME, *_list_stored_job_names(project)):
        _reset_job(project, job_name)


def delete_removed_jobs(project: Project, config: Config) -> None:
    """Delete the state and the alerts of the named jobs that are not in `config`."""
    for job_name in set(_list_stored_job_names(project)) - {job.name for job in list_jobs(config)}:
        _reset_job(project, job_name)
        shutil.rmtree(project.job_state_directory / job_name, ignore_errors=True)


def _list_stored_job_names(project: Project) -> list[str]:
    return [path.name for path in project.job_state_directory.glob("*/")]


def _reset_job(project: Project, job_name: str) -> None:
    reset_failure_count(project, job_name)
    get_job_paths(project, job_name).idle_backoff_path.unlink(missing_ok=True)
    for key in alert_keys.BY_OUTCOME.values():
        alerts.clear_alert(project, _get_alert_key(key, job_name))


def reset_failure_count(project: Project, job_name: str) -> None:
    """Set the job's failure count to 0, and end its pause."""
    paths = get_job_paths(project, job_name)
    state.write_state(paths.failure_count_path, 0, durable=False)
    paths.pause_path.unlink(missing_ok=True)
    alerts.clear_alert(project, _get_alert_key(alert_keys.JOB_PAUSED, job_name))


def _pause_job(project: Project, job_name: str) -> None:
    """Pause the job, or the project if no other scheduled job is left."""
    scheduled_names = {job.name for job, _ in list_scheduled_jobs(load_config_with_fallback(project))}
    if all(is_job_paused(project, name) for name in scheduled_names - {job_name}):
        if not pause.get_pause_reason(project):
            pause.pause_project(project, pause.PAUSED_BY_FAILURES)
        return
    get_job_paths(project, job_name).pause_path.touch()
    text = f"Job {job_name} is paused: {pause.PAUSED_BY_FAILURES} Fix the cause, then run `agent-kit resume`."
    alerts.post_alert(project, _get_alert_key(alert_keys.JOB_PAUSED, job_name), text)


def _is_failure(run: Run) -> bool:
    return run.outcome in ("failed", "auth") or (run.outcome == "timeout" and not run.changed)


def _get_alert_key(key: str, job_name: str) -> str:
    return key if job_name == DEFAULT_JOB_NAME else f"{key}.{job_name}"


def _update_alerts(project: Project, run: Run) -> None:
    """Post the alert for the outcome of `run`, if it has one, and clear those of the job's other outcomes."""
    summary = truncate_line(run.text, _MAX_ALERT_TEXT_LENGTH)
    subject = "The last run" if run.job == DEFAULT_JOB_NAME else f"The last run of job {run.job}"
    text = f"{subject} ended as {run.outcome}: {summary} See `agent-kit show {run.id}`."
    if run.scheduled and _is_failure(run):
        text += f" The schedule pauses once {pause.PAUSED_BY_FAILURES}"
    for outcome, key in alert_keys.BY_OUTCOME.items():
        alerts.set_or_clear_alert(project, _get_alert_key(key, run.job), text if outcome == run.outcome else None)
    if run.scheduled:
        alerts.clear_alert(project, alert_keys.SERVICE_LOGIN)
