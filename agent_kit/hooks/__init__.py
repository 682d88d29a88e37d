"""The entry point that the hosts run as `agent-kit-hook start|prompt|tool|end HOST`.

It always exits with code 0 and reports a failure as an alert. All imports but the built-in ones are lazy, for start-up.
"""

import gc
import os
import sys
lazy import subprocess
lazy from pathlib import Path

lazy from agent_kit.hooks.hook_io import parse_payload, write_private_file
lazy from agent_kit.hooks.rendered_start import try_rendered_start
lazy from agent_kit.hooks.session_context import handle_context_event
lazy from agent_kit.hooks.shell_check import check_shell_command
lazy from agent_kit.hosts.registry import get_host
lazy from agent_kit.project import load_project
lazy from agent_kit.project.alerts import post_alert
lazy from agent_kit.project.log_handler import enable_logging
lazy from agent_kit.services.start_cache import is_worker_idle
lazy from agent_kit.util.log import get_logger, log_failure

_MAX_PAYLOAD_BYTES = 20_000_000
_ALERT_EXPIRY_DAYS = 3
_WORKER_NICENESS = 10
_STANDARD_FDS = (0, 1, 2)
_INHERITED_FD_LIMIT = 256


def _run_worker(state_directory: str) -> None:
    """Run the worker, and log what it cannot log itself: its stderr, an import error, or death by a signal."""
    command = [sys.executable, "-EP", "-Xutf8", "-Xfaulthandler", "-m", "agent_kit.services.worker", state_directory]
    process = subprocess.run(command, stderr=subprocess.PIPE, errors="replace", check=False)
    if process.returncode or process.stderr:
        enable_logging(Path(state_directory))
        logger = get_logger(__name__)
        write_record = logger.error if process.returncode else logger.warning
        write_record("Worker exited with code %d\n%s", process.returncode, process.stderr)


def _close_inherited_files() -> None:
    """Redirect stdin, stdout and stderr to the null device, and close all other file descriptors."""
    null_fd = os.open(os.devnull, os.O_RDWR)
    for fd in _STANDARD_FDS:
        os.dup2(null_fd, fd)
    os.closerange(len(_STANDARD_FDS), _INHERITED_FD_LIMIT)


def start_worker(state_directory: str) -> None:
    """Start the worker with a double fork, so that the host can neither wait for it nor kill it."""
    if os.fork():
        return
    try:
        os.setsid()
        if not os.fork():
            _close_inherited_files()
            os.chdir("/")
            os.nice(_WORKER_NICENESS)
            _run_worker(state_directory)
    finally:
        os._exit(0)


def _spool_payload(state_directory: str, host_name: str, payload: bytes) -> None:
    """Write `payload` atomically to `Project.spool_directory`. The worker parses it, and drops another project's."""
    write_private_file(f"{state_directory}/spool", f"{os.urandom(8).hex()}.{host_name}", payload)


def _add_context(state_directory: str, event: str, host_name: str, data: bytes) -> bool:
    """Handle a `start` or `prompt` event. Return False if the session is in another project."""
    host = get_host(host_name)
    payload = parse_payload(data)
    launch_directory = host.get_launch_directory() or str(payload.get("cwd") or os.getcwd())
    if event == "start" and try_rendered_start(state_directory, host, launch_directory, payload):
        return True
    return handle_context_event(state_directory, event, host, launch_directory, payload)


def _handle_event(state_directory: str, event: str, host_name: str) -> None:
    payload = sys.stdin.buffer.read(_MAX_PAYLOAD_BYTES)
    if event == "end":
        _spool_payload(state_directory, host_name, payload)
        start_worker(state_directory)
    elif event == "tool":
        check_shell_command(payload)
    else:
        needs_worker = event == "start" and not is_worker_idle(state_directory)  # before this session is recorded
        is_for_this_project = _add_context(state_directory, event, host_name, payload)
        if is_for_this_project and needs_worker:
            start_worker(state_directory)


def _report_failure(state_directory: str, event: str, error: Exception) -> None:
    enable_logging(Path(state_directory))
    log_failure(get_logger(__name__), f"The {event} hook", error)
    text = f"The {event} hook failed: {type(error).__name__}: {error}. Run `agent-kit doctor` or `agent-kit logs`."
    post_alert(load_project(Path(state_directory)), f"hook-{event}", text, expiry_days=_ALERT_EXPIRY_DAYS)


def _is_started_by_agent_kit() -> bool:
    """Return whether the session is a run, which briefs and queues itself, or a drafting call, which needs neither."""
    return bool(os.environ.get("AGENT_KIT_RUN")) or os.environ.get("AGENT_LEARNING_WORKER") == "1"


def main() -> None:
    """Handle the event in `sys.argv`. Installed hook scripts import this function by name."""
    gc.disable()  # in so short a process, collecting only costs time
    try:
        state_directory, event, host_name = sys.argv[1:4]
        if _is_started_by_agent_kit():
            return
        try:
            _handle_event(state_directory, event, host_name)
        except Exception as error:
            _report_failure(state_directory, event, error)
    finally:
        os._exit(0)
