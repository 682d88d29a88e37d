"""Local rules for Codex go into AGENTS.override.md, below a copy of the AGENTS.md that it shadows."""

import pytest
from instruction_helpers import read_file
from learning_helpers import RULE, create_candidate, initialize_project

from agent_kit.services.briefing import build_briefing

pytestmark = pytest.mark.slow


def test_rules_apply_refreshes_the_copy_of_agents_md(machine):
    initialize_project(machine, "codex")
    assert "holds a copy" in machine.run_cli("approve", create_candidate(machine), "--local").stdout
    machine.write_file("AGENTS.md", "Be thorough.\n")
    assert "rules --apply" in build_briefing(machine.project).text
    machine.run_cli("rules", "--apply")
    override_text = read_file(machine, "AGENTS.override.md")
    assert "Be thorough." in override_text
    assert RULE in override_text
    assert "rules --apply" not in build_briefing(machine.project).text


def test_override_with_a_copy_does_not_warn_that_agents_md_is_shadowed(machine):
    machine.write_file("AGENTS.md", "Be brief.\n")
    initialize_project(machine, "codex")
    (warning,) = machine.run_json("approve", create_candidate(machine), "--local")["warnings"]
    assert "holds a copy" in warning
