"""The `schedule` command."""

import os
import sys
lazy from typing import Literal

lazy import typer

from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_result, print_stderr
from agent_kit.cli.parameters import Argument, Option
from agent_kit.cli.run_control import install_signal_handlers, print_progress
from agent_kit.project import Project, find_project
from agent_kit.util.light_typing import Annotated
lazy from agent_kit.cli.formatting import format_job_statuses, format_run_row
lazy from agent_kit.hosts.protocol import StreamEvent
lazy from agent_kit.hosts.provider import SERVICE_VARIABLE
lazy from agent_kit.project.config import load_config
lazy from agent_kit.project.jobs import list_scheduled_jobs
lazy from agent_kit.runs.run_store import Run, serialize_run
lazy from agent_kit.runs.schedule.health import describe_frequency, get_schedule_status
lazy from agent_kit.runs.schedule.scheduler import run_scheduler
lazy from agent_kit.runs.schedule.service import install_service, uninstall_service
lazy from agent_kit.runs.schedule.slots import validate_schedules


def schedule_runs(
    action: Annotated[
        Literal["install", "uninstall", "status"] | None,
        Argument(
            metavar="install|uninstall|status",
            help="Install or remove the background service, or show each job's next run.",
        ),
    ] = None,
    once: Annotated[bool, Option("--once", help="Run each job that is due, then exit.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the jobs on their schedules, in the foreground or as a service.

    Example: agent-kit schedule install
    """
    if once and action:
        raise typer.BadParameter(f"cannot be combined with {action}", param_hint="--once")
    project = find_project()
    if action == "uninstall":
        was_removed = uninstall_service(project)
        message = "Removed the scheduler." if was_removed else "No scheduler was installed."
        print_result({"removed": was_removed}, message, as_json=as_json)
    elif action == "status":
        _print_schedule_status(project, as_json=as_json)
    elif action == "install":
        validate_schedules(load_config(project))
        notes = install_service(project)
        print_result({"notes": notes}, notes, as_json=as_json)
    else:
        if not once:
            _print_scheduled_jobs(project)
        _run_foreground_scheduler(project, once=once, as_json=as_json)


def _print_schedule_status(project: Project, *, as_json: bool) -> None:
    config = load_config(project)
    validate_schedules(config)
    status = get_schedule_status(project, config)
    service = project.installation.service
    lines = [
        f"Schedule  {status.description}",
        *format_job_statuses(status.jobs),
        f"Service   {service.manager}: {service.path}" if service else "Service   not installed",
    ]
    if service and project.service_log_path.exists():
        lines.append(f"Stderr    {project.service_log_path}")
    value = {**status.to_json(), "running": status.is_running, "service": service.manager if service else None}
    print_result(value, lines, as_json=as_json)


def _print_scheduled_jobs(project: Project) -> None:
    config = load_config(project)
    validate_schedules(config)
    if config.jobs is None:
        frequencies = [describe_frequency(config.schedule)]
    else:
        frequencies = [f"{job.name} {describe_frequency(schedule)}" for job, schedule in list_scheduled_jobs(config)]
    print_stderr(
        f"Running {', '.join(frequencies) or 'nothing until a job has `every` or `cron`'}. Press Ctrl-C to stop."
    )


def _run_foreground_scheduler(project: Project, *, once: bool, as_json: bool) -> None:
    shows_progress = sys.stderr.isatty() or not (once or SERVICE_VARIABLE in os.environ)

    def print_report(report: Run | str) -> None:
        if isinstance(report, str):
            print_stderr(report)
        else:
            print_result(serialize_run(report), format_run_row(report), as_json=as_json)

    def print_event(event: StreamEvent) -> None:
        if shows_progress:
            print_progress(event)

    install_signal_handlers()
    try:
        succeeded = run_scheduler(project, print_report, print_event, once=once)
    except KeyboardInterrupt:
        print_stderr("Stopped.")
        return
    if not succeeded:
        sys.exit(1)
