"""The order between conflicting rules follows their rewording, retirement and scope."""

import pytest
from instruction_helpers import read_file
from learning_helpers import create_approved_candidate, create_candidate, initialize_project

from agent_kit.learning.candidates import precedence
from agent_kit.learning.candidates.models import Candidate, CandidateMetadata
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.rule_reports import build_rule_reports

pytestmark = pytest.mark.slow


def approve_rule(machine, rule_id, text=None, **options):
    candidates = load_checkout_candidates(machine.project)
    if text:
        decisions.edit_draft(machine.project, candidates[rule_id], text)
    decisions.plan_approval(machine.project, candidates, candidates[rule_id], **options).apply()


def retire_rule(machine, rule_id):
    decisions.plan_retirement(machine.project, load_checkout_candidates(machine.project)[rule_id]).apply()


def list_warnings(machine):
    reports = build_rule_reports(machine.project, load_checkout_candidates(machine.project))
    return [*report.warnings for report in reports]


def read_local_rules(machine):
    paths = (machine.root / name for name in ("CLAUDE.local.md", ".claude/rules/agent-kit.local.md"))
    return "".join(path.read_text() for path in paths if path.exists())


@pytest.fixture
def ordered_ids(machine):
    initialize_project(machine)
    old_id = create_approved_candidate(machine, "Always use tabs.")
    new_id = create_candidate(machine, "Never use tabs. They misalign.")
    approve_rule(machine, new_id, before=[old_id])
    return old_id, new_id


def test_line_follows_the_retirement_and_the_return_of_the_other_rule(machine, ordered_ids):
    old_id, _ = ordered_ids
    retire_rule(machine, old_id)
    assert "Always use tabs" not in read_file(machine, "CLAUDE.md")
    approve_rule(machine, old_id)
    assert '"Always use tabs.", this comes first.' in read_file(machine, "CLAUDE.md")
    assert list_warnings(machine) == []


def test_rewording_either_rule_keeps_the_order(machine, ordered_ids):
    old_id, new_id = ordered_ids
    approve_rule(machine, new_id, "Never use tabs.")
    assert "misalign" not in read_file(machine, "CLAUDE.md")
    approve_rule(machine, old_id, "Use tabs, please.")
    assert '"Use tabs, please.", this comes first.' in read_file(machine, "CLAUDE.md")
    assert "Always use tabs" not in read_file(machine, "CLAUDE.md")
    assert list_warnings(machine) == []


def test_later_order_replaces_the_earlier_one(machine, ordered_ids):
    old_id, new_id = ordered_ids
    approve_rule(machine, old_id, before=[new_id])
    approve_rule(machine, new_id, "Never use tabs.")
    text = read_file(machine, "CLAUDE.md")
    assert text.count("comes first") == 1
    assert '"Never use tabs.", this comes first.' in text


def test_hand_edit_of_the_quoted_rule_is_applied_to_the_line(machine, ordered_ids):
    machine.write_file("CLAUDE.md", read_file(machine, "CLAUDE.md").replace("- Always use tabs.", "- Use tabs."))
    decisions.plan_checkout_update(machine.project, load_checkout_candidates(machine.project)).apply()
    assert '"Use tabs.", this comes first.' in read_file(machine, "CLAUDE.md")
    assert list_warnings(machine) == []


def test_making_a_rule_local_removes_its_quote_from_the_tracked_file(machine, ordered_ids):
    old_id, _ = ordered_ids
    approve_rule(machine, old_id, local=True)
    assert "Always use tabs" not in read_file(machine, "CLAUDE.md")
    assert '"Never use tabs. They misalign.", that comes first.' in read_local_rules(machine)


def test_shared_rule_ordered_against_a_local_one_does_not_quote_it(machine):
    initialize_project(machine)
    local_id = create_candidate(machine, "私用のサーバーで試す。")
    approve_rule(machine, local_id, local=True)
    approve_rule(machine, create_candidate(machine, "CI で試す。", conflicts_with=[local_id]), after=[local_id])
    assert "私用" not in read_file(machine, "CLAUDE.md")
    assert "「CI で試す。」と矛盾する場合は、こちらを優先する。" in read_local_rules(machine)
    assert list_warnings(machine) == []


def test_local_replacement_leaves_the_shared_rule(machine):
    initialize_project(machine)
    shared_id = create_approved_candidate(machine, "Always use tabs.")
    shared_text = read_file(machine, "CLAUDE.md")
    approve_rule(machine, create_candidate(machine, "Never use tabs."), local=True, replace=[shared_id])
    assert read_file(machine, "CLAUDE.md") == shared_text
    assert '"Always use tabs.", this comes first.' in read_local_rules(machine)


@pytest.mark.parametrize(
    ("text", "expected_quote"),
    [("Do not sort imports.", "Sort imports"), ("Keep the order of imports.", "Use tabs / Sort imports")],
)
def test_line_quotes_the_contradicted_item_of_a_list(text, expected_quote):
    other = Candidate(CandidateMetadata(id="r-00000000", kind="rule"), [], "- Use tabs\n- Sort imports")
    assert f'"{expected_quote}"' in precedence.format_line(text, other, is_first=True)
