"""Writes that are acknowledged before they are committed."""

import shutil

import pytest
from memory_helpers import (
    initialize_project,
    list_files_containing,
    read_memory_json,
    read_memory_text,
    recall_ids,
    replace_memory_text,
)

from agent_kit.memory import layout
from agent_kit.project import alerts
from agent_kit.services import goal_commands, memory_commands
from agent_kit.services.briefing import build_briefing
from agent_kit.sync import pending, transaction
from agent_kit.util import files

WRAP_INPUT = {
    "summary": "walrus",
    "diary": "walrus",
    "experiences": ["walrus"],
    "goals": {"add": ["walrus"]},
    "knowledge": {"animals": ["walrus"]},
}


@pytest.fixture
def deferring_project(project, monkeypatch):
    """A project whose committer never runs, as if it were killed."""
    memory_commands.sync_memory(project)
    monkeypatch.setattr(transaction, "start_committer", lambda _: None)
    return transaction.defer_commits(project)


def list_subjects(machine, count):
    return machine.run_git("-C", "memory", "log", f"-{count}", "--format=%s").splitlines()


def read_committed_text(machine, file_name):
    return machine.run_git("-C", "memory", "show", f"HEAD:{file_name}")


def test_write_is_visible_before_its_commit_and_sync_commits_it(machine, deferring_project):
    entry_id = memory_commands.remember_entry(deferring_project, "Walruses have tusks")
    assert recall_ids(deferring_project, "tusks") == [entry_id]
    assert entry_id in build_briefing(deferring_project).entry_ids
    assert "tusks" in machine.run_cli("show", entry_id).stdout
    assert "tusks" not in read_committed_text(machine, "experiences.jsonl")

    memory_commands.sync_memory(deferring_project)

    assert list_subjects(machine, 1) == ["Remember: Walruses have tusks"]
    assert pending.list_batches(deferring_project) == []


def test_correction_and_pin_are_visible_before_their_commit(machine, deferring_project):
    old_id = memory_commands.remember_entry(deferring_project, "Walruses have horns", topic="animals")
    new_id = memory_commands.remember_entry(deferring_project, "Walruses have tusks", replaces=old_id)
    memory_commands.set_pinned(deferring_project, new_id, pinned=True)
    assert "Walruses" not in read_committed_text(machine, "knowledge.json")
    assert recall_ids(deferring_project, "Walruses") == [new_id]
    assert {old_id, new_id}.intersection(build_briefing(deferring_project).entry_ids) == {new_id}

    memory_commands.sync_memory(deferring_project)

    assert '"pinned": true' in read_committed_text(machine, "knowledge.json")
    assert old_id in read_committed_text(machine, layout.REPLACEMENTS_FILE)


@pytest.mark.slow
def test_pending_write_survives_the_removal_of_memory(machine, deferring_project):
    memory_commands.wrap_session(deferring_project, WRAP_INPUT)
    shutil.rmtree(deferring_project.memory_directory)
    initialize_project(machine)
    assert all("walrus" in read_memory_text(machine, name) for name in layout.MEMORY_FILES)


def test_burst_is_one_commit_that_lists_its_writes(machine, deferring_project):
    goal_id = goal_commands.add_goal(deferring_project, "first")
    goal_commands.edit_goal(deferring_project, goal_id, "second")
    goal_commands.edit_goal(deferring_project, goal_id, "third")

    transaction.repair_files(deferring_project)

    message = machine.run_git("-C", "memory", "log", "-1", "--format=%B")
    assert message == f"Save 3 writes\n\nAdd goal: first\nEdit goal: {goal_id}\nEdit goal: {goal_id}"
    assert "conflict" not in read_memory_text(machine, "goals.json")
    assert machine.run_git("-C", "memory", "status", "--porcelain") == ""


@pytest.mark.parametrize("is_read_only", [False, True])
@pytest.mark.parametrize(
    "file_name", ["working_memory.md", "experiences.jsonl", "diary.json", "knowledge.json", "goals.json"]
)
def test_stale_editor_buffer_loses_no_pending_write(machine, deferring_project, monkeypatch, file_name, is_read_only):
    editor_buffer = read_memory_text(machine, file_name)
    with monkeypatch.context() as sandbox:
        sandbox.setattr(transaction, "_is_repository_writable", lambda _: not is_read_only)
        memory_commands.wrap_session(deferring_project, WRAP_INPUT)
        machine.write_file(f"memory/{file_name}", editor_buffer)
        goal_commands.add_goal(deferring_project, "narwhal")

    transaction.repair_files(deferring_project)

    assert read_memory_text(machine, file_name).count("walrus") == 1
    assert read_committed_text(machine, file_name).count("walrus") == 1
    assert read_committed_text(machine, "goals.json").count("narwhal") == 1
    assert "Wrap up: walrus" in machine.run_git("-C", "memory", "log", "--format=%B")


def test_stale_editor_buffer_does_not_reopen_a_goal(machine, deferring_project):
    goal_id = goal_commands.add_goal(deferring_project, "Ship")
    transaction.repair_files(deferring_project)
    editor_buffer = read_memory_text(machine, "goals.json")
    goal_commands.complete_goal(deferring_project, goal_id)
    machine.write_file("memory/goals.json", editor_buffer)

    transaction.repair_files(deferring_project)

    assert [goal["id"] for goal in read_memory_json(machine, "goals.json")["completed"]] == [goal_id]


def test_hand_edit_of_a_pending_write_is_a_commit_of_its_own(machine, deferring_project):
    memory_commands.remember_entry(deferring_project, "Walruses have tasks")
    replace_memory_text(machine, "experiences.jsonl", "tasks", "tusks")

    transaction.repair_files(deferring_project)

    assert list_subjects(machine, 2) == ["Edit experiences.jsonl", "Remember: Walruses have tasks"]
    assert [row["description"] for row in read_memory_json(machine, "experiences.jsonl")] == ["Walruses have tusks"]


def test_batch_that_a_crash_left_after_its_commit_doubles_nothing(machine, deferring_project, monkeypatch):
    memory_commands.wrap_session(deferring_project, WRAP_INPUT)
    with monkeypatch.context() as crash:
        crash.setattr(pending.PendingBatch, "delete", lambda _: None)
        transaction.repair_files(deferring_project)

    transaction.repair_files(deferring_project)

    assert machine.run_git("-C", "memory", "grep", "-h", "walrus", "HEAD").count("walrus") == len(WRAP_INPUT)


def test_journal_holds_no_secret(deferring_project):
    secret = "ghp_" + "a1B2" * 9
    memory_commands.remember_entry(deferring_project, f"The token is {secret}")
    assert pending.list_batches(deferring_project)
    assert list_files_containing(deferring_project, secret) == []


def test_snapshot_that_is_a_symlink_is_not_read(machine, deferring_project):
    memory_commands.remember_entry(deferring_project, "walrus")
    snapshot_path = deferring_project.pending_directory / "1" / "diary.json"
    snapshot_path.symlink_to(machine.write_file("outside.json", '[{"content": "outside memory"}]'))

    transaction.repair_files(deferring_project)

    assert list_files_containing(deferring_project, "outside memory") == []


@pytest.mark.slow
def test_command_returns_before_the_background_commit(machine, project):
    memory_commands.sync_memory(project)
    with files.acquire_file_lock(project.get_stage_lock_path(transaction.COMMIT_STAGE)):  # stalls the committer
        machine.run_cli("remember", "first", wait_for_commit=False)
        machine.run_cli("goal", "add", "second", wait_for_commit=False)
        assert [batch.messages for batch in pending.list_batches(project)] == [["Remember: first", "Add goal: second"]]
    machine.wait_for_commit()
    assert list_subjects(machine, 1) == ["Save 2 writes"]


@pytest.mark.slow
def test_failed_background_commit_shows_in_status_until_sync_succeeds(machine, project):
    memory_commands.sync_memory(project)
    objects_directory = project.memory_git_directory / "objects"
    moved_directory = objects_directory.rename(machine.home / "objects")
    machine.run_cli("remember", "walrus")
    assert "Memory is saved but not committed" in machine.run_cli("status").stdout

    moved_directory.replace(objects_directory)
    machine.run_cli("sync")

    assert list_subjects(machine, 1) == ["Remember: walrus"]
    assert alerts.list_alerts(project) == []
