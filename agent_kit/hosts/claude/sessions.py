"""Locating the transcripts of Claude Code's sessions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_kit.hosts.checkouts import list_checkouts
from agent_kit.hosts.claude.settings import get_config_directory
from agent_kit.hosts.project_transcripts import filter_project_transcripts
from agent_kit.hosts.transcript_files import is_session_id, list_modified_since
from agent_kit.project import Project
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts.transcript_reader import read_transcript

_PATH_PREFIX_LENGTH = 100  # shorter than the length at which Claude Code truncates a directory name


def list_transcripts(project: Project, since: float) -> Iterator[Path]:
    """Yield the transcripts of `project` that were modified after `since`.

    Claude Code names a transcript directory after the launch directory, escaped and truncated. The name is
    therefore only a prefilter.
    """
    prefixes = tuple(_strip_punctuation(str(checkout)[:_PATH_PREFIX_LENGTH]) for checkout in list_checkouts(project))
    paths: list[Path] = []
    for directory in get_config_directory().glob("projects/*"):
        if _strip_punctuation(directory.name).startswith(prefixes):
            paths.extend(directory.glob("*.jsonl"))
    return filter_project_transcripts(project, paths, since)


def _strip_punctuation(text: str) -> str:
    """Remove everything but ASCII letters and digits."""
    return re.sub("[^a-zA-Z0-9]", "", text)


def find_transcript(session_id: str | None) -> Path | None:
    """Return the most recently modified transcript of `session_id`."""
    if not session_id or not is_session_id(session_id):
        return None
    paths = list_modified_since(get_config_directory().glob(f"projects/*/{session_id}.jsonl"), 0)
    return paths[-1] if paths else None


def find_session_checkout(project: Project, session_id: str | None) -> Path:
    """Return the checkout in which `session_id` ran, or else the current one. Their settings may differ."""
    if len(list_checkouts(project)) > 1 and (path := find_transcript(session_id)):
        with suppress(KitError, OSError):
            directory = read_transcript(path).cwd
            if directory and (checkout := project.find_checkout(directory)):
                return checkout
    return project.checkout
