"""The instruction files are the truth: hand edits, and rules of which memory has no record."""

import shutil

import pytest
from instruction_helpers import SKILL_STEPS, read_file
from learning_helpers import create_approved_candidate, create_candidate, initialize_project

from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.rule_reports import build_rule_reports
from agent_kit.util.errors import KitError

pytestmark = pytest.mark.slow
SKILL_PATH = ".claude/skills/codes/SKILL.md"


def approve_candidate(machine, candidate_id, **options):
    candidates = load_checkout_candidates(machine.project)
    decisions.plan_approval(machine.project, candidates, candidates[candidate_id], **options).apply()


def load_candidate(machine, candidate_id):
    return load_checkout_candidates(machine.project)[candidate_id]


def edit_file(machine, name, old_text, new_text):
    assert old_text in read_file(machine, name)
    machine.write_file(name, read_file(machine, name).replace(old_text, new_text))


@pytest.mark.parametrize(
    ("kind", "text", "file_name"),
    [("rule", "Compare the row counts.", "CLAUDE.md"), ("skill", SKILL_STEPS, SKILL_PATH)],
)
def test_rewording_starts_from_the_hand_edit(machine, kind, text, file_name):
    initialize_project(machine)
    candidate_id = create_approved_candidate(machine, text, kind, name="codes")
    edit_file(machine, file_name, "row counts", "checksums")
    assert "checksums" in machine.run_json("rules")[0]["text"]

    candidate = load_candidate(machine, candidate_id)
    decisions.edit_draft(machine.project, candidate, candidate.draft.replace("Compare", "Verify"))
    approve_candidate(machine, candidate_id)
    assert "Verify the checksums." in read_file(machine, file_name)


@pytest.mark.parametrize("hand_edit", ["Use tabs in Go and C.", "Use tabs"])
def test_draft_file_that_lacks_the_hand_edit_is_refused(machine, hand_edit):
    initialize_project(machine)
    rule_id = create_approved_candidate(machine, "Use tabs in Go.")
    edit_file(machine, "CLAUDE.md", "Use tabs in Go.", hand_edit)
    machine.write_file(f"memory/{load_candidate(machine, rule_id).draft_path}", "Use tabs in Go files.")
    with pytest.raises(KitError, match="would discard that edit"):
        approve_candidate(machine, rule_id)


def test_hand_edit_reaches_the_other_host_and_survives_retirement(machine):
    machine.write_file("CLAUDE.md", "Claude\n")
    machine.write_file("AGENTS.md", "Codex\n")
    initialize_project(machine, agent="both")
    rule_id = create_approved_candidate(machine, "Use tabs.")
    edit_file(machine, "AGENTS.md", "Use tabs.", "Use tabs in Go.")
    approve_candidate(machine, rule_id)
    assert "Use tabs in Go." in read_file(machine, "CLAUDE.md")

    edit_file(machine, "CLAUDE.md", "in Go.", "in C.")
    decisions.plan_retirement(machine.project, load_candidate(machine, rule_id)).apply()
    approve_candidate(machine, rule_id)
    assert "Use tabs in C." in read_file(machine, "AGENTS.md")


def test_front_matter_added_by_hand_survives_a_rewording(machine):
    initialize_project(machine)
    skill_id = create_approved_candidate(machine, SKILL_STEPS, "skill", name="codes")
    edit_file(machine, SKILL_PATH, "metadata:", "allowed-tools:\n  - Read\nmetadata:")
    candidate = load_candidate(machine, skill_id)
    decisions.edit_draft(machine.project, candidate, candidate.draft.replace("Compare", "Verify"))
    approve_candidate(machine, skill_id)
    assert "allowed-tools:\n  - Read\n---\n" in read_file(machine, SKILL_PATH)
    assert "Verify" in read_file(machine, SKILL_PATH)


def test_teammate_lists_retires_and_restores_what_the_checkout_has(machine):
    initialize_project(machine)
    old_id = create_approved_candidate(machine, "Always use tabs.")
    new_id = create_candidate(machine, "Never use tabs.")
    approve_candidate(machine, new_id, before=[old_id])
    skill_id = create_approved_candidate(machine, SKILL_STEPS, "skill", name="codes")
    teammate = machine.create_clone("teammate")
    teammate.write_file(SKILL_PATH, read_file(machine, SKILL_PATH))
    shutil.copy(machine.root / "CLAUDE.md", teammate.root)
    initialize_project(teammate)

    reports = build_rule_reports(teammate.project, load_checkout_candidates(teammate.project))
    assert {report.id: report.warnings for report in reports} == {old_id: [], new_id: [], skill_id: []}
    teammate.run_cli("retire", old_id)
    teammate.run_cli("retire", skill_id)
    assert "Always use tabs" not in read_file(teammate, "CLAUDE.md")
    assert not (teammate.root / SKILL_PATH).exists()
    approve_candidate(teammate, old_id, after=[new_id])
    assert '"Never use tabs.", that comes first.' in read_file(teammate, "CLAUDE.md")
