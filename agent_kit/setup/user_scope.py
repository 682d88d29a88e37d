"""Creating the user scope, which happens at its first write."""

import os
import shutil

from agent_kit.hosts import registry
from agent_kit.project import Project
from agent_kit.project.installation import Installation
from agent_kit.project.paths import get_user_scope_state_directory
from agent_kit.project.unattended import require_user
from agent_kit.project.user_scope import find_user_scope
from agent_kit.setup import memory_directory
from agent_kit.util import files, git

_SYNC_BRANCH = "agent-memory-global"  # not a project's default, so that both can use one remote
# The same on every machine. Sync compares root commits, so it never merges the user scope with a project's memory.
_ROOT_COMMIT = b"""\
tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author agent-kit <agent-kit@invalid> 0 +0000
committer agent-kit <agent-kit@invalid> 0 +0000

User scope
"""


def _create_user_scope() -> Project:
    installation = Installation(machine_id=os.urandom(4).hex())
    installation.sync_branch = _SYNC_BRANCH
    user_scope = Project(get_user_scope_state_directory(), installation)
    root = user_scope.root
    with files.acquire_file_lock(user_scope.worker_lock_path):  # also creates the directories
        if existing := find_user_scope():
            return existing
        git.run_git(root, *git.DISABLE_HOOKS, "init", "--quiet", "--template=", "--object-format=sha1")
        commit_id = git.run_git(root, "hash-object", "-w", "-t", "commit", "--stdin", stdin=_ROOT_COMMIT)
        git.run_git(root, *git.DISABLE_HOOKS, "update-ref", "HEAD", commit_id.decode().strip())
        memory_directory.initialize_memory(user_scope, "en")
        user_scope.save_installation()
    return user_scope


def ensure_user_scope() -> Project:
    """Return the user scope for writing, and create it if needed. Raise KitError in an unattended run."""
    require_user("change the user scope")
    return find_user_scope() or _create_user_scope()


def register_hosts(user_scope: Project, project_host_names: list[str]) -> None:
    """Add `project_host_names` and the hosts that the user has used to those that get the user scope's rules."""
    used_names = [name for name in registry.HOST_NAMES if registry.get_host(name).has_user_data()]
    installed_names = [name for name in registry.HOST_NAMES if shutil.which(name)]
    host_names = sorted({*user_scope.host_names, *project_host_names, *used_names})
    user_scope.installation.host_names = host_names or installed_names or [registry.DEFAULT_HOST_NAME]
    user_scope.save_installation()
