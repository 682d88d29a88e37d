"""The checkouts of a project, and which of them need hook settings."""

from pathlib import Path

from agent_kit.project import Project
from agent_kit.project.discovery import is_checkout, list_linked_worktrees


def list_checkouts(project: Project) -> set[Path]:
    """Return the main checkout and its linked worktrees."""
    directories = {project.root, *list_linked_worktrees(project.state_directory)}
    # Git does not record the main checkout of a repository created with --separate-git-dir.
    if main_checkout := project.installation.main_checkout:
        directories.add((project.state_directory / main_checkout).resolve())
    return directories


def get_hook_directory(project: Project) -> Path:
    """Return the directory whose hook settings apply in the current checkout."""
    if project.has_standard_layout or not is_checkout(project.state_directory, project.checkout):
        return project.root
    return project.checkout


def list_hook_directories(project: Project) -> list[Path]:
    """Return the directories that need hook settings.

    From a linked worktree, both hosts find the main checkout's only if the repository is that checkout's `.git`.
    """
    if project.has_standard_layout:
        return [project.root]
    return sorted(directory for directory in list_checkouts(project) if is_checkout(project.state_directory, directory))
