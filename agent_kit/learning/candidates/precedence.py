"""The order between conflicting candidates: stored in approvals, and rendered as a line under one of the two."""

import re

from agent_kit.learning.candidates import draft_format
from agent_kit.learning.candidates.duplicates import compute_duplicate_key
from agent_kit.learning.candidates.models import Candidate, CandidatesById, Decision, Precedence
from agent_kit.learning.candidates.sanitize import sanitize_instruction
from agent_kit.util import clock
from agent_kit.util.text import truncate_line

_MAX_QUOTE_LENGTH = 80


def _select_quote(text: str, other_text: str) -> str:
    """Return the first line of `other_text`, or of a list the item that `text` contradicts, or else all its items."""
    lines = other_text.split("\n")
    if not draft_format.BULLET_PATTERN.match(other_text):
        return lines[0]
    items = [line[bullet.end() :] for line in lines if (bullet := draft_format.BULLET_PATTERN.match(line))]
    key = compute_duplicate_key(text)
    return " / ".join([item for item in items if key.contradicts(compute_duplicate_key(item))] or items)


def format_line(text: str, other: Candidate, *, is_first: bool) -> str:
    """Return the line, in the language of `text`, that states whether it comes before `other`."""
    quote = truncate_line(_select_quote(text, other.body), _MAX_QUOTE_LENGTH)
    if "@" in quote:  # outside its own text, a code span may not protect an import
        quote = quote.replace("`", "")
    if draft_format.is_japanese(text):
        return sanitize_instruction(f"「{quote}」と矛盾する場合は、{'こちら' if is_first else 'そちら'}を優先する。")
    return sanitize_instruction(f'Where this conflicts with "{quote}", {"this" if is_first else "that"} comes first.')


def parse_lines(text: str) -> list[str]:
    return [match[0].strip() for match in draft_format.PRECEDENCE_LINE_PATTERN.finditer(text)]


def set_order(candidate: Candidate, other: Candidate, *, is_first: bool) -> None:
    """Note in both candidates that the approval of `candidate` puts it before `other`, or else after."""
    candidate.precedence[other.id] = Precedence(is_first=is_first, is_declared=True)
    other.precedence[candidate.id] = Precedence(is_first=not is_first, is_declared=False)


def _list_preceded_ids(approval: Decision) -> list[str]:
    if approval.preceded_ids is not None:
        return approval.preceded_ids
    # Version 0.1 stored the order only in the text, with one line for each id.
    lines = parse_lines(approval.text)
    return [
        other_id
        for other_id, line in zip(approval.resolved_conflict_ids, lines, strict=False)
        if re.search(r"(this comes first\.|こちらを優先する。)$", line)
    ]


def link_candidates(candidates: CandidatesById) -> None:
    """Fill `precedence` from the latest approvals. If both candidates of a pair state an order, the later one wins."""
    approvals = [approval for candidate in candidates.values() for approval in candidate.approvals[-1:]]
    ordering_approvals = [approval for approval in approvals if approval.resolved_conflict_ids]
    for approval in sorted(ordering_approvals, key=lambda approval: clock.parse_epoch_seconds(approval.time)):
        preceded_ids = _list_preceded_ids(approval)
        for other_id in approval.resolved_conflict_ids:
            if other := candidates.get(other_id):
                set_order(candidates[approval.candidate_id], other, is_first=other_id in preceded_ids)


def _carries_line(candidate: Candidate, other: Candidate) -> bool:
    """Return whether the line goes under `candidate`. A tracked file must not quote a local rule."""
    if "identity" in (candidate.kind, other.kind):  # a passage has no marker, so it cannot be updated
        return candidate.kind != "identity"
    if candidate.is_local != other.is_local:
        return candidate.is_local
    return candidate.precedence[other.id].is_declared


def render_lines(candidates: CandidatesById, candidate: Candidate) -> list[str]:
    """Return the lines that belong under the approved `candidate`. They quote the other candidates' current text."""
    return [
        format_line(candidate.body, candidates[other_id], is_first=order.is_first)
        for other_id, order in sorted(candidate.precedence.items())
        if candidates[other_id].state == "adopted" and _carries_line(candidate, candidates[other_id])
    ]


def replace_lines(text: str, lines: list[str]) -> str:
    return "\n".join([draft_format.remove_precedence_lines(text), *lines])
