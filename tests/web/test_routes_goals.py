"""Managing goals, over HTTP."""

import re

import pytest
from web_forms import read_hidden_fields

from agent_kit.reports.record_lookup import list_goals
from agent_kit.services import goal_commands

pytestmark = pytest.mark.slow


def read_list_button(client, action, goal_id):
    """Return the form that the button for `action` on the goal submits."""
    response = client.get("goals")
    (change,) = re.findall(rf'value="({action} \w+ {goal_id})"', response.text)
    return read_hidden_fields(response) | {"change": change}


def read_goal_form(client, goal_id):
    return read_hidden_fields(client.get("goal", id=goal_id)) | {"priority": "normal", "status": "active"}


def test_priority_button_reorders_the_goals_and_keeps_a_typed_goal(project, client):
    client.post(read_hidden_fields(client.get("goals")) | {"text": "First"}, "goals")
    second_id = goal_commands.add_goal(project, "Second")
    response = client.post(read_list_button(client, "high", second_id) | {"text": "Half typed"}, "goals")
    assert [goal.text for goal in list_goals(project)] == ["Second", "First"]
    assert 'value="Half typed"' in response.text


def test_goal_is_completed_from_two_tabs_and_added_again(project, client):
    goal_id = goal_commands.add_goal(project, "出荷する", priority="high")
    for form in [read_list_button(client, "complete", goal_id) for _ in range(2)]:
        assert "Completed: 出荷する" in client.post(form, "goals").text
    assert list_goals(project) == []
    client.post(read_hidden_fields(client.get("goals", tab="closed")), "goals")
    assert [(goal.text, goal.priority) for goal in list_goals(project)] == [("出荷する", "high")]


def test_stale_button_does_not_complete_a_cancelled_goal(project, client):
    goal_id = goal_commands.add_goal(project, "Ship")
    form = read_list_button(client, "complete", goal_id)
    goal_commands.cancel_goal(project, goal_id)
    assert "nothing was written" in client.post(form, "goals").text
    assert [goal.status for goal in list_goals(project, include_closed=True)] == ["cancelled"]


@pytest.mark.parametrize("status", ["blocked", "cancelled"])
def test_form_changes_the_text_and_the_status(project, client, status):
    goal_id = goal_commands.add_goal(project, "Ship")
    client.post(read_goal_form(client, goal_id) | {"text": "Ship v2", "status": status, "reason": "Audit"}, "goal")
    (goal,) = list_goals(project, include_closed=True)
    assert (goal.text, goal.status, goal.reason) == ("Ship v2", status, "Audit")


@pytest.mark.parametrize("change_goal", [goal_commands.block_goal, goal_commands.complete_goal])
def test_stale_form_keeps_the_typed_text(project, client, change_goal):
    goal_id = goal_commands.add_goal(project, "Ship")
    form = read_goal_form(client, goal_id) | {"text": "Ship v2"}
    change_goal(project, goal_id)
    response = client.post(form, "goal")
    assert response.status == 409
    assert "Ship v2</textarea>" in response.text
    assert [goal.text for goal in list_goals(project, include_closed=True)] == ["Ship"]
