"""The text that a goal or a late start adds to the task of a run."""

from datetime import UTC, datetime

from agent_kit.memory import reader
from agent_kit.memory.goals import find_goal
from agent_kit.project import Project, resources
from agent_kit.project.config import Config, get_timezone
from agent_kit.runs.formatting import format_delay
from agent_kit.runs.run_store import Run
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact


def build_goal_task(project: Project, config: Config, goal_id: str) -> str:
    """Return the task to work on the goal `goal_id`. Raise KitError if there is no such open goal."""
    goal = find_goal(project, goal_id)
    if not reader.is_open_goal(goal):
        raise KitError(f"Goal {goal.id} is closed. `agent-kit goal list` shows the open goals.")
    return resources.render_prompt(project, "run-goal", config.language, id=goal.id, goal=redact(goal.text)).strip()


def build_delay_note(project: Project, config: Config, run: Run) -> str:
    """Return the note that `run` is late, or an empty string if it is not."""
    delay = format_delay(run)
    if not delay:
        return ""
    due_time = datetime.fromtimestamp(clock.parse_epoch_seconds(run.due), UTC).astimezone(get_timezone(config))
    due_text = f"{due_time:%A %Y-%m-%d %H:%M %Z}"
    return resources.render_prompt(project, "run-late", config.language, due=due_text, delay=delay).strip()
