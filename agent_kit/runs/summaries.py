"""Run summaries in memory, which sync: one file for each machine, written by that machine only.

A summary has no text from the session. The agent's response, refused commands and check output stay local.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from itertools import islice

import msgspec

from agent_kit.project import Project
from agent_kit.runs import run_store
from agent_kit.runs.run_store import Run
from agent_kit.util import clock, files, log
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact_json
lazy from agent_kit.sync.transaction import open_transaction

_logger = log.get_logger(__name__)

_SUMMARY_KEYS = (
    *("id", "job", "outcome", "started", "seconds", "host", "scheduled", "permissions"),
    *("cost_usd", "tokens", "tools", "changed", "branch", "base", "head", "check", "review"),
)
_MAX_SUMMARIES = 200
_MAX_CHANGED_PATHS = 10
_MAX_FILE_BYTES = 5_000_000


def save_summaries(project: Project) -> None:
    """Commit the summaries of this machine's latest runs, if they have changed."""
    runs = (run for run in run_store.iter_recent_runs(project) if run.outcome not in ("running", "skipped"))
    lines = []
    for run in islice(runs, _MAX_SUMMARIES):
        run.changed = run.changed[:_MAX_CHANGED_PATHS]
        fields = run_store.serialize_run(run)
        lines.append(msgspec.json.encode(redact_json({key: fields[key] for key in _SUMMARY_KEYS})))
    data = b"[\n" + b",\n".join(lines) + b"\n]\n"
    path = project.run_summaries_directory / f"{project.machine_id}.json"
    if data != files.read_if_exists(path):
        try:
            with open_transaction(project, "Update run summaries"):
                files.write_atomic(path, data, durable=False)
        except (KitError, OSError) as error:  # the next run or review writes them again
            log.log_failure(_logger, "Saving the run summaries", error)


def _list_remote_runs(project: Project) -> list[Run]:
    """Return the other machines' runs, newest first. A malformed file is skipped: its machine rewrites it."""
    runs = []
    for path in project.run_summaries_directory.glob("*.json"):
        if path.stem == project.machine_id or not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            continue
        try:
            machine_runs = msgspec.json.decode(path.read_bytes(), type=list[Run])
        except msgspec.DecodeError, RecursionError:
            continue
        runs += [msgspec.structs.replace(run, machine=path.stem) for run in machine_runs]
    return sorted(runs, key=lambda run: run.id, reverse=True)


def find_remote_run(project: Project, run_id: str) -> Run | None:
    return next((run for run in _list_remote_runs(project) if run.id == run_id), None)


def iter_all_runs(project: Project, days: float | None = None) -> Iterator[Run]:
    """Yield the runs of every machine that started in the last `days` (default: all runs), newest first."""
    cutoff = 0 if days is None else run_store.get_cutoff_time(days).timestamp()
    remote_runs = [run for run in _list_remote_runs(project) if clock.parse_epoch_seconds(run.started) >= cutoff]
    return merge(run_store.iter_recent_runs(project, days), remote_runs, key=lambda run: run.id, reverse=True)


def group_remote_pending_runs(project: Project) -> list[list[Run]]:
    """Return the pending runs of each job on each other machine, oldest first."""
    groups = defaultdict(list)
    for run in reversed(_list_remote_runs(project)):
        if run.review == "pending":
            groups[run.machine, run.job].append(run)
    return list(groups.values())
