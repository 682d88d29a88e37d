"""Fingerprints of the checkout and of memory, which show whether either has changed."""

import os

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.util import files, git

type Fingerprints = dict[str, str]

_HEAD_KEY = "HEAD"
_STATUS_PREFIX_LENGTH = len("XY ")


def fingerprint_memory(project: Project) -> Fingerprints:
    """Return a fingerprint of each entry file. A run that changes only working memory has done no work."""
    directory = project.memory_directory
    return {f"{directory.name}/{name}": files.get_stat_fingerprint(directory / name) for name in layout.ENTRY_KINDS}


def fingerprint_project(project: Project) -> Fingerprints:
    """Return fingerprints of HEAD, each uncommitted file and each entry file of memory."""
    checkout = project.checkout
    fingerprints = fingerprint_memory(project)
    status = git.run_git(checkout, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uall")
    for status_entry in filter(None, status.split(b"\0")):
        relative_path = os.fsdecode(status_entry[_STATUS_PREFIX_LENGTH:])
        fingerprints[relative_path] = files.get_stat_fingerprint(checkout / relative_path)
    head = git.run_git(checkout, "rev-parse", "--verify", "--quiet", "HEAD", allowed_exit_codes=(0, 1))
    fingerprints[_HEAD_KEY] = head.decode()
    return fingerprints


def list_changed_memory_files(project: Project, before: Fingerprints) -> list[str]:
    """Return the entry files whose current fingerprint differs from that in `before`."""
    return sorted(path for path, fingerprint in fingerprint_memory(project).items() if before[path] != fingerprint)
