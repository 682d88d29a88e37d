"""Handoffs of several branches."""

import os
import random

import pytest
from memory_helpers import read_entry_text, write_handoff

from agent_kit.memory import handoffs, reader, working_memory
from agent_kit.memory.writer import WriteOrigin
from agent_kit.project import session_state
from agent_kit.services import memory_commands
from agent_kit.services.briefing import build_briefing

pytestmark = pytest.mark.slow


def test_one_session_keeps_a_handoff_on_each_of_its_branches(machine, project):
    os.environ["CLAUDE_CODE_SESSION_ID"] = "session-1"
    first_id = write_handoff(project, "Main, first")
    write_handoff(project, "Main, second")
    machine.run_git("switch", "-q", "-c", "ranker")
    assert "branch main)\n  Main, second" in build_briefing(project).text  # a new branch has none of its own
    ranker_id = write_handoff(project, "Finish the ranker")
    assert "Main, second" not in build_briefing(project).text
    machine.run_git("switch", "-q", "main")
    text = build_briefing(project).text
    assert [part in text for part in ("Main, second", "Main, first", "Finish the ranker")] == [True, False, False]
    assert f"ranker [{ranker_id}]" in text
    assert read_entry_text(project, first_id) == "Main, first"
    assert machine.run_json("show", ranker_id)["branch"] == "ranker"


def test_wrap_inside_the_memory_directory_names_the_branch_of_the_session(machine, project, tmp_path):
    machine.run_git("worktree", "add", "-q", "-b", "ranker", tmp_path / "linked")
    project.checkout = tmp_path / "linked"
    session_state.save_session_state(project, "session-1", set())
    environment = {"CLAUDE_CODE_SESSION_ID": "session-1"}
    saved = machine.run_json("wrap", "--summary", "Ranked", cwd=project.memory_directory, env=environment)
    assert machine.run_json("show", saved["hand_off"][0])["branch"] == "ranker"


def test_handoff_without_a_branch_shows_on_every_branch(machine, project):
    handoffs.write_handoff(project, WriteOrigin("agent"), "", "From an older version")
    write_handoff(project, "On main")
    assert "From an older version" in build_briefing(project).text
    machine.run_git("switch", "-q", "-c", "ranker")
    assert "From an older version" in build_briefing(project).text


def test_summary_cannot_name_the_branch(project):
    for branch in ("main", ""):
        handoff_id = handoffs.write_handoff(project, WriteOrigin("agent"), branch, "Branch: `other`\nText")
        ((_, handoff),) = working_memory.find_working_memory_entries(project, handoff_id)
        assert working_memory.get_branch(handoff) == branch
        assert "Branch: `other`\nText" in handoff.text


def test_long_handoff_keeps_its_next_steps(project):
    memory_commands.wrap_session(project, {"summary": "Started. " + "経緯 " * 9000, "next": ["Finish the ranker"]})
    text = build_briefing(project, "codex").text
    assert "Started." in text
    assert "Finish the ranker" in text


def test_no_handoff_is_lost_and_each_branch_keeps_its_last_written_ones(project):
    generator = random.Random(1)
    branches = [f"branch-{index}" for index in range(handoffs.MAX_ACTIVE_BRANCHES + 3)]
    last_written_ids = {}
    all_ids = []
    for index in range(120):
        branch = generator.choice(branches)
        origin = WriteOrigin(generator.choice(["agent", "agent-kit"]), f"s{index}", generator.random() < 0.6)
        all_ids.append(handoffs.write_handoff(project, origin, branch, f"Step {index}"))
        if origin.author == "agent":
            last_written_ids[branch, "any"] = all_ids[-1]
        if origin.author == "agent" and not origin.scheduled:
            last_written_ids[branch, "attended"] = all_ids[-1]
    retained = working_memory.list_handoffs(working_memory.load_sections(project))
    archived = reader.read_entries(project, "experiences.jsonl")
    assert sorted(entry.id for entry in (*retained, *archived)) == sorted(all_ids)
    assert len(archived) > len(retained)
    for (branch, _), handoff_id in last_written_ids.items():
        assert handoff_id in build_briefing(project, job_branch=branch).entry_ids
