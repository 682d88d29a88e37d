"""Expanding a prefix to the one generated id that starts with it."""

import re
from collections.abc import Iterable

from agent_kit.util.errors import KitError

_MIN_PREFIX_LENGTH = 4
_MAX_LISTED_MATCHES = 10
# The ids of entries, candidates, runs and sessions. Each kind has a fixed length, so none is a prefix of another.
_GENERATED_ID_PATTERN = (
    r"[a-z]-[0-9a-f]{12}|[rsif]-[0-9a-f]{8}|run-\d{8}-\d{6}-[0-9a-f]{8}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_PREFIX_PATTERN = r"([a-z]-|run-)?[0-9a-f-]*"


def is_id_prefix(reference: str) -> bool:
    """Return whether `reference` can be the start of a generated id, and is not a whole one."""
    if len(reference) < _MIN_PREFIX_LENGTH or not re.fullmatch(_PREFIX_PATTERN, reference):
        return False
    return not re.fullmatch(_GENERATED_ID_PATTERN, reference)


def expand_id_prefix(reference: str, known_ids: Iterable[str]) -> str:
    """Return the one of `known_ids` that starts with `reference`, or else `reference`. Raise KitError if several do.

    A handwritten id is never the result, because `g-001` is not an abbreviation of `g-0012`.
    """
    if not is_id_prefix(reference):
        return reference
    matches = sorted({known_id for known_id in known_ids if known_id.startswith(reference)})
    if reference in matches or not any(re.fullmatch(_GENERATED_ID_PATTERN, match) for match in matches):
        return reference
    if len(matches) == 1:
        return matches[0]
    listed_matches = ", ".join(matches[:_MAX_LISTED_MATCHES])
    if len(matches) > _MAX_LISTED_MATCHES:
        listed_matches += f" and {len(matches) - _MAX_LISTED_MATCHES} more"
    raise KitError(f"Several ids start with {reference}: {listed_matches}. Give more of the id.")
