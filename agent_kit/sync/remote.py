"""Syncing memory with the remote that is configured on this machine: commit, fetch, merge and push."""

import random
import re
import time
from typing import NamedTuple

from agent_kit.memory import briefing_cache, layout, segments
from agent_kit.project import Project, alerts, config
from agent_kit.project.unattended import require_user
from agent_kit.sync import commit, oversized_history, project_identity, tombstones, tree_merge
from agent_kit.sync.repository import MemoryRepository, acquire_memory_lock
from agent_kit.util import clock, files, git
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
lazy from agent_kit.util import log

IDLE_TIMEOUT_SECONDS = 20  # without any progress from the remote
MAX_PUSH_ATTEMPTS = 8
FETCHED_REF = "refs/agent-kit/fetched"
_RETRY_JITTER_SECONDS = 0.05
_SYNC_FAILURE_ALERT = "sync"
_DEFAULT_OPTIONS = {"fetch": ("--progress", "--no-tags", "--no-write-fetch-head"), "push": ("--progress",)}


class SyncError(KitError):
    """The fetch, merge or push failed. Memory is committed locally, and `status` shows the cause."""


class SyncResult(NamedTuple):
    """The outcome of `sync_memory`. The field names are `--json` keys."""

    remote: str | None
    received: list[str]  # the paths that the remote changed
    pushed: bool
    news: list[str]  # warnings for the user


def run_remote_command(project: Project, subcommand: str, *arguments: str) -> bytes:
    """Run `git fetch`, `push` or `ls-remote` against the remote. `arguments` are long options and refs."""
    options = [argument for argument in arguments if argument.startswith("--")]
    options += _DEFAULT_OPTIONS.get(subcommand, ())
    refs = [argument for argument in arguments if not argument.startswith("--")]
    return MemoryRepository(project).run_git(
        subcommand, *options, "--", str(project.remote_url), *refs, idle_timeout=IDLE_TIMEOUT_SECONDS
    )


def fetch_ref(project: Project, remote_ref: str, local_ref: str, *options: str) -> str | None:
    """Fetch `remote_ref` into `local_ref` and return its commit id, or None if the remote has no such ref.

    The caller must prevent concurrent fetches into `local_ref`.
    """
    (project.memory_git_directory / f"{local_ref}.lock").unlink(missing_ok=True)
    try:
        run_remote_command(project, "fetch", *options, f"+{remote_ref}:{local_ref}")
    except git.GitError as error:
        if "couldn't find remote ref" in str(error):
            return None
        raise
    return MemoryRepository(project).run_git_text("rev-parse", local_ref)


def _get_fetch_options(project: Project) -> list[str]:
    """Return `--keep` if the transfer may be large. Git reports progress only with it, but it slows a small fetch."""
    is_first_sync = not project.last_sync_path.exists()
    may_be_large = is_first_sync or any(alert.key == _SYNC_FAILURE_ALERT for alert in alerts.list_alerts(project))
    return ["--keep"] if may_be_large else []


def _is_push_race(error: git.GitError) -> bool:
    """Return whether the push may have lost to another machine's, rather than being declined by a server policy."""
    return "rejected]" in str(error) and "declined" not in str(error)


def _is_size_rejection(error: git.GitError) -> bool:
    """Return whether the server may have refused the push for its size. Hosts do that in a hook, in their own words."""
    return bool(re.search("declined|exceeds|too large|HTTP 413", str(error)))


def _describe_failure(project: Project, error: KitError) -> str:
    cause = f"Could not sync with {project.remote_url}: {str(error).rstrip('.')}."
    if isinstance(error, project_identity.ProjectMismatchError):
        return cause
    if re.search("support this repository's hash algorithm|mismatched algorithms", cause):
        cause += " Memory uses SHA-1: create the remote with `git init --bare --object-format=sha1`."
    return f"{cause} Memory is committed here and nothing is lost; `agent-kit sync` tries again."


class _SyncOperation:
    """One sync. It holds the memory lock for local steps only, never while it uses the network."""

    def __init__(self, project: Project, *, merge_unrelated: bool) -> None:
        self._project = project
        self._merge_unrelated = merge_unrelated
        self._include_sessions = config.load_config_with_fallback(project).learning.sync_sessions
        self.received_paths: set[str] = set()
        self.warnings: list[str] = []

    def update_local_branch(self, their_commit: str | None, identity: project_identity.Identity) -> str:
        """Commit hand edits, merge `their_commit`, record the project's `identity`, and return our commit id."""
        project = self._project
        with acquire_memory_lock(project) as lock_fd:
            repository = MemoryRepository(project, lock_fd)
            self.warnings += commit.commit_hand_edits(repository, include_sessions=self._include_sessions)
            if their_commit:
                self._merge_commit(repository, their_commit)
            if project_identity.record_identity(project, identity):
                self.warnings += commit.commit_hand_edits(repository)
            tombstones.delete_forgotten_sessions(project)
            briefing_cache.refresh_briefing_cache(project)
            return repository.get_last_commit()

    def _merge_commit(self, repository: MemoryRepository, their_commit: str) -> None:
        result = tree_merge.merge_commit(repository, their_commit, merge_unrelated=self._merge_unrelated)
        self.received_paths.update(result.changed_paths)
        self.warnings += result.warnings
        tombstones.scrub_quarantine(self._project)
        if layout.TOMBSTONES_FILE in result.changed_paths:
            tombstones.scrub_local_copies(self._project)
        if result.changed_paths:
            self.warnings += commit.commit_hand_edits(repository)
        repository.repack_objects()

    def _prepare_push_retry(self, error: git.GitError, their_commit: str | None) -> bool:
        """Return whether a push that failed with `error` may succeed when it is tried again."""
        if _is_size_rejection(error):
            with acquire_memory_lock(self._project) as lock_fd:
                if warning := oversized_history.squash_commits(MemoryRepository(self._project, lock_fd), their_commit):
                    self.warnings.append(warning)
                    return True
        return _is_push_race(error)

    def exchange_commits(self) -> bool:
        """Fetch, merge and push, retrying if another machine pushes first. Return whether anything was pushed."""
        project = self._project
        branch_ref = f"refs/heads/{project.sync_branch}"
        fetch_options = _get_fetch_options(project)
        identity = project_identity.find_identity(project)
        attempt = 1
        while True:
            their_commit = fetch_ref(project, branch_ref, FETCHED_REF, *fetch_options)
            our_commit = self.update_local_branch(their_commit, identity)
            if our_commit == their_commit:
                return False
            try:
                run_remote_command(project, "push", f"{our_commit}:{branch_ref}")
            except git.GitError as error:
                if attempt == MAX_PUSH_ATTEMPTS or not self._prepare_push_retry(error, their_commit):
                    raise
            else:
                return True
            log.get_logger(__name__).info(
                "Push attempt %d of %d was rejected; fetching again", attempt, MAX_PUSH_ATTEMPTS
            )
            time.sleep(random.uniform(0, _RETRY_JITTER_SECONDS * (attempt - 1)))
            attempt += 1


def sync_memory(project: Project, *, merge_unrelated: bool = False) -> SyncResult:
    """Repair and commit memory. If a remote is configured, also fetch, merge and push, or raise SyncError."""
    if merge_unrelated:
        require_user("merge the memory of another project")
    operation = _SyncOperation(project, merge_unrelated=merge_unrelated)
    logger = log.get_logger(__name__)
    with files.acquire_file_lock(project.sync_lock_path):
        operation.update_local_branch(their_commit=None, identity={})
        alerts.clear_alert(project, "worker-sync")
        segments.refresh_key_cache(project)
        if not project.remote_url:
            logger.info("Committed memory; no remote is configured")
            return SyncResult(remote=None, received=[], pushed=False, news=operation.warnings)
        try:
            is_pushed = operation.exchange_commits()
        except KitError as error:
            message = redact(_describe_failure(project, error))
            alerts.post_alert(project, _SYNC_FAILURE_ALERT, message)
            logger.warning("%s", message)
            raise SyncError(message) from None
        if any(map(layout.is_segment, operation.received_paths)):
            segments.refresh_key_cache(project)
        files.write_atomic(project.last_sync_path, clock.format_iso_timestamp(), durable=False)
        alerts.clear_alert(project, _SYNC_FAILURE_ALERT)
        received_paths = sorted(operation.received_paths)
        logger.info("Synced with %s: received %d files, pushed=%s", project.remote_url, len(received_paths), is_pushed)
        return SyncResult(redact(project.remote_url), received_paths, is_pushed, operation.warnings)
