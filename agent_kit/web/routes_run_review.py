"""Routes for one run: its diff, check output and log, and the forms that apply or discard its work."""

from http import HTTPStatus

from agent_kit.learning.ingest.transcript_archive import is_archived
from agent_kit.project import Project
from agent_kit.runs import review, run_log, run_store, summaries
from agent_kit.runs.recovery import recover_killed_run
from agent_kit.runs.run_store import Run
from agent_kit.util.errors import KitError
from agent_kit.util.text import format_count
from agent_kit.web.diffs import FileDiff, parse_git_diff
from agent_kit.web.responses import Params, Redirect, TemplateResponse

_MAX_FILE_LINES = 1000
_MAX_PAGE_LINES = 5000


def show_run(project: Project, params: Params, form_error: str = "") -> TemplateResponse:
    """Show a run of any machine. With `file`, show that file's whole diff. `form_error` is why a decision failed."""
    recover_killed_run(project)
    unreviewed_work = review.list_unreviewed_work(project)  # first, because it records merges made with Git
    run = _find_run(project, params.get("id", ""))
    pending_runs = next((work.runs for work in unreviewed_work if run.id in (item.id for item in work.runs)), [])
    diffs: list[FileDiff] = []
    diff_error = ""
    try:
        diffs = [] if run.machine else parse_git_diff(review.read_diff(project, run))
    except KitError as error:  # Git has pruned the commits
        diff_error = str(error)
    context = {
        "run": run,
        "commit_range": review.get_commit_range(run),
        "earlier_runs": [item for item in pending_runs if item.id < run.id],
        "later_runs": [item for item in pending_runs if item.id > run.id],
        "diffs": diffs,
        "line_limits": _allocate_line_limits(diffs, params.get("file")),
        "diff_error": diff_error,
        "log_lines": [] if run.machine else list(run_log.iter_log_lines(project, run.id)),
        "has_session": bool(run.session_id and is_archived(project, run.session_id)),
        "form_error": form_error,
    }
    return TemplateResponse("run.html", context, HTTPStatus.CONFLICT if form_error else HTTPStatus.OK)


def submit_apply(project: Project, params: Params) -> TemplateResponse | Redirect:
    """Apply a run, only if `commit_range` is still that of its diff."""
    try:
        run = review.resolve_run(project, params.get("id"))
        runs = review.apply_run(project, run.id, expected_range=params.get("commit_range", ""))
    except KitError as error:
        return show_run(project, params, str(error))
    return Redirect("", {}, f"Applied {format_count(len(runs), 'run')} of `{run.branch}`.")


def submit_discard(project: Project, params: Params) -> TemplateResponse | Redirect:
    """Discard the work of a run's job, only if `commit_range` covers all of it."""
    try:
        run = review.resolve_run(project, params.get("id"))
        runs = review.discard_run(project, run.id, expected_range=params.get("commit_range", ""))
    except KitError as error:
        return show_run(project, params, str(error))
    message = f"Discarded {format_count(len(runs), 'run')} of `{run.branch}`. Apply on the run's page recovers it."
    return Redirect("", {}, message)


def _find_run(project: Project, run_id: str) -> Run:
    if run := run_store.find_run(project, run_id) or summaries.find_remote_run(project, run_id):
        return run
    raise KitError(f"There is no run {run_id!r}. Records are deleted after `retention_days`.")


def _allocate_line_limits(diffs: list[FileDiff], expanded_path: str | None) -> list[int]:
    """Return how many lines of each of `diffs` to show. The file `expanded_path` is shown whole."""
    limits = []
    remaining_count = _MAX_PAGE_LINES
    for diff in diffs:
        limit = min(len(diff.lines), _MAX_FILE_LINES, remaining_count)
        remaining_count -= limit
        limits.append(len(diff.lines) if diff.path == expanded_path else limit)
    return limits
