"""Parsing arbitrary text into weighted terms. There is no query syntax."""

import unicodedata
from itertools import pairwise

from agent_kit.search import tokenizer
from agent_kit.search.date_terms import weigh_query_dates
from agent_kit.search.synonyms import map_synonyms
from agent_kit.search.word_lists import STOP_WORDS
from agent_kit.util.light_typing import NamedTuple

_MAX_QUERY_LENGTH = 3000
_SINGLE_KANJI_WEIGHT = 0.5
_KOREAN_PARTICLES = "은는이가을를의에와과도로"  # attached to a noun, which may have one syllable
_HIRAGANA_WEIGHT = 0.2  # hiragana is mostly grammar
_BIGRAM_WEIGHT_BY_HIRAGANA_COUNT = (1, 0.5, _HIRAGANA_WEIGHT)


class Query(NamedTuple):
    weights: dict[str, float]
    phrases: list[tuple[str, str]]  # pairs of adjacent terms
    synonyms: dict[str, str]  # maps a synonym to the query term that it stands for


def normalize_query(text: str) -> str:
    """Apply NFKC, keeping only the start and the end of a text longer than `_MAX_QUERY_LENGTH`."""
    if len(text) > _MAX_QUERY_LENGTH:
        half_length = _MAX_QUERY_LENGTH // 2
        text = f"{text[:half_length]}\n{text[-half_length:]}"
    return unicodedata.normalize("NFKC", text)


def parse_query(text: str) -> Query:
    text = normalize_query(text)
    tokens = tokenizer.split_tokens(text)
    weighted_terms: list[tuple[str, float]] = []
    for token in tokens:
        weighted_terms += _weigh_cjk_token(token) if tokenizer.is_unspaced(token) else _weigh_word(token)
    terms = [term for term, _ in weighted_terms]
    weights = {term: weight for term, weight in weighted_terms if weight}
    if not weights:  # the query has only stop words
        weights = dict.fromkeys(terms, 1)
    phrases = [(first, second) for first, second in pairwise(terms) if first in weights and second in weights]
    date_weights = weigh_query_dates(text.lower(), [token.lower() for token in tokens])
    return Query(date_weights | weights, list(dict.fromkeys(phrases)), map_synonyms(weights))


def _weigh_word(token: str) -> list[tuple[str, float]]:
    is_acronym = len(token) > 1 and token.isupper()
    return [
        (tokenizer.stem_word(word), 1 if is_acronym or word not in STOP_WORDS else 0)
        for word in tokenizer.split_identifier(token)
    ]


def _weigh_cjk_token(token: str) -> list[tuple[str, float]]:
    if len(token) == tokenizer.BIGRAM_LENGTH and token[1] in _KOREAN_PARTICLES:
        return [(token, 1), (token[0], _SINGLE_KANJI_WEIGHT)]
    if len(token) <= tokenizer.BIGRAM_LENGTH:
        return [(token, _HIRAGANA_WEIGHT if all(map(tokenizer.is_hiragana, token)) else 1)]
    bigrams = [
        (bigram, _BIGRAM_WEIGHT_BY_HIRAGANA_COUNT[sum(map(tokenizer.is_hiragana, bigram))])
        for bigram in tokenizer.get_bigrams(token)
    ]
    return bigrams + [(character, _SINGLE_KANJI_WEIGHT) for character in token if tokenizer.is_kanji(character)]
