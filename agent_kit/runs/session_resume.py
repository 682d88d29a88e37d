"""Selecting the session that a run with `session: continue` resumes."""

from agent_kit.project import Project
from agent_kit.project.config import Config
from agent_kit.runs import retention, run_store
from agent_kit.runs.run_store import Run
from agent_kit.util import clock

# A provider rejects a session that other credentials created, with either outcome and possibly before it has an ID.
_OUTCOMES_THAT_END_A_SESSION = ("failed", "auth")


def find_session_to_resume(project: Project, config: Config, run: Run) -> str | None:
    """Return the ID of the last session of the job of `run`, if `run.session` is `continue` and it is still usable.

    A session is not resumed after a failure, after the user resumed it, or after half of the retention period.
    """
    if config.run.session != "continue":
        return None
    runs = [
        other_run
        for other_run in run_store.iter_recent_runs(project)
        if (other_run.job, other_run.host, other_run.branch) == (run.job, run.host, run.branch)
        and (other_run.session_id or other_run.outcome in _OUTCOMES_THAT_END_A_SESSION)
    ]
    if not runs:
        return None
    last_run = runs[0]
    if last_run.outcome in _OUTCOMES_THAT_END_A_SESSION or not retention.find_unattended_transcript(project, last_run):
        return None
    start_time = min(clock.parse_epoch_seconds(item.started) for item in runs if item.session_id == last_run.session_id)
    max_age = config.retention_days * clock.SECONDS_PER_DAY / 2
    return last_run.session_id if clock.now().timestamp() - start_time < max_age else None
