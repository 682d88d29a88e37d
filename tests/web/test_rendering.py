"""The template filters."""

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_kit.web.rendering import split_at_quotes


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text("ab <あ\n"), st.lists(st.text("ab <あ(", max_size=4), max_size=3))
def test_highlighting_preserves_the_text(text, quotes):
    segments = split_at_quotes(text, quotes)
    assert "".join(segments) == text
    if any(quote.strip() and quote in text for quote in quotes):
        assert len(segments) > 1
