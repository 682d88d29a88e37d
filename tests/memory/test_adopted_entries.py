"""Entries that people or other tools wrote: other spellings of keys, shared ids, and facts outside a list."""

import json

import pytest

from agent_kit.memory import reader
from agent_kit.reports.record_lookup import find_record
from agent_kit.services import briefing, memory_commands
from agent_kit.setup import install
from agent_kit.util.errors import KitError


def parse_entry(file_name, value, list_name="short_term"):
    (entry,) = reader.parse_entries(file_name, json.dumps({list_name: [value]}).encode())
    return entry


def adopt_files(machine, **trees):
    for name, tree in trees.items():
        machine.write_file(f"memory/{name}.json", json.dumps(tree))
    return install.init_project(machine.root, install.InitOptions(agent="codex", adopt=True))


def read_knowledge(machine):
    return json.loads((machine.root / "memory/knowledge.json").read_bytes())


@pytest.mark.parametrize(
    ("value", "expected_text"),
    [
        ({"name": "Ship", "description": "by May"}, "Ship: by May"),
        ({"Goal": "Ship", "Description": "by May"}, "Ship: by May"),
        ({"title": "Ship", "status": "active"}, "Ship"),
        ({"task": "Ship", "state": "open"}, "Ship"),
        ({"目標": "出荷", "状態": "進行中"}, "出荷"),
        ({"name": "Ship", "description": "Ship by May"}, "Ship by May"),
    ],
)
def test_goal_text_includes_name(value, expected_text):
    goal = parse_entry("goals.json", value)
    assert goal.text == expected_text
    assert reader.is_open_goal(goal)


@pytest.mark.parametrize(
    ("fields", "list_name"),
    [
        ({"done": True}, "goals"),
        ({"isCompleted": True}, "goals"),
        ({"completedAt": "2026-01-05"}, "goals"),
        ({"State": "Done"}, "goals"),
        ({"状態": "完了"}, "goals"),
        ({}, "completed_goals"),
        ({}, "Archived"),
    ],
)
def test_closed_goal_in_any_spelling(fields, list_name):
    assert not reader.is_open_goal(parse_entry("goals.json", {"goal": "Ship", **fields}, list_name))


@pytest.mark.parametrize(
    "keys", [("createdAt", "Subject", "body"), ("created at", "name", "entry"), ("日付", "タイトル", "本文")]
)
def test_diary_fields_in_any_spelling(keys):
    entry = parse_entry("diary.json", dict(zip(keys, ("2026-01-05", "Monday", "It rained."), strict=True)))
    assert (entry.time, entry.title, entry.text) == ("2026-01-05", "Monday", "It rained.")


def test_fact_without_text_field_keeps_every_field():
    assert parse_entry("knowledge.json", {"name": "Kei", "role": "PM"}).text == "name: Kei; role: PM"


def test_renamed_id_is_reported(machine):
    goals = {"short_term": [{"id": 1, "goal": "Ship"}], "long_term": [{"id": 1, "goal": "Grow"}]}
    notes = adopt_files(machine, goals=goals).notes
    renamed = reader.read_entries(machine.project, "goals.json")[1]
    assert f"1 to {renamed.id}" in " ".join(notes)


def test_id_in_two_files_needs_its_kind(machine):
    adopt_files(machine, diary=[{"id": 1, "content": "It rained."}], knowledge={"db": [{"id": 1, "text": "Port 5433"}]})
    project = machine.project
    with pytest.raises(KitError, match="diary:1, knowledge:1"):
        find_record(project, "1")
    with pytest.raises(KitError, match="diary:1, knowledge:1"):
        memory_commands.remember_entry(project, "Port 6543", replaces="1")
    assert find_record(project, "knowledge:1").text == "Port 5433"
    memory_commands.remember_entry(project, "Port 6543", replaces="knowledge:1")
    text = briefing.build_briefing(project).text
    assert "It rained." in text
    assert "db: Port 6543" in text
    assert "5433" not in text


def test_nested_fact_is_corrected_where_it_is(machine):
    adopt_files(machine, knowledge={"partner": {"name": "Alice", "likes": ["tea"]}})
    project = machine.project
    name_id, drink_id = (entry.id for entry in reader.read_entries(project, "knowledge.json"))
    for name in ("Beatrix", "Alice", "Carol"):
        name_id = memory_commands.remember_entry(project, name, replaces=name_id)
        assert read_knowledge(machine) == {"partner": {"name": name, "likes": ["tea"]}}
        assert find_record(project, name_id).text == name
        assert f"partner / name: {name}" in briefing.build_briefing(project).text
    assert "Alice" not in briefing.build_briefing(project).text
    memory_commands.remember_entry(project, "coffee", replaces=drink_id)
    assert read_knowledge(machine)["partner"]["likes"][1]["text"] == "coffee"
