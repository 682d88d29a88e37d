"""Resolving conflicts between rules, and applying decisions from another machine."""

import pytest
from instruction_helpers import read_file
from learning_helpers import (
    RULE,
    create_approved_candidate,
    create_candidate,
    create_second_machine,
    initialize_project,
    sync_machines,
)

from agent_kit.services.briefing import build_briefing

pytestmark = pytest.mark.slow


def approve_conflicting_rule(machine, option):
    """Approve a rule, and then its negation with `option`. Return the id of the first."""
    initialize_project(machine)
    old_id = create_approved_candidate(machine, "Always use tabs.")
    machine.run_cli("approve", create_candidate(machine, "Never use tabs."), option, old_id)
    return old_id


def list_rule_flags(machine):
    return [*rule["flags"] for rule in machine.run_json("rules")]


def test_replace_removes_the_conflicting_rule(machine):
    old_id = approve_conflicting_rule(machine, "--replace")
    assert f"<!-- {old_id} -->" not in read_file(machine, "CLAUDE.md")
    assert list_rule_flags(machine) == []


@pytest.mark.parametrize(("option", "expected_winner"), [("--before", "this"), ("--after", "that")])
def test_precedence_option_keeps_both_rules_and_states_their_order(machine, option, expected_winner):
    old_id = approve_conflicting_rule(machine, option)
    text = read_file(machine, "CLAUDE.md")
    assert f"<!-- {old_id} -->" in text
    assert f'"Always use tabs.", {expected_winner} comes first.' in text
    assert list_rule_flags(machine) == []


def test_rules_apply_follows_an_approval_an_edit_and_a_retirement_on_another_machine(machine):
    other_machine = create_second_machine(machine)
    original_text = read_file(other_machine, "CLAUDE.md")

    def sync_and_apply():
        sync_machines(machine, other_machine)
        assert "rules --apply" in build_briefing(other_machine.project).text
        return other_machine.run_cli("rules", "--apply").stdout

    rule_id = create_approved_candidate(machine)
    assert f"+- {RULE}" in sync_and_apply()

    draft_path = machine.run_json("show", rule_id)["draft"]
    machine.write_file(f"memory/{draft_path}", "Codes are text.")
    machine.run_cli("approve", rule_id)
    assert "+- Codes are text." in sync_and_apply()
    assert RULE not in read_file(other_machine, "CLAUDE.md")

    machine.run_cli("retire", rule_id)
    assert "-- Codes are text." in sync_and_apply()
    assert read_file(other_machine, "CLAUDE.md") == original_text


def test_rejection_wins_over_a_concurrent_approval(machine):
    other_machine = create_second_machine(machine)
    rule_id = create_candidate(machine)
    sync_machines(machine, other_machine)
    other_machine.run_cli("reject", rule_id)
    machine.run_cli("approve", rule_id)
    sync_machines(machine, other_machine)
    assert machine.run_json("show", rule_id)["state"] == "rejected"
    assert other_machine.run_json("show", rule_id)["state"] == "rejected"
    assert f"{rule_id} was rejected, and is still here" in machine.run_cli("rules").stdout
    machine.run_cli("rules", "--apply")
    assert RULE not in read_file(machine, "CLAUDE.md")


def test_opposite_rules_from_two_machines_are_flagged(machine):
    other_machine = create_second_machine(machine)
    create_approved_candidate(machine, "Always use tabs.")
    create_approved_candidate(other_machine, "Don't use tabs.")
    sync_machines(machine, other_machine)
    assert machine.run_cli("rules").stdout.count("Conflicts with") == 2
