"""Routes that list, add, prioritize, edit and close goals."""

from http import HTTPStatus
from typing import Literal, NamedTuple, cast, get_args

from agent_kit.memory import goals, reader
from agent_kit.memory.entry_fields import normalize_key
from agent_kit.memory.goals import Priority
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.services import goal_commands
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import redact
from agent_kit.util.text import truncate_line
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, Redirect, TemplateResponse

type _Status = Literal["active", "blocked", "completed", "cancelled"]

_PRIORITIES: tuple[Priority, ...] = get_args(Priority.__value__)
_STATUSES: tuple[_Status, ...] = get_args(_Status.__value__)
_STATUSES_WITH_REASON = ("blocked", "cancelled")
_CANCELLED_SPELLINGS = {"cancelled", "canceled", "abandoned", "dropped", "中止"}
_PAGE_SIZE = 50
_MAX_QUOTED_LENGTH = 80


class _GoalState(NamedTuple):
    """The fields of a goal that a form can change."""

    text: str
    priority: Priority
    status: _Status
    reason: str

    @property
    def version(self) -> str:
        return compute_digest(list(self))


class GoalView(NamedTuple):
    id: str
    state: _GoalState
    is_open: bool
    list_name: str
    author: str
    time: str  # when it was closed, or else added


def list_goal_views(project: Project, *, include_closed: bool = False) -> list[GoalView]:
    """Return the goals, redacted, in the order of the briefing."""
    return list(map(_build_goal_view, goals.read_goals(project, include_closed=include_closed)))


def show_goals(project: Project, params: Params) -> TemplateResponse:
    """List the open goals or, if `tab` is `closed`, the closed ones, most recently closed first."""
    views = list_goal_views(project, include_closed=True)
    open_goals = [view for view in views if view.is_open]
    closed_goals = [view for view in views if not view.is_open]
    closed_goals.sort(key=lambda view: -clock.parse_epoch_seconds(view.time))
    is_closed_tab = params.get("tab") == "closed"
    context = {
        "page": paginate_rows(closed_goals if is_closed_tab else open_goals, params, _PAGE_SIZE),
        "is_closed_tab": is_closed_tab,
        "open_count": len(open_goals),
        "closed_count": len(closed_goals),
        "priorities": _PRIORITIES,
    }
    return TemplateResponse("goals.html", context)


def submit_goal_list(project: Project, params: Params) -> Redirect:
    """Add the goal `text`, or apply the button `change`: `ACTION VERSION ID`. The list is one form, to keep `text`."""
    list_params = {"page": params.get("page", "")}
    try:
        if "change" not in params:
            priority = next((priority for priority in _PRIORITIES if priority == params.get("priority")), None)
            goal_commands.add_goal(project, params.get("text", ""), priority=priority)
            return Redirect("goals", list_params, "Added the goal.")
        message = _apply_list_button(project, params["change"])
    except KitError as error:
        return Redirect("goals", list_params, errors=(str(error),), form_values=params)
    return Redirect("goals", list_params, message, form_values=params)


def show_goal_form(project: Project, params: Params, form_error: str = "") -> TemplateResponse:
    goal = _find_goal(project, params.get("id", ""))
    if not goal.is_open:
        raise KitError(f"The goal {goal.id} is {goal.state.status}. To reopen it, add it again.")
    context = {"goal": goal, "priorities": _PRIORITIES, "statuses": _STATUSES, "form_error": form_error}
    return TemplateResponse("goal.html", context, HTTPStatus.CONFLICT if form_error else HTTPStatus.OK)


def submit_goal_form(project: Project, params: Params) -> TemplateResponse | Redirect:
    goal = _find_goal(project, params.get("id", ""))
    try:
        if params.get("priority") not in _PRIORITIES or params.get("status") not in _STATUSES:
            raise KitError("Choose a priority and a status.")
        status = cast(_Status, params["status"])
        reason = params.get("reason", "").strip()
        if status not in _STATUSES_WITH_REASON:
            if reason and reason != goal.state.reason:
                raise KitError("Only a blocked or cancelled goal has a reason. Change the status, or clear the reason.")
            reason = ""
        new_state = _GoalState(params.get("text", "").strip(), cast(Priority, params["priority"]), status, reason)
        _change_goal(project, goal, params.get("version", ""), new_state)
    except KitError as error:
        return show_goal_form(project, params, str(error))
    return Redirect("goals", {}, "Saved the goal.")


def _apply_list_button(project: Project, change: str) -> str:
    """Set the priority of a goal or complete it, and return the confirmation."""
    action, _, target = change.partition(" ")
    version, _, goal_id = target.partition(" ")
    goal = _find_goal(project, goal_id)
    quoted_text = truncate_line(goal.state.text, _MAX_QUOTED_LENGTH)
    if action in _PRIORITIES:
        _change_goal(project, goal, version, goal.state._replace(priority=action))
        return f"Set to {action} priority: {quoted_text}"
    if action != "complete":
        raise KitError(f"{action!r} is not an action for a goal. Reload the page.")
    _change_goal(project, goal, version, goal.state._replace(status="completed"))
    return f"Completed: {quoted_text}"


def _change_goal(project: Project, goal: GoalView, shown_version: str, new_state: _GoalState) -> None:
    """Give `goal` the `new_state`, unless it already has it. Raise KitError if it is no longer `shown_version`."""
    old_state = goal.state
    if new_state == old_state:
        return
    if shown_version != old_state.version or not goal.is_open:
        raise KitError("The goal changed after it was shown, so nothing was written. Review its current state.")
    new_text = None if new_state.text == old_state.text else new_state.text
    if new_text is not None or new_state.priority != old_state.priority:
        goal_commands.edit_goal(project, goal.id, new_text, new_state.priority)
    if (new_state.status, new_state.reason) == (old_state.status, old_state.reason):
        return
    match new_state.status:
        case "active":
            goal_commands.unblock_goal(project, goal.id)
        case "blocked":
            goal_commands.block_goal(project, goal.id, new_state.reason)
        case "completed":
            goal_commands.complete_goal(project, goal.id)
        case "cancelled":
            goal_commands.cancel_goal(project, goal.id, new_state.reason)


def _find_goal(project: Project, goal_id: str) -> GoalView:
    return _build_goal_view(goals.find_goal(project, goal_id))


def _get_status(goal: MemoryEntry) -> _Status:
    if reader.is_open_goal(goal):
        return "blocked" if goals.is_blocked(goal) else "active"
    labels = (goal.title, reader.get_field(goal.value, "status"))
    return "completed" if _CANCELLED_SPELLINGS.isdisjoint(map(normalize_key, labels)) else "cancelled"


def _build_goal_view(goal: MemoryEntry) -> GoalView:
    status = _get_status(goal)
    reason = reader.get_field(goal.value, "reason") if status in _STATUSES_WITH_REASON else ""
    return GoalView(
        id=goal.id,
        state=_GoalState(redact(goal.text).strip(), goals.get_priority(goal), status, redact(reason)),
        is_open=reader.is_open_goal(goal),
        list_name=redact(goal.title),
        author=redact(goal.author),
        time=redact(reader.get_field(goal.value, "completed_at") or goal.time),
    )
