"""Two machines that change the same fact, goal or question before they sync."""

from datetime import timedelta

import pytest
from memory_helpers import forget_id, sync_projects

from agent_kit.memory import corrections, pins, working_memory
from agent_kit.reports.record_lookup import list_goals
from agent_kit.services import goal_commands, memory_commands, question_commands
from agent_kit.services.briefing import build_briefing, list_warnings
from agent_kit.util import clock

pytestmark = pytest.mark.slow


def correct_on_both(projects, *texts):
    old_id = memory_commands.remember_entry(projects[0], "The port is 5433", topic="database")
    sync_projects(*projects)
    new_ids = [
        memory_commands.remember_entry(project, text, replaces=old_id)
        for project, text in zip(projects, texts, strict=True)
    ]
    sync_projects(*projects)
    return new_ids


@pytest.mark.parametrize("resolution", ["replace", "forget"])
def test_different_corrections_conflict_until_resolved(projects, resolution):
    local, _ = projects
    first_id, second_id = correct_on_both(projects, "The port is 6543", "The port is 7654")
    for project in projects:
        assert f"conflicts with {second_id}) database: The port is 6543" in build_briefing(project).text
        (warning,) = list_warnings(project)
        assert first_id in warning
    if resolution == "replace":
        memory_commands.remember_entry(local, "The port is 7654", replaces=first_id)
    else:
        forget_id(local, first_id)
    text = build_briefing(local).text
    assert [text.count(part) for part in ("conflict", "is 6543", "is 7654")] == [0, 0, 1]


def test_equal_corrections_do_not_conflict(projects):
    correct_on_both(projects, "The port is 6543", "the port is ６５４３.")
    assert corrections.find_conflicts(projects[0]) == {}


@pytest.mark.parametrize("is_synced_first", [True, False])
def test_goal_added_on_both_machines_is_one_goal(projects, monkeypatch, is_synced_first):
    local, other = projects
    goal_id = goal_commands.add_goal(local, "Port the parser")
    goal_commands.add_goal(other, "port the  parser.")
    if is_synced_first:
        sync_projects(*projects)
        assert len(list_goals(local)) == 1
    else:
        later = clock.now() + timedelta(minutes=1)
        monkeypatch.setattr(clock, "now", lambda: later)
    goal_commands.complete_goal(local, goal_id)
    sync_projects(*projects)
    assert [list_goals(project) for project in projects] == [[], []]


def test_pins_goal_edits_and_answers_sync(projects):
    local, other = projects
    fact_id = memory_commands.remember_entry(local, "The parser is frozen", topic="parser")
    goal_id = goal_commands.add_goal(local, "Port it")
    (question_id,) = memory_commands.wrap_session(local, {"questions": ["Deploy?"]})["questions"]
    for project, pinned in ((local, True), (other, False), (local, True)):
        memory_commands.set_pinned(project, fact_id, pinned=pinned)
        sync_projects(*projects)
        assert [len(pins.list_pinned_facts(each)) for each in projects] == [pinned, pinned]
    goal_commands.edit_goal(local, goal_id, "Port the parser")
    goal_commands.edit_goal(other, goal_id, priority="high")
    question_commands.answer_question(local, question_id, "On Monday")
    memory_commands.wrap_session(other, {"questions": ["Rename?"]})
    sync_projects(*projects)
    assert [(goal.text, goal.priority) for goal in list_goals(other)] == [("Port the parser", "high")]
    assert [entry.text for entry in working_memory.list_questions(working_memory.load_sections(other))] == ["Rename?"]
    assert "Q: Deploy?\n  A: On Monday" in build_briefing(other).text
