"""Unblocking a push whose commits from format 1 have an experiences.jsonl that is too large for the Git host."""

from agent_kit.memory import layout
from agent_kit.sync.repository import MemoryRepository

_SQUASHED_REF_PREFIX = "refs/agent-kit/squashed/"


def _has_oversized_head(repository: MemoryRepository, commit_ids: list[str]) -> bool:
    object_names = "".join(f"{commit_id}:{layout.EXPERIENCES_FILE}\n" for commit_id in commit_ids)
    sizes = repository.run_git("cat-file", "--batch-check=%(objectsize)", stdin=object_names.encode()).splitlines()
    return any(size.isdigit() and int(size) > layout.MAX_HEAD_BYTES for size in sizes)


def squash_commits(repository: MemoryRepository, their_commit: str | None) -> str | None:
    """If a commit that `their_commit` lacks has an unsealed head, replace them all with one, and return a warning.

    The caller holds the memory lock.
    """
    our_commit = repository.get_last_commit()
    parents = [their_commit] if their_commit else []
    unpushed_ids = repository.run_git_text("rev-list", our_commit, "--not", *parents).split()
    if not _has_oversized_head(repository, unpushed_ids):
        return None
    backup_ref = _SQUASHED_REF_PREFIX + our_commit
    repository.run_git("update-ref", backup_ref, our_commit)
    repository.create_commit({}, "Combine the commits that were too large to push", parents)
    return (
        f"The remote refused commits with a large {layout.EXPERIENCES_FILE}, so they were combined into one. "
        f"No entry is lost, and this machine keeps the commits in {backup_ref}."
    )
