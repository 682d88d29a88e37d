"""Automatic handoffs, written from the transcript of a session that ended without `wrap`. No model is called."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agent_kit.learning.ingest.session_facts import SessionFacts
from agent_kit.memory import handoff_excerpts, handoffs, layout, reader, working_memory
from agent_kit.memory.writer import WriteOrigin
from agent_kit.project import Project
from agent_kit.project.discovery import list_linked_worktrees
from agent_kit.util import clock
from agent_kit.util.text import truncate_line

DRAFTER_AUTHOR = "drafter"
_AUTOMATIC_AUTHOR = "agent-kit"
# Both headings are stored in users' working memory, and are matched when a handoff is rewritten.
_FACTS_HEADING = "From the transcript, not wrapped up:"
_AFTER_WRAP_HEADING = "From the transcript, after that wrap-up:"
_MAX_LISTED_PATHS = 20
_MAX_PATH_LIST_LENGTH = 600
_MAX_NEXT_STEPS = 5
_MAX_NEXT_STEP_LENGTH = 200


class EndedSession(NamedTuple):
    """The input of one automatic handoff."""

    session_id: str
    branch: str  # empty if unknown
    scheduled: bool
    facts: SessionFacts


def write_handoffs(project: Project, sessions: Iterable[EndedSession]) -> None:
    """Write a handoff for each of `sessions` that changed something, oldest first."""
    for session in sorted(sessions, key=lambda session: clock.parse_epoch_seconds(session.facts.end_timestamp)):
        _write_handoff(project, session)
    handoff_excerpts.prune_excerpts(project, {entry.session for entry in _list_handoffs(project)})


def prepend_summary(project: Project, session_id: str, summary: str, next_steps: list[str]) -> None:
    """Put the drafter's `summary` and `next_steps` above the facts in the session's automatic handoff, if any."""
    handoff = _find_handoff(project, session_id)
    if not handoff or not working_memory.is_automatic(handoff):
        return
    lines = [summary]
    lines += [f"- Left open: {truncate_line(step, _MAX_NEXT_STEP_LENGTH)}" for step in next_steps[:_MAX_NEXT_STEPS]]
    facts_text = handoff.text.partition(_FACTS_HEADING)[2]
    text = "\n".join([*lines, "", _FACTS_HEADING + facts_text])
    origin = WriteOrigin(DRAFTER_AUTHOR, session_id, scheduled=bool(handoff.title))
    branch = working_memory.get_branch(handoff)
    handoffs.write_handoff(project, origin, branch, text, handoff_id=handoff.id, time=handoff.time)


def _list_handoffs(project: Project) -> list[reader.MemoryEntry]:
    return working_memory.list_handoffs(working_memory.load_sections(project))


def _find_handoff(project: Project, session_id: str) -> reader.MemoryEntry | None:
    return next((handoff for handoff in _list_handoffs(project) if handoff.session == session_id), None)


def _is_wrapped_up(handoff: reader.MemoryEntry, facts: SessionFacts) -> bool:
    """Return whether `wrap` wrote `handoff` after the session's last prompt."""
    last_prompt_time = int(clock.parse_epoch_seconds(facts.last_prompt_timestamp))
    return not working_memory.is_automatic(handoff) and clock.parse_epoch_seconds(handoff.time) >= last_prompt_time


def _get_new_handoff_id(project: Project, session: EndedSession) -> str | None:
    """Return the id for a first automatic handoff of `session`, or None if it needs none or the user forgot it."""
    if not (session.facts.has_modifying_command or _format_path_list(project, session.facts.changed_paths)):
        return None
    handoff_id = working_memory.get_automatic_handoff_id(session.session_id)
    if layout.format_entry_tombstone(layout.WORKING_MEMORY_FILE, handoff_id) in reader.read_tombstones(project):
        return None
    session_entries = reader.find_entries(project, session.session_id, "session")
    displaced = [entry for _, entry in session_entries if entry.title == working_memory.HANDOFF_KIND]
    if any(_is_wrapped_up(handoff, session.facts) for handoff in displaced):
        return None
    if displaced:  # A resumed session needs a second id, because a displaced handoff keeps its own.
        return working_memory.get_automatic_handoff_id(f"{session.session_id} {len(displaced)}")
    return handoff_id


def _write_handoff(project: Project, session: EndedSession) -> None:
    """Write the session's handoff. One that `wrap` wrote is never replaced; later activity is appended to it."""
    session_id, branch, scheduled, facts = session
    handoff = _find_handoff(project, session_id)
    if handoff and _is_wrapped_up(handoff, facts):
        return
    if handoff and not working_memory.is_automatic(handoff):
        handoff_branch = working_memory.get_branch(handoff)
        if branch and handoff_branch not in ("", branch):  # The later work belongs to another branch.
            handoff = None
        branch = branch or handoff_branch
    handoff_id = handoff.id if handoff else _get_new_handoff_id(project, session)
    if handoff_id is None:
        return

    if handoff and not working_memory.is_automatic(handoff):
        author = handoff.author
        wrap_text = handoff.text.partition(_AFTER_WRAP_HEADING)[0].strip()
        lines = [wrap_text, "", _AFTER_WRAP_HEADING]
        excerpt = _format_excerpt(facts, scheduled=scheduled, after_wrap=True)
    else:
        author = _AUTOMATIC_AUTHOR
        lines = [_FACTS_HEADING]
        excerpt = _format_excerpt(facts, scheduled=scheduled, after_wrap=False)
    if excerpt:
        # Working memory is synced, so it gets a placeholder and the turns' text stays on this machine.
        handoff_excerpts.save_excerpt(project, session_id, excerpt)
        lines.append(handoff_excerpts.PLACEHOLDER)
    if path_list := _format_path_list(project, facts.changed_paths):
        lines.append(f"- Files touched: {path_list}")
    time = clock.format_iso_timestamp(clock.parse_timestamp(facts.end_timestamp))
    origin = WriteOrigin(author, session_id, scheduled)
    handoffs.write_handoff(project, origin, branch, "\n".join(lines), handoff_id=handoff_id, time=time)


def _format_excerpt(facts: SessionFacts, *, scheduled: bool, after_wrap: bool) -> str:
    """Format the first and last prompts and the last reply as a list. A scheduled run's prompt is omitted."""
    fields = {}
    if not scheduled:
        if not after_wrap:
            fields["Asked"] = facts.first_prompt
        if after_wrap or facts.last_prompt != facts.first_prompt:
            fields["Asked last"] = facts.last_prompt
    fields["Last answer"] = facts.last_reply
    return "\n".join(f"- {label}: {text}" for label, text in fields.items() if text)


def _format_path_list(project: Project, changed_paths: Iterable[str]) -> str:
    """Format the last `changed_paths` outside memory, relative to their checkout where possible."""
    checkouts = [*list_linked_worktrees(project.state_directory), project.root]
    names = []
    for name in changed_paths:
        path = Path(name)
        if not path.is_relative_to(project.memory_directory):
            checkout = next(filter(path.is_relative_to, checkouts), None)
            names.append(str(path.relative_to(checkout)) if checkout else name)
    path_list = truncate_line(", ".join(names[-_MAX_LISTED_PATHS:]), _MAX_PATH_LIST_LENGTH)
    if len(names) > _MAX_LISTED_PATHS:
        path_list += f" and {len(names) - _MAX_LISTED_PATHS} more"
    return path_list
