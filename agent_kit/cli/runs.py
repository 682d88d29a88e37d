"""Commands that start, list and pause unattended runs."""

import sys
from itertools import islice
lazy from typing import Literal

lazy import msgspec
lazy import typer

from agent_kit.cli import run_control, run_review
from agent_kit.cli.command_table import Subcommands
from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_result, print_stderr
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import find_project
from agent_kit.util.light_typing import Annotated
lazy from agent_kit.cli.formatting import format_run_row
lazy from agent_kit.project.config import load_config
lazy from agent_kit.project.config_values import parse_duration
lazy from agent_kit.project.jobs import get_job
lazy from agent_kit.project.pause import PAUSED_BY_USER, pause_project
lazy from agent_kit.runs.formatting import format_run_details
lazy from agent_kit.runs.outcome import resume_spending
lazy from agent_kit.runs.precondition import UNMET_MESSAGE_PREFIX
lazy from agent_kit.runs.recovery import recover_killed_run
lazy from agent_kit.runs.run_store import serialize_run
lazy from agent_kit.runs.runner import execute_run
lazy from agent_kit.runs.summaries import iter_all_runs
lazy from agent_kit.runs.tasks import build_goal_task
lazy from agent_kit.setup.problems import list_setup_problems


def start_run(
    job_name: Annotated[
        str | None, Argument(metavar="JOB", help="A job of agent-kit.yaml. Default: `default`.")
    ] = None,
    goal: Annotated[str | None, Option(metavar="ID", help="Work on this goal only.")] = None,
    force: Annotated[bool, Option("--force", help="Start without evaluating the job's `when`.")] = False,
    timeout: Annotated[str | None, Option(metavar="DURATION", help="For example 90s or 25m.")] = None,
    prompt: Annotated[str, Option(help="A task to append to the run prompt.")] = "",
    permissions: Annotated[
        Literal["observe", "edit", "full"] | None, Option(help="Overrides run.permissions in the config.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the agent once, unattended, with a timeout and a budget.

    Example: agent-kit run triage --timeout 10m --permissions observe
    """
    try:
        timeout_seconds = None if timeout is None else parse_duration(timeout)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None
    project = find_project()
    config = load_config(project)
    job = get_job(config, job_name)
    if force:
        job = msgspec.structs.replace(job, when=None)
    if goal is not None:
        prompt = f"{build_goal_task(project, config, goal)}\n\n{prompt}"
    for description, fix in list_setup_problems(project):
        print_stderr(f"{description} {fix}")
    run_control.install_signal_handlers()
    report = run_control.print_progress if sys.stderr.isatty() else lambda event: None
    run = execute_run(
        project, config, job, timeout=timeout_seconds, task=prompt, permissions=permissions, report=report
    )
    print_result(serialize_run(run), format_run_details(run), as_json=as_json)
    has_nothing_to_do = run.outcome == "skipped" and run.text.startswith(UNMET_MESSAGE_PREFIX)
    if run.outcome not in ("ok", "denied") and not has_nothing_to_do:
        sys.exit(1)


def list_runs(
    limit: Annotated[int, Option(min=1, help="The maximum number of runs.")] = 100,
    as_json: JsonOption = False,
) -> None:
    """List the runs of all machines, newest first."""
    project = find_project()
    recover_killed_run(project)
    runs = list(islice(iter_all_runs(project), limit))
    text = map(format_run_row, runs) if runs else "No runs yet."
    print_result([serialize_run(run) for run in runs], text, as_json=as_json)


def pause_model_calls(as_json: JsonOption = False) -> None:
    """Pause all model calls on this machine: runs, drafting and verify. A run in progress finishes."""
    pause_project(find_project(), PAUSED_BY_USER)
    print_result({"paused": True}, "Paused. Memory still works. Run `agent-kit resume` to resume.", as_json=as_json)


def resume_model_calls(as_json: JsonOption = False) -> None:
    """Resume model calls after a pause."""
    resume_spending(find_project())
    print_result({"paused": False}, "Resumed.", as_json=as_json)


RUNS_COMMANDS = Subcommands(
    "List the runs of all machines, newest first, or review, follow or stop one.",
    {
        "diff": run_review.show_diff,
        "apply": run_review.apply_work,
        "discard": run_review.discard_work,
        "log": run_control.show_run_log,
        "stop": run_control.stop_run,
    },
    default_function=list_runs,
)
