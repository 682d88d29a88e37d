"""Selecting the part of a text that best matches a query, and the spans to highlight in it."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from agent_kit.search import tokenizer
from agent_kit.util.light_typing import NamedTuple

type Span = tuple[int, int]

_MAX_CANDIDATES_PER_PREFIX = 200
_MAX_OCCURRENCES_PER_TERM = 8
_MAX_WINDOW_CANDIDATES = 50
_MAX_WORD_LOOKBEHIND = 40
_MAX_WORD_LENGTH = 80
_ELLIPSIS = "…"


class Snippet(NamedTuple):
    text: str
    spans: list[Span]  # offsets of the matches in `text`


class _Occurrence(NamedTuple):
    start: int
    end: int
    term: str


class _FoldedText(NamedTuple):
    text: str
    original_offsets: Sequence[int]  # one for each character of `text`, and one for its end


def build_snippet(text: str, term_weights: dict[str, float], max_length: int) -> Snippet:
    """Return a single-line snippet of `text` of at most `max_length` characters."""
    text = " ".join(text.split())
    folded = _fold_with_offsets(text)
    occurrences = sorted(
        occurrence
        for term in term_weights
        for occurrence in islice(_find_occurrences(text, folded, term), _MAX_OCCURRENCES_PER_TERM)
    )
    start, end = _select_window(text, occurrences, term_weights, max_length)
    prefix = _ELLIPSIS if start > 0 else ""
    suffix = _ELLIPSIS if end < len(text) else ""
    shift = len(prefix) - start
    spans = [
        (occurrence.start + shift, min(occurrence.end, end) + shift)
        for occurrence in occurrences
        if start <= occurrence.start < end
    ]
    return Snippet(prefix + text[start:end] + suffix, _merge_spans(spans))


def find_term_spans(text: str, terms: Iterable[str]) -> list[Span]:
    """Return the sorted, disjoint spans of the words of `text` that produce one of `terms`."""
    folded = _fold_with_offsets(text)
    spans = ((start, end) for term in terms for start, end, _ in _find_occurrences(text, folded, term))
    return _merge_spans(sorted(spans))


def _fold_with_offsets(text: str) -> _FoldedText:
    if text.isascii():
        return _FoldedText(text.lower(), range(len(text) + 1))
    fold_table = {character: tokenizer.fold_text(character) for character in set(text)}
    folded_characters = list(map(fold_table.__getitem__, text))
    offsets = [offset for offset, expansion in enumerate(folded_characters) for _ in expansion]
    return _FoldedText("".join(folded_characters), [*offsets, len(text)])


def _find_occurrences(text: str, folded: _FoldedText, term: str) -> Iterator[_Occurrence]:
    """Yield each word that produces `term`. Stemming is slow, so only words with a matching prefix are tested."""
    is_cjk = tokenizer.is_unspaced(term)
    prefixes = [tokenizer.fold_text(term)] if is_cjk else tokenizer.get_word_prefixes(term)
    for prefix in filter(None, prefixes):
        for start, end in islice(_find_substring(folded, prefix), _MAX_CANDIDATES_PER_PREFIX):
            if is_cjk:
                word_start = start
                word_end = end
            elif start > 0 and text[start].islower() and _is_word_character(text[start - 1]):
                continue  # inside a word, and not at a camelCase boundary
            else:
                word_start, word_end = _expand_to_word(text, start, end)
            if term in tokenizer.extract_terms(text[word_start:word_end]):
                yield _Occurrence(word_start, word_end, term)


def _find_substring(folded: _FoldedText, substring: str) -> Iterator[Span]:
    """Yield the span in the original text of each occurrence of `substring` in the folded text."""
    index = folded.text.find(substring)
    while index >= 0:
        yield folded.original_offsets[index], folded.original_offsets[index + len(substring)]
        index = folded.text.find(substring, index + 1)


def _expand_to_word(text: str, start: int, end: int) -> Span:
    min_start = max(0, start - _MAX_WORD_LOOKBEHIND)
    while start > min_start and _is_word_character(text[start - 1]):
        start -= 1
    max_end = min(len(text), start + _MAX_WORD_LENGTH)
    while end < max_end and _is_word_character(text[end]):
        end += 1
    return start, end


def _is_word_character(character: str) -> bool:
    is_letter_or_mark = character.isalnum() or unicodedata.category(character).startswith("M")
    return is_letter_or_mark and not tokenizer.is_unspaced(unicodedata.normalize("NFKC", character))


def _select_window(text: str, occurrences: list[_Occurrence], term_weights: dict[str, float], max_length: int) -> Span:
    """Return the span of `text` whose distinct terms have the highest total weight, aligned to word boundaries."""
    if len(text) <= max_length:
        return 0, len(text)
    window_length = max_length - 2 * len(_ELLIPSIS)
    leading_context = max_length // 5
    max_alignment_shift = leading_context // 2

    def score_window(window_start: int) -> float:
        window_end = window_start + window_length
        terms = {term for start, end, term in occurrences if window_start <= start and end <= window_end}
        return sum(term_weights[term] for term in sorted(terms))

    candidate_starts = [
        max(0, min(occurrence.start - leading_context, len(text) - window_length))
        for occurrence in occurrences[:_MAX_WINDOW_CANDIDATES]
    ]
    start = max([0, *candidate_starts], key=score_window)
    if start > 0 and (space_index := text.find(" ", start - 1, start + max_alignment_shift)) >= 0:
        start = space_index + 1
    end = start + window_length
    if end >= len(text):
        return start, len(text)
    space_index = text.rfind(" ", end - max_alignment_shift, end + 1)
    return start, space_index if space_index > 0 else end


def _merge_spans(sorted_spans: list[Span]) -> list[Span]:
    """Merge spans that overlap or touch."""
    merged: list[Span] = []
    for start, end in sorted_spans:
        if merged and start <= merged[-1][1]:
            previous_start, previous_end = merged.pop()
            merged.append((previous_start, max(end, previous_end)))
        else:
            merged.append((start, end))
    return merged
