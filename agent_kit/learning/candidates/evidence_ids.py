"""Deterministic evidence ids, so that the same quote of the same turn is recorded once on any machine."""

from agent_kit.util import hashing


def collapse_whitespace(text: str) -> str:
    """Strip `text` and replace each run of whitespace with one space."""
    return " ".join(text.split())


def compute_evidence_id(candidate_id: str, turn_id: str, quote: str) -> str:
    """Return the id of the evidence that `quote`, found in the turn `turn_id`, provides for `candidate_id`."""
    return "v-" + hashing.compute_digest([candidate_id, turn_id, collapse_whitespace(quote)])
