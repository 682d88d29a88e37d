"""The log of a run: one redacted line for each message and tool call, readable while the run is in progress."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from agent_kit.hosts.json_values import format_as_text, parse_json_object
from agent_kit.hosts.protocol import StreamEvent
from agent_kit.project import Project
from agent_kit.project.config_values import normalize_job_name
from agent_kit.runs import control, run_store, summaries
from agent_kit.runs.run_store import Run
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.id_prefixes import expand_id_prefix
from agent_kit.util.processes import LineTailer
from agent_kit.util.redact import redact, redact_json
from agent_kit.util.text import truncate_line

MAX_LOG_BYTES = 1_000_000
_MAX_LINE_LENGTH = 2000
_TRUNCATION_LINE = f"The log reached {MAX_LOG_BYTES:,} bytes, so later events are omitted.\n"


def format_event(event: StreamEvent) -> str | None:
    """Return the redacted line for `event`, or None if it is not of interest to a user."""
    if event.kind == "session":
        return f"Session: {event.text}"  # `forget` finds the log by this line
    if event.kind not in ("text", "tool"):
        return None
    detail = event.detail
    if tool_input := parse_json_object(detail):  # escaped line breaks would hide a secret from `redact`
        detail = format_as_text(redact_json(tool_input))
    text = f"{event.text}: {detail}" if detail else event.text
    return truncate_line(redact(text), _MAX_LINE_LENGTH)  # redact first: a truncated secret would not be recognized


def append_event(project: Project, run_id: str, event: StreamEvent) -> None:
    """Append `event` to the log of `run_id`. A log that cannot be written does not fail the run."""
    line = format_event(event)
    if not line:
        return
    with suppress(OSError):
        project.run_logs_directory.mkdir(0o700, exist_ok=True)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with open(os.open(project.get_run_log_path(run_id), flags, files.PRIVATE_FILE_MODE), "ab") as file:
            if file.tell() >= MAX_LOG_BYTES:
                return
            file.write(f"{clock.now().astimezone():%H:%M:%S} {line}\n".encode(errors="replace"))
            if file.tell() >= MAX_LOG_BYTES:
                file.write(_TRUNCATION_LINE.encode())


def resolve_run(project: Project, name: str | None) -> Run:
    """Return the run whose ID is or starts with `name`, or the latest run of the job `name`, by default of any job."""
    if name and (run := run_store.find_run(project, name)):
        return run
    runs = [run for run in summaries.iter_all_runs(project) if run.outcome != "skipped"]
    job_name = name and normalize_job_name(name)
    if run := next((run for run in runs if job_name in (None, run.job) and not run.machine), None):
        return run
    if not name:
        raise KitError("No runs yet.")
    runs_by_id = {run.id: run for run in runs}
    run = runs_by_id.get(expand_id_prefix(name, runs_by_id))
    if run is None:
        raise KitError(f"No run or job matches {name}. `agent-kit runs` lists the runs.")
    if run.machine:
        raise KitError(f"{run.id} ran on machine {run.machine}, which has its log.")
    return run


def iter_log_lines(project: Project, run_id: str, *, follow: bool = False) -> Iterator[str]:
    """Yield the lines of the log of `run_id`. With `follow`, also yield new lines until the run ends."""
    tailer = LineTailer()
    while True:
        active_run = control.find_active_run(project) if follow else None  # before the read, to miss no last line
        with suppress(FileNotFoundError), project.get_run_log_path(run_id).open("rb") as file:
            yield from tailer.read_new_lines(file)
        if active_run is None or active_run.id != run_id:
            return
        time.sleep(control.POLL_INTERVAL_SECONDS)
