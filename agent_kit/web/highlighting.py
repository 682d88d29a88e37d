"""Highlighting the words of a search query in a page."""

from markupsafe import Markup

from agent_kit.search.query import parse_query
from agent_kit.search.snippets import find_term_spans
from agent_kit.web.markdown import replace_unprintable_characters
from agent_kit.web.rendering import split_at_spans

_MAX_TERMS = 40
_MIN_BIGRAM_WEIGHT = 0.5  # a bigram of two hiragana weighs less, and occurs in almost every sentence


class QueryHighlighter:
    """Marks the words of `query`, in every form that search matches."""

    def __init__(self, query: str) -> None:
        parsed_query = parse_query(query)
        max_weight = max(parsed_query.weights.values(), default=0)
        terms = [
            term
            for term, weight in parsed_query.weights.items()
            if weight >= min(max_weight, 1) or (len(term) > 1 and weight >= _MIN_BIGRAM_WEIGHT)
        ]
        self._terms = terms[:_MAX_TERMS]

    def find_spans(self, text: str) -> list[tuple[int, int]]:
        return find_term_spans(text, self._terms) if self._terms else []

    def __call__(self, text: str) -> Markup:
        """Return `text` escaped, with each match in <mark>."""
        text = replace_unprintable_characters(text)
        segments = split_at_spans(text, self.find_spans(text))
        return Markup().join(
            Markup("<mark>{}</mark>").format(segment) if index % 2 else segment
            for index, segment in enumerate(segments)
        )
