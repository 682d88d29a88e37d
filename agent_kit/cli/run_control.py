"""Commands that follow and stop the run in progress, and what `run` and `schedule` share."""

import signal
from contextlib import suppress

from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_json, print_result, print_stderr
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import find_project
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import truncate_line
lazy from agent_kit.hosts.protocol import StreamEvent
lazy from agent_kit.runs import control, run_log
lazy from agent_kit.runs.formatting import format_run_details
lazy from agent_kit.runs.recovery import recover_killed_run
lazy from agent_kit.runs.run_store import serialize_run

_MAX_PROGRESS_LINE_LENGTH = 160


def show_run_log(
    name: Annotated[
        str | None, Argument(metavar="ID", help="A run, or a job for its latest run. Default: the latest run.")
    ] = None,
    follow: Annotated[
        bool,
        Option("--follow", "-f", help="Print new lines until the run ends; with --json, one object per line."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the messages and tool calls of a run, with secrets redacted."""
    project = find_project()
    recover_killed_run(project)
    run = run_log.resolve_run(project, name)
    lines = run_log.iter_log_lines(project, run.id, follow=follow)
    if as_json and not follow:
        print_json({"id": run.id, "lines": list(lines)})
        return
    with suppress(KeyboardInterrupt):
        for line in lines:
            print_result({"id": run.id, "line": line}, line, as_json=as_json)
    if not project.get_run_log_path(run.id).exists():
        print_stderr(f"{run.id} has no log. `agent-kit show {run.id}` has its result.")


def stop_run(as_json: JsonOption = False) -> None:
    """Stop the run in progress. Its work is committed to its branch, and the schedule continues."""
    run = control.stop_run(find_project())
    value = {"stopped": run is not None, "run": serialize_run(run) if run else None}
    print_result(value, format_run_details(run) if run else "No run is in progress.", as_json=as_json)


def install_signal_handlers() -> None:
    """Handle SIGTERM and SIGHUP like Ctrl-C, so that an interrupted run is recorded and committed."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signal_number, signal.default_int_handler)


def print_progress(event: StreamEvent) -> None:
    """Print `event` on stderr. A closed terminal does not fail the run."""
    if line := run_log.format_event(event):
        with suppress(OSError):
            print_stderr(f"  {truncate_line(line, _MAX_PROGRESS_LINE_LENGTH)}")
