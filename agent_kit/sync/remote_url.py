"""Configuring the remote of memory, and detecting that it is also a remote of the project."""

import os
import re
from pathlib import Path

from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.util import git
from agent_kit.util.errors import KitError


def _is_valid_branch_name(project: Project, branch: str) -> bool:
    arguments = ("check-ref-format", "--normalize", f"refs/heads/{branch}")
    return bool(git.run_git(project.root, *arguments, allowed_exit_codes=(0, 1)))


def set_remote(project: Project, url: str | None, branch: str | None) -> None:
    """Validate and save the `url` and `branch` with which this machine syncs. None keeps the current value."""
    require_user("name a remote")
    if url is not None and (not url.strip() or url.startswith("-")):
        raise KitError(f"{url!r} is not a Git URL. Give one such as git@host:you/agent-memory.git.")
    if branch is not None:
        if not _is_valid_branch_name(project, branch):
            raise KitError(f"{branch!r} is not a valid branch name. Choose another with --branch.")
        project.installation.sync_branch = branch
        project.save_installation()
    if url is not None:
        remote_names = git.run_git(project.root, "remote").decode(errors="replace").split()
        if url in remote_names:
            raise KitError(f"Give the URL of {url}, not its name: `git remote get-url {url}` prints it.")
        project.installation.remote_url = os.path.abspath(url) if os.path.exists(url) else url
        project.save_installation()
    project.last_sync_path.unlink(missing_ok=True)


def normalize_url(directory: Path, url: str) -> str:
    """Reduce `url` to host and path, so that the SSH, HTTPS and local spellings of one repository are equal."""
    local_path = directory / os.path.expanduser(url.removeprefix("file://"))
    if os.path.exists(local_path):
        url = os.path.realpath(local_path)
    url = re.sub(r"^[\w+]+://([^/]*?)(:\d*)?/", r"\1/", url.lower())  # scheme and port
    url = re.sub(r"^([^/]*@)?((ssh|altssh|www)\.)?", "", url)  # user, and a hosting service's alternate host name
    return re.sub(r"[:/]+", "/", url).rstrip("/").removesuffix(".git").rstrip("/")


def list_project_urls(directory: Path) -> set[str]:
    """Return the normalized URLs of the remotes of the repository at `directory`."""
    listing = os.fsdecode(git.run_git(directory, "remote", "--verbose"))  # with `insteadOf` and `pushInsteadOf` applied
    return {normalize_url(directory, url) for url in re.findall(r"\t(.*) \((?:fetch|push)\)", listing)}


def get_exposure_warning(directory: Path, url: str) -> str | None:
    """Return a warning if `url` is a remote of the repository at `directory`, whose readers could then read memory."""
    expanded_url = os.fsdecode(git.run_git(directory, "ls-remote", "--get-url", "--", url)).strip()
    if list_project_urls(directory) & {normalize_url(directory, url), normalize_url(directory, expanded_url)}:
        return "That is the project's own remote: everyone who can read the project will be able to read memory."
    return None
