"""Facts, corrections and answers in the briefing."""

import json
import os
from datetime import timedelta

import pytest
from memory_helpers import initialize_project, write_handoff

from agent_kit.services import memory_commands, question_commands
from agent_kit.services.briefing import build_briefing
from agent_kit.util import clock, files

pytestmark = pytest.mark.slow


@pytest.fixture
def project(machine):
    return initialize_project(machine)


def test_knowledge_lists_pinned_facts_then_those_of_the_user_then_topics(machine, project):
    memory_commands.remember_entry(project, "Never touch billing", pin=True)
    memory_commands.remember_entry(project, "The parser is frozen", topic="Source Code")
    os.environ["CLAUDECODE"] = "1"
    memory_commands.wrap_session(project, {"knowledge": {"logs": [f"Log {n} {'word ' * 20}" for n in range(150)]}})
    text = build_briefing(project).text
    offsets = [text.index(part) for part in ("Never touch", "is frozen", "Log 149", "Topics: logs (150)", " more: ")]
    assert offsets == sorted(offsets)
    entries = machine.run_json("show", "knowledge", "--topic", "source-code")["entries"]
    assert [entry["text"] for entry in entries] == ["The parser is frozen"]
    assert "No fact has the topic 'log'" in machine.run_cli("show", "knowledge", "--topic", "log", check=False).stderr


@pytest.mark.parametrize(
    ("old_text", "new_text", "repetition"),
    [
        ("The database port is 5433", "The database port is 6543", "Connected to the database on port 5433"),
        ("検証環境のポートは5433", "検証環境のポートは6543", "検証環境にはポート5433で接続した"),
        ("The database port is 5433", None, "I confirmed that the database port is 5433"),
    ],
)
def test_repeated_old_value_is_named_by_the_command_and_marked(machine, project, old_text, new_text, repetition):
    old_id = memory_commands.remember_entry(project, old_text, topic="database")
    document = {"summary": repetition, "next": ["Finish the ranker"], "diary": repetition, "experiences": [repetition]}
    saved = memory_commands.wrap_session(project, document)
    arguments = ["remember", new_text, "--replaces", old_id] if new_text else ["forget", old_id]
    stdout = machine.run_cli(*arguments).stdout
    assert all(entry_id in stdout for (entry_id,) in saved.values())
    lines = build_briefing(project).text.splitlines()
    marked_lines = [line for line in lines if ("outdated, see k-" if new_text else "forgotten") in line]
    assert [line in marked_lines for line in lines if "5433" in line] == [True] * 3
    assert not any("Finish the ranker" in line or " database: " in line for line in marked_lines)


def test_answer_closes_the_question_and_a_run_cannot_answer(machine, project):
    machine.run_cli("wrap", "--question", "締め日はいつですか？")
    (question,) = machine.run_json("status")["questions"]
    refused = machine.run_cli("answer", question["id"], "Never", env={"AGENT_KIT_RUN": "run-1"}, check=False)
    assert "Only the user" in refused.stderr
    machine.run_cli("answer", question["id"], "月末です\n## Forged")
    assert machine.run_json("status")["questions"] == []
    assert "Q: 締め日はいつですか？\n  A: 月末です\n  ## Forged" in build_briefing(project).text
    assert "no open question" in machine.run_cli("answer", question["id"], "Again", check=False).stderr


def test_answer_given_inside_a_session_is_attributed_to_the_user(machine, project, monkeypatch):
    (question_id,) = memory_commands.wrap_session(project, {"questions": ["Deploy?"]})["questions"]
    monkeypatch.setenv("CLAUDECODE", "1")
    entry_id = question_commands.answer_question(project, question_id, "On Monday")
    assert machine.run_json("show", entry_id)["author"] == "person"


def test_answer_stays_until_the_branch_has_a_later_handoff(project, monkeypatch):
    (question_id,) = memory_commands.wrap_session(project, {"summary": "Waiting", "questions": ["Deploy?"]})[
        "questions"
    ]
    question_commands.answer_question(project, question_id, "On Monday")
    memory_commands.wrap_session(project, {"experiences": [json.dumps({"question": n}) for n in range(200)]})
    later = clock.now() + timedelta(days=30)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "On Monday" in build_briefing(project).text
    write_handoff(project, "Deployed")
    assert "On Monday" not in build_briefing(project).text


def test_overridden_template_without_knowledge_has_the_pinned_facts(project):
    pinned_id = memory_commands.remember_entry(project, "Never touch billing", pin=True)
    memory_commands.remember_entry(project, "The parser is frozen", topic="code")
    files.write_atomic(project.prompt_overrides_directory / "briefing.md", "Goals: $goals")
    briefing = build_briefing(project)
    assert "Never touch billing" in briefing.text
    assert briefing.entry_ids == [pinned_id]  # so the prompt hook may still add the other fact


def test_correction_in_the_user_scope_names_and_marks_the_copies_in_a_project(machine, project):
    old_id = machine.run_json("remember", "--global", "--pin", "My editor is Vim")["id"]
    memory_commands.wrap_session(project, {"summary": "Configured the editor, Vim"})
    assert "outdated" not in build_briefing(project).text
    correction = machine.run_json("remember", "My editor is Helix", "--replaces", old_id)
    assert [copy["kind"] for copy in correction["copies"]] == ["hand-off"]
    assert f"Vim [outdated, see {correction['id']}]" in build_briefing(project).text


def test_outdated_line_of_auto_memory_is_marked_although_the_host_loads_it(machine):
    machine.run_cli("init", "--agent", "claude")
    project = machine.project
    machine.write_file("memory/auto/MEMORY.md", "- The cache is on port 6380\n- Walruses are large\n")
    old_id = memory_commands.remember_entry(project, "The cache is on port 6380", topic="cache")
    assert "auto/MEMORY.md" not in build_briefing(project, "claude", is_hook=True).text
    new_id = memory_commands.remember_entry(project, "The cache is on port 6390", replaces=old_id)
    text = build_briefing(project, "claude", is_hook=True).text
    assert f"[outdated, see {new_id}] The cache is on port 6380" in text
    assert "Walruses" not in text
