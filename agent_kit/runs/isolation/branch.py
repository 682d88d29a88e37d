"""A job's branch. Its unreviewed work is the commits after its base."""

from pathlib import Path
from typing import NamedTuple

from agent_kit.project import Project
from agent_kit.project.branches import read_branch
from agent_kit.runs import state
from agent_kit.runs.isolation.safe_git import SafeGit, read_head
from agent_kit.util.errors import KitError

BRANCH_PREFIX = "agent-kit/"


class BranchBase(NamedTuple):
    """Where the unreviewed work on a branch starts."""

    commit: str
    user_branch: str  # the branch of the user's checkout at that time


def get_user_checkout(project: Project) -> Path:
    """Return the current checkout, or the main one if the command was started in a job's worktree."""
    checkout = project.checkout
    is_job_worktree = checkout.parts[-2:] == project.get_worktree_directory(checkout.name).parts[-2:]
    return project.root if is_job_worktree else checkout


class JobBranch:
    """The branch of one job. Callers that change it hold `review_lock_path`."""

    def __init__(self, project: Project, job_name: str) -> None:
        self.name = BRANCH_PREFIX + job_name
        self.ref = f"refs/heads/{self.name}"
        self.git = SafeGit(project)
        self._project = project
        self._base_path = project.get_worktree_state_path(job_name, "base")

    def read_tip(self) -> str | None:
        return self.git.resolve_revision(self.ref)

    def read_base(self) -> BranchBase | None:
        return state.read_state(self._base_path, BranchBase)

    def move_base(self, commit: str) -> None:
        """Record that the work up to `commit` needs no more review."""
        base = self.read_base()
        state.write_state(self._base_path, BranchBase(commit, base.user_branch if base else ""))

    def is_merged(self, commit: str) -> bool:
        """Return whether one of the user's own branches contains `commit`."""
        output = self.git.run("for-each-ref", "--format=%(refname)", f"--contains={commit}", "refs/heads")
        return any(not ref.startswith(f"refs/heads/{BRANCH_PREFIX}".encode()) for ref in output.split())

    def has_unreviewed_work(self) -> bool:
        tip = self.read_tip()
        base = self.read_base()
        if tip is None or (base and base.commit == tip):
            return False
        return not self.is_merged(tip)

    def select_start(self) -> str:
        """Return the base for the next run. Without unreviewed work, first move the branch to the user's HEAD."""
        checkout = get_user_checkout(self._project)
        if not self.has_unreviewed_work():
            commit = read_head(checkout) or self._create_empty_commit()
            self._require_free_prefix()
            self.git.set_ref(self.ref, commit)
            state.write_state(self._base_path, BranchBase(commit, read_branch(checkout)))
            return commit
        if base := self.read_base():
            return base.commit
        head = read_head(checkout)  # the branch predates this machine's state, as a fetched one does
        commit = (head and self.git.find_merge_base(head, self.ref)) or self._create_empty_commit()
        self.move_base(commit)
        return commit

    def delete(self) -> None:
        self.git.delete_ref(self.ref)
        self._base_path.unlink(missing_ok=True)

    def _require_free_prefix(self) -> None:
        name = BRANCH_PREFIX.removesuffix("/")
        if self.git.resolve_revision(f"refs/heads/{name}"):
            raise KitError(
                f"Git cannot create the branch {self.name} while one is named {name}. "
                f"Rename it: `git branch --move {name} {name}-setup`."
            )

    def _create_empty_commit(self) -> str:
        empty_tree = self.git.run("mktree").decode().strip()
        return self.git.create_commit(empty_tree, None, b"Start from an empty repository\n")
