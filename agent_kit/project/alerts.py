"""Alerts: problems that background work reports, for `status` and the briefing to show. Each is one file."""

from contextlib import suppress
from pathlib import Path

from agent_kit.project import Project
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.util import clock, files
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.util.redact import redact

REVERTED_FILES_KEY = "put-back"


class Alert(NamedTuple):
    """One alert. `key` identifies its cause, and is its file name."""

    key: str
    time: str
    text: str
    expiry_time: float | None  # epoch seconds


def post_alert(project: Project, key: str, text: str, *, expiry_days: float | None = None) -> bool:
    """Store the redacted `text` under `key` until it is cleared or expires. Return whether `key` is new."""
    path = project.alerts_directory / key
    is_new = not path.exists()
    expiry_time = clock.now().timestamp() + expiry_days * clock.SECONDS_PER_DAY if expiry_days else None
    data = files.encode_json([clock.format_iso_timestamp(), redact(text), expiry_time])
    with suppress(OSError):  # a full disk must not mask the failure that is being reported
        files.write_atomic(path, data, durable=False)
    return is_new


def clear_alert(project: Project, key: str) -> None:
    """Delete the alert `key`, if it exists."""
    with suppress(OSError):
        (project.alerts_directory / key).unlink()


def set_or_clear_alert(project: Project, key: str, text: str | None) -> None:
    """Post `text` under `key`, or clear `key` if `text` is empty."""
    if text:
        post_alert(project, key, text)
    else:
        clear_alert(project, key)


def _is_about_replaced_config(project: Project, path: Path, text: str) -> bool:
    """Return whether the alert in `path` cites the config and predates its last edit. A remaining error is reposted."""
    if CONFIG_FILE_NAME not in text or path.name == REVERTED_FILES_KEY:  # that alert reports an event, not a condition
        return False
    try:
        return project.config_path.stat().st_ctime_ns > path.stat().st_mtime_ns
    except OSError:
        return False


def list_alerts(project: Project) -> list[Alert]:
    """Return the current alerts, newest first, and delete the obsolete ones."""
    alerts = []
    for path in project.alerts_directory.glob("[!.]*"):
        match files.read_json_state(path):
            case [str(time), str(text), int() | float() | None as expiry_time]:
                is_expired = expiry_time and expiry_time < clock.now().timestamp()
                if is_expired or _is_about_replaced_config(project, path, text):
                    clear_alert(project, path.name)
                else:
                    alerts.append(Alert(path.name, time, text, expiry_time))
    return sorted(alerts, key=lambda alert: clock.parse_epoch_seconds(alert.time), reverse=True)
