"""Turning ranked matches into hits: diversity across sessions, corrections before outdated copies, and excerpts."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from agent_kit.search.database import SESSION_KIND, Document
from agent_kit.search.outdated import OutdatedValue, find_outdated_value, select_possible_values, select_related_values
from agent_kit.search.passages import MAX_PASSAGE_LENGTH, extend_passage
from agent_kit.search.ranking import Match, Ranker
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.search.snippets import build_snippet

MAX_HITS_PER_RECORD = 3  # of one session or file
REPEATED_RECORD_FACTOR = 0.87  # multiplies a passage's score once for each better passage of its session or file
OUTDATED_FACTOR = 0.5

_SELECT_ADJACENT_TEXTS = """
    SELECT document_id - ?1, text, terms FROM documents
    WHERE document_id IN (?1 - 1, ?1 + 1) AND turn = ?2 AND author = ?3
"""


class SearchHit(NamedTuple):
    """One search result. The field names are the keys of `recall --json`."""

    id: str
    kind: str
    time: str  # as stored; may be empty
    author: str  # for a session, the speaker
    session: str
    title: str  # for a session, the files that the turn changed
    text: str  # the passage of a session or file; an entry's text, or its matching chunk if over 10,000 characters
    excerpt: str
    spans: list[tuple[int, int]]  # offsets of the matches in `excerpt`
    agent_only: bool  # only the agent or the drafter asserts it
    turn: int | None  # in a session, the number that `show --turn` takes
    outdated: str | None  # the mark of a text that repeats a corrected or forgotten value
    conflicts_with: Sequence[str] = ()  # other corrections of the entry that this one corrects
    scope: str = "project"  # `global` for a hit in the user's own memory

    @property
    def warning_label(self) -> str:
        """The mark to print with an outdated or conflicting hit, or an empty string."""
        return self.outdated or (f"conflicts with {', '.join(self.conflicts_with)}" if self.conflicts_with else "")


def diversify_matches(matches: Iterable[Match], limit: int, max_per_record: int = MAX_HITS_PER_RECORD) -> list[Match]:
    """Return the best `limit` matches: one for an entry, and up to `max_per_record` for a session or a file."""
    match_counts = Counter[tuple[str, str]]()
    seen_passages = set()
    selected_matches = []
    for match in matches:
        if len(match_counts) >= limit:
            break
        document = match.document
        record_key = (document.kind, document.id)
        match_count = match_counts[record_key]
        passage_key = (document.id, document.text, document.metadata)
        if match_count >= (max_per_record if document.is_passage else 1) or passage_key in seen_passages:
            continue
        if document.is_passage:
            seen_passages.add(passage_key)
        match_counts[record_key] += 1
        selected_matches.append(match._replace(score=match.score * REPEATED_RECORD_FACTOR**match_count))
    return _sort_matches(selected_matches)[:limit]


def extend_match(connection: sqlite3.Connection, match: Match) -> Match:
    """Fill a passage up to `MAX_PASSAGE_LENGTH` from the adjacent passages of its message or file."""
    document = match.document
    if not document.is_passage or document.author == "tool":  # the tool calls of one turn are separate texts
        return match
    rows = connection.execute(_SELECT_ADJACENT_TEXTS, (match.document_id, document.turn, document.author)).fetchall()
    texts = {offset: text for offset, text, _ in rows}
    text = extend_passage(texts.get(-1, ""), document.text, texts.get(1, ""))
    return match._replace(document=document._replace(text=text), adjacent_terms="".join(terms for *_, terms in rows))


def apply_corrections(matches: Iterable[Match], values: list[OutdatedValue], ranker: Ranker) -> list[Match]:
    """Mark and demote each match that repeats one of `values`, and give its rank to the correction."""
    best_matches: dict[int, Match] = {}
    for match in _sort_matches(_iter_with_corrections(matches, values, ranker)):
        best_matches.setdefault(match.document_id, match)
    return list(best_matches.values())


def _find_repeated_value(values: list[OutdatedValue], document: Document) -> OutdatedValue | None:
    """Return the value that `document` repeats. An entry that was remembered after a correction overrides it."""
    is_assertion = document.kind in ("knowledge", "experience") and document.title != "hand-off"
    asserted_at = document.timestamp if is_assertion else 0
    text = document.text if document.is_passage else f"{document.text}\n{document.metadata}"
    return find_outdated_value(values, text, entry_id=document.id, asserted_at=asserted_at)


def build_hit(match: Match, ranker: Ranker, excerpt_length: int = MAX_PASSAGE_LENGTH) -> SearchHit:
    document = match.document
    title = document.title
    if document.kind == SESSION_KIND and document.metadata:
        title = f"changed {document.metadata}"
    term_weights = {term: weight for term, weight in ranker.term_weights.items() if f" {term} " in match.terms}
    snippet = build_snippet(document.text, term_weights, excerpt_length)
    if not snippet.spans:
        all_fields = " · ".join(filter(None, (document.title, document.text, document.metadata)))
        all_fields_snippet = build_snippet(all_fields, term_weights, excerpt_length)
        if all_fields_snippet.spans:
            snippet = all_fields_snippet
    return SearchHit(
        id=document.id,
        kind=document.kind,
        time=document.time,
        author=document.author,
        session=document.session,
        title=title,
        text=document.text.strip() if document.is_passage else document.text,
        excerpt=snippet.text,
        spans=snippet.spans,
        agent_only=document.author in ("agent", "drafter") and document.kind not in ("rule", "skill"),
        turn=document.turn or None,
        outdated=match.outdated_label,
    )


def _iter_with_corrections(matches: Iterable[Match], values: list[OutdatedValue], ranker: Ranker) -> Iterator[Match]:
    # A handoff may repeat several values, and match the query for a reason that concerns none of them.
    related_values = select_related_values(values, ranker.term_weights)
    for match in matches:
        possible_values = select_possible_values(values, match.terms + match.adjacent_terms)
        value = _find_repeated_value(possible_values, match.document)
        if value is None:
            yield match
            continue
        related_value = _find_repeated_value(related_values, match.document)
        correction = related_value and ranker.find_entry(related_value.correction_id)
        if correction and not _find_repeated_value(values, correction.document):
            yield correction._replace(score=match.score)
        yield match._replace(score=match.score * OUTDATED_FACTOR, outdated_label=(related_value or value).label)


def _sort_matches(matches: Iterable[Match]) -> list[Match]:
    """Sort by score, keeping the order of ties. Rounding makes it independent of floating-point summation order."""
    return sorted(matches, key=lambda match: -round(match.score, 6))
