"""Detection of an active user session, during which scheduled runs are skipped."""

from pathlib import Path

from agent_kit.hosts import registry
from agent_kit.project import Project, session_state
from agent_kit.runs import run_store
from agent_kit.util import clock

IDLE_TIMEOUT_SECONDS = 900  # an open session without activity for this long is not active
_FLUSH_DELAY_SECONDS = 10  # a host may write to a transcript this long after the session's end
_RUN_HISTORY_DAYS = 2


def is_user_active(project: Project) -> bool:
    """Return whether a user session in `project` is open and had activity within the idle timeout."""
    since = clock.now().timestamp() - IDLE_TIMEOUT_SECONDS
    end_times = _get_run_end_times(project)
    for session_id, (last_activity, has_ended) in session_state.list_recent_sessions(project, since).items():
        if not has_ended:
            return True
        end_times[session_id] = last_activity
    # Hooks may be missing or untrusted, and a long turn triggers none, so check the transcripts too.
    for host in registry.list_hosts(project):
        if any(_is_transcript_active(path, end_times) for path in host.list_transcripts(project, since)):
            return True
    return False


def _get_run_end_times(project: Project) -> dict[str, float]:
    """Map the session ID of each recent run to the run's end time."""
    return {
        run.session_id: clock.parse_epoch_seconds(run.started) + run.seconds
        for run in run_store.iter_recent_runs(project, _RUN_HISTORY_DAYS)
        if run.session_id
    }


def _is_transcript_active(path: Path, end_times: dict[str, float]) -> bool:
    """Return whether `path` was modified after the end of its session, or its session has no known end."""
    modified_at = path.stat().st_mtime
    return all(
        modified_at > end_time + _FLUSH_DELAY_SECONDS
        for session_id, end_time in end_times.items()
        if path.stem.endswith(session_id)
    )
