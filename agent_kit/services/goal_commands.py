"""The `goal` commands that change memory, for the CLI and MCP. `reference` is a goal's id or text."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_kit.memory import goals, reader
from agent_kit.memory.goals import Priority
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.services.memory_commands import open_command_transaction
from agent_kit.util.errors import KitError


@contextmanager
def _open_goal(project: Project, verb: str, reference: str, *, is_decision: bool = False) -> Iterator[MemoryEntry]:
    """Yield the goal inside a transaction. With `is_decision`, refuse an unattended run if the goal is the user's."""
    with open_command_transaction(project, f"{verb} goal", reference):
        goal = goals.find_goal(project, reference)
        if is_decision and reader.is_written_by_user(goal):
            require_user(f"{verb.lower()} a goal that the user added")
        yield goal


def add_goal(project: Project, text: str, *, long_term: bool = False, priority: Priority | None = None) -> str:
    with open_command_transaction(project, "Add goal", text) as origin:
        return goals.add_goal(project, origin, text, long_term=long_term, priority=priority)


def edit_goal(project: Project, reference: str, text: str | None = None, priority: Priority | None = None) -> str:
    if text is None and priority is None:
        raise KitError("There is nothing to change. Give the goal's new text, its priority, or both.")
    with _open_goal(project, "Edit", reference, is_decision=True) as goal:
        goals.edit_goal(project, goal, text, priority)
    return goal.id


def complete_goal(project: Project, reference: str) -> str:
    with _open_goal(project, "Complete", reference) as goal:
        goals.close_goal(project, goal, "completed")
    return goal.id


def cancel_goal(project: Project, reference: str, reason: str = "") -> str:
    with _open_goal(project, "Cancel", reference, is_decision=True) as goal:
        goals.close_goal(project, goal, "cancelled", reason)
    return goal.id


def block_goal(project: Project, reference: str, reason: str = "") -> str:
    with _open_goal(project, "Block", reference) as goal:
        goals.set_blocked(project, goal, blocked=True, reason=reason)
    return goal.id


def unblock_goal(project: Project, reference: str) -> str:
    with _open_goal(project, "Unblock", reference, is_decision=True) as goal:
        goals.set_blocked(project, goal, blocked=False)
    return goal.id
