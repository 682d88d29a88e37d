"""The order of goals, and changes to them."""

import json
import os

import pytest
from memory_helpers import initialize_project, read_memory_json

from agent_kit.reports.record_lookup import list_goals
from agent_kit.services import goal_commands
from agent_kit.services.briefing import build_briefing, list_warnings
from agent_kit.util.errors import KitError

pytestmark = pytest.mark.slow


def test_goals_are_ordered_by_priority_author_and_age(machine, project):
    goals = [
        {"goal": "blocked", "priority": "high", "status": "Blocked"},
        {"goal": "low", "priority": "低"},
        {"goal": "agent", "author": "agent", "created_at": "2025-01-01"},
        {"goal": "user, newer", "author": "person", "created_at": "2026-02-01"},
        {"goal": "user, older", "created_at": "2026/1/1"},
        {"goal": "high", "Priority": "URGENT", "author": "agent"},
    ]
    machine.write_file("memory/goals.json", json.dumps({"short_term": goals}))
    assert [goal.text for goal in list_goals(project)] == [goal["goal"] for goal in reversed(goals)]


def test_briefing_keeps_the_top_goal_of_the_user_below_many_of_the_agent(machine, project):
    goals = [{"goal": f"Tidy {index} {'word ' * 50}", "author": "agent", "priority": "high"} for index in range(150)]
    machine.write_file("memory/goals.json", json.dumps({"short_term": goals}))
    goal_commands.add_goal(project, "Pass the audit")
    assert "Pass the audit" in build_briefing(project).text


def test_edit_block_and_cancel_through_the_cli(machine, project):
    goal_id = machine.run_json("goal", "add", "Port it", "--priority", "low")["id"]
    machine.run_cli("goal", "edit", goal_id, "Port the parser", "--priority", "high")
    machine.run_cli("goal", "block", goal_id, "--reason", "No key")
    assert "high priority, blocked: No key) short_term: Port the parser" in build_briefing(project).text
    assert machine.run_cli("goal", "list").stdout.endswith("high    Port the parser (blocked: No key)\n")
    machine.run_cli("goal", "unblock", goal_id)
    assert [(goal.status, goal.reason) for goal in list_goals(project)] == [("active", "")]
    machine.run_cli("goal", "cancel", "port the parser")
    assert list_goals(project) == []
    assert [(goal["id"], goal["status"]) for goal in machine.run_json("goal", "list", "--all")] == [
        (goal_id, "cancelled")
    ]
    assert goal_commands.add_goal(project, "Port the parser") != goal_id
    assert len(list_goals(project)) == 1


def test_editing_adopted_goals_keeps_their_ids_and_keys(machine, project):
    adopted_goals = ["Plain", {"Description": "Keyed", "Status": "active"}]
    machine.write_file("memory/goals.json", json.dumps({"short_term": adopted_goals}))
    goal_ids = [goal_commands.block_goal(project, text) for text in ("Plain", "Keyed")]
    for goal_id in goal_ids:
        goal_commands.edit_goal(project, goal_id, f"Edited {goal_id}")
    assert [(goal.id, goal.text) for goal in list_goals(project)] == [(name, f"Edited {name}") for name in goal_ids]
    stored_keys = read_memory_json(machine, "goals.json")["short_term"][1].keys()
    assert stored_keys - {"_edits"} == {"id", "Description", "Status"}
    assert list_warnings(project) == []


def test_unattended_run_can_block_but_not_edit_or_cancel_a_goal_of_the_user(project):
    goal_id = goal_commands.add_goal(project, "Pass the audit", priority="high")
    os.environ["AGENT_KIT_RUN"] = "run-1"
    with pytest.raises(KitError, match="Only the user"):
        goal_commands.cancel_goal(project, goal_id)
    with pytest.raises(KitError, match="Only the user"):
        goal_commands.edit_goal(project, goal_id, priority="low")
    goal_commands.add_goal(project, "Pass the audit", priority="low")
    goal_commands.block_goal(project, goal_id)
    goal_commands.cancel_goal(project, goal_commands.add_goal(project, "Tidy up"))
    assert [(goal.priority, goal.status) for goal in list_goals(project)] == [("high", "blocked")]


def test_show_goals_tells_closed_and_urgent_goals_apart(machine):
    initialize_project(machine)
    goal_values = [{"goal": "Old", "done": True}, {"goal": "Plain"}, {"goal": "Ship", "priority": "Urgent"}]
    machine.write_file("memory/goals.json", json.dumps({"short_term": goal_values}))
    lines = [line.strip() for line in machine.run_cli("show", "goals").stdout.splitlines() if line.startswith(" ")]
    assert lines == ["Ship", "priority: high", "Plain", "Old", "status: completed"]
