"""The records of this machine's runs, one JSON file each. Run IDs sort by start time."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from agent_kit.project import Project
from agent_kit.util import clock, files
from agent_kit.util.redact import redact_json

type ReviewState = Literal["pending", "applied", "discarded"]

MAX_CHANGED_PATHS = 100
_RUN_ID_PATTERN = r"run-[0-9a-f-]+"
_MAX_AGE_DAYS = 36500  # a larger age could overflow `datetime`


class DeniedToolCall(msgspec.Struct):
    """A tool call that the host's permission rules blocked."""

    tool: str
    detail: str
    config_line: str | None = msgspec.field(name="config")  # the line under `run:` in agent-kit.yaml that allows it


class Run(msgspec.Struct, kw_only=True):
    """The record of one run. Its keys are also those of `runs --json`."""

    id: str
    outcome: str = "running"
    cost_usd: float | None = 0.0  # None if the host reports no cost
    tokens: int = 0
    started: str
    seconds: float = 0
    host: str = ""
    scheduled: bool = False
    permissions: str = ""
    session_id: str | None = msgspec.field(default=None, name="session")
    text: str = ""  # the agent's last response, or the error message
    tool_call_count: int = msgspec.field(default=0, name="tools")
    changed: list[str] = []
    refused: list[DeniedToolCall] = []
    reverted_paths: list[str] = msgspec.field(default_factory=list, name="put_back")  # protected files
    job: str = "default"
    due: str | None = None  # the time of the run's cron slot
    branch: str | None = None
    base: str | None = None  # the commit at which the job's unreviewed work starts
    head: str | None = None  # the tip of the branch after the run
    check: Literal["passed", "failed"] | None = None
    check_output: str = ""  # how `run.check` failed
    review: ReviewState | None = None  # None if the run changed nothing on the branch
    reviewed_at: str | None = None
    apply_error: str | None = None  # why `run.auto_apply` did not apply the run
    machine: str | None = None  # set only in the summary of another machine's run


def create_run(start_time: datetime | None = None, **fields: Any) -> Run:
    """Return an unsaved record with a new ID. `start_time` defaults to now."""
    start_time = start_time or clock.now()
    run_id = f"{_format_id_prefix(start_time)}-{start_time:%f}{os.urandom(1).hex()}"
    return Run(id=run_id, started=clock.format_iso_timestamp(start_time), **fields)


def serialize_run(run: Run) -> dict[str, Any]:
    """Return the JSON object for `run`."""
    return dict(msgspec.to_builtins(run))


def save_run(project: Project, run: Run) -> None:
    """Write `run` with secrets redacted. Progress updates skip `fsync`."""
    data = files.encode_json(redact_json(serialize_run(run)))
    files.write_atomic(project.get_run_path(run.id), data, durable=run.outcome != "running")


def _read_run(runs_directory: str, run_id: str) -> Run | None:
    if not re.fullmatch(_RUN_ID_PATTERN, run_id):
        return None
    try:
        # A `str` path and no buffer: this runs for each record.
        with open(f"{runs_directory}/{run_id}.json", "rb", buffering=0) as file:
            return msgspec.json.decode(file.read(), type=Run)
    except OSError, msgspec.DecodeError:
        return None


def find_run(project: Project, run_id: str) -> Run | None:
    """Return the record of `run_id`, or None if it is missing or corrupt."""
    return _read_run(str(project.runs_directory), run_id)


def delete_run(project: Project, run_id: str) -> None:
    """Delete the record, the log and the submodule patch of `run_id`, if they exist."""
    project.get_run_log_path(run_id).unlink(missing_ok=True)
    project.get_submodule_patch_path(run_id).unlink(missing_ok=True)
    project.get_run_path(run_id).unlink(missing_ok=True)


def iter_recent_runs(project: Project, days: float | None = None) -> Iterator[Run]:
    """Yield the runs that started in the last `days` (default: all runs), newest first."""
    min_run_id = "" if days is None else _format_id_prefix(get_cutoff_time(days))
    directory = str(project.runs_directory)
    for run_id in _list_run_ids(project):
        if run_id >= min_run_id and (run := _read_run(directory, run_id)):
            yield run


def list_expired_run_ids(project: Project, days: float) -> list[str]:
    """Return the IDs of the runs that started more than `days` ago, including those with a corrupt record."""
    min_run_id = _format_id_prefix(get_cutoff_time(days))
    return [run_id for run_id in _list_run_ids(project) if run_id < min_run_id]


def record_skipped_run(project: Project, reason: str, *, job: str, scheduled: bool = True) -> Run:
    """Record a run that did not start. Of a job's consecutive skips with the same `reason`, only the latest is kept."""
    previous_run = next((run for run in iter_recent_runs(project) if run.job == job), None)
    run = create_run(outcome="skipped", text=reason, job=job, scheduled=scheduled)
    save_run(project, run)
    if previous_run and previous_run.outcome == "skipped" and previous_run.text == reason:
        delete_run(project, previous_run.id)
    return run


def get_discarded_ref(run_id: str) -> str:
    """Return the Git ref that keeps the commits of a discarded run."""
    return f"refs/agent-kit/discarded/{run_id}"


def get_cutoff_time(days: float) -> datetime:
    """Return the UTC time `days` before now."""
    return (clock.now() - timedelta(days=min(days, _MAX_AGE_DAYS))).astimezone(UTC)


def _format_id_prefix(start_time: datetime) -> str:
    return f"run-{start_time.astimezone(UTC):%Y%m%d-%H%M%S}"


def _list_run_ids(project: Project) -> list[str]:
    """Return all run IDs, newest first."""
    if not project.runs_directory.is_dir():
        return []
    file_names = os.listdir(project.runs_directory)
    return sorted((name.removesuffix(".json") for name in file_names if not name.startswith(".")), reverse=True)
