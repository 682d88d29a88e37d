"""The drafter's response: its types, JSON Schema and parser. It is untrusted until its quotes are verified."""

from typing import Any, Literal, get_args

import msgspec

from agent_kit.util.errors import KitError

Kind = Literal["rule", "skill"]
Importance = Literal["high", "medium", "low"]
Signal = Literal["surprise", "decision", "friction", "success", "repetition"]


class SessionSummary(msgspec.Struct, frozen=True, kw_only=True):
    """What happened in the session, and the steps that it left open."""

    title: str = ""
    text: str = ""
    next: list[str] = []


class Draft(msgspec.Struct, frozen=True, kw_only=True):
    """One candidate, as the drafter wrote it."""

    kind: Kind
    name: str = ""  # requested in kebab-case; not validated here
    text: str
    applies_when: str | None = None
    check: str | None = None
    probe: str | None = None
    importance: Importance | None = None
    signal: Signal | None = None
    lasting: bool = False  # the user stated it as a standing instruction
    quotes: list[str]
    same_as: str | None = None  # the id of the known candidate that this duplicates
    corrected: bool | None = None  # with `same_as`: the agent violated that candidate, and the user repeated it
    conflicts_with: list[str] = []  # ids of known candidates
    deny_commands: list[str] | None = None  # prefixes of the shell commands that a rule forbids


class DraftingResponse(msgspec.Struct, frozen=True, kw_only=True):
    """The result of one drafting call."""

    summary: SessionSummary | None = None
    candidates: list[Draft] = []


def build_object_schema(**properties: Any) -> dict[str, Any]:
    """Return an object schema for OpenAI's strict mode: every property is required, and no other is allowed."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _build_enum_schema(literal_type: Any) -> dict[str, Any]:
    return {"type": "string", "enum": list(get_args(literal_type))}


_STRING = {"type": "string"}
_NULLABLE_STRING = {"type": ["string", "null"]}
_STRING_ARRAY = {"type": "array", "items": _STRING}
_DRAFT_SCHEMA = build_object_schema(
    quotes=_STRING_ARRAY,  # first, so that a model finds its evidence before it writes the draft
    kind=_build_enum_schema(Kind),
    name=_STRING,
    text=_STRING,
    applies_when=_NULLABLE_STRING,
    check=_NULLABLE_STRING,
    probe=_NULLABLE_STRING,
    importance=_build_enum_schema(Importance),
    signal=_build_enum_schema(Signal),
    lasting={"type": "boolean"},
    same_as=_NULLABLE_STRING,
    corrected={"type": ["boolean", "null"]},
    conflicts_with=_STRING_ARRAY,
    deny_commands={"type": ["array", "null"], "items": _STRING},
)
RESPONSE_SCHEMA = build_object_schema(
    summary=build_object_schema(title=_STRING, text=_STRING, next=_STRING_ARRAY),
    candidates={"type": "array", "items": _DRAFT_SCHEMA},
)


def _remove_null_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _remove_null_fields(child) for key, child in value.items() if child is not None}
    if isinstance(value, list):
        return [_remove_null_fields(child) for child in value]
    return value


def parse_response(value: object) -> DraftingResponse:
    """Validate the decoded JSON `value`. A null field is treated as missing, and unknown fields are ignored."""
    if not isinstance(value, dict):
        raise KitError("The drafter's response is not a JSON object.")
    if value and not value.keys() & RESPONSE_SCHEMA["properties"].keys():
        raise KitError("The drafter's response does not match the schema: it has neither `summary` nor `candidates`.")
    try:
        return msgspec.convert(_remove_null_fields(value), DraftingResponse)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise KitError(f"The drafter's response does not match the schema: {error}.") from None
