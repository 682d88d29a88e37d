"""The single write path of memory: lock, commit earlier hand edits, write, and commit now or in the background."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.sync import format_file, pending, working_tree
from agent_kit.sync.repository import MemoryRepository, acquire_memory_lock
from agent_kit.util import files
from agent_kit.util.errors import KitError
lazy from agent_kit.memory import briefing_cache
lazy from agent_kit.project import alerts
lazy from agent_kit.sync import commit

COMMIT_STAGE = "commit"
_COMMITTER_MODULE = "agent_kit.services.committer"


def _is_repository_writable(project: Project) -> bool:
    """Return False inside a sandbox that makes `.git` read-only."""
    return os.access(project.memory_git_directory, os.W_OK)


def _try_commit(project: Project, run_commit: Callable[[], object]) -> bool:
    """Call `run_commit` if the repository is writable, and turn its failure into an alert. Return whether it ran.

    A write is durable once it is in its file, and the next commit picks it up.
    """
    if not _is_repository_writable(project):
        return False
    try:
        run_commit()
    except (KitError, OSError) as error:
        alerts.post_alert(project, commit.COMMIT_FAILURE_ALERT, f"Memory is saved but not committed: {error}")
        return False
    return True


def _may_have_hand_edits(repository: MemoryRepository) -> bool:
    """Return whether a memory file is neither as it was last committed nor as a pending write left it."""
    known_fingerprints = repository.read_stat_cache()
    for batch in pending.list_batches(repository.project):
        known_fingerprints |= batch.fingerprints
    fingerprints = pending.get_file_fingerprints(repository.project)
    return any(fingerprints[name] != known_fingerprints.get(name) for name in layout.MEMORY_FILES)


def defer_commits(project: Project) -> Project:
    """Let the deferrable transactions of `project` return before their commit, and return `project`.

    The user scope is exempt, because its uncommitted changes are reverted after a run.
    """
    project.defers_commits = not project.is_user_scope
    return project


def start_committer(project: Project) -> None:
    """Start the process that commits pending writes, unless one is already waiting or it could not commit."""
    if not _is_repository_writable(project):
        return
    waiter_lock_path = project.get_stage_waiter_lock_path(COMMIT_STAGE)
    with suppress(OSError), files.acquire_file_lock(waiter_lock_path, wait=False) as lock_fd:
        if lock_fd is None:
            return
        command = [sys.executable, "-EP", "-Xutf8", "-m", _COMMITTER_MODULE, str(project.state_directory)]
        # The shell exits at once, so a server has no child to reap. The committer inherits the lock as its stdin.
        shell_command = ["/bin/sh", "-c", 'exec 3<&0; cd /; "$@" <&3 3<&- >/dev/null 2>&1 &', "sh", *command]
        file_actions = [(os.POSIX_SPAWN_DUP2, lock_fd, 0)]
        os.waitpid(os.posix_spawn("/bin/sh", shell_command, os.environ, file_actions=file_actions, setpgroup=0), 0)


@contextmanager
def open_transaction(project: Project, message: str, *, is_deferrable: bool = False) -> Iterator[None]:
    """Hold the memory lock for the block, then commit its writes under `message`, even if it raises. Not reentrant.

    A block that `is_deferrable` writes only to the five memory files. See `defer_commits`.
    """
    if project.is_user_scope:
        require_user("change the user scope")
    is_deferred = is_deferrable and project.defers_commits
    with acquire_memory_lock(project) as lock_fd:
        format_file.require_supported_memory(project)
        repository = MemoryRepository(project, lock_fd)
        if not is_deferred or _may_have_hand_edits(repository):
            _try_commit(project, lambda: commit.commit_hand_edits(repository))
        working_tree.require_no_symlinks(project)
        old_fingerprints = pending.get_file_fingerprints(project)
        try:
            yield
        finally:
            if is_deferred:
                pending.record_write(project, message, old_fingerprints)
                start_committer(project)
            else:
                if not _try_commit(project, lambda: commit.commit_own_write(repository, message)):
                    pending.record_write(project, message, old_fingerprints)
                briefing_cache.refresh_briefing_cache(project)


def repair_files(project: Project, *, wait: bool = False) -> None:
    """Commit pending writes, then repair and commit hand edits. Without `wait`, do nothing if memory is locked."""
    with acquire_memory_lock(project, wait=wait) as lock_fd:
        if lock_fd is not None:
            _try_commit(project, lambda: commit.commit_hand_edits(MemoryRepository(project, lock_fd)))
