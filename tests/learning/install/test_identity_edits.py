"""An identity change affects only its own passage, and retiring it reverts it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from instruction_helpers import MARKDOWN_TEXTS, QUICK_SETTINGS, read_file, snapshot_markdown_files
from learning_helpers import create_candidate, initialize_project

from agent_kit.learning.install.identity_edits import replace_passage
from agent_kit.services.briefing import build_briefing


@pytest.mark.slow
@QUICK_SETTINGS
@given(st.none() | MARKDOWN_TEXTS)
def test_removing_appended_passage_restores_the_text(original_text):
    passage = "Be kind.\nBe brief."
    text = replace_passage(original_text, "", passage, "CLAUDE.md")
    assert replace_passage(text, passage, "", "CLAUDE.md") == original_text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metadata", "expected_error"),
    [
        ({"target": "../CLAUDE.md"}, "only the user edits"),
        ({"target": ".claude/settings.json"}, "only the user edits"),
        ({"replaces": "<!-- a"}, "a comment"),
        ({"replaces": "ops"}, "into an import"),
    ],
)
def test_change_with_effects_outside_its_passage_is_refused(machine, metadata, expected_error):
    machine.write_file("CLAUDE.md", "Mail ops@secret <!-- a @hidden -->\n")
    initialize_project(machine)
    original_files = snapshot_markdown_files(machine)
    candidate_id = create_candidate(machine, "me:", "identity", **metadata)
    assert expected_error in machine.run_cli("approve", candidate_id, check=False).stderr
    assert snapshot_markdown_files(machine) == original_files


@pytest.mark.slow
def test_approval_replaces_the_passage_and_retirement_restores_it(machine):
    original_text = "I am Kit.\r\nI am brief and stern.\r\n"
    machine.write_file("CLAUDE.md", original_text)
    machine.write_file("AGENTS.md", "Another file.\n")
    initialize_project(machine, "both")
    result = machine.run_json("propose", "I am brief", "--kind", "identity", "--replaces", "I am brief and stern")
    machine.run_cli("approve", result["id"])
    assert read_file(machine, "CLAUDE.md") == "I am Kit.\r\nI am brief.\r\n"
    machine.run_cli("retire", result["id"])
    assert read_file(machine, "CLAUDE.md") == original_text
    assert "rules --apply" not in build_briefing(machine.project).text
