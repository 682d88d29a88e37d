"""Selecting what the prompt hook adds to a prompt: facts and decisions first, then other entries, then sessions."""

import re
import sqlite3
from collections.abc import Iterator
from itertools import islice
from math import sqrt

from agent_kit.search.database import FACT_PARTITION, LOG_PARTITION, SESSION_PARTITION, Document
from agent_kit.search.hits import diversify_matches
from agent_kit.search.query import Query, normalize_query, parse_query
from agent_kit.search.ranking import DocumentFilter, Match, Ranker
from agent_kit.search.significance import PRIOR_DOCUMENT_COUNT, PromptWords

CANDIDATE_COUNT = 30
SESSION_CANDIDATE_COUNT = 60
MAX_SESSION_COUNT = 5
MAX_FACT_COMPARISONS = 500  # facts are few, however large the rest of memory is

# The score that the best passage needs, in units of the weight of the rarest possible term.
MIN_SESSION_SCORE = 2.1
MIN_SESSION_COVERAGE = 0.6  # as a fraction of the prompt's total weight
LONG_PROMPT_WEIGHT = 6  # above this total weight, the required score grows with its square root
MIN_RELATIVE_SESSION_SCORE = 0.6  # for the other sessions, as a fraction of the best score

_INELIGIBLE_KINDS = ("rule", "skill")  # the host loads them
_FACT_EXPERIENCE_TYPES = ("decision", "lesson", "learning")
# ASCII word boundaries, because Japanese text has no space around a name.
_FILE_NAME_PATTERN = r"(?a)\b[a-zA-Z_][a-zA-Z0-9_-]{1,80}\.[a-z]{1,5}\b"
_REFERENCE_PATTERN = r"(?ai)(?:\b(?:issues?|pr|pull|ticket)[ /-]?|#)(\d+)"


def iter_relevant_matches(connection: sqlite3.Connection, prompt: str) -> Iterator[tuple[Ranker, list[Match]]]:
    """Yield non-empty groups of the matches that are relevant to `prompt`, the preferred group first."""
    prompt = normalize_query(prompt)
    words = PromptWords(prompt)
    candidates: list[Match] = []
    for partition in (FACT_PARTITION, LOG_PARTITION):
        ranker = Ranker(connection, words.build_query(), DocumentFilter(partition=partition), CANDIDATE_COUNT)
        candidates += islice(ranker.iter_matches(use_context=False), CANDIDATE_COUNT)
    margins = [(_compute_entry_margin(match, prompt, words, ranker), match) for match in candidates]
    entries = [match._replace(score=margin) for margin, match in margins if margin > 0]
    facts = [match for match in entries if _is_fact(match.document)]
    other_entries = [match for match in entries if match not in facts and _is_eligible(match.document, prompt)]
    yield from ((ranker, matches) for matches in (facts, other_entries) if matches)

    query = parse_query(prompt)
    ranker = Ranker(connection, query, DocumentFilter(partition=SESSION_PARTITION), SESSION_CANDIDATE_COUNT)
    if passages := _select_passages(prompt, words, query, ranker):
        yield ranker, passages


def _is_fact(document: Document) -> bool:
    if document.kind == "experience":
        return document.title.lower() in _FACT_EXPERIENCE_TYPES
    return document.kind == "knowledge" or document.source.startswith("auto/")


def _is_eligible(document: Document, prompt: str) -> bool:
    """Return False for tool output, installed rules, and text about another issue than the one in `prompt`."""
    if document.kind in _INELIGIBLE_KINDS or document.author == "tool":
        return False
    prompt_references = set(re.findall(_REFERENCE_PATTERN, prompt))
    references = re.findall(_REFERENCE_PATTERN, document.text) if prompt_references else []
    return not references or not prompt_references.isdisjoint(references)


def _compute_entry_margin(match: Match, prompt: str, words: PromptWords, ranker: Ranker) -> float:
    """Return a positive number if `match` is relevant. A fact about a file that `prompt` names always is."""
    if not _is_fact(match.document):
        return words.compute_margin(match, ranker, ranker.document_count)
    margin = words.compute_margin(match, ranker, min(ranker.document_count, MAX_FACT_COMPARISONS))
    fact_file_names = re.findall(_FILE_NAME_PATTERN, match.document.text) if "." in prompt else []
    if fact_file_names and set(fact_file_names).intersection(re.findall(_FILE_NAME_PATTERN, prompt)):
        return max(margin, 0) + match.score
    return margin


def _select_passages(prompt: str, words: PromptWords, query: Query, ranker: Ranker) -> list[Match]:
    """Return the best passage of each of the best sessions, or nothing if even the best one is a weak match."""
    candidates = islice(ranker.iter_matches(), SESSION_CANDIDATE_COUNT)
    eligible_matches = (match for match in candidates if _is_eligible(match.document, prompt))
    passages = diversify_matches(eligible_matches, MAX_SESSION_COUNT, max_per_record=1)
    if any(map(words.shares_specific_word, passages)) and passages[0].score >= _compute_min_score(query, ranker):
        return [match for match in passages if match.score >= MIN_RELATIVE_SESSION_SCORE * passages[0].score]
    if ranker.document_count < PRIOR_DOCUMENT_COUNT and words.build_query().weights:  # too few to estimate term weights
        return [match for match in passages if words.compute_margin(match, ranker, ranker.document_count) > 0]
    return []


def _compute_min_score(query: Query, ranker: Ranker) -> float:
    unit = ranker.compute_idf("")
    prompt_weight = sum(weight * ranker.compute_idf(term) for term, weight in query.weights.items()) / unit
    effective_weight = min(prompt_weight, sqrt(LONG_PROMPT_WEIGHT * prompt_weight))
    return unit * max(MIN_SESSION_SCORE, MIN_SESSION_COVERAGE * effective_weight)
