"""The verbatim turns of automatic handoffs. They are never synced, and are inserted into the briefing."""

from collections.abc import Collection
from pathlib import Path

from agent_kit.project import Project
from agent_kit.util import files

PLACEHOLDER = "- Its requests and last answer are in the briefing of the machine that ran it."
_MAX_FILE_NAME_LENGTH = 250


def _get_excerpt_path(project: Project, session: str) -> Path:
    file_name = session.encode(errors="replace").hex()  # `session` can be edited by hand to contain any character.
    return project.handoff_excerpts_directory / file_name[:_MAX_FILE_NAME_LENGTH]


def save_excerpt(project: Project, session: str, excerpt: str) -> None:
    """Store the `excerpt` of `session` on this machine."""
    files.write_atomic(_get_excerpt_path(project, session), excerpt)


def insert_excerpt(project: Project, session: str, text: str) -> str:
    """Replace `PLACEHOLDER` in the handoff `text` with the excerpt of `session`, if this machine has it."""
    if not session or PLACEHOLDER not in text:
        return text
    excerpt = files.read_if_exists(_get_excerpt_path(project, session))
    return text.replace(PLACEHOLDER, excerpt.decode(errors="replace")) if excerpt else text


def remove_placeholder(text: str) -> str:
    """Return the handoff `text` without the line of `PLACEHOLDER`."""
    return text.replace(f"\n{PLACEHOLDER}", "")


def prune_excerpts(project: Project, retained_sessions: Collection[str]) -> None:
    """Delete every excerpt except those of `retained_sessions`."""
    retained_paths = {_get_excerpt_path(project, session) for session in retained_sessions}
    for path in set(project.handoff_excerpts_directory.glob("*")) - retained_paths:
        path.unlink(missing_ok=True)
