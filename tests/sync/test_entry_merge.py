"""Merging entries after hand edits, stale overwrites and syncs."""

import json

import pytest
from memory_helpers import read_memory_text, replace_memory_text, sync_machines, sync_projects

from agent_kit.services import memory_commands


def edit_json_and_sync(machine, name, edit_tree):
    value = json.loads(read_memory_text(machine, name))
    edit_tree(value)
    machine.write_file(f"memory/{name}", json.dumps(value))
    return machine.run_cli("sync").stdout


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.parametrize(
    "new_content", ['[{"date": "2031-01-01", "content": "today"}]', '{"Date": "2031-1-1", "Content": "today"}']
)
def test_overwritten_diary_keeps_old_and_new_entries(machine, new_content):
    machine.write_file("memory/diary.json", new_content)
    briefing = machine.run_cli("restore").stdout
    assert all(words in briefing for words in ("first", "today", "restored from history", "agent-kit forget"))
    assert len(json.loads(read_memory_text(machine, "diary.json"))) == 2


@pytest.mark.slow
@pytest.mark.usefixtures("sample_entries")
def test_reused_id_overwrites_no_entry(machine):
    for day in (1, 2):
        machine.write_file(
            "memory/diary.json", json.dumps([{"id": 1, "date": f"2031-01-0{day}", "content": f"day {day}"}])
        )
        machine.run_cli("sync")
    assert [entry["content"] for entry in json.loads(read_memory_text(machine, "diary.json"))] == [
        "first",
        "day 1",
        "day 2",
    ]


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_stale_copy_does_not_revert_a_hand_edit(machine):
    stale_text = read_memory_text(machine, "goals.json")
    edit_json_and_sync(machine, "goals.json", lambda goals: goals["short_term"][0].update(goal="Ship on Friday"))
    machine.run_cli("goal", "done", "Ship on Friday")
    machine.write_file("memory/goals.json", stale_text.replace('"status"', '"owner": "me", "status"'))
    machine.run_cli("sync")
    (goal,) = json.loads(read_memory_text(machine, "goals.json"))["completed"]
    assert (goal["goal"], goal["status"], goal["owner"]) == ("Ship on Friday", "completed", "me")
    assert machine.run_json("goal", "list") == []
    edit_json_and_sync(
        machine, "goals.json", lambda goals: goals["completed"][0].update(goal="Ship")
    )  # a deliberate revert
    assert machine.run_json("goal", "list", "--all")[0]["goal"] == "Ship"


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_string_fact_can_be_moved_and_a_scalar_changed(machine):
    edit_json_and_sync(
        machine, "knowledge.json", lambda facts: facts.update(misc=["Likes tea"], partner={"city": "Kobe"})
    )
    edit_json_and_sync(
        machine, "knowledge.json", lambda facts: facts.update(food=facts.pop("misc"), partner={"city": "Nara"})
    )
    assert json.loads(read_memory_text(machine, "knowledge.json")) == {
        "partner": {"city": "Nara"},
        "food": ["Likes tea"],
    }


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_stale_copy_does_not_revert_a_scalar(machine):
    edit_json_and_sync(machine, "knowledge.json", lambda facts: facts.update(city="Kobe"))
    stale_text = read_memory_text(machine, "knowledge.json")
    edit_json_and_sync(machine, "knowledge.json", lambda facts: facts.update(city="Nara"))
    machine.write_file("memory/knowledge.json", stale_text)
    machine.run_cli("sync")
    assert sorted(json.loads(read_memory_text(machine, "knowledge.json")).values()) == ["Kobe", "Nara"]


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_entry_rewritten_without_its_id_is_not_duplicated(machine):
    (before,) = machine.run_json("goal", "list")
    machine.write_file("memory/goals.json", '{"completed": [{"goal": "Ship", "status": "done"}]}')
    machine.run_cli("sync")
    assert machine.run_json("goal", "list", "--all") == [before | {"list": "completed", "status": "done"}]


@pytest.mark.parametrize("value", [8080, True, None, 1.5, "text"])
@pytest.mark.slow
def test_fact_added_under_a_scalar_causes_no_conflict(projects, value):
    local, other = projects
    path = local.memory_directory / "knowledge.json"
    stale_buffer = json.dumps({"port": value})
    path.write_text(stale_buffer)
    sync_projects(local, other)
    memory_commands.remember_entry(local, "Only in staging", topic="port")
    memory_commands.remember_entry(other, "Blocked by the firewall", topic="port")
    sync_projects(local, other)
    path.write_text(stale_buffer)
    memory_commands.sync_memory(local)
    knowledge = json.loads(path.read_text())
    assert list(knowledge) == ["port"]
    assert len(knowledge["port"]) == 3
    assert value in knowledge["port"]


@pytest.mark.slow
def test_entries_with_equal_timestamps_are_not_duplicated(machines):
    for machine, word in zip(machines, ("here", "there"), strict=True):
        machine.write_file(
            "memory/experiences.jsonl", json.dumps({"timestamp": "2027-01-01T00:00:00", "description": word})
        )
        machine.write_file("memory/diary.json", json.dumps([{"id": 1, "date": "2027-01-01", "content": word}]))
    sync_machines(*machines)
    for name in ("experiences.jsonl", "diary.json"):
        assert [read_memory_text(machines[0], name).count(f'"{word}"') for word in ("here", "there")] == [1, 1]
    assert len(json.loads(read_memory_text(machines[0], "diary.json"))) == 2


@pytest.mark.slow
def test_concurrent_goal_completion_and_edit_are_both_kept(machines):
    machine, other = machines
    goal_id = machine.run_json("goal", "add", "Ship")["id"]
    sync_machines(machine, other)
    machine.run_cli("goal", "done", goal_id)
    replace_memory_text(other, "goals.json", '"Ship"', '"Ship soon", "unknown": [1]')
    sync_machines(machine, other)
    (merged,) = json.loads(read_memory_text(machine, "goals.json"))["completed"]
    assert (merged["goal"], merged["unknown"]) == ("Ship soon", [1])
    assert "conflict" not in machine.run_cli("status").stdout


@pytest.mark.slow
def test_conflicting_values_are_kept_until_the_user_resolves_them(machines):
    machine, other = machines
    machine.run_cli("goal", "add", "Ship")
    machine.write_file("memory/knowledge.json", '{"partner": {"city": "Kobe"}}')
    sync_machines(machine, other)
    for member, day, city in ((machine, "Monday", "Nara"), (other, "Friday", "Ise")):
        replace_memory_text(member, "goals.json", '"Ship"', f'"Ship on {day}"')
        replace_memory_text(member, "knowledge.json", "Kobe", city)
    sync_machines(machine, other)
    assert all(
        word in read_memory_text(machine, "goals.json") + read_memory_text(machine, "knowledge.json")
        for word in ("Monday", "Friday", "Nara", "Ise")
    )
    assert all(member.run_cli("status").stdout.count("has 1 conflict") == 2 for member in machines)
    for name in ("goals.json", "knowledge.json"):
        resolved = json.loads(
            read_memory_text(machine, name),
            object_hook=lambda fields: {key: value for key, value in fields.items() if "(conflict" not in key},
        )
        machine.write_file(f"memory/{name}", json.dumps(resolved))
    sync_machines(machine, other)
    assert "conflict" not in other.run_cli("status").stdout


@pytest.mark.slow
def test_conflicting_types_are_both_kept(machines):
    for machine, partner in zip(machines, ("A name", {"likes": ["tea"], "age": 3}), strict=True):
        machine.write_file("memory/knowledge.json", json.dumps({"partner": partner}))
    sync_machines(*machines)
    assert [read_memory_text(machines[0], "knowledge.json").count(word) for word in ("A name", "tea", "age")] == [
        1,
        1,
        1,
    ]


@pytest.mark.slow
def test_stale_copy_does_not_delete_the_entries_of_another_machine(machines):
    machine, other = machines
    machine.run_cli("wrap", "--diary", "old", "--experience", "old")
    sync_machines(machine, other)
    copies = {name: read_memory_text(other, name) for name in ("diary.json", "experiences.jsonl")}
    machine.run_cli("wrap", "--diary", "newer", "--experience", "newer")
    sync_machines(machine, other)
    for name, copy in copies.items():
        other.write_file(f"memory/{name}", copy)
    sync_machines(other, machine)
    assert all(read_memory_text(member, name).count("newer") == 1 for member in machines for name in copies)


def save_knowledge(machine, tree):
    """Write `tree` as a manual edit, and return the tree after its commit."""
    machine.write_file("memory/knowledge.json", json.dumps(tree))
    memory_commands.sync_memory(machine.project)
    return json.loads(read_memory_text(machine, "knowledge.json"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old_text", "new_text"), [("Deploys are on Mondays", "Deploys are on Fridays"), ("締切は月曜日", "締切は金曜日")]
)
def test_reworded_string_replaces_its_earlier_wording_on_every_machine(machine, projects, old_text, new_text):
    save_knowledge(machine, {"team": ["Likes tea", old_text]})
    sync_projects(*projects)
    memory_commands.wrap_session(projects[1], {"knowledge": {"other": ["A concurrent fact"]}})
    save_knowledge(machine, {"team": ["Likes tea", new_text]})
    sync_projects(*projects)
    for project in projects:
        assert json.loads((project.memory_directory / "knowledge.json").read_text())["team"] == ["Likes tea", new_text]
        (copy_path,) = project.memory_directory.glob("set-aside/*")
        assert json.loads(copy_path.read_text()) == [old_text]


@pytest.mark.slow
@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("saved_texts", [["Likes tea", "CI runs nightly"], ["Deploys are on Fridays"]])
def test_overwritten_strings_are_not_taken_for_reworded(machine, saved_texts):
    texts = ["Likes tea", "Deploys are on Mondays"]
    save_knowledge(machine, {"team": texts})
    assert set(save_knowledge(machine, {"team": saved_texts})["team"]) == {*texts, *saved_texts}


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_edited_old_copy_loses_no_plain_value(machine):
    save_knowledge(machine, {"city": "Kobe", "team": ["Deploys are on Mondays"]})
    save_knowledge(machine, {"city": "Nara", "team": ["Deploys are on Fridays"]})
    tree = save_knowledge(machine, {"city": "Kobe", "team": ["Deploys are on Mondays", "Likes tea"]})
    assert {"Deploys are on Fridays", "Likes tea"} <= set(tree.pop("team"))
    assert sorted(tree.values()) == ["Kobe", "Nara"]


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_plain_value_can_be_changed_back_in_a_current_copy(machine):
    save_knowledge(machine, {"city": "Kobe"})
    save_knowledge(machine, {"city": "Nara", "team": ["Likes tea"]})
    assert save_knowledge(machine, {"city": "Kobe", "team": ["Likes tea"]}) == {"city": "Kobe", "team": ["Likes tea"]}
