"""Every path of a project: its directories, state files, machine-local memory files and locks.

The file names are a stored format. The names of synced memory files are in `memory.layout`.
"""

import os
from pathlib import Path

lazy from agent_kit.util import hashing, log

CONFIG_FILE_NAME = "agent-kit.yaml"
OPT_IN_FILE_NAME = "ALLOW_LEARNING"
PROMPT_OVERRIDES_DIRECTORY = ".agent-kit/prompts"
STATE_DIRECTORY_NAME = "agent-kit"
INSTALLATION_FILE_NAME = "project.json"
MEMORY_GIT_DIRECTORY_NAME = "memory.git"
LOCAL_DIRECTORY_NAME = ".local"
APPROVED_CACHE_FILE = f"{LOCAL_DIRECTORY_NAME}/cache/adopted.jsonl"  # relative to memory; a source in the search index


def get_installation_path(state_directory: Path) -> Path:
    """Return the path of the installation record, which exists once `init` has run."""
    return state_directory / INSTALLATION_FILE_NAME


def get_user_scope_directory() -> Path:
    """Return the root of the user scope. The XDG specification says to ignore a relative `XDG_DATA_HOME`."""
    data_home = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(data_home):
        data_home = os.path.expanduser("~/.local/share")
    return Path(data_home, "agent-kit/global")


def get_user_scope_state_directory() -> Path:
    """Return the state directory of the user scope."""
    return get_user_scope_directory() / ".git" / STATE_DIRECTORY_NAME


class _ChildPath:
    """A read-only attribute for `relative_path` under the directory in the attribute `parent_attribute`.

    The path is joined on access, so a hook pays only for the paths that it uses.
    """

    def __init__(self, parent_attribute: str, relative_path: str) -> None:
        self._parent_attribute = parent_attribute
        self._relative_path = relative_path

    def __get__(self, instance: object, owner: type) -> Path:
        parent: Path = getattr(instance, self._parent_attribute)
        return parent / self._relative_path


def _in_root(relative_path: str) -> _ChildPath:
    return _ChildPath("root", relative_path)


def _in_memory(relative_path: str) -> _ChildPath:
    return _ChildPath("memory_directory", relative_path)


def _in_local(relative_path: str) -> _ChildPath:
    return _ChildPath("local_directory", relative_path)


def _in_state(relative_path: str) -> _ChildPath:
    return _ChildPath("state_directory", relative_path)


class JobPaths:
    """The scheduler's state files for one job."""

    def __init__(self, state_directory: Path) -> None:
        self.state_directory = state_directory

    last_slot_path = _in_state("slot")
    last_turn_path = _in_state("turn")
    slot_retry_path = _in_state("retry")
    idle_backoff_path = _in_state("idle")
    failure_count_path = _in_state("failures")
    pause_path = _in_state("job-paused")


class ProjectPaths:
    """The paths of one project. `Project` inherits them."""

    def __init__(self, root: Path, state_directory: Path, memory_directory: Path) -> None:
        self.root = root  # the checkout that contains memory
        self.state_directory = state_directory  # .git/agent-kit: never synced, and read-only in Codex's sandbox
        self.memory_directory = memory_directory

    # The user's settings.
    config_path = _in_root(CONFIG_FILE_NAME)
    opt_in_path = _in_root(OPT_IN_FILE_NAME)
    prompt_overrides_directory = _in_root(PROMPT_OVERRIDES_DIRECTORY)

    # Memory.
    sessions_directory = _in_memory("sessions")
    candidates_directory = _in_memory("learning-candidates")
    auto_memory_directory = _in_memory("auto")
    run_summaries_directory = _in_memory("runs")
    memory_gitdir_path = _in_memory(".git")  # the file that points to `memory_git_directory`
    local_directory = _in_memory(LOCAL_DIRECTORY_NAME)

    # Machine-local files that a sandboxed agent must be able to write. They are never committed.
    memory_lock_path = _in_local("lock")
    log_path = _in_local("agent-kit.log")
    alerts_directory = _in_local("notices")
    proposals_directory = _in_local("proposals")
    sandbox_pending_directory = _in_local("pending")  # the journal, where the state directory is read-only
    originals_directory = _in_local("originals")  # copies of files from before redaction
    handoff_excerpts_directory = _in_local("handoff-excerpts")
    search_index_path = _in_local("search.db")
    search_lock_path = _in_local("search.lock")
    cache_directory = _in_local("cache")
    segment_cache_directory = _in_local("cache/segments")
    diary_blocks_cache_path = _in_local("cache/diary-blocks")
    clause_cache_path = _in_local("cache/clauses")
    config_cache_path = _in_local("cache/config")
    outdated_values_cache_path = _in_local("cache/outdated")
    approved_cache_path = _in_memory(APPROVED_CACHE_FILE)  # approved candidates, for the search index

    # Installation.
    installation_path = _in_state(INSTALLATION_FILE_NAME)
    pending_directory = _in_state("pending")  # the journal of uncommitted writes
    config_backup_path = _in_state(CONFIG_FILE_NAME)  # the last valid config
    bin_directory = _in_state("bin")
    launcher_path = _in_state("bin/agent-kit")
    hook_script_path = _in_state("bin/agent-kit-hook")
    cron_script_path = _in_state("bin/agent-kit-tick")
    service_variables_path = _in_state("service-variables.json")  # provider variables that the service lacks
    auto_memory_digests_path = _in_state("auto-memory.json")  # of the files last copied from or to the host
    demo_directory = _in_state("demo")

    # Memory's Git repository, sync and publishing.
    memory_git_directory = _in_state(MEMORY_GIT_DIRECTORY_NAME)
    stat_cache_path = _in_state("settled")  # stat fingerprints of the committed memory files
    root_commits_cache_path = _in_state("root-commits")
    last_sync_path = _in_state("synced")
    sync_lock_path = _in_state("sync.lock")
    repack_lock_path = _in_state("tidy.lock")
    publish_lock_path = _in_state("publish.lock")

    # Budget and pause.
    ledger_directory = _in_state("spend")
    ledger_lock_path = _in_state("spend.lock")
    pause_path = _in_state("paused")
    rate_limit_reset_path = _in_state("held")

    # Sessions and learning.
    session_state_directory = _in_state("conversations")
    spool_directory = _in_state("spool")  # the end hook repeats this name, because it imports nothing
    transcripts_directory = _in_state("transcripts")
    last_scan_path = _in_state("swept")  # the last scan for transcripts that no hook reported
    queue_path = _in_state("queue.db")
    queue_lock_path = _in_state("queue.lock")
    worker_lock_path = _in_state("worker.lock")
    verification_results_path = _in_state("verified.json")
    consolidation_path = _in_state("consolidated.json")
    sent_notifications_path = _in_state("told")
    sent_notifications_lock_path = _in_state("told.lock")

    # Runs.
    runs_directory = _in_state("runs")
    active_run_path = _in_state("running")
    run_logs_directory = _in_state("run-logs")
    stop_request_path = _in_state("stop")
    progress_lock_path = _in_state("progress.lock")  # held from `when` until `run.check` has ended
    run_lock_path = _in_state("run.lock")
    recovery_lock_path = _in_state("recover.lock")
    host_lock_path = _in_state("host.lock")
    review_lock_path = _in_state("review.lock")
    worktree_state_directory = _in_state("worktrees")
    private_repository_directory = _in_state("worktrees/private.git")  # shared by the jobs, which run one at a time
    protected_baseline_path = _in_state("protected-baseline")
    reverted_records_directory = _in_state("set-aside")

    # Scheduler.
    job_state_directory = _in_state("job-state")  # one `JobPaths` directory per named job
    service_log_path = _in_state("service.log")  # the service's stderr
    last_maintenance_path = _in_state("chores")
    last_tick_path = _in_state("ticked")
    scheduler_lock_path = _in_state("schedule.lock")

    @property
    def git_directory(self) -> Path:
        """The common Git directory of the user's repository."""
        return self.state_directory.parent

    def get_ledger_path(self, day: str) -> Path:
        """Return the path of the usage ledger for the ISO date `day`."""
        return self.ledger_directory / f"{day}.json"

    def get_run_path(self, run_id: str) -> Path:
        """Return the path of a run's record."""
        return self.runs_directory / f"{run_id}.json"

    def get_worktree_directory(self, job_name: str) -> Path:
        """Return the location of a job's new worktree, which is outside both the checkout and `.git`."""
        project_name = f"{self.root.name}-{hashing.compute_digest(str(self.state_directory), 8)}"
        return log.get_user_log_path().parent.resolve() / "worktrees" / project_name / job_name

    def get_worktree_state_path(self, job_name: str, suffix: str) -> Path:
        """Return the path of one of the state files of a job's branch and worktree."""
        return self.worktree_state_directory / f"{job_name}.{suffix}"

    def get_run_log_path(self, run_id: str) -> Path:
        """Return the path of a run's log."""
        return self.run_logs_directory / f"{run_id}.log"

    def get_submodule_patch_path(self, run_id: str) -> Path:
        """Return the path of the patch with a run's edits inside submodules."""
        return self.run_logs_directory / f"{run_id}.patch"

    def get_transcript_path(self, session_id: str) -> Path:
        """Return the path of a session's complete, machine-local archive."""
        return self.transcripts_directory / f"{session_id}.jsonl.gz"

    def get_session_path(self, session_id: str) -> Path:
        """Return the path of a session's abridged archive in memory."""
        return self.sessions_directory / f"{session_id}.jsonl"

    def get_stage_lock_path(self, stage: str) -> Path:
        """Return the lock that the worker holds while it executes `stage`."""
        return self.state_directory / f"{stage}.stage"

    def get_stage_waiter_lock_path(self, stage: str) -> Path:
        """Return the lock that the one worker waiting for `stage` holds."""
        return self.state_directory / f"{stage}.next"

    def get_briefing_cache_path(self, file_name: str) -> Path:
        """Return the path of the cached briefing section for the memory file `file_name`."""
        return self.cache_directory / f"{file_name}.digest"

    def get_segment_cache_path(self, segment_path: str, suffix: str) -> Path:
        """Return the path of the cache with `suffix` for a segment of the experience log."""
        return self.segment_cache_directory / (segment_path.rpartition("/")[2] + suffix)

    def get_inbox_cache_path(self, checkout_hash: int) -> Path:
        """Return the path of one checkout's cached summary of candidates."""
        return self.cache_directory / f"inbox-{checkout_hash:x}"
