"""Selection of the transcripts that belong to a project."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from agent_kit.hosts.transcript_files import list_modified_since
from agent_kit.project import Project
from agent_kit.util.errors import KitError
lazy from agent_kit.hosts.transcript_reader import read_transcript


def filter_project_transcripts(project: Project, paths: Iterable[Path], since: float) -> Iterator[Path]:
    """Yield the `paths` that were modified after `since` and hold a readable top-level session of `project`."""
    for path in list_modified_since(paths, since):
        try:
            transcript = read_transcript(path)
        except KitError, OSError:
            continue
        if transcript.cwd and not transcript.is_subagent and project.find_checkout(transcript.cwd):
            yield path
