"""Lenient conversion of the JSON that hosts write."""

import json
from typing import Any

JsonObject = dict[str, Any]


def parse_json_object(text: str | bytes) -> JsonObject:
    """Parse `text` as a JSON object. Return an empty object for invalid JSON or any other value."""
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def format_as_text(value: object) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
