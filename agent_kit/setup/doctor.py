"""`doctor`: checks that report each problem with its fix. They run in the service's environment if one is installed."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from agent_kit.hosts.protocol import AuthenticationProblem, Problem
from agent_kit.learning.ingest import job_queue
from agent_kit.memory import diary, json_files, json_lines, layout, reader, segments, working_memory
from agent_kit.project import Project, alerts, budget, pause
from agent_kit.project.config import Config, load_config, load_config_with_fallback
from agent_kit.runs import alert_keys, recovery
from agent_kit.runs.schedule import health, slots
from agent_kit.runs.schedule.service import check_providers
from agent_kit.setup import merge_check, problems, rule_check
from agent_kit.sync import remote
from agent_kit.sync.repository import MemoryRepository
from agent_kit.util import clock, files, git, processes
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import format_count

_BRIEFING_TIMEOUT_SECONDS = 30
_SLOW_BRIEFING_SECONDS = 2.0
_MAX_STDERR_LENGTH = 300
_STALLED_JOB_SECONDS = 3 * clock.SECONDS_PER_DAY
_STALLED_SPOOL_SECONDS = 600
_HOOK_ALERT_PREFIXES = ("hook-", "worker-", "commit")
_RUN_FAILURE_ALERT_KEYS = (alert_keys.BY_OUTCOME["auth"], alert_keys.BY_OUTCOME["failed"])

type _Check = Callable[[Project], Iterator[Problem]]


class CheckResult(NamedTuple):
    """The problems that one check found; none if it passed."""

    name: str
    problems: list[Problem]


def run_checks(project: Project) -> Iterator[CheckResult]:
    """Yield the result of each check in order. Those that can wait long run in this thread, where Ctrl-C ends them."""
    recovery.recover_killed_run(project)
    check_providers(project)  # records this shell's provider, before the checks switch to the service's environment
    with _use_service_environment(project), ExitStack() as stack:
        git.scrub_environment()  # so that no thread changes `os.environ` while another one reads it
        futures: dict[str, Future[list[Problem]]] = {}
        for names in _BACKGROUND_SEQUENCES:
            executor = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            futures |= {name: executor.submit(_run_check, project, _CHECKS[name]) for name in names}
        for name, check in _CHECKS.items():
            yield CheckResult(name, futures[name].result() if name in futures else _run_check(project, check))


def _run_check(project: Project, check: _Check) -> list[Problem]:
    try:
        return list(check(project))
    except KitError as error:
        return [Problem(str(error), "")]
    except OSError as error:
        return [Problem(f"{error}.", "Fix the cause, then try again.")]


@contextmanager
def _use_service_environment(project: Project) -> Iterator[None]:
    original_env = dict(os.environ)
    if service := project.installation.service:
        os.environ.clear()
        os.environ.update(service.env)
        if no_color := original_env.get("NO_COLOR"):  # results are printed in this environment
            os.environ["NO_COLOR"] = no_color
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original_env)


def _check_config(project: Project) -> Iterator[Problem]:
    config = load_config(project)
    slots.validate_schedules(config)
    budget.get_daily_usage(project, budget.get_budget_day(config))  # raises if the ledger is corrupt
    if config.agent and config.agent not in project.host_names:
        yield Problem(
            f"agent-kit.yaml names {config.agent}, which is not set up.", "Run `agent-kit init --agent both`."
        )


def _check_hosts(project: Project) -> Iterator[Problem]:
    setup_problems = problems.list_setup_problems(project, thorough=True, env=dict(os.environ))
    if project.installation.service:  # `status` shows this alert, because querying the host is too slow for it
        login_problem = next(
            (problem for problem in setup_problems if isinstance(problem, AuthenticationProblem)), None
        )
        text = f"For the service: {login_problem.what} Run `agent-kit doctor`." if login_problem else None
        alerts.set_or_clear_alert(project, alert_keys.SERVICE_LOGIN, text)
    yield from setup_problems


def _check_hooks(project: Project) -> Iterator[Problem]:
    if project.hook_script_path.exists():
        yield from _check_briefing(project)
    for alert in alerts.list_alerts(project):
        if alert.key.startswith(_HOOK_ALERT_PREFIXES):
            yield Problem(alert.text, "Fix the cause; this alert is cleared when the step next succeeds.")


def _check_briefing(project: Project) -> Iterator[Problem]:
    start_time = time.monotonic()
    command = [str(project.launcher_path), "restore"]
    result = processes.run_process(command, cwd=project.root, timeout=_BRIEFING_TIMEOUT_SECONDS)
    elapsed_seconds = time.monotonic() - start_time
    if result.exit_code:
        yield Problem(f"The briefing fails: {result.stderr.strip()[-_MAX_STDERR_LENGTH:]}", "Run `agent-kit init`.")
    elif elapsed_seconds > _SLOW_BRIEFING_SECONDS:
        fix = "Run `agent-kit sync`; keep the project on a local disk."
        yield Problem(f"The briefing takes {elapsed_seconds:.1f} s.", fix)


def _check_memory(project: Project) -> Iterator[Problem]:
    for file_name in (*layout.MEMORY_FILES, *segments.find_invalid_segments(project)):
        yield from _check_memory_file(project, file_name)
    has_repository = project.memory_directory.is_dir() and project.memory_git_directory.is_dir()
    if not has_repository or not MemoryRepository(project).get_last_commit():
        yield Problem("Memory's history is missing.", "Run `agent-kit init`.")


def _check_memory_file(project: Project, file_name: str) -> Iterator[Problem]:
    fix = "Correct it, or run `agent-kit sync`, which quarantines it and restores the last valid version."
    try:
        data = reader.read_memory_file(project, file_name)
        if data is None:
            yield Problem(f"{file_name} is missing.", "Run `agent-kit init`.")
        elif file_name == layout.WORKING_MEMORY_FILE:
            working_memory.decode_text(data)
        elif layout.is_log_file(file_name):
            lines = json_lines.split_lines(data)
            if len(list(json_files.parse_valid_lines(lines))) < len(lines):
                yield Problem(f"{file_name} has a line that is not valid JSON.", fix)
        elif file_name != layout.DIARY_FILE or not diary.split_blocks(project, data):
            json_files.parse_tree(file_name, data)
    except json_files.CorruptFileError as error:
        yield Problem(f"{error}.", fix)


def _check_merge(project: Project) -> Iterator[Problem]:
    try:
        merge_check.verify_merge()
    except Exception as error:  # an incompatible Git or GitPython can raise any type
        version = git.run_git(project.state_directory, "--version").decode().strip()
        message = f"A test merge in a temporary directory failed with {version}: {type(error).__name__}: {error}"
        yield Problem(message, "Check the global Git config, or upgrade Git and agent-kit.")


def _check_remote(project: Project) -> Iterator[Problem]:
    if not project.remote_url:
        return
    try:
        remote.run_remote_command(project, "ls-remote", project.sync_branch)
        if any(alert.key == "sync" for alert in alerts.list_alerts(project)):
            remote.sync_memory(project)  # only a real push shows whether the server still rejects it
    except remote.SyncError as error:
        yield Problem(str(error), "")
    except git.GitError as error:
        fix = "Check the network, and that Git reaches it with no password prompt and no SSH agent."
        yield Problem(redact(f"{project.remote_url} is unreachable: {error}"), fix)


def _is_draft_limit_reached(project: Project, config: Config) -> bool:
    """Return whether today's drafting calls were all made, so that the queue advances as fast as it may."""
    return 0 < config.limits.day_drafts <= budget.get_daily_usage(project, budget.get_budget_day(config)).drafts


def _check_queue(project: Project) -> Iterator[Problem]:
    with job_queue.open_job_queue(project) as queue:
        waiting_jobs = queue.list_jobs_in_state("waiting")
        failed_jobs = queue.list_jobs_in_state("error")
    if failed_jobs:
        message = f"{format_count(len(failed_jobs), 'job')} failed: {failed_jobs[-1].reason}"
        yield Problem(message, "Run `agent-kit learn --retry`.")
    now = clock.now().timestamp()
    config = load_config_with_fallback(project)
    stalled_jobs = [
        job
        for job in waiting_jobs
        if job.reason or (config.learning.auto and now - job.queued_at > _STALLED_JOB_SECONDS)
    ]
    if stalled_jobs and not _is_draft_limit_reached(project, config):
        message = f"The queue is stalled ({len(waiting_jobs)} waiting). {stalled_jobs[0].reason}"
        yield Problem(message, "Then run `agent-kit learn`.")
    spool_paths = project.spool_directory.glob("[!.]*")
    is_spool_stalled = any(now - path.stat().st_mtime > _STALLED_SPOOL_SECONDS for path in spool_paths)
    if is_spool_stalled and not files.is_locked(project.worker_lock_path):
        fix = "Run `agent-kit init`, then `agent-kit learn`."
        yield Problem("Sessions have ended, but the worker has not started.", fix)


def _check_scheduler(project: Project) -> Iterator[Problem]:
    config = load_config_with_fallback(project)
    service = project.installation.service
    if service and not health.is_scheduler_alive(project, config):
        fix = "Run `agent-kit schedule install` again."
        if service.manager == "cron":
            fix = "Cron first starts it within a minute; otherwise run `agent-kit schedule install` again."
        yield Problem(f"The scheduler ({service.manager}) is not running.", fix)
    for alert in alerts.list_alerts(project):
        if alert.key in alert_keys.SCHEDULER_KEYS:
            yield Problem(alert.text, "Fix the cause; the scheduler retries automatically.")
        elif alert.key in _RUN_FAILURE_ALERT_KEYS:
            yield Problem(alert.text, "Fix the cause, then run `agent-kit resume`.")
    pause_reason = pause.get_pause_reason(project)
    if pause_reason and pause_reason != pause.PAUSED_BY_USER:
        yield Problem(f"agent-kit paused itself: {pause_reason}", "Then run `agent-kit resume`.")


_CHECKS: dict[str, _Check] = {
    "config": _check_config,
    "hosts": _check_hosts,
    "rules": rule_check.check_rules_are_loaded,
    "memory": _check_memory,  # before "hooks", whose briefing repairs memory
    "hooks": _check_hooks,
    "merge": _check_merge,
    "remote": _check_remote,
    "queue": _check_queue,
    "scheduler": _check_scheduler,
}
# Each sequence has a thread, and depends on no check outside it.
_BACKGROUND_SEQUENCES = (("rules",), ("memory", "hooks"), ("merge",))
