"""Measuring how improbable it is that a document shares words with a prompt by chance.

A small memory gives poor estimates of word frequency, so each word has a prior frequency based on its form.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from math import comb, log

from agent_kit.search import tokenizer
from agent_kit.search.query import Query, normalize_query
from agent_kit.search.ranking import Match, Ranker
from agent_kit.search.word_lists import COMMON_WORDS, STOP_WORDS

# Prior estimates of the fraction of documents that contain a word.
COMMON_WORD_PRIOR = 0.1
DEFAULT_PRIOR = 0.003
NAME_PRIOR = 0.0001
PRIOR_DOCUMENT_COUNT = 2000  # a prior has the weight of this many documents

COMMON_WORD_QUERY_WEIGHT = 0.5
MAX_EXPECTED_FALSE_MATCHES = 0.25
MIN_SENTENCE_COVERAGE = 0.3  # the fraction of a sentence's surprisal that a document must contain
MIN_DOCUMENT_COUNT = 20  # a smaller memory is treated as having this many documents

_MIN_NAME_LENGTH = 4
_SOUTHEAST_ASIAN_WORD_LENGTH = 4  # code points; these alphabets have few distinct pairs

type _Surprisals = dict[_Word, float]


class _Word:
    """A word of the prompt. A document contains it if it contains all of its `terms`."""

    def __init__(self, terms: tuple[str, ...], prior: float) -> None:
        self.terms = terms
        self.padded_terms = [f" {term} " for term in terms]  # as in `Match.terms`
        self.prior = prior


class PromptWords:
    """The distinct words of each sentence of a prompt."""

    def __init__(self, prompt: str) -> None:
        self._sentences = _parse_sentences(prompt)
        self._words = [word for sentence in self._sentences for word in sentence]
        self._surprisals_by_ranker: dict[Ranker, _Surprisals] = {}

    def build_query(self) -> Query:
        weights = {term: _get_query_weight(word) for word in self._words for term in word.terms}
        return Query(weights, phrases=[], synonyms={})

    def shares_specific_word(self, match: Match) -> bool:
        """Return whether `match` contains a word of the prompt that is not common in programming."""
        return any(word.prior != COMMON_WORD_PRIOR and _contains_word(match, word) for word in self._words)

    def compute_margin(self, match: Match, ranker: Ranker, document_count: int) -> float:
        """Return by how much `match` is more significant than chance among `document_count` documents, as a log."""
        if ranker not in self._surprisals_by_ranker:
            self._surprisals_by_ranker[ranker] = {word: _compute_surprisal(word, ranker) for word in self._words}
        surprisals = self._surprisals_by_ranker[ranker]
        significance = max(_compute_significance(match, sentence, ranker, surprisals) for sentence in self._sentences)
        comparison_count = max(MIN_DOCUMENT_COUNT, document_count) * len(self._sentences)
        return significance - log(comparison_count / MAX_EXPECTED_FALSE_MATCHES)


def _contains_word(match: Match, word: _Word) -> bool:
    return all(map(match.terms.__contains__, word.padded_terms))


def _parse_sentences(prompt: str) -> list[list[_Word]]:
    """Return the distinct words of each sentence that has any."""
    sentences = []
    for sentence in re.split(r"[.!?]\s|\n", normalize_query(prompt).replace("。", "\n")):
        words: dict[tuple[str, ...], _Word] = {}
        for index, token in enumerate(tokenizer.split_tokens(sentence)):
            is_cjk = tokenizer.is_unspaced(token)
            for word in _split_cjk_words(token) if is_cjk else _split_words(token, starts_sentence=index == 0):
                words.setdefault(word.terms, word)
        if words:
            sentences.append(list(words.values()))
    return sentences


def _split_cjk_words(token: str) -> Iterator[_Word]:
    """Yield each katakana sequence and each pair of kanji as a word. Skip hiragana, which is mostly grammar."""
    for script, characters in groupby(token, _get_script):
        if script == "hiragana":
            continue
        text = "".join(characters)
        word_length = _SOUTHEAST_ASIAN_WORD_LENGTH if text < tokenizer.CJK_START else tokenizer.BIGRAM_LENGTH
        for word in [text] if script == "katakana" else _split_evenly(text, word_length):
            is_common = len(word) == 1 or word in COMMON_WORDS
            terms = tuple(tokenizer.get_bigrams(word) or word)
            yield _Word(terms, COMMON_WORD_PRIOR if is_common else DEFAULT_PRIOR)


def _get_script(character: str) -> str:
    if tokenizer.is_hiragana(character):
        return "hiragana"
    return "katakana" if tokenizer.is_katakana(character) else "other"


def _split_evenly(text: str, length: int) -> list[str]:
    """Split `text` into parts of `length` characters. The last part may overlap the previous one."""
    last_start = max(0, len(text) - length)
    starts = (min(index, last_start) for index in range(0, len(text), length))
    return [text[start : start + length] for start in starts]


def _split_words(token: str, *, starts_sentence: bool) -> Iterator[_Word]:
    parts = tokenizer.split_identifier(token)
    is_capitalized = not token.islower() and not (starts_sentence and token.istitle())
    is_name = len(parts) > 1 or (is_capitalized and len(token) >= _MIN_NAME_LENGTH)
    for part in parts:
        if part in STOP_WORDS:
            continue
        term = tokenizer.stem_word(part)
        if tokenizer.is_common_word(part, term):
            yield _Word((term,), COMMON_WORD_PRIOR)
        elif is_name and part is parts[-1]:  # the whole identifier
            yield _Word((term,), NAME_PRIOR)
        else:
            yield _Word((term,), DEFAULT_PRIOR)


def _get_query_weight(word: _Word) -> float:
    """Return the weight of each of the word's terms."""
    weight = COMMON_WORD_QUERY_WEIGHT if word.prior == COMMON_WORD_PRIOR else 1
    return weight / len(word.terms)


def _compute_surprisal(word: _Word, ranker: Ranker) -> float:
    """Return the negative log probability that a document contains `word`."""
    frequency = min(ranker.document_frequencies.get(term, 0) for term in word.terms)
    probability = (frequency + word.prior * PRIOR_DOCUMENT_COUNT) / (ranker.document_count + PRIOR_DOCUMENT_COUNT)
    if word.prior == COMMON_WORD_PRIOR:
        probability = max(probability, word.prior)
    return -log(probability)


def _compute_significance(match: Match, sentence: list[_Word], ranker: Ranker, surprisals: _Surprisals) -> float:
    """Return the negative log probability that a random document shares as much with `sentence` as `match` does."""
    shared_words = [word for word in sentence if _contains_word(match, word)]
    if all(word.prior == COMMON_WORD_PRIOR for word in shared_words):
        return 0
    shared_surprisal = sum(map(surprisals.__getitem__, shared_words))
    if shared_surprisal < MIN_SENTENCE_COVERAGE * sum(map(surprisals.__getitem__, sentence)):
        return 0
    relative_length = max(1, len(match.terms) / ranker.average_length)  # a long document contains more words by chance
    return shared_surprisal - len(shared_words) * log(relative_length) - log(comb(len(sentence), len(shared_words)))
