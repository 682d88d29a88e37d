"""Writing handoffs to working memory, and moving the displaced ones to the experiences."""

import re
from collections.abc import Iterable
from typing import Any

from agent_kit.memory import handoff_excerpts, layout, reader, working_memory, writer
from agent_kit.memory.reader import MemoryEntry
from agent_kit.memory.working_memory import get_branch, is_automatic
from agent_kit.project import Project
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact

MAX_HANDOFFS_PER_BRANCH = 3
MAX_ACTIVE_BRANCHES = 5  # an older branch keeps only its latest handoff, and its latest written one
MAX_BRANCHES = 50


def _format_heading(handoff_id: str, timestamp: str, origin: writer.WriteOrigin) -> str:
    parts = [f"## Hand-off {timestamp}", origin.author]
    if origin.scheduled:
        parts.append("scheduled")
    parts.append(handoff_id)
    if origin.session:
        parts.append(f"conversation {origin.session}")
    return " · ".join(parts)


def _format_body(text: str, next_steps: Iterable[str]) -> list[str]:
    """Return the redacted lines of a handoff. Escapes keep `text` from starting a section or naming a branch."""
    body = redact(text).strip()
    step_list = "".join(f"\n- {working_memory.redact_to_single_line(step)}" for step in next_steps)
    if step_list:
        body += f"\n\nNext:{step_list}"
    body = re.sub(r"\r\n?", "\n", body.strip())
    return re.sub(r"(?m)^(?=#)|\A(?=Branch: `)", r"\\", body).split("\n")


def unescape_body(text: str) -> str:
    """Return the stored `text` of a handoff without the escapes that `_format_body` added."""
    return re.sub(r"(?m)^\\(?=#)|\A\\(?=Branch: `)", "", text)


def _is_superseded(handoff: MemoryEntry, new: MemoryEntry) -> bool:
    """Return whether `new` is a later handoff of the same session and branch."""
    is_same_session = bool(new.session) and handoff.session == new.session
    return is_same_session and get_branch(handoff) in ("", get_branch(new)) and not is_automatic(new)


def _insert_by_time(handoffs: list[MemoryEntry], new: MemoryEntry) -> list[MemoryEntry]:
    now = clock.now().timestamp()
    new_time = clock.parse_epoch_seconds(new.time)
    index = 0
    # Only a handoff from an earlier transcript goes below others. A timestamp in the future is clock skew.
    while index < len(handoffs) and new_time < clock.parse_epoch_seconds(handoffs[index].time) <= now:
        index += 1
    return [*handoffs[:index], new, *handoffs[index:]]


def _select_retained(handoffs: list[MemoryEntry]) -> list[MemoryEntry]:
    """Return those of `handoffs`, newest first, that remain. Only written ones count against a written one."""
    retained = []
    branches = list(dict.fromkeys(map(get_branch, handoffs)))
    for index, branch in enumerate(branches[:MAX_BRANCHES]):
        limit = MAX_HANDOFFS_PER_BRANCH if index < MAX_ACTIVE_BRANCHES else 1
        branch_handoffs = [handoff for handoff in handoffs if get_branch(handoff) == branch]
        written = [handoff for handoff in branch_handoffs if not is_automatic(handoff)]
        latest_attended = [handoff for handoff in written if not handoff.title][:1]
        other_written = [handoff for handoff in written if handoff not in latest_attended]
        retained += [*latest_attended, *other_written][:limit] + written[:1]
        retained += filter(is_automatic, branch_handoffs[:limit])
    return [handoff for handoff in handoffs if handoff in retained]


def _convert_to_experience(handoff: MemoryEntry) -> dict[str, Any]:
    row = {
        "id": handoff.id,
        "timestamp": handoff.time,
        "type": working_memory.HANDOFF_KIND,
        "description": handoff_excerpts.remove_placeholder(handoff.text),
        "metadata": {},
        "author": handoff.author,
    }
    if handoff.session:
        row["session"] = handoff.session
    if branch := get_branch(handoff):
        row["branch"] = branch
    return row


def _archive_handoffs(project: Project, displaced: list[MemoryEntry]) -> None:
    """Append `displaced` to the experiences under their own ids, so that `show` and `recall` find them."""
    rows = [_convert_to_experience(handoff) for handoff in displaced]
    if rows:
        writer.append_rows(project, layout.EXPERIENCES_FILE, rows)


def write_handoff(
    project: Project,
    origin: writer.WriteOrigin,
    branch: str,
    text: str,
    next_steps: Iterable[str] = (),
    *,
    handoff_id: str = "",
    time: str = "",
) -> str:
    """Add a handoff for `branch`, or rewrite the one with `handoff_id`, and return its id. `time` defaults to now."""
    handoff_id = handoff_id or writer.generate_id("h-")
    heading = _format_heading(handoff_id, time or clock.format_iso_timestamp(), origin)
    branch_lines = [working_memory.format_branch_line(branch)] if branch else []
    new_lines = [heading, *branch_lines, "", *_format_body(text, next_steps), ""]
    new = working_memory.parse_handoff(new_lines)
    if not new:
        raise KitError(f"The handoff heading {heading!r} is invalid. Nothing was saved.")

    original_data = reader.read_memory_file(project, layout.WORKING_MEMORY_FILE)
    sections = working_memory.parse_sections(original_data)
    others = [handoff for handoff in working_memory.list_handoffs(sections) if handoff.id != handoff_id]
    eligible = [handoff for handoff in others if not _is_superseded(handoff, new)]
    retained = _select_retained(_insert_by_time(eligible, new))
    _archive_handoffs(project, [handoff for handoff in (*others, new) if handoff not in retained])

    parsed_sections = [(working_memory.parse_handoff(lines), lines) for lines in (*sections.values(), new_lines)]
    lines_by_version = {(handoff.id, handoff.text): lines for handoff, lines in parsed_sections if handoff}
    preamble, *other_sections = [lines for handoff, lines in parsed_sections if not handoff]
    handoff_sections = [lines_by_version[handoff.id, handoff.text] for handoff in retained]
    working_memory.save_sections(project, [preamble, *handoff_sections, *other_sections], original_data)
    return handoff_id
