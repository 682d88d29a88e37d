"""Notify the user, once each, of alerts, questions and candidates ready for review, through the `notify` command."""

from contextlib import suppress

from agent_kit.learning.ingest.job_queue import open_job_queue
from agent_kit.learning.install import inbox_summary
from agent_kit.memory import working_memory
from agent_kit.project import Project, alerts, config, pause
from agent_kit.util import clock, files, processes
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import escape_control_characters, format_count

_TIMEOUT_SECONDS = 30
_SUPPRESSION_SECONDS = clock.SECONDS_PER_DAY  # a condition that recurs within this time is not sent again
_MAX_STDERR_LENGTH = 200
_FAILURE_ALERT_KEY = "worker-notify"

# Notification keys are stored. Questions and candidates use their ids as keys.
_ALERT_PREFIX = "notice "
_RUN_ALERT_PREFIX = f"{_ALERT_PREFIX}run-"
_PAUSE_PREFIX = "paused "
_FAILED_JOB_KEY = "failed"

# Maps each sent key to `_UNRESOLVED`, or to the time at which its condition last cleared or recurred.
_History = dict[str, float]
_UNRESOLVED = 0


def send_notifications(project: Project) -> None:
    """Run the config's `notify` command with the unsent messages on stdin. If it fails, they are sent again later."""
    command = config.load_config_with_fallback(project).notify
    if not command:
        return
    with files.acquire_file_lock(project.sent_notifications_lock_path):
        stored_history = _read_history(project)
        messages = _collect_messages(project)
        history = _update_history(stored_history, messages)
        unsent_keys = [key for key in messages if key not in history]
        if unsent_keys:
            # Write first: on a full disk this raises, where the same messages would otherwise be sent repeatedly.
            _write_history(project, history)
            unique_messages = list(dict.fromkeys(messages[key] for key in unsent_keys))
            _run_notify_command(project, command, unique_messages)
            history |= dict.fromkeys(unsent_keys, _UNRESOLVED)
        if history != stored_history:
            _write_history(project, history)


def try_send_notifications(project: Project) -> None:
    """Call `send_notifications`, and convert a failure to an alert for `status` and `doctor`."""
    try:
        send_notifications(project)
        alerts.clear_alert(project, _FAILURE_ALERT_KEY)
    except (KitError, OSError) as error:
        alerts.post_alert(project, _FAILURE_ALERT_KEY, str(error))


def reset_failure_notifications(project: Project) -> None:
    """Remove pauses and run failures from the history, so that the next ones are sent immediately."""
    with files.acquire_file_lock(project.sent_notifications_lock_path):
        history = _read_history(project)
        prefixes = (_PAUSE_PREFIX, _RUN_ALERT_PREFIX)
        _write_history(project, {key: time for key, time in history.items() if not key.startswith(prefixes)})


def _read_history(project: Project) -> _History:
    return dict(files.read_json_state(project.sent_notifications_path, {}))


def _write_history(project: Project, history: _History) -> None:
    files.write_atomic(project.sent_notifications_path, files.encode_json(history))


def _collect_messages(project: Project) -> dict[str, str]:
    """Return a one-line message for each current condition, by notification key."""
    messages = {
        _ALERT_PREFIX + alert.key: alert.text
        for alert in alerts.list_alerts(project)
        if alert.key != _FAILURE_ALERT_KEY
    }
    pause_reason = pause.get_pause_reason(project)
    if pause_reason and pause_reason != pause.PAUSED_BY_USER:
        messages[_PAUSE_PREFIX + pause_reason] = f"agent-kit is paused: {pause_reason} Run `agent-kit resume` to go on."
    with suppress(KitError):  # corrupt memory must not suppress the other messages
        for question in working_memory.list_questions(working_memory.load_sections(project)):
            messages[question.id] = f"The agent asks: {question.text}"
        ready_ids = inbox_summary.load_inbox_summary(project).ready_ids
        review_message = f"{format_count(len(ready_ids), 'candidate')} ready for review. Run `agent-kit review`."
        messages |= dict.fromkeys(ready_ids, review_message)
    with suppress(KitError), open_job_queue(project) as queue:
        if failed_jobs := queue.list_jobs_in_state("error"):
            reason = failed_jobs[-1].reason
            messages[_FAILED_JOB_KEY] = f"Learning from a session failed: {reason} Run `agent-kit learn --retry`."
    return messages


def _update_history(history: _History, messages: dict[str, str]) -> _History:
    """Return a copy of `history` that reflects the current `messages` and omits keys whose suppression has expired."""
    now = clock.now().timestamp()
    updated_history: _History = {}
    for key, timestamp in history.items():
        is_current = key in messages
        if timestamp == _UNRESOLVED:
            updated_history[key] = _UNRESOLVED if is_current else now
        elif now - timestamp < _SUPPRESSION_SECONDS:
            updated_history[key] = now if is_current else timestamp

    # A pause after repeated run failures is not sent if the failure already was.
    failure_pause_key = _PAUSE_PREFIX + pause.PAUSED_BY_FAILURES
    was_failure_sent = any(history.get(key) == _UNRESOLVED for key in messages if key.startswith(_RUN_ALERT_PREFIX))
    if failure_pause_key in messages and was_failure_sent:
        updated_history[failure_pause_key] = _UNRESOLVED
    return updated_history


def _run_notify_command(project: Project, command: str, messages: list[str]) -> None:
    text = "\n".join([f"agent-kit in {project.root.name}:", *messages, ""])
    stdin = escape_control_characters(redact(text)).encode()
    result = processes.run_process(["/bin/sh", "-c", command], cwd=project.root, stdin=stdin, timeout=_TIMEOUT_SECONDS)
    if result.timed_out:
        raise KitError(f"The `notify` command in agent-kit.yaml timed out after {_TIMEOUT_SECONDS} s.")
    if result.exit_code:
        stderr_tail = result.stderr.strip()[-_MAX_STDERR_LENGTH:]
        raise KitError(f"The `notify` command in agent-kit.yaml exited {result.exit_code}: {stderr_tail}")
