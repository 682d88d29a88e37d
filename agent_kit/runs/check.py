"""`run.check`: the user's command that tests a run's work."""

from agent_kit.hosts import registry
from agent_kit.hosts.protocol import CommandCall, SessionCall
from agent_kit.project import Project
from agent_kit.runs import run_store
from agent_kit.runs.isolation.safe_git import SafeGit
from agent_kit.runs.run_store import Run
from agent_kit.util import log
from agent_kit.util.errors import KitError
from agent_kit.util.processes import ProcessResult
from agent_kit.util.redact import redact

_logger = log.get_logger(__name__)

_MAX_OUTPUT_LENGTH = 4000
_MAX_REDACTED_LENGTH = 20_000  # more than is kept, so that the cut does not split a secret


def describe_failure(process: ProcessResult, timeout: float) -> str | None:
    """Return the end of the output of a failed `process` and how it ended, or None if it succeeded."""
    if process.exit_code == 0 and not process.timed_out:
        return None
    ending = f"Timed out after {timeout:g} s." if process.timed_out else f"Exit code {process.exit_code}."
    streams = [redact(text[-_MAX_REDACTED_LENGTH:]).strip() for text in (process.stdout, process.stderr)]
    streams = [text for text in streams if text]
    return "\n".join([*(text[-_MAX_OUTPUT_LENGTH // len(streams) :] for text in streams), ending])


def execute_check(project: Project, run: Run, call: SessionCall, command: str) -> None:
    """Execute `command` in the worktree and the sandbox of the session `call`, and save the result in `run`."""
    command_call = CommandCall(
        command=command,
        directory=call.directory,
        permissions=call.permissions,
        timeout=call.timeout,
        env=call.env,
        crash_recovery=call.crash_recovery,
    )
    try:
        process = registry.get_host(run.host).run_command(project, command_call)
        failure = describe_failure(process, call.timeout)
    except KitError as error:
        failure = str(error)
    if run.head:  # the command can commit, as the agent can
        SafeGit(project).set_ref(f"refs/heads/{run.branch}", run.head)
    run.check = "failed" if failure else "passed"
    run.check_output = failure or ""
    run_store.save_run(project, run)
    _logger.info("Check of %s %s", run.id, run.check)
