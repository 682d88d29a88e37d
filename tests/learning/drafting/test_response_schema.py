"""The schema and parsing of the drafter's response."""

import pytest

from agent_kit.learning.drafting.response_schema import RESPONSE_SCHEMA, Draft, parse_response
from agent_kit.util.errors import KitError


def test_null_and_unknown_fields_are_treated_as_missing():
    fields = dict.fromkeys([*Draft.__struct_fields__, "mood"]) | {"kind": "skill", "text": "a", "quotes": ["b"]}
    response = parse_response({"summary": None, "candidates": [fields]})
    assert response.summary is None
    assert response.candidates == [Draft(kind="skill", text="a", quotes=["b"])]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("Here are my thoughts", "not a JSON object"),
        (None, "not a JSON object"),
        ({"lessons": []}, "neither"),
        ({"candidates": "none"}, "candidates"),
        ({"candidates": [{"kind": "rule", "text": "a"}]}, "quotes"),
        ({"candidates": [{"kind": "hook", "text": "a", "quotes": []}]}, "hook"),
    ],
)
def test_invalid_response_is_rejected_with_cause(value, cause):
    with pytest.raises(KitError, match=cause):
        parse_response(value)


def test_schema_is_strict_and_covers_every_draft_field():
    candidate = RESPONSE_SCHEMA["properties"]["candidates"]["items"]
    assert set(candidate["properties"]) == set(Draft.__struct_fields__)
    for part in (RESPONSE_SCHEMA, RESPONSE_SCHEMA["properties"]["summary"], candidate):
        assert part["required"] == list(part["properties"])
        assert part["additionalProperties"] is False
        assert "$schema" not in part
