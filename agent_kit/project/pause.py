"""The two states that stop model calls: a pause, which lasts until `resume`, and a provider's rate limit."""

from datetime import datetime

from agent_kit.project import Project
from agent_kit.util import clock, files

FAILURES_BEFORE_PAUSE = 3
# These reasons are stored in the pause file and compared with its content, so their text must not change.
PAUSED_BY_USER = "you paused it."
PAUSED_BY_FAILURES = f"{FAILURES_BEFORE_PAUSE} runs in a row failed."
SUBSCRIPTION_ALERT_KEY = "subscription-usage"
_DEFAULT_RATE_LIMIT_SECONDS = clock.SECONDS_PER_HOUR
_MAX_RATE_LIMIT_SECONDS = 8 * clock.SECONDS_PER_DAY


def pause_project(project: Project, reason: str) -> None:
    """Refuse all model calls until `resume`. `reason` is shown to the user."""
    files.write_atomic(project.pause_path, reason)


def get_pause_reason(project: Project) -> str | None:
    """Return why the project is paused, or None if it is not."""
    data = files.read_if_exists(project.pause_path)
    if data is None:
        return None
    return data.decode(errors="replace") or "no reason was given."


def set_rate_limit_reset(project: Project, resets_at: float | None) -> float:
    """Suspend automatic calls until `resets_at` (epoch seconds), for at most 8 days; for 1 hour if it is unknown.

    Return the end of the suspension.
    """
    now = clock.now().timestamp()
    if resets_at and resets_at > now:
        reset_time = min(resets_at, now + _MAX_RATE_LIMIT_SECONDS)
    else:
        reset_time = now + _DEFAULT_RATE_LIMIT_SECONDS
    files.write_atomic(project.rate_limit_reset_path, str(reset_time))
    return reset_time


def get_rate_limit_reset(project: Project) -> datetime | None:
    """Return when automatic calls may resume, or None if they are not suspended."""
    reset_time = files.read_json_state(project.rate_limit_reset_path, 0)
    if reset_time <= clock.now().timestamp():
        return None
    return datetime.fromtimestamp(reset_time).astimezone()
