"""`recall` and `show` through the installed command and MCP."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from agent_kit import mcp_server, search
from agent_kit.hosts.turns import Turn
from agent_kit.learning.ingest.transcript_archive import append_turns
from agent_kit.reports.record_lookup import find_record
from agent_kit.services.deletion import plan_deletion
from agent_kit.services.memory_commands import remember_entry
from agent_kit.setup import install
from agent_kit.util import clock
from agent_kit.util.errors import KitError

ANSWER = "The staging database listens on port 5433."


@pytest.fixture
def project(machine):
    """A project with the session `s1`, whose turn 3 is `ANSWER` and changed a file."""
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    turns = [
        Turn("a", "human", "Where is it?"),
        Turn("b", "agent", "Checking."),
        Turn("c", "tool", "listing", command="ls"),
        Turn("d", "agent", ANSWER),
        Turn("e", "tool", "written", files=("/shop/config/settings.py",)),
        *(Turn(f"f{index}", "human", f"Next {index}") for index in range(20)),
    ]
    append_turns(machine.project, "s1", "claude", iter(turns))
    return machine.project


@pytest.mark.slow
def test_show_opens_a_session_at_the_turn_of_a_hit(machine, project):
    assert "turn 3" in machine.run_cli("recall", "settings.py").stdout
    output = machine.run_cli("show", "s1", "--turn", "3").stdout
    assert output.startswith(f"[3] agent:\n    {ANSWER}")
    assert output.endswith("--turn 13`\n")


def test_turn_numbers_are_the_same_without_the_complete_archive(project):
    project.get_transcript_path("s1").unlink()
    assert find_record(project, "s1", turn=3).turns[0].text == ANSWER


@pytest.mark.parametrize(("record_id", "message"), [("s1", "last turn is 23"), ("diary", "not an archived session")])
def test_invalid_turn_is_explained(project, record_id, message):
    with pytest.raises(KitError, match=message):
        find_record(project, record_id, turn=24)


def test_mcp_recall_gives_the_turn_that_show_takes(project):
    [hit] = json.loads(mcp_server.execute_tool(project, "recall", {"query": "staging"}).content[0].text)
    page = mcp_server.execute_tool(project, "show", {"id": hit["id"], "turn": hit["turn"]}).content[0].text
    assert page.startswith(f"[3] agent:\n    {ANSWER}")


@pytest.mark.slow
def test_recall_marks_a_corrected_value(machine, project):
    old_id = remember_entry(project, ANSWER, topic="servers")
    new_id = remember_entry(project, "port 6543", replaces=old_id)
    output = machine.run_cli("recall", "staging database port").stdout
    assert output.startswith(new_id)
    assert f"outdated, see {new_id}" in output
    assert f"outdated, see {new_id}" in mcp_server.execute_tool(project, "recall", {"query": "staging"}).content[0].text


@pytest.mark.slow
def test_forgotten_value_is_marked_until_it_is_remembered_again(project, monkeypatch):
    plan_deletion(project, remember_entry(project, ANSWER)).apply()
    assert [hit.outdated for hit in search.search_memory(project, "staging")] == ["forgotten"]
    assert search.find_relevant_entries(project, ANSWER, set()) == []
    monkeypatch.setattr(clock, "now", lambda: datetime(2999, 1, 1, tzinfo=UTC))
    entry_id = remember_entry(project, ANSWER)
    assert [hit.id for hit in search.find_relevant_entries(project, ANSWER, set())] == [entry_id]


def test_show_prints_a_text_file_and_nothing_outside_memory(machine, project):
    machine.write_file("memory/daily/2026-01-05.md", "walrus")
    machine.write_file("outside.md", "badger")
    (project.memory_directory / "link.md").symlink_to(machine.root / "outside.md")
    assert find_record(project, "daily/2026-01-05.md").text == "walrus"
    assert find_record(project, "memory/daily/2026-01-05.md").text == "walrus"
    for path in ("../outside.md", str(machine.root / "outside.md"), "link.md"):
        with pytest.raises(KitError):
            find_record(project, path)


@pytest.mark.slow
def test_sessions_are_recalled_after_memory_is_deleted_and_restored(machine, project):
    shutil.rmtree(project.memory_directory)
    machine.run_cli("init")
    assert [(hit["id"], hit["turn"]) for hit in machine.run_json("recall", "staging")] == [("s1", 3)]
