"""The user's review of what runs delivered: listing, showing, applying and discarding it.

A run builds on its job's earlier unreviewed runs, so a run's work includes theirs.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from agent_kit.project import Project
from agent_kit.project.branches import read_branch
from agent_kit.project.unattended import require_user
from agent_kit.runs import run_store, state, summaries
from agent_kit.runs.isolation import delivery
from agent_kit.runs.isolation.branch import BRANCH_PREFIX, JobBranch, get_user_checkout
from agent_kit.runs.isolation.checkout_merge import merge_into_checkout
from agent_kit.runs.isolation.safe_git import SafeGit
from agent_kit.runs.isolation.worktree import JobWorktree, list_job_names
from agent_kit.runs.run_store import ReviewState, Run
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.id_prefixes import expand_id_prefix

_DIFF_OPTIONS = ("--patch", "--stat", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv")


class NoUnreviewedWorkError(KitError):
    """No run was named, and there is none to default to."""


class UnreviewedWork(NamedTuple):
    """The pending runs of one job, oldest first."""

    runs: list[Run]

    @property
    def latest_run(self) -> Run:
        return self.runs[-1]

    @property
    def id(self) -> str:
        return self.latest_run.id

    def to_json(self) -> dict[str, Any]:
        run = self.latest_run
        run_ids = [run.id for run in self.runs]
        fields = run_store.serialize_run(run)
        return {**{key: fields[key] for key in ("id", "job", "branch", "check", "machine")}, "runs": run_ids}


def _group_pending_runs(project: Project) -> dict[str, list[Run]]:
    """Return the pending runs of each job, oldest first."""
    runs_by_job: dict[str, list[Run]] = {}
    for run in run_store.iter_recent_runs(project):
        if run.review == "pending":
            runs_by_job.setdefault(run.job, []).insert(0, run)
    return runs_by_job


def _list_pending_runs(project: Project, job_name: str) -> list[Run]:
    return _group_pending_runs(project).get(job_name, [])


def _find_active_run(project: Project, job_name: str) -> Run | None:
    active_run = state.read_state(project.active_run_path, state.ActiveRun)
    run = run_store.find_run(project, active_run.run_id) if active_run else None
    return run if run and run.job == job_name else None


def _refresh_work(project: Project, job_name: str, runs: list[Run]) -> UnreviewedWork | None:
    """Return the runs of `job_name` that are pending after recording what the user decided about `runs` with Git."""
    if runs and not _find_active_run(project, job_name):
        current_runs = runs
        # `.git` is read-only in a sandbox.
        with suppress(OSError), files.acquire_file_lock(project.review_lock_path):
            current_runs = record_manual_reviews(project, job_name)
        if current_runs != runs:
            summaries.save_summaries(project)
        runs = current_runs
    return UnreviewedWork(runs) if runs else None


def find_unreviewed_work(project: Project, job_name: str) -> UnreviewedWork | None:
    """Return the pending runs of `job_name` on this machine, after recording what the user decided with Git."""
    return _refresh_work(project, job_name, _list_pending_runs(project, job_name))


def list_unreviewed_work(project: Project) -> list[UnreviewedWork]:
    """Return the work of each job that has pending runs, on this machine and then on the others."""
    job_names = list_job_names(project)
    runs_by_job = _group_pending_runs(project) if job_names else {}
    local_work = [work for name in job_names if (work := _refresh_work(project, name, runs_by_job.get(name, [])))]
    return local_work + [UnreviewedWork(runs) for runs in summaries.group_remote_pending_runs(project)]


def record_manual_reviews(project: Project, job_name: str) -> list[Run]:
    """Update the pending runs after the user merged, extended or deleted the branch with Git. Hold the review lock.

    Return the runs that are still pending.
    """
    runs = _list_pending_runs(project, job_name)
    if not runs or delivery.read_start(JobWorktree(project, job_name)):  # the branch may have the agent's own commits
        return runs
    branch = JobBranch(project, job_name)
    tip = branch.read_tip()
    if tip and tip != runs[-1].head and branch.has_unreviewed_work():
        runs[-1].head = tip
        runs[-1].check = None
        run_store.save_run(project, runs[-1])
    latest_head = runs[-1].head or ""
    if not branch.git.resolve_revision(f"{latest_head}^{{commit}}"):  # deleted, and since pruned by Git
        _record_review(project, runs, "discarded")
    elif branch.is_merged(latest_head):
        branch.move_base(latest_head)
        _record_review(project, runs, "applied")
    elif not branch.has_unreviewed_work():
        _record_discard(project, runs)
    return [run for run in runs if run.review == "pending"]


def _record_review(project: Project, runs: list[Run], review_state: ReviewState) -> None:
    for run in runs:
        run.review = review_state
        run.reviewed_at = clock.format_iso_timestamp()
        run.apply_error = None
        run_store.save_run(project, run)


def _record_discard(project: Project, runs: list[Run]) -> None:
    """Mark `runs` as discarded, with a ref that keeps their commits until the latest one's record expires."""
    SafeGit(project).set_ref(run_store.get_discarded_ref(runs[-1].id), runs[-1].head or "")
    _record_review(project, runs, "discarded")


def resolve_run(project: Project, name: str | None) -> Run:
    """Return the run with the ID or ID prefix `name`, or the latest pending run of that job or of the only one."""
    work = [item for item in list_unreviewed_work(project) if not item.latest_run.machine]
    if name and name not in list_job_names(project):
        name = expand_id_prefix(name, (run.id for run in summaries.iter_all_runs(project)))
    if name and (run := run_store.find_run(project, name)):
        return run
    if name and (summary := summaries.find_remote_run(project, name)):
        raise KitError(f"{name} ran on machine {summary.machine}, which has its branch. Review it there.")
    job_name = name and name.removeprefix(BRANCH_PREFIX)
    runs = [item.latest_run for item in work if job_name in (None, item.latest_run.job)]
    if len(runs) == 1:
        return runs[0]
    if runs:
        raise KitError(f"Several jobs have unreviewed work. Name one of: {', '.join(run.job for run in runs)}.")
    if name:
        raise KitError(f"{name} is neither a run nor a job with unreviewed work. `agent-kit runs` lists the runs.")
    raise NoUnreviewedWorkError("No job has unreviewed work on this machine.")


def read_diff(project: Project, run: Run) -> str:
    """Return the diff that applying `run` would bring into the checkout."""
    if not (run.review and run.base and run.head):
        return ""
    arguments = ("-c", "core.quotePath=false", "diff-tree", "-r", *_DIFF_OPTIONS, run.base, run.head)
    return SafeGit(project).run(*arguments).decode(errors="replace")


def get_commit_range(run: Run) -> str:
    """Return the range that identifies the diff of `run`. A decision passes it back as `expected_range`."""
    return f"{run.base}..{run.head}"


def _require_commit_range(run: Run, expected_range: str | None) -> None:
    if expected_range is not None and expected_range != get_commit_range(run):
        raise KitError(f"The work of job {run.job} changed after it was shown. Nothing was changed; review it again.")


@contextmanager
def _lock_run(project: Project, run_id: str) -> Iterator[Run]:
    """Hold the review lock, and yield the current record of a run that has changes. Sync the summaries afterwards."""
    with files.acquire_file_lock(project.review_lock_path):
        run = run_store.find_run(project, run_id)
        if run is None or run.review is None:
            raise KitError(f"{run_id} has no changes to review. `agent-kit status` lists the unreviewed work.")
        if run.review == "applied":
            raise KitError(f"{run_id} is already applied. To undo it, use `git revert`.")
        yield run
    summaries.save_summaries(project)


def apply_run(
    project: Project, run_id: str, *, is_automatic: bool = False, expected_range: str | None = None
) -> list[Run]:
    """Commit the work of a pending or discarded run to the checkout's branch, and return the runs that it includes.

    Raise KitError and change nothing if the work would conflict or overwrite uncommitted files.
    """
    require_user("apply a run")
    with _lock_run(project, run_id) as run:
        _require_commit_range(run, expected_range)
        active_run = _find_active_run(project, run.job)
        if active_run and active_run.id == run.id and not is_automatic:
            raise KitError(f"{run.id} is still in progress. Wait for it, or run `agent-kit runs stop`.")
        head = run.head or ""
        merge_into_checkout(project, run.base or "", head, f"Apply {run.branch} up to {run.id}")
        if run.review == "discarded":
            _record_review(project, [run], "applied")
            return [run]
        pending_runs = _list_pending_runs(project, run.job)
        applied_count = [pending_run.id for pending_run in pending_runs].index(run.id) + 1
        JobBranch(project, run.job).move_base(head)
        for later_run in pending_runs[applied_count:]:
            later_run.base = head
            run_store.save_run(project, later_run)
        _record_review(project, pending_runs[:applied_count], "applied")
        return pending_runs[:applied_count]


def apply_automatically(project: Project, run: Run) -> None:
    """Apply `run` for `run.auto_apply`, and update it. If that is refused, it stays pending with the reason."""
    base = JobBranch(project, run.job).read_base()
    if base and base.user_branch != read_branch(get_user_checkout(project)):
        run.apply_error = f"The checkout is no longer on {base.user_branch or 'the commit where the work started'}."
    else:
        try:
            applied_run = apply_run(project, run.id, is_automatic=True)[-1]
        except KitError as error:
            run.apply_error = str(error)
        else:
            run.review = applied_run.review
            run.reviewed_at = applied_run.reviewed_at
            return
    run_store.save_run(project, run)


def discard_run(project: Project, run_id: str, *, expected_range: str | None = None) -> list[Run]:
    """Take all unreviewed work off the branch of the run's job, and return the runs that made it."""
    require_user("discard a run")
    with _lock_run(project, run_id) as run:
        if run.review == "discarded":
            raise KitError(f"{run.id} is already discarded.")
        if active_run := _find_active_run(project, run.job):
            raise KitError(f"{active_run.id} is building on this work. Wait for it, or run `agent-kit runs stop`.")
        worktree = JobWorktree(project, run.job)
        worktree.require_branch_not_checked_out()
        runs = _list_pending_runs(project, run.job)
        _require_commit_range(runs[-1], expected_range)
        base = run.base or ""
        _record_discard(project, runs)
        worktree.branch.move_base(base)
        worktree.git.set_ref(worktree.branch.ref, base)
        return runs
