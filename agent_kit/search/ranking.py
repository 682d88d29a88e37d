"""Two-stage ranking: score candidates from the postings alone, then rerank the best of them with BM25."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from math import log

from agent_kit.search import tokenizer
from agent_kit.search.database import DOCUMENT_COLUMNS, THREAD_BITS, Document, format_placeholders, get_partition_bounds
from agent_kit.search.query import Query
from agent_kit.search.word_lists import AUTHOR_ROLES
from agent_kit.util.light_typing import NamedTuple

MAX_POSTINGS = 5000  # total for a query, read rarest term first
MAX_SYNONYM_POSTINGS = 3000
MAX_QUERY_TERMS = 48
MAX_FREQUENT_TERMS = 6

# The fraction of a term's weight that is added to the document at each offset. A later item overrides an earlier one.
NEIGHBOR_WEIGHTS = ((-2, 0.3), (2, 0.45), (-1, 0.5), (1, 0.7))
THREAD_WEIGHT = 0.2  # the fraction that is added to every candidate in the same thread
BM25_K1 = 0.6
BM25_B = 0.5
PASSAGE_BM25_B = 0.2  # passages have a maximum length, so a long one is not diluted
SYNONYM_WEIGHT = 0.6
PHRASE_BONUS = 0.25  # for two terms that are adjacent in both the query and the document
AUTHOR_BOOST = 1.4  # score multiplier when the query contains the author's name

_THREAD_INDEX_MASK = (1 << THREAD_BITS) - 1
_SELECT_TERM_COUNTS = """
    SELECT term, document_count FROM term_counts WHERE term IN (SELECT value FROM json_each(?))
    ORDER BY document_count, term
"""
_SELECT_LIVE_DOCUMENTS = f"""
    SELECT document_id, terms, {DOCUMENT_COLUMNS} FROM documents
    WHERE document_id IN (SELECT value FROM json_each(?)) AND NOT EXISTS (
        SELECT 1 FROM tombstones WHERE key IN (
            CAST(id AS BLOB),
            CAST(CASE kind WHEN 'conversation' THEN 'session' ELSE source END || '#' || id AS BLOB)
        )
    )
"""
_SELECT_ENTRY_IDS = """
    SELECT document_id FROM documents WHERE id = ?1 AND kind = 'experience'
    UNION ALL SELECT document_id FROM documents WHERE id = ?1 AND kind = 'knowledge'
"""


class DocumentFilter(NamedTuple):
    kinds: Sequence[str] = ()
    since: float | None = None
    until: float | None = None
    partition: int | None = None

    def to_sql(self) -> tuple[str, list[object]]:
        """Return `AND` clauses on `documents`, and their parameters. An undated document is in no time range."""
        clauses = ""
        parameters: list[object] = []
        if self.kinds:
            clauses += f" AND kind IN ({format_placeholders(len(self.kinds))})"
            parameters += self.kinds
        if self.since is not None:
            clauses += " AND timestamp AND timestamp >= ?"
            parameters.append(self.since)
        if self.until is not None:
            clauses += " AND timestamp AND timestamp <= ?"
            parameters.append(self.until)
        return clauses, parameters


class Match(NamedTuple):
    score: float
    document: Document
    terms: str  # the document's terms, each with a space on both sides
    document_id: int
    outdated_label: str | None = None
    adjacent_terms: str = ""  # of the passages from which `document.text` was extended


class Ranker:
    """One query against an open index. Candidates are reranked `batch_size` at a time."""

    def __init__(
        self, connection: sqlite3.Connection, query: Query, document_filter: DocumentFilter, batch_size: int
    ) -> None:
        self._connection = connection
        self._query = query
        self._filter = document_filter
        self._batch_size = batch_size
        totals = connection.execute("SELECT document_count, terms_length FROM totals").fetchone()
        self.document_count, terms_length = totals
        self.average_length = terms_length / (self.document_count or 1)
        terms_json = json.dumps([*query.weights, *query.synonyms], ensure_ascii=False)
        self.document_frequencies: dict[str, int] = dict(connection.execute(_SELECT_TERM_COUNTS, (terms_json,)))
        self.term_weights = self._compute_term_weights()
        self._postings = self._load_postings()
        self._synonym_postings = self._load_synonym_postings()

    def iter_matches(self, *, use_context: bool = True) -> Iterator[Match]:
        """Yield the documents that contain a query term, best first within each batch.

        With `use_context`, the terms of neighboring documents and of the whole thread also count.
        """
        scores = self._score_candidates(use_context=use_context)
        newest_first = sorted(scores, reverse=True)
        candidates = iter(sorted(newest_first, key=scores.__getitem__, reverse=True))
        while document_ids := list(islice(candidates, self._batch_size)):
            matches = []
            for document_id, terms, *fields in self._connection.execute(_SELECT_LIVE_DOCUMENTS, (str(document_ids),)):
                document = Document(*fields)
                score = self._rerank_document(document_id, scores[document_id], document, terms)
                matches.append(Match(score, document, terms, document_id))
            yield from sorted(matches, key=_get_sort_key, reverse=True)

    def find_entry(self, entry_id: str) -> Match | None:
        """Return the experience or fact `entry_id` with a score of 0, if it is live and passes the filter."""
        document_ids = [document_id for (document_id,) in self._connection.execute(_SELECT_ENTRY_IDS, (entry_id,))]
        clauses, parameters = self._filter.to_sql()
        rows = self._connection.execute(_SELECT_LIVE_DOCUMENTS + clauses, (str(document_ids), *parameters))
        return next((Match(0, Document(*fields), terms, document_id) for document_id, terms, *fields in rows), None)

    def compute_idf(self, term: str) -> float:
        """Return the inverse document frequency, which is highest for a `term` that no document contains."""
        frequency = self.document_frequencies.get(term, 0)
        return log(1 + (self.document_count - frequency + 0.5) / (frequency + 0.5))

    def _compute_term_weights(self) -> dict[str, float]:
        """Return query weight times IDF for the `MAX_QUERY_TERMS` highest-weighted terms, rarest first."""
        weights = {
            term: self._query.weights[term] * self.compute_idf(term)
            for term in self.document_frequencies
            if term in self._query.weights
        }
        selected_terms = set(sorted(weights, key=weights.__getitem__, reverse=True)[:MAX_QUERY_TERMS])
        return {term: weight for term, weight in weights.items() if term in selected_terms}

    def _load_postings(self) -> dict[str, set[int]]:
        """Return each term's document ids. Terms too frequent to read in full get their newest co-occurrences."""
        postings = {}
        remaining_count = MAX_POSTINGS
        frequent_terms = []
        for term in self.term_weights:
            if self.document_frequencies[term] <= remaining_count:
                postings[term] = set(self._query_postings([term], remaining_count))
                remaining_count -= len(postings[term])
            else:
                frequent_terms.append(term)
        frequent_terms = sorted(frequent_terms, key=self.term_weights.__getitem__, reverse=True)[:MAX_FREQUENT_TERMS]
        # Require all the frequent terms, then fewer of them, until a batch is filled.
        term_counts = {count for count in (len(frequent_terms), 3, 2, 1) if 1 <= count <= len(frequent_terms)}
        for term_count in sorted(term_counts, reverse=True):
            required_terms = frequent_terms[:term_count]
            document_ids = self._query_postings(required_terms, self._batch_size)
            for term in required_terms:
                postings.setdefault(term, set()).update(document_ids)
            if len(document_ids) >= self._batch_size:
                break
        return postings

    def _load_synonym_postings(self) -> dict[str, dict[int, float]]:
        """Return, for each query term, the weight of its best synonym in each document that has one."""
        postings: dict[str, dict[int, float]] = {}
        remaining_count = MAX_SYNONYM_POSTINGS
        for synonym, frequency in self.document_frequencies.items():  # rarest first
            term = self._query.synonyms.get(synonym)
            if term and frequency <= remaining_count:
                remaining_count -= frequency
                idf = min(self.compute_idf(synonym), self.compute_idf(term))
                weight = SYNONYM_WEIGHT * self._query.weights[term] * idf
                postings[term] = dict.fromkeys(self._query_postings([synonym], frequency), weight) | postings.get(
                    term, {}
                )
        return postings

    def _query_postings(self, terms: Sequence[str], limit: int) -> list[int]:
        """Return the ids of the newest `limit` documents that contain all `terms`."""
        clauses, parameters = self._filter.to_sql()
        join = "CROSS JOIN documents ON document_id = postings.rowid" if clauses else ""
        statement = f"""
            SELECT json_group_array(match_id) FROM (
                SELECT postings.rowid AS match_id FROM postings {join}
                WHERE postings MATCH ? AND postings.rowid BETWEEN ? AND ?{clauses} ORDER BY 1 DESC LIMIT {limit}
            )
        """
        fts_query = " ".join(f'"{term}"' for term in terms)
        id_bounds = get_partition_bounds(self._filter.partition)
        (ids_json,) = self._connection.execute(statement, (fts_query, *id_bounds, *parameters)).fetchone()
        document_ids: list[int] = json.loads(ids_json)
        return document_ids

    def _score_candidates(self, *, use_context: bool) -> dict[int, float]:
        """Return a first-stage score for each document id in the postings."""
        own_fraction = 1 + THREAD_WEIGHT if use_context else 1
        scores: dict[int, float] = {}
        for term, document_ids in self._postings.items():
            weight = own_fraction * self.term_weights[term]
            sums = {document_id: scores[document_id] + weight for document_id in scores.keys() & document_ids}
            scores |= dict.fromkeys(document_ids, weight) | sums
        if use_context:
            self._add_context_scores(scores)
        for term, weights in self._synonym_postings.items():  # a synonym alone does not make a candidate
            for document_id in (scores.keys() & weights.keys()).difference(self._postings.get(term, ())):
                scores[document_id] += weights[document_id]
        return scores

    def _add_context_scores(self, scores: dict[int, float]) -> None:
        """Add to `scores` the weight of each term that a candidate lacks, and that another one in its thread has."""
        threads = _group_shared_threads(scores)
        shared_ids = {*document_ids for document_ids in threads.values()}
        for term, all_ids in self._postings.items():
            weight = self.term_weights[term]
            document_ids = shared_ids & all_ids
            thread_ids = {document_id >> THREAD_BITS for document_id in document_ids}
            other_ids = {*threads[thread_id] for thread_id in thread_ids} - document_ids
            fractions = dict.fromkeys(other_ids, 0.0)
            for offset, fraction in NEIGHBOR_WEIGHTS:
                fractions |= dict.fromkeys(other_ids.intersection(map(offset.__add__, document_ids)), fraction)
            for document_id, fraction in fractions.items():
                scores[document_id] += (THREAD_WEIGHT + fraction) * weight

    def _rerank_document(self, document_id: int, score: float, document: Document, terms: str) -> float:
        """Replace each term's flat contribution to the first-stage `score` with BM25, and apply the bonuses."""
        length_weight = PASSAGE_BM25_B if document.is_passage else BM25_B
        length_norm = BM25_K1 * (1 - length_weight + length_weight * len(terms) / self.average_length)
        matched_terms = set()
        for term, weight in self.term_weights.items():
            if frequency := terms.count(f" {term} "):
                matched_terms.add(term)
                bm25_factor = frequency * (BM25_K1 + 1) / (frequency + length_norm)
                first_stage_factor = 1 if document_id in self._postings.get(term, ()) else 0
                score += weight * (bm25_factor - first_stage_factor)
        for first, second in self._query.phrases:
            if first in matched_terms and second in matched_terms and f" {first} {second} " in terms:
                score += PHRASE_BONUS * min(self.term_weights[first], self.term_weights[second])
        author = document.author
        if author not in AUTHOR_ROLES and not matched_terms.isdisjoint(tokenizer.extract_terms(author)):
            score *= AUTHOR_BOOST
        return score * document.prior


def _group_shared_threads(document_ids: Collection[int]) -> dict[int, set[int]]:
    """Group `document_ids` by thread, omitting a thread of which they have only the first document, as is usual."""
    threads: dict[int, set[int]] = {}
    for document_id in filter(_THREAD_INDEX_MASK.__and__, document_ids):
        threads.setdefault(document_id >> THREAD_BITS, set()).add(document_id)
    for thread_id, thread in threads.items():
        if (first_id := thread_id << THREAD_BITS) in document_ids:
            thread.add(first_id)
    return threads


def _get_sort_key(match: Match) -> tuple[float, float, Document]:
    """Order by score, then by time. Rounding makes the order independent of floating-point summation order."""
    return round(match.score, 6), match.document.timestamp, match.document
