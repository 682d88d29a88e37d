"""The user scope: a second memory that applies in every project. It is stored as a project of its own."""

import os
from contextlib import suppress

from agent_kit.project import Project
from agent_kit.project.installation import read_installation
from agent_kit.project.paths import get_installation_path, get_user_scope_state_directory
from agent_kit.util.errors import KitError


def find_user_scope() -> Project | None:
    """Load the user scope, or return None after one `stat` call if the user has none."""
    state_directory = get_user_scope_state_directory()
    if not os.path.exists(get_installation_path(state_directory)):
        return None
    return Project(state_directory, read_installation(state_directory))


def include_user_scope(project: Project) -> list[Project]:
    """Return `project` and then the user scope. A corrupt user scope is left out, and the worker reports it."""
    with suppress(KitError, OSError):
        if not project.is_user_scope and (user_scope := find_user_scope()):
            return [project, user_scope]
    return [project]
