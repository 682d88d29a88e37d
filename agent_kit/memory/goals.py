"""Goals: their order, and changes to them. Call the functions that write inside a transaction.

Open goals with the same text, as two machines can add, are one goal: it is listed once, and a change applies to all.
"""

from typing import Any, Literal

from agent_kit.memory import reader, writer
from agent_kit.memory.entry_fields import normalize_key
from agent_kit.memory.json_entries import TEXT_FIELDS
from agent_kit.memory.layout import GOALS_FILE
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import normalize_sentence
lazy from agent_kit.util.id_prefixes import expand_id_prefix

type Priority = Literal["high", "normal", "low"]

_PRIORITY_ORDER = ("high", "normal", "low")
_PRIORITY_SPELLINGS: dict[Priority, set[str]] = {  # as hand-kept files have them
    "high": {"high", "highest", "urgent", "critical", "top", "p0", "p1", "1", "高", "最高", "緊急", "至急", "最優先"},
    "low": {"low", "lowest", "someday", "p3", "p4", "低", "最低"},
}
_BLOCKED_STATUSES = {"blocked", "on_hold", "保留"}


def get_priority(goal: MemoryEntry) -> Priority:
    """Return the priority of `goal`. A missing or unknown one is `normal`."""
    spelling = normalize_sentence(reader.get_field(goal.value, "priority", "優先度"))
    return next((priority for priority, spellings in _PRIORITY_SPELLINGS.items() if spelling in spellings), "normal")


def is_blocked(goal: MemoryEntry) -> bool:
    """Return whether the status of `goal` says that it cannot be worked on now."""
    return normalize_key(reader.get_field(goal.value, "status")) in _BLOCKED_STATUSES


def _get_sort_key(goal: MemoryEntry) -> tuple[bool, int, bool, float]:
    priority_index = _PRIORITY_ORDER.index(get_priority(goal))
    return is_blocked(goal), priority_index, not reader.is_written_by_user(goal), clock.parse_epoch_seconds(goal.time)


def select_open_goals(goals: list[MemoryEntry]) -> list[MemoryEntry]:
    """Return the open `goals`: by priority, then the user's before the agent's, then oldest. Blocked ones are last."""
    closing_times: dict[str, float] = {}
    for goal in goals:
        if not reader.is_open_goal(goal):
            text = normalize_sentence(goal.text)
            closing_time = clock.parse_epoch_seconds(reader.get_field(goal.value, "completed_at"))
            closing_times[text] = max(closing_time, closing_times.get(text, 0))
    goals_by_text: dict[str, MemoryEntry] = {}
    for goal in sorted(filter(reader.is_open_goal, goals), key=_get_sort_key):
        text = normalize_sentence(goal.text)
        # Another machine can close its copy before this one arrives there.
        is_closed_elsewhere = 0 < clock.parse_epoch_seconds(goal.time) < closing_times.get(text, 0)
        if not is_closed_elsewhere:
            goals_by_text.setdefault(text, goal)
    return list(goals_by_text.values())


def read_goals(project: Project, *, include_closed: bool = False) -> list[MemoryEntry]:
    """Return the open goals in order and, with `include_closed`, the closed ones after them."""
    goals = reader.read_entries(project, GOALS_FILE)
    closed_goals = [goal for goal in goals if include_closed and not reader.is_open_goal(goal)]
    return select_open_goals(goals) + closed_goals


def find_goal(project: Project, id_or_text: str) -> MemoryEntry:
    """Return the goal that matches `id_or_text`, preferring an id to a text and an open goal to a closed one."""
    goals = sorted(reader.read_entries(project, GOALS_FILE), key=reader.is_open_goal, reverse=True)
    text = normalize_sentence(id_or_text)
    matches = [goal for goal in goals if goal.id == id_or_text]
    matches += [goal for goal in goals if normalize_sentence(goal.text) == text]
    if not matches:
        goal_id = expand_id_prefix(id_or_text, (goal.id for goal in goals))
        matches = [goal for goal in goals if goal.id == goal_id]
    if not matches:
        raise KitError(f"There is no goal {id_or_text!r}. `agent-kit goal list` shows their ids.")
    return matches[0]


def _update_goal(project: Project, goal: MemoryEntry, fields: dict[str, Any], list_name: str | None = None) -> None:
    """Set `fields` on `goal` and its open duplicates and, with `list_name`, move them to that list."""
    text = normalize_sentence(goal.text)
    open_goals = filter(reader.is_open_goal, reader.read_entries(project, GOALS_FILE))
    duplicate_ids = [other.id for other in open_goals if normalize_sentence(other.text) == text]
    goal_ids = duplicate_ids if goal.id in duplicate_ids else [goal.id]
    writer.update_entries(project, GOALS_FILE, goal_ids, fields, list_name)


def add_goal(
    project: Project,
    origin: writer.WriteOrigin,
    text: str,
    *,
    long_term: bool = False,
    priority: Priority | None = None,
) -> str:
    """Add a goal and return its id. If an open goal has the same `text`, return its id and apply `priority` to it."""
    text = redact(writer.require_text(text, "goal"))
    priority_fields = {"priority": priority} if priority else {}
    for goal in read_goals(project):
        if normalize_sentence(goal.text) == normalize_sentence(text):
            if priority and not origin.scheduled:
                _update_goal(project, goal, priority_fields)
            return goal.id
    fields = {"goal": text, "status": "active", **priority_fields, "created_at": clock.format_iso_timestamp()}
    return writer.add_list_entry(project, GOALS_FILE, "long_term" if long_term else "short_term", origin, fields)


def edit_goal(project: Project, goal: MemoryEntry, text: str | None, priority: Priority | None) -> None:
    """Change the `text` and the `priority` of `goal`, each unless it is None."""
    fields: dict[str, Any] = {"priority": priority} if priority else {}
    if text is not None:
        text_field = next((name for name in TEXT_FIELDS if reader.get_field(goal.value, name)), "goal")
        fields[text_field] = writer.require_text(text, "goal")
    _update_goal(project, goal, fields)


def set_blocked(project: Project, goal: MemoryEntry, *, blocked: bool, reason: str = "") -> None:
    """Block the open `goal` for `reason`, or unblock it."""
    if not reader.is_open_goal(goal):
        raise KitError(f"The goal {goal.id} is closed. To reopen it, add it again with `agent-kit goal add`.")
    _update_goal(project, goal, {"status": "blocked" if blocked else "active", "reason": reason.strip() or None})


def close_goal(
    project: Project, goal: MemoryEntry, status: Literal["completed", "cancelled"], reason: str = ""
) -> None:
    """Set the `status` of `goal`, and move it to the list of that name."""
    closing_time = reader.get_field(goal.value, "completed_at") or clock.format_iso_timestamp()
    fields: dict[str, Any] = {"status": status, "completed_at": closing_time}
    if reason.strip() or is_blocked(goal):
        fields["reason"] = reason.strip() or None
    _update_goal(project, goal, fields, list_name=status)
