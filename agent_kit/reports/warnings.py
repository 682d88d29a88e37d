"""Collect the problems that require the user's action. `setup.problems` checks the installation itself."""

from collections.abc import Iterator

from agent_kit.hosts.setup_checks import check_executable
from agent_kit.learning.ingest.job_queue import open_job_queue
from agent_kit.memory import working_memory
from agent_kit.memory.briefing_cache import load_file_summary
from agent_kit.memory.layout import MEMORY_FILES
from agent_kit.project import Project
from agent_kit.project.budget import get_budget_day, get_daily_usage
from agent_kit.project.config import load_config, load_config_with_fallback
from agent_kit.runs.schedule.health import get_schedule_status
from agent_kit.runs.schedule.slots import validate_schedules
from agent_kit.services import briefing
from agent_kit.util.errors import KitError
from agent_kit.util.text import format_count
lazy from agent_kit.sync.transaction import repair_files


def collect_warnings(project: Project) -> list[str]:
    """Return the briefing's warnings, and those whose checks are too slow for a hook."""
    return [
        *_iter_conflict_warnings(project),
        *_iter_invalid_file_warnings(project),
        *briefing.list_warnings(project),
        *_iter_service_warnings(project),
        *_iter_queue_warnings(project),
    ]


def _iter_conflict_warnings(project: Project) -> Iterator[str]:
    def repair_memory() -> None:
        repair_files(project)

    for file_name in MEMORY_FILES:
        if conflict_count := load_file_summary(project, file_name, repair_memory).conflict_count:
            yield (
                f"{file_name} has {format_count(conflict_count, 'conflict')}: two machines changed one field, "
                "and both values are kept. Search it for `(conflict`, and delete the obsolete value."
            )


def _iter_invalid_file_warnings(project: Project) -> Iterator[str]:
    """Yield the first error in the config, the usage ledger or working memory."""
    try:
        config = load_config(project)
        get_daily_usage(project, get_budget_day(config))
        working_memory.load_sections(project)
        validate_schedules(config)
    except KitError as error:
        yield str(error)


def _iter_service_warnings(project: Project) -> Iterator[str]:
    service = project.installation.service
    if not service:
        return
    for host_name in project.host_names:
        for description, _ in check_executable(host_name, service.env):
            yield f"For the service, {description} Run `agent-kit schedule install` from a shell that has it on PATH."
    if not get_schedule_status(project, load_config_with_fallback(project)).is_running:
        yield "The scheduler is installed but not running. Run `agent-kit doctor`."


def _iter_queue_warnings(project: Project) -> Iterator[str]:
    if not project.queue_path.exists():  # a sandbox could not create it
        return
    try:
        with open_job_queue(project) as queue:
            failed_jobs = queue.list_jobs_in_state("error")
    except KitError as error:
        yield str(error)
        return
    if failed_jobs:
        jobs = format_count(len(failed_jobs), "job")
        yield f"Learning failed for {jobs}: {failed_jobs[-1].reason} Try `agent-kit learn --retry`."
