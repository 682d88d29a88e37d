"""The entries that are added to a prompt or to a run's task, formatted for the model."""

from collections.abc import Iterable
from contextlib import suppress

from agent_kit import search
from agent_kit.project import Project, resources
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.text import escape_control_characters, truncate_line

_MAX_TOTAL_LENGTH = 1080  # with the text of the `notes` prompt, under 1,200 characters
_MAX_AUTHOR_LENGTH = 20


def format_related_hits(hits: list[search.SearchHit]) -> list[str]:
    """Return one line for each of `hits`."""
    lines = []
    for hit in hits:
        turn = f"turn {hit.turn}" if hit.turn else ""
        labels = ", ".join(
            filter(None, (hit.warning_label, turn, clock.format_date(hit.time), hit.author[:_MAX_AUTHOR_LENGTH]))
        )
        line = escape_control_characters(f"- [{hit.id}] ({labels}) {hit.excerpt}")
        lines.append(truncate_line(line, _MAX_TOTAL_LENGTH // len(hits)))
    return lines


def build_task_context(project: Project, task_text: str, language: str, excluded_ids: Iterable[str] = ()) -> str:
    """Return the `notes` prompt with the entries that match `task_text`, or an empty string if none does."""
    with suppress(KitError):  # the task can proceed without the newest entries
        search.update_index(project)
    lines = format_related_hits(search.find_relevant_entries(project, task_text, set(excluded_ids)))
    return resources.render_prompt(project, "notes", language, notes="\n".join(lines)).strip() if lines else ""
