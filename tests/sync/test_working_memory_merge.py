"""Merging working_memory.md with stale editor buffers and other machines."""

import os
from datetime import timedelta

import pytest
from memory_helpers import (
    read_memory_text,
    recall_ids,
    sync_machines,
    sync_projects,
    write_handoff,
)

from agent_kit.memory import working_memory
from agent_kit.services import briefing, memory_commands
from agent_kit.util import clock


@pytest.mark.slow
def test_new_handoff_is_first_despite_clock_skew_and_displaced_ones_are_archived(projects, monkeypatch):
    local, ahead = projects
    future = clock.now() + timedelta(minutes=10)
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: future)
        earlier_ids = [write_handoff(ahead, f"Earlier {word}") for word in ("alpha", "beta", "gamma")]
    sync_projects(ahead, local)
    latest_id = write_handoff(local, "Latest")
    sync_projects(local, ahead)
    for project in projects:
        handoffs = working_memory.list_handoffs(working_memory.load_sections(project))
        assert [entry.id for entry in handoffs] == [latest_id, earlier_ids[2], earlier_ids[1]]
        assert recall_ids(project, "alpha") == [earlier_ids[0]]


@pytest.mark.parametrize("earlier_wrap_count", [0, 3])
def test_stale_buffer_keeps_newer_entries_and_applies_its_own_edit(project, earlier_wrap_count):
    path = project.memory_directory / "working_memory.md"
    path.write_text(path.read_text() + "In Osaka.\n")
    memory_commands.sync_memory(project)
    for index in range(earlier_wrap_count):
        write_handoff(project, f"Earlier {index}")
    stale_buffer = path.read_text()
    memory_commands.wrap_session(project, {"summary": "Newer", "questions": ["Deploy?"]})
    path.write_text(path.read_text() + "## Added later\nBy hand.\n")
    memory_commands.sync_memory(project)
    path.write_text(stale_buffer.replace("Osaka", "Kobe"))
    assert "older revision" in briefing.build_briefing(project).text
    text = path.read_text()
    assert [text.count(word) for word in ("Newer", "Deploy?", "By hand", "Kobe")] == [1, 1, 1, 1]
    assert "Osaka" not in text
    assert "Earlier 0" not in text


def test_deleting_the_newest_question_from_a_current_buffer_closes_it(project):
    memory_commands.wrap_session(project, {"questions": ["First?"]})
    memory_commands.wrap_session(project, {"questions": ["Second?"]})
    path = project.memory_directory / "working_memory.md"
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "Second?" not in line))
    assert memory_commands.sync_memory(project).news == []
    assert [entry.text for entry in working_memory.list_questions(working_memory.load_sections(project))] == ["First?"]


@pytest.mark.slow
def test_stale_buffer_keeps_an_edit_that_arrived_by_sync(projects):
    local, other = projects
    write_handoff(local, "Started")
    sync_projects(local, other)
    local_path, other_path = (project.memory_directory / "working_memory.md" for project in projects)
    stale_buffer = local_path.read_text()
    other_path.write_text(other_path.read_text() + "From the laptop.\n")
    sync_projects(other, local)
    local_path.write_text(stale_buffer + "From the desktop.\n")
    sync_projects(local, other)
    assert other_path.read_text().endswith("From the laptop.\nFrom the desktop.\n")


def test_sandboxed_wrap_on_a_stale_buffer_loses_nothing(project, monkeypatch):
    path = project.memory_directory / "working_memory.md"
    first_id = write_handoff(project, "First")
    stale_buffer = path.read_text()
    second_id = write_handoff(project, "Second")
    path.write_text(stale_buffer)
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: False)  # The Git directory is read-only.
        third_id = write_handoff(project, "Third")
    memory_commands.sync_memory(project)
    assert {entry.id for entry in working_memory.list_handoffs(working_memory.load_sections(project))} == {
        first_id,
        second_id,
        third_id,
    }


@pytest.mark.slow
def test_sections_merge_by_line_and_an_edit_overrides_a_deletion(machines):
    machine, other = machines
    machine.write_file("memory/working_memory.md", "# Top\n\n## Kept\n- a\n- b\n\n## Pruned\nold\n\n## Edited\nold\n")
    sync_machines(machine, other)
    machine.write_file("memory/working_memory.md", "# Top\nmine\n\n## Kept\n- a\n- b\n- c\n\n")
    other.write_file(
        "memory/working_memory.md", "# Top\r\n\r\n## Kept\r\n- b\r\n\r\n## Pruned\r\nold\r\n\r\n## Edited\r\nnew\r\n"
    )
    sync_machines(machine, other)
    assert read_memory_text(machine, "working_memory.md") == "# Top\nmine\n\n## Kept\n- b\n- c\n\n## Edited\nnew\n"
