"""The steps that follow every run, also a killed one: the commit, the record, alerts and the failure count."""

import shlex
from collections.abc import Sequence

import msgspec

from agent_kit.project import Project, alerts, pause, session_state
from agent_kit.project.unattended import require_user
from agent_kit.runs import alert_keys, failures, run_store
from agent_kit.runs.run_store import Run
from agent_kit.util import log
from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line
lazy from agent_kit.hosts import instruction_files
lazy from agent_kit.learning.ingest import spool
lazy from agent_kit.runs import summaries
lazy from agent_kit.runs.isolation import checkout_audit, delivery
lazy from agent_kit.services import notifications

_logger = log.get_logger(__name__)

_REVERTED_ALERT_DAYS = 3
_SUBMODULE_ALERT_DAYS = 7
_MAX_PATH_LIST_LENGTH = 300


def save_final_record(project: Project, run: Run, changed_memory_files: Sequence[str] = ()) -> None:
    """Commit the changes of `run` to its branch, and save its record."""
    try:
        delivery.commit_changes(project, run)
    except (KitError, OSError) as error:
        run.outcome = "failed"
        run.text = f"The run's changes remain in its worktree, and the next run tries again to commit them: {error}"
    run.changed = [*run.changed, *changed_memory_files]
    run_store.save_run(project, run)
    _logger.info("Run %s ended: %s, %d changed files", run.id, run.outcome, len(run.changed))


def close_run(project: Project, run: Run, *, interrupted: bool = False) -> None:
    """Check the protected files, queue the session of `run`, update alerts and delete the crash recovery state.

    Call this after the run's record and usage are saved. An `interrupted` run does not count as a failure.
    """
    _report_submodule_patch(project, run)
    _check_protected_files(project, run)  # after `run.check`, which executes the agent's code
    instruction_files.delete_import_placeholders(project)
    if run.session_id:
        session_state.save_run_session_state(project, run.session_id, run.branch or "")
        spool.spool_scheduled_session(project, run.host, run.session_id)
    if not interrupted:
        failures.record_outcome(project, run)
    project.protected_baseline_path.unlink(missing_ok=True)
    project.active_run_path.unlink(missing_ok=True)
    summaries.save_summaries(project)


def resume_spending(project: Project) -> None:
    """Clear the pause, the failure count, the rate limit, the backoff and their alerts."""
    require_user("resume spending")
    project.pause_path.unlink(missing_ok=True)
    project.rate_limit_reset_path.unlink(missing_ok=True)
    failures.reset_jobs(project)
    for key in (alert_keys.BUDGET_LIMIT, alert_keys.SERVICE_LOGIN):
        alerts.clear_alert(project, key)
    alerts.clear_alert(project, pause.SUBSCRIPTION_ALERT_KEY)
    notifications.reset_failure_notifications(project)


def _report_submodule_patch(project: Project, run: Run) -> None:
    patch_path = project.get_submodule_patch_path(run.id)
    if patch_path.exists():
        command = shlex.join(["git", "apply", str(patch_path)])
        text = f"{run.id} edited a submodule, which its branch cannot hold. To get those edits, run `{command}`."
        alerts.post_alert(project, f"submodule-{run.id}", text, expiry_days=_SUBMODULE_ALERT_DAYS)


def _check_protected_files(project: Project, run: Run) -> None:
    """Report the protected files that `run` changed, and pause the project if any changed outside its worktree."""
    if run.reverted_paths:
        text = (
            f"{run.id} changed {_format_paths(run.reverted_paths)}. That is not on its branch; see `agent-kit review`."
        )
        alerts.post_alert(project, alerts.REVERTED_FILES_KEY, text, expiry_days=_REVERTED_ALERT_DAYS)
    try:
        reverted_records = checkout_audit.revert_decision_records(project, run.id)
        unexplained_paths = checkout_audit.list_unexplained_changes(project)
    except (KitError, OSError, msgspec.DecodeError) as error:
        reason = f"the instruction files could not be checked after {run.id} ({error}). Review them."
        pause.pause_project(project, reason)
        return
    reasons = []
    if unexplained_paths:
        path_list = _format_paths(unexplained_paths)
        reasons.append(f"{path_list} changed during {run.id}, and was not reverted. Check that the change is yours.")
    if reverted_records:
        path_list = _format_paths(reverted_records)
        directory = project.reverted_records_directory / run.id
        reasons.append(f"{path_list} changed during {run.id}, and was reverted. The changed copy is in {directory}.")
    if reasons:
        pause.pause_project(project, " ".join(reasons))


def _format_paths(paths: list[str]) -> str:
    return truncate_line(", ".join(paths), _MAX_PATH_LIST_LENGTH)
