"""A job's `when` command, which decides without a model call whether a run starts."""

from typing import NamedTuple

from agent_kit.hosts import registry
from agent_kit.hosts.environment import build_host_environment, build_shell_command
from agent_kit.hosts.protocol import CommandCall
from agent_kit.project import Project
from agent_kit.project.config import Config
from agent_kit.project.config_values import parse_duration
from agent_kit.project.unattended import RUN_VARIABLE
from agent_kit.runs import check, control, workspace
from agent_kit.runs.isolation.worktree import JobWorktree
from agent_kit.runs.run_store import Run
from agent_kit.util import log
from agent_kit.util.errors import KitError
from agent_kit.util.processes import ProcessResult, run_process

_logger = log.get_logger(__name__)

UNMET_MESSAGE_PREFIX = "Nothing to do: `when` exited with"
_NOT_EXECUTED_EXIT_CODES = (126, 127)  # the shell could not find or execute the command


class WhenResult(NamedTuple):
    """The output of `when`, or why no run starts."""

    output: str = ""
    skip_reason: str | None = None


def evaluate_when(project: Project, config: Config, run: Run, command: str) -> WhenResult:
    """Execute `command` in the worktree of the job of `run`. The caller must hold the run lock.

    Raise KitError if `run.setup` fails, or if `command` times out or cannot be executed.
    """
    try:
        result = _execute_when(project, config, run, command)
    except KitError:
        if not control.is_stop_requested(project):
            raise
    return WhenResult(skip_reason=control.STOPPED_MESSAGE) if control.is_stop_requested(project) else result


def _execute_when(project: Project, config: Config, run: Run, command: str) -> WhenResult:
    worktree = workspace.prepare_worktree(project, config, run.job, prefer_pristine=True)
    call = CommandCall(
        command=command,
        directory=worktree.directory,
        permissions=config.run.permissions,
        timeout=parse_duration(config.run.timeout),
        env={RUN_VARIABLE: run.id},
    )
    location = "" if worktree.is_pristine() else " on the job's unreviewed work"
    tip = worktree.branch.read_tip()
    try:
        process = _run_command(project, worktree, run, call)
    finally:
        if tip:  # the command can commit, as the agent can
            worktree.git.set_ref(worktree.branch.ref, tip)
    _logger.info("`when` of job %s exited with %d", run.job, process.exit_code)
    if process.timed_out or process.exit_code in _NOT_EXECUTED_EXIT_CODES:
        failure = check.describe_failure(process, call.timeout)
        raise KitError(f"jobs.{run.job}.when failed{location}: {command}\n{failure}")
    if process.exit_code:
        return WhenResult(skip_reason=f"{UNMET_MESSAGE_PREFIX} {process.exit_code}{location}.")
    return WhenResult(output=process.stdout)


def _run_command(project: Project, worktree: JobWorktree, run: Run, call: CommandCall) -> ProcessResult:
    """Run `call` in the host's sandbox if it can execute the agent's code, and otherwise with the user's access."""
    if not worktree.is_pristine():
        return registry.get_host(run.host).run_command(project, call)
    (worktree.directory / project.installation.memory_path).unlink()  # the agent writes to this symlink's target
    command = build_shell_command(call.command, call.directory)
    return run_process(command, cwd=call.directory, env=build_host_environment(call.env), timeout=call.timeout)
