"""A forgotten value is recognized through Git history, so erasing the history leaves nothing to recover it from."""

import json
import shutil

import pytest
from memory_helpers import create_remote, initialize_project

from agent_kit.memory import layout
from agent_kit.search import outdated, search_memory
from agent_kit.services import memory_commands
from agent_kit.services.deletion import plan_deletion

pytestmark = pytest.mark.slow

TEXT = "The door opens with 48213"


@pytest.mark.parametrize("topic", ["office", None], ids=["fact", "experience in a segment"])
def test_machine_that_never_had_the_entry_marks_its_copies(machine, monkeypatch, topic):
    monkeypatch.setattr(layout, "MAX_HEAD_BYTES", 1000)
    project = initialize_project(machine)
    entry_id = memory_commands.remember_entry(project, TEXT, topic=topic)
    memory_commands.wrap_session(project, {"diary": TEXT, "experiences": [f"Note {index}" for index in range(30)]})
    plan_deletion(project, entry_id).apply()
    other_project = initialize_project(machine.create_clone("other"))
    remote_path = create_remote(machine)
    for member in (project, other_project):
        memory_commands.sync_memory(member, str(remote_path))
    assert [hit.outdated for hit in search_memory(other_project, "door")] == ["forgotten"]


def test_no_hash_of_a_forgotten_word_outlives_the_history(machine):
    machine.run_cli("init", "--agent", "claude")
    project = machine.project
    plan_deletion(project, memory_commands.remember_entry(project, TEXT, topic="office")).apply()
    (value,) = outdated.load_outdated_values(project)
    assert json.loads((project.memory_directory / "forgotten.jsonl").read_text()).keys() == {"id", "time", "sources"}

    machine.wait_for_worker()
    shutil.rmtree(project.memory_git_directory)
    machine.run_cli("init")
    machine.wait_for_worker()
    assert outdated.load_outdated_values(project) == []
    contents = b"".join(path.read_bytes() for path in project.memory_directory.rglob("*") if path.is_file())
    assert not any(str(term).encode() in contents for term in ("48213", *value.terms))
