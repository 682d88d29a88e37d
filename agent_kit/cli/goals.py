"""The `goal` commands."""

lazy from typing import Literal

from agent_kit.cli.command_table import Subcommands
from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_result, print_write_result
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import find_project
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import truncate_line
lazy from agent_kit.reports import record_lookup
lazy from agent_kit.reports.records import GoalSummary
lazy from agent_kit.services import goal_commands
lazy from agent_kit.sync.transaction import defer_commits

_MAX_TEXT_LENGTH = 200

GoalArgument = Annotated[str, Argument(metavar="ID", help="The goal's id or text.")]
PriorityOption = Annotated[Literal["high", "normal", "low"] | None, Option(help="Goals are ordered by it.")]
ReasonOption = Annotated[str, Option(help="The reason, which is stored with the goal.")]


def add_goal(
    text: Annotated[str, Argument(help="The goal.")],
    long_term: Annotated[bool, Option("--long-term", help="Add it to the long-term list.")] = False,
    priority: PriorityOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a goal."""
    goal_id = goal_commands.add_goal(defer_commits(find_project()), text, long_term=long_term, priority=priority)
    print_write_result({"id": goal_id}, f"Added goal {goal_id}.", {"text": text}, as_json=as_json)


def edit_goal(
    reference: GoalArgument,
    text: Annotated[str | None, Argument(help="The new text.")] = None,
    priority: PriorityOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a goal's text or priority."""
    goal_id = goal_commands.edit_goal(defer_commits(find_project()), reference, text, priority)
    print_write_result({"id": goal_id}, f"Changed goal {goal_id}.", {"text": text}, as_json=as_json)


def complete_goal(reference: GoalArgument, as_json: JsonOption = False) -> None:
    """Complete a goal."""
    goal_id = goal_commands.complete_goal(defer_commits(find_project()), reference)
    print_result({"id": goal_id}, f"Completed goal {goal_id}.", as_json=as_json)


def cancel_goal(reference: GoalArgument, reason: ReasonOption = "", as_json: JsonOption = False) -> None:
    """Close a goal without completing it."""
    goal_id = goal_commands.cancel_goal(defer_commits(find_project()), reference, reason)
    print_write_result({"id": goal_id}, f"Cancelled goal {goal_id}.", {"reason": reason}, as_json=as_json)


def block_goal(reference: GoalArgument, reason: ReasonOption = "", as_json: JsonOption = False) -> None:
    """Mark a goal that cannot be worked on now. It stays open, and is listed last."""
    goal_id = goal_commands.block_goal(defer_commits(find_project()), reference, reason)
    print_write_result({"id": goal_id}, f"Blocked goal {goal_id}.", {"reason": reason}, as_json=as_json)


def unblock_goal(reference: GoalArgument, as_json: JsonOption = False) -> None:
    """Make a blocked goal active again."""
    goal_id = goal_commands.unblock_goal(defer_commits(find_project()), reference)
    print_result({"id": goal_id}, f"Unblocked goal {goal_id}.", as_json=as_json)


def list_goals(
    include_closed: Annotated[bool, Option("--all", help="Include completed and cancelled goals.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the open goals: by priority, then yours before the agent's, then oldest first."""
    goals = record_lookup.list_goals(find_project(), include_closed=include_closed)
    print_result([goal.to_json() for goal in goals], list(map(_format_goal, goals)) or "No goals.", as_json=as_json)


def _format_goal(goal: GoalSummary) -> str:
    line = f"{goal.id}  {goal.list_name:<10}  {goal.priority:<6}  {truncate_line(goal.text, _MAX_TEXT_LENGTH)}"
    status = goal.status if goal.status not in ("active", goal.list_name) else ""
    details = ": ".join(filter(None, (status, goal.reason)))
    return f"{line} ({truncate_line(details, _MAX_TEXT_LENGTH)})" if details else line


GOAL_COMMANDS = Subcommands(
    "Add, change, close and list goals.",
    {
        "add": add_goal,
        "edit": edit_goal,
        "done": complete_goal,
        "cancel": cancel_goal,
        "block": block_goal,
        "unblock": unblock_goal,
        "list": list_goals,
    },
)
