"""`forget` removes every copy of an entry, on every machine."""

import json

import pytest
from memory_helpers import (
    forget_id,
    list_files_containing,
    read_memory_text,
    replace_memory_text,
    sync_machines,
    sync_projects,
    write_handoff,
)

from agent_kit.reports import record_lookup
from agent_kit.services import memory_commands


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda text: text + "oops",
        lambda text: text.replace('zebra crossing",', "zebra crossing"),
        lambda text: text.replace("},", "", 1),
    ],
)
@pytest.mark.parametrize("forget_first", [False, True])
def test_forgotten_entry_is_removed_from_quarantined_files(project, corrupt, forget_first):
    entry_id = memory_commands.remember_entry(project, "A zebra crossing", topic="roads")
    memory_commands.remember_entry(project, "Unsaved giraffe", topic="roads")
    path = project.memory_directory / "knowledge.json"
    corrupt_text = corrupt(path.read_text()).replace("giraffe", "okapi")
    if forget_first:
        forget_id(project, entry_id)
    path.write_text(corrupt_text)
    memory_commands.sync_memory(project)
    if not forget_first:
        forget_id(project, entry_id)
    assert list_files_containing(project, "zebra") == []
    assert "Unsaved okapi" in next((project.memory_directory / "set-aside").iterdir()).read_text()


def test_forgotten_string_is_removed_from_quarantined_files(project):
    for text in ('{"pets": ["zebra", "zebrafish"]}', '{"pets": ["zebra", "zebrafish"'):
        (project.memory_directory / "knowledge.json").write_text(text)
        memory_commands.sync_memory(project)
    forget_id(
        project,
        next(row.id for row in record_lookup.find_record(project, "knowledge").entries if row.text == "zebra"),
    )
    assert next((project.memory_directory / "set-aside").iterdir()).read_text() == '{"pets": ["", "zebrafish"'


@pytest.mark.slow
def test_forget_removes_a_handoff_that_another_machine_displaced(projects):
    local, other = projects
    handoff_id = write_handoff(local, "A zebra")
    sync_projects(local, other)
    forget_id(local, handoff_id)
    for index in range(3):
        write_handoff(other, f"Later {index}")
    sync_projects(other, local)
    assert [list_files_containing(project, "zebra") for project in projects] == [[], []]


@pytest.mark.slow
def test_forget_removes_an_entry_from_the_quarantine_of_another_machine(projects):
    local, other = projects
    entry_id = memory_commands.remember_entry(local, "A zebra", topic="pets")
    sync_projects(local, other)
    forget_id(local, entry_id)
    path = other.memory_directory / "knowledge.json"
    path.write_text(path.read_text() + "oops")
    sync_projects(other, local)
    assert [list_files_containing(project, "zebra") for project in projects] == [[], []]


@pytest.mark.slow
def test_forget_applies_to_every_machine_and_index_despite_an_edit(machines):
    machine, other = machines
    entry_id = machine.run_json("remember", "An embarrassing zebra")["id"]
    sync_machines(machine, other)
    assert all(member.run_json("recall", "zebra") for member in machines)
    assert "history" in machine.run_cli("forget", entry_id).stdout
    replace_memory_text(other, "experiences.jsonl", "zebra", "zebra, edited")
    sync_machines(other, machine)
    for member in machines:
        assert member.run_json("recall", "zebra") == []
        assert list_files_containing(member.project, "zebra") == []


@pytest.mark.slow
def test_forgetting_a_session_deletes_its_entries_and_candidates(machines):
    machine, other = machines
    record = {
        "type": "user",
        "uuid": "u1",
        "sessionId": "talk-1",
        "timestamp": "2027-01-01T00:00:00Z",
        "cwd": str(machine.root),
    }
    record |= {"message": {"role": "user", "content": "From now on, always mention the zebra in commit messages."}}
    transcript = machine.root.parent / "talk-1.jsonl"
    transcript.write_text(json.dumps(record) + "\n")
    machine.run_cli("learn", transcript, "--drafter", "offline")
    machine.run_cli("remember", "They like the zebra", env={"CLAUDE_CODE_SESSION_ID": "talk-1"})
    machine.run_cli("remember", "Unrelated")
    sync_machines(machine, other)
    assert len(other.run_json("review")) == 1
    assert not (other.root / "memory/sessions").exists()
    other.run_cli("forget", "talk-1")
    sync_machines(other, machine)
    machine.run_cli("learn", transcript, "--drafter", "offline")
    for member in machines:
        assert member.run_json("review", "--all") == []
        assert "Unrelated" in read_memory_text(member, "experiences.jsonl")
        assert list_files_containing(member.project, "zebra") == []
    assert not list(machine.project.state_directory.glob("transcripts/*"))
