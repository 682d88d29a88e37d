"""Editing the rules block preserves everything else in the file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from instruction_helpers import MARKDOWN_TEXTS, QUICK_SETTINGS, read_file
from learning_helpers import create_approved_candidate, initialize_project

from agent_kit.learning.candidates.draft_format import compute_wording_key, slugify
from agent_kit.learning.candidates.sanitize import sanitize_instruction
from agent_kit.learning.install import rules_block
from agent_kit.learning.install.rules_block import END_MARKER, add_rule, format_rule, read_rule, remove_rule
from agent_kit.util.errors import KitError

RULE_LISTS = st.lists(MARKDOWN_TEXTS.map(sanitize_instruction).filter(bool), min_size=1, max_size=3)


@pytest.mark.slow
@QUICK_SETTINGS
@given(st.none() | MARKDOWN_TEXTS, RULE_LISTS, st.randoms())
def test_removing_added_rules_in_any_order_restores_the_text(original_text, rules, random):
    candidate_ids = [f"r-{index:08}" for index in range(len(rules))]
    text = original_text
    for candidate_id, rule in zip(candidate_ids, rules, strict=True):
        text = add_rule(text, candidate_id, rule, "CLAUDE.md")
    assert text.startswith(original_text or "")
    random.shuffle(candidate_ids)
    for candidate_id in candidate_ids:
        text = remove_rule(text, candidate_id, "CLAUDE.md")
    assert text == original_text


@pytest.mark.slow
def test_hand_edits_inside_the_block_are_kept(machine):
    initialize_project(machine)
    create_approved_candidate(machine)
    edited_text = read_file(machine, "CLAUDE.md").replace("never as", "not as")
    edited_text = edited_text.replace(END_MARKER, f"- My own.\n{END_MARKER}")
    machine.write_file("CLAUDE.md", edited_text)
    machine.run_cli("retire", create_approved_candidate(machine, "Use pnpm."))
    machine.run_cli("rules", "--apply")
    assert read_file(machine, "CLAUDE.md") == edited_text


@pytest.mark.parametrize("bullet", ["- ", "* ", "・"])
def test_bullets_become_sibling_items_that_share_the_condition(bullet):
    text = add_rule("", "r-00000001", f"{bullet}A\n  - nested\n{bullet}B\nWhen: testing", "CLAUDE.md")
    assert "- A <!-- r-00000001 -->\n  - nested\n  When: testing\n- B <!-- r-00000001 -->\n  When: testing\n" in text
    assert read_rule(text, "r-00000001") == "- A\n  - nested\n- B\nWhen: testing"
    assert add_rule(text, "r-00000001", "C", "CLAUDE.md").count("r-00000001") == 1


@pytest.mark.slow
@QUICK_SETTINGS
@given(RULE_LISTS, st.sampled_from(["", "- "]))
def test_installed_rule_is_not_mistaken_for_a_hand_edit(lines, bullet):
    rule = "\n".join(bullet + line for line in lines)
    installed_rule = read_rule(format_rule("r-00000001", rule), "r-00000001")
    assert compute_wording_key(installed_rule) == compute_wording_key(rule)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("CSV 取り込み", "csv-取り込み"), ("../ｶﾞイド", "ガイド"), ("𠮷" * 70, "𠮷" * 63), ("!?", "id")],
)
def test_skill_name_keeps_letters_of_any_script(name, expected):
    assert slugify(name, "id") == expected


def test_removal_from_a_file_with_cr_line_endings_is_refused():
    text = rules_block.add_rule("# Mine\n", "r-00000000", "Use tabs.", "CLAUDE.md").replace("\n", "\r")
    with pytest.raises(KitError, match="CR line endings"):
        rules_block.remove_rule(text, "r-00000000", "CLAUDE.md")
