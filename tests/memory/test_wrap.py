"""Parsing and saving the input of `wrap`."""

import json
import os
import re
from pathlib import Path

import pytest
from memory_helpers import read_entry_text, read_memory_json, read_memory_text

from agent_kit.memory import working_memory
from agent_kit.services import abandoned_wraps


def get_wrap_path(machine, session):
    text = machine.run_command(
        machine.project.hook_script_path, "start", "claude", input=json.dumps({"session_id": session})
    ).stdout
    return Path(re.search(r"write `(.+?\.json)`", text)[1])


@pytest.mark.usefixtures("project")
@pytest.mark.slow
def test_wrap_saves_every_step_in_one_commit(machine):
    goal_id = machine.run_json("goal", "add", "Ship it")["id"]
    document = {
        "diary": {"title": "雨", "content": "静かな日", "time_period": "evening"},
        "summary": "Shipped",
        "next": ["Rest"],
        "questions": ["May I delete the old branch?"],
        "experiences": [{"type": "lesson", "description": "Test first", "metadata": {"file": "a.py"}}],
        "goals": {"add": ["Write docs"], "add_long_term": ["Learn Rust"], "done": [goal_id]},
        "knowledge": {"people": ["The reviewer likes small changes"]},
    }
    machine.run_cli("wrap", input=json.dumps(document))
    assert machine.run_git("-C", "memory", "log", "-1", "--format=%s") == "Wrap up: Shipped"
    assert len(machine.run_git("-C", "memory", "show", "--name-only", "--format=").split()) == 5
    assert "静かな日" in (machine.root / "memory/diary.json").read_text()
    goals = read_memory_json(machine, "goals.json")
    assert [[goal["goal"] for goal in goals[name]] for name in goals] == [["Write docs"], ["Learn Rust"], ["Ship it"]]
    briefing = machine.run_cli("restore").stdout
    offsets = [briefing.index(text) for text in ("Shipped", "静かな日", "Write docs", "Test first", "people (1)")]
    assert offsets == sorted(offsets)
    assert "Ship it" not in briefing
    assert "May I delete the old branch?" in machine.run_cli("status").stdout


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_yaml_scalars_keep_their_spelling(machine):
    machine.run_cli("wrap", input="\ufeffSummary: no\r\nknowledge:\r\n  codes: [0042, 1.10, 2027-01-02]\r\n")
    assert [fact["text"] for fact in read_memory_json(machine, "knowledge.json")["codes"]] == [
        "0042",
        "1.10",
        "2027-01-02",
    ]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    "document", ['{"sumary": "x"}', '{"summary": "x", "goals": {"done": ["g-none"]}}', "a: [", "[1]", "", "a: &x [*x]"]
)
def test_invalid_input_saves_nothing_and_keeps_its_file(machine, document):
    head = machine.run_git("-C", "memory", "rev-parse", "HEAD")
    path = machine.write_file("memory/wrap.json", document)
    result = machine.run_cli("wrap", "--file", path, check=False)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert path.exists()
    assert machine.run_git("-C", "memory", "rev-parse", "HEAD") == head


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_end_hook_saves_an_abandoned_wrap_file(machine):
    path = machine.write_file("memory/wrap.json", '{"diary": "Cut off"}')
    os.utime(path, (0, 0))
    machine.run_command(machine.project.hook_script_path, "end", "claude", input='{"session_id": "s"}')
    machine.wait_for_worker()
    assert "Cut off" in read_memory_text(machine, "diary.json")
    assert not path.exists()


@pytest.mark.slow
def test_parallel_sessions_get_separate_wrap_files(machine, project):
    paths = {session: get_wrap_path(machine, session) for session in ("session-1", "session-2")}
    for session, path in paths.items():
        path.write_text(json.dumps({"summary": f"Work of {session}"}))
    machine.wait_for_worker()
    abandoned_wraps.save_abandoned_inputs(project, run_ended=True)
    assert "wrap" not in machine.run_git("-C", "memory", "ls-files")
    for session, path in paths.items():
        saved = machine.run_json("wrap", "--file", path, env={"CLAUDE_CODE_SESSION_ID": session})
        assert read_entry_text(project, saved["hand_off"][0]) == f"Work of {session}"
        assert not path.exists()


def test_abandoned_wrap_files_are_saved_for_their_sessions(project, tmp_path):
    (project.memory_directory / ".wrap-run-1.json").write_text('{"summary": "Run"}')
    (project.memory_directory / ".wrap-session-1.json").write_text('{"summary": "Chat"}')
    os.utime(project.memory_directory / ".wrap-session-1.json", (0, 0))
    (tmp_path / "outside.txt").write_text("zebra")
    (project.memory_directory / "wrap.json").symlink_to(tmp_path / "outside.txt")
    abandoned_wraps.save_abandoned_inputs(project, run_ended=True)
    saved = {
        (entry.text, entry.session, entry.title)
        for entry in working_memory.list_handoffs(working_memory.load_sections(project))
    }
    assert saved == {("Run", "", "scheduled"), ("Chat", "session-1", "")}
    assert not list(project.memory_directory.glob(".wrap-*"))
    assert not (project.memory_directory / "set-aside").exists()
