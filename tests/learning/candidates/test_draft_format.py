"""A rendered skill is valid for any input."""

import pytest
import skills_ref
from hypothesis import given, settings
from instruction_helpers import MARKDOWN_TEXTS, QUICK_SETTINGS

from agent_kit.learning.candidates import draft_format
from agent_kit.util import files

SKILL_ID = "s-0123abcd"


@pytest.mark.slow
@settings(QUICK_SETTINGS, max_examples=60)
@given(name=MARKDOWN_TEXTS, description=MARKDOWN_TEXTS, steps=MARKDOWN_TEXTS)
def test_rendered_skill_is_valid_and_unchanged_by_approval(tmp_path_factory, name, description, steps):
    text = draft_format.render_skill(SKILL_ID, name, description, f"1. {steps}")
    directory = tmp_path_factory.getbasetemp() / "skills" / draft_format.slugify(name, SKILL_ID)
    files.write_atomic(directory / "SKILL.md", text, durable=False)
    assert skills_ref.validate(directory) == []
    assert draft_format.render_approved_text(SKILL_ID, "skill", name, text) == text
