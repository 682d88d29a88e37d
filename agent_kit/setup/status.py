"""Collect what `status` reports: warnings that require the user's action, and a summary of the last 24 hours."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_kit.learning.ingest.job_queue import open_job_queue
from agent_kit.learning.ingest.spool import list_spooled_payloads
from agent_kit.learning.install.inbox_summary import load_inbox_summary
from agent_kit.project import Project
from agent_kit.project.budget import DailyUsage, get_budget_day, get_daily_usage
from agent_kit.project.config import LimitsConfig, get_opt_in_time, load_config_with_fallback
from agent_kit.project.pause import get_pause_reason
from agent_kit.reports.inbox import Inbox, load_inbox
from agent_kit.runs.schedule.health import ScheduleStatus, get_schedule_status
from agent_kit.services import briefing, consolidate_command
from agent_kit.setup.problems import list_setup_problems
from agent_kit.util import files
from agent_kit.util.errors import KitError


@dataclass(frozen=True, kw_only=True)
class Status:
    root: Path
    host_names: list[str]
    setup_warnings: list[str]
    inbox: Inbox
    candidate_counts: dict[str, int]  # by standing, and "adopted"
    is_learning_enabled: bool
    job_counts: dict[str, int]  # by state
    run_counts: dict[str, int]  # by outcome
    changed_paths: list[str]
    daily_usage: DailyUsage
    limits: LimitsConfig
    pause_reason: str | None
    schedule: ScheduleStatus
    last_sync_time: str | None
    sync_description: str
    suggestion: str | None

    @property
    def warnings(self) -> list[str]:
        """The problems, and the number of candidates that are ready."""
        warnings = self.setup_warnings + self.inbox.warnings
        if self.inbox.candidates:
            warnings.append(briefing.describe_ready_candidates(len(self.inbox.candidates)))
        return warnings

    def to_json(self) -> dict[str, Any]:
        """Return the object that `status --json` prints."""
        usage = self.daily_usage
        return {
            "root": str(self.root),
            "hosts": self.host_names,
            "attention": self.warnings,
            "questions": [question.to_json() for question in self.inbox.questions],
            "unreviewed": [work.to_json() for work in self.inbox.work],
            "candidates": self.candidate_counts,
            "learning": self.is_learning_enabled,
            "queue": self.job_counts,
            "runs": self.run_counts,
            "runs_cost": {"usd": self.inbox.recent_runs.usd, "tokens": self.inbox.recent_runs.tokens},
            "changed": self.changed_paths,
            "today": {"usd": usage.usd, "tokens": usage.tokens, "runs": usage.runs, "drafts": usage.drafts},
            "limits": {
                "day_usd": self.limits.day_usd,
                "day_tokens": self.limits.day_tokens,
                "day_runs": self.limits.day_runs,
                "day_drafts": self.limits.day_drafts,
            },
            "paused": self.pause_reason,
            **self.schedule.to_json(),
            "last_sync": self.last_sync_time,
            "sync": self.sync_description,
            "suggestion": self.suggestion,
        }


def get_status(project: Project) -> Status:
    """Collect the status. An invalid config, usage ledger or working memory becomes a warning."""
    inbox = load_inbox(project)
    config = load_config_with_fallback(project)
    daily_usage = DailyUsage(usd=0, tokens=0, runs=0, drafts=0)
    with suppress(KitError):  # the error is among the inbox's warnings
        daily_usage = get_daily_usage(project, get_budget_day(config))
    runs = inbox.recent_runs.runs
    return Status(
        root=project.root,
        host_names=project.host_names,
        setup_warnings=[f"{description} {fix}" for description, fix in list_setup_problems(project)],
        inbox=inbox,
        candidate_counts=_count_candidates(project),
        is_learning_enabled=get_opt_in_time(project) is not None,
        job_counts=_count_queued_jobs(project),
        run_counts=Counter(run.outcome for run in runs),
        changed_paths=list(dict.fromkeys(path for run in runs for path in run.changed)),
        daily_usage=daily_usage,
        limits=config.limits,
        pause_reason=get_pause_reason(project),
        schedule=get_schedule_status(project, config),
        last_sync_time=_read_last_sync_time(project),
        sync_description=briefing.describe_sync_status(project),
        suggestion=consolidate_command.get_suggestion(project),
    )


def _count_queued_jobs(project: Project) -> dict[str, int]:
    with open_job_queue(project) as queue:
        job_counts = queue.count_jobs_by_state()
    job_counts["waiting"] += len(list_spooled_payloads(project))
    return job_counts


def _count_candidates(project: Project) -> dict[str, int]:
    inbox = load_inbox_summary(project)
    return {"ready": len(inbox.ready_ids), "watching": inbox.watching_count, "adopted": inbox.approved_count}


def _read_last_sync_time(project: Project) -> str | None:
    data = files.read_if_exists(project.last_sync_path)
    return data.decode() if data else None
