"""Which inexact quotes are matched to the user's words."""

import pytest

from agent_kit.learning.drafting.quote_matching import QuoteMatcher, TokenizedText

TEXT = "Ok, **don’t** push teh branch; make 3 seperate commits and we can deploy. コミットは、分けて。ＰＲを出して"


def find_passage(quote):
    span = QuoteMatcher(quote).find_span(TokenizedText(TEXT))
    return span and TEXT[slice(*span)]


@pytest.mark.parametrize(
    ("quote", "expected_passage"),
    [
        ('"Don\'t push the branch."', "don’t** push teh branch"),
        ("Make 3 separate commits", "make 3 seperate commits"),
        ("make 3 ... can deploy", "make 3 seperate commits and we can deploy"),
        ("[…] seperate commits…", "seperate commits"),
        ("コミットは分けて", "コミットは、分けて"),
        ("PRを出して", "ＰＲを出して"),
    ],
)
def test_inexact_quote_yields_typed_passage(quote, expected_passage):
    assert find_passage(quote) == expected_passage


@pytest.mark.parametrize(
    "quote",
    [
        "",
        "...",
        "always push the branch",
        "ok push teh branch",
        "do push teh branch",
        "make 4 seperate commits",
        "make 3 small commits",
        "and we can't deploy",
        "can deploy ... make 3",
        "コミットは分けないで",
    ],
)
def test_invented_or_altered_quote_is_not_found(quote):
    assert find_passage(quote) is None
