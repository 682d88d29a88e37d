"""Recognizing text that repeats a value which `remember --replaces` corrected or `forget` deleted.

Values are compared as sets of term hashes. A hash of a word or a number can be reversed, so they are never synced.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from zlib import crc32
lazy from typing import Any

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.project.user_scope import include_user_scope
from agent_kit.search import tokenizer
from agent_kit.search.query import parse_query
from agent_kit.util import clock, files
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.memory import corrections, reader, segments
lazy from agent_kit.memory.json_files import CorruptFileError
lazy from agent_kit.search import short_numbers
lazy from agent_kit.search.forgotten_entries import read_forgotten_entry

# The fraction of an entry's terms that a repetition must contain. Without a correction, any term may be the value.
_MIN_CORRECTED_COVERAGE = 0.7
_MIN_FORGOTTEN_COVERAGE = 0.9
_MIN_KEY_TERM_LENGTH = 3
_MAX_SUBSTITUTED_TERMS = 2
_MAX_STATEMENT_TERMS = 30  # in a longer entry, a number is a detail and not the value
_HASH_MASK = 0xFFFFFF
_ROW_PATTERN = r'\{"id": ?"(?:%s)".*'
_SENTENCE_BOUNDARY_PATTERN = r"[.!?]\s|[\n。]"

type _Hashes = frozenset[int]


class OutdatedValue(NamedTuple):
    """The term hashes of a corrected or forgotten entry."""

    entry_id: str
    correction_id: str  # the newest correction; empty if the entry is forgotten
    timestamp: float  # Unix time of the correction or deletion
    terms: _Hashes
    removed_terms: _Hashes  # the `terms` that the correction does not have
    key_terms: _Hashes  # the `removed_terms` that are the value itself, such as `5433`
    added_terms: _Hashes  # the terms that only the correction has
    number_phrases: _Hashes  # the short numbers that the correction removes, each with an adjacent word
    number_context_terms: _Hashes  # the words of which one must be near such a phrase

    @property
    def label(self) -> str:
        """The mark to print with a text that repeats this value."""
        return f"outdated, see {self.correction_id}" if self.correction_id else "forgotten"

    def to_json(self) -> list[object]:
        return [sorted(field) if isinstance(field, frozenset) else field for field in self]

    @classmethod
    def from_json(cls, fields: list[object]) -> OutdatedValue:
        return cls._make(frozenset(field) if isinstance(field, list) else field for field in fields)


def build_outdated_value(entry: reader.MemoryEntry, correction: reader.MemoryEntry | None = None) -> OutdatedValue:
    """Describe the value of `entry`, which `correction` replaces. Without `correction`, it is forgotten."""
    old_terms = _extract_content_terms(entry.text)
    new_terms = _extract_content_terms(correction.text) if correction else set()
    key_terms = _select_key_terms(old_terms, new_terms)
    is_statement = correction is not None and len(old_terms) <= _MAX_STATEMENT_TERMS
    phrases = short_numbers.select_phrases(entry.text, old_terms - new_terms) if is_statement else []
    return OutdatedValue(
        entry_id=entry.id,
        correction_id=correction.id if correction else "",
        timestamp=clock.parse_epoch_seconds(correction.time) if correction else 0.0,
        terms=_hash_terms(old_terms),
        removed_terms=_hash_terms(old_terms - new_terms | key_terms),
        key_terms=_hash_terms(key_terms),
        added_terms=_hash_terms(new_terms - old_terms),
        number_phrases=_hash_terms(phrase.term for phrase in phrases),
        number_context_terms=_hash_terms(short_numbers.extract_context_terms(entry.text, phrases) if phrases else ()),
    )


def load_outdated_values(project: Project) -> list[OutdatedValue]:
    """Return the corrected and forgotten values of `project` and of the user scope."""
    rows = []
    for cache in map(_load_cache, include_user_scope(project)):
        rows += [*cache.get("corrected", ()), *cache.get("forgotten", {}).values()]
    return list(map(OutdatedValue.from_json, rows))


def load_conflicts(project: Project) -> dict[str, list[str]]:
    """Map the id of each current correction to those that correct the same entry differently."""
    return dict(_load_cache(project).get("conflicts", {}))


def _load_cache(project: Project) -> dict[str, Any]:
    """Return the values and the conflicts as JSON. They are cached until the next correction or deletion."""
    paths = [project.memory_directory / name for name in (layout.REPLACEMENTS_FILE, layout.TOMBSTONES_FILE)]
    if not any(path.exists() for path in paths):
        return {}

    def compute_cache() -> dict[str, Any]:
        cache: dict[str, Any] = {
            "corrected": [value.to_json() for value in _read_corrected_values(project)],
            "forgotten": _read_forgotten_values(project),
        }
        with suppress(CorruptFileError):
            cache["conflicts"] = corrections.find_conflicts(project)
        return cache

    fingerprint = files.get_stat_fingerprint(*paths)
    return dict(files.get_cached_value(project.outdated_values_cache_path, fingerprint, compute_cache))


def find_outdated_value(
    values: list[OutdatedValue], text: str, *, entry_id: str = "", asserted_at: float = 0
) -> OutdatedValue | None:
    """Return the first of `values` that `text` repeats, or None.

    The correction `entry_id` does not repeat what it corrects. `asserted_at` is the Unix time at which `text` was
    stored as a fact: it then overrides any earlier correction or deletion.
    """
    if not values:
        return None
    sentences = [_hash_sentence(part) for part in re.split(_SENTENCE_BOUNDARY_PATTERN, text)]
    text_terms = frozenset().union(*sentences)
    for value in values:
        if value.removed_terms.isdisjoint(text_terms):
            continue
        is_current = (entry_id and entry_id == value.correction_id) or 0 < value.timestamp < asserted_at
        if not is_current and _is_repeated(value, sentences, text_terms):
            return value
    return None


def select_possible_values(values: list[OutdatedValue], indexed_terms: str) -> list[OutdatedValue]:
    """Return the `values` that a text with `indexed_terms` may repeat. That is much faster than tokenizing it again."""
    text_terms = _hash_terms(indexed_terms.split()) if values else frozenset()
    return [
        value
        for value in values
        if not value.removed_terms.isdisjoint(text_terms)
        and (value.key_terms & text_terms or value.number_phrases or _has_enough_terms(value, text_terms))
    ]


def select_related_values(values: list[OutdatedValue], query_terms: Iterable[str]) -> list[OutdatedValue]:
    """Return the `values` whose entry or correction has one of `query_terms`."""
    hashes = _hash_terms(query_terms)
    return [value for value in values if hashes & (value.terms | value.added_terms | value.number_context_terms)]


def _hash_sentence(sentence: str) -> _Hashes:
    terms = tokenizer.extract_terms(sentence)
    if any(map(str.isdecimal, terms)):
        terms += (phrase.term for phrase in short_numbers.iter_phrases(sentence))
    return _hash_terms(terms)


def _is_repeated(value: OutdatedValue, sentences: list[_Hashes], text_terms: _Hashes) -> bool:
    if len(value.terms) > _MAX_STATEMENT_TERMS:
        return _has_enough_terms(value, text_terms)
    context_terms = value.terms - value.key_terms
    for index, sentence in enumerate(sentences):
        describes_change = bool(value.added_terms) and value.added_terms <= sentence
        if describes_change or value.removed_terms.isdisjoint(sentence):
            continue
        nearby_terms = frozenset().union(*sentences[max(0, index - 1) : index + 2])
        if value.number_phrases & sentence and value.number_context_terms & nearby_terms:
            return True
        if not value.key_terms:
            if _has_enough_terms(value, nearby_terms):
                return True
        elif value.key_terms & sentence and (context_terms & nearby_terms or not context_terms):
            return True
    return False


def _has_enough_terms(value: OutdatedValue, text_terms: _Hashes) -> bool:
    min_coverage = _MIN_CORRECTED_COVERAGE if value.correction_id else _MIN_FORGOTTEN_COVERAGE
    if len(value.terms & text_terms) < min_coverage * len(value.terms):
        return False
    return len(value.removed_terms & text_terms) >= min_coverage * len(value.removed_terms)


def _select_key_terms(old_terms: set[str], new_terms: set[str]) -> set[str]:
    """Return the terms that are the old value: its removed numbers, or else the words that the correction swaps."""
    if len(old_terms) > _MAX_STATEMENT_TERMS:
        return set()
    removed_terms = old_terms - new_terms
    added_terms = new_terms - old_terms
    if removed_numbers := set(filter(_is_specific_number, removed_terms)):
        return removed_numbers
    old_numbers = set(filter(_is_specific_number, old_terms))
    if len(old_numbers) == 1 and any(map(_is_specific_number, added_terms)):  # as in "6543, not 5433"
        return old_numbers
    if added_terms and old_terms & new_terms and len(removed_terms) <= _MAX_SUBSTITUTED_TERMS:
        return {
            term
            for term in removed_terms
            if len(term) >= _MIN_KEY_TERM_LENGTH and not tokenizer.is_common_word(term, term)
        }
    return set()


def _read_corrected_values(project: Project) -> Iterator[OutdatedValue]:
    replacements = reader.read_replacements(project)
    entries = _read_entries_by_id(project, {*replacements, *replacements.values()})
    for old_id, new_id in replacements.items():
        visited_ids = {old_id}
        newest_id = new_id
        while newest_id in replacements and newest_id not in visited_ids:
            visited_ids.add(newest_id)
            newest_id = replacements[newest_id]
        if old_id not in entries or newest_id not in entries:
            continue
        is_duplicate = new_id == newest_id and corrections.is_merge(entries[newest_id])
        if not is_duplicate:
            yield build_outdated_value(entries[old_id], entries[newest_id])


def _read_entries_by_id(project: Project, entry_ids: set[str]) -> dict[str, reader.MemoryEntry]:
    """Read each file once, however many `entry_ids` there are. Only the matching experiences are parsed."""
    entries: dict[str, reader.MemoryEntry] = {}
    for file_name in (layout.KNOWLEDGE_FILE, layout.EXPERIENCES_FILE, layout.DIARY_FILE):  # the slowest is last
        if entry_ids <= entries.keys():
            break
        with suppress(CorruptFileError):
            data = reader.read_memory_file(project, file_name) or b""
            if file_name == layout.EXPERIENCES_FILE:
                paths = segments.find_segments(project, entry_ids - entries.keys())
                contents = chain([data], (segments.read_segment(project, path) for path in paths))
                pattern = (_ROW_PATTERN % "|".join(map(re.escape, entry_ids))).encode(errors="replace")
                data = b"\n".join(*re.findall(pattern, content) for content in contents)
            entries |= {entry.id: entry for entry in reader.parse_entries(file_name, data) if entry.id in entry_ids}
    for entry_id in entry_ids - entries.keys():  # a row that was written by hand, in another layout
        with suppress(CorruptFileError, StopIteration):
            _, entries[entry_id] = next(reader.find_entries(project, entry_id))
    return entries


def _read_forgotten_values(project: Project) -> dict[str, list[object]]:
    """Map each tombstone to its value as JSON. The history is read only for those that the last cache lacks."""
    cached_values = {}
    with suppress(KeyError, TypeError):
        cached_values = files.read_json_state(project.outdated_values_cache_path)["value"]["forgotten"]
    values = {}
    for row in reader.read_json_rows(project, layout.TOMBSTONES_FILE):
        tombstone = str(row["id"])
        if tombstone in cached_values:
            values[tombstone] = cached_values[tombstone]
        elif entry := read_forgotten_entry(project, row):
            deletion_time = clock.parse_epoch_seconds(row.get("time"))
            values[tombstone] = build_outdated_value(entry)._replace(timestamp=deletion_time).to_json()
    return values


def _extract_content_terms(text: str) -> set[str]:
    """Return the terms of `text`, except stop words, dates and the terms that a query gives a reduced weight."""
    return {term for term, weight in parse_query(text).weights.items() if weight == 1 and not term.startswith("@")}


def _is_specific_number(term: str) -> bool:
    """Return whether `term` contains a digit, and is neither short nor a year."""
    return len(term) >= _MIN_KEY_TERM_LENGTH and any(map(str.isdecimal, term)) and not re.fullmatch(r"20\d\d", term)


def _hash_terms(terms: Iterable[str]) -> _Hashes:
    return frozenset(crc32(term.encode(errors="replace")) & _HASH_MASK for term in terms)
