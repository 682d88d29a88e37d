"""Short numbers with their adjacent word. `18` is in any text, but `Node 18` or `20日` identifies a value."""

import re
from collections.abc import Iterator
from itertools import pairwise

from agent_kit.search import tokenizer
from agent_kit.search.query import parse_query
from agent_kit.search.word_lists import STOP_WORDS
from agent_kit.util.light_typing import NamedTuple

_MAX_DIGIT_COUNT = 2
_MIN_CONTEXT_WEIGHT = 0.5  # includes a kanji with its inflection, such as 締め
_PARTICLE_PATTERN = "^[ぁ-ゟ]|[はがをにのでともへ]$"


class NumberPhrase(NamedTuple):
    """Two adjacent terms, of which at least one is a short number."""

    first: str
    second: str

    @property
    def term(self) -> str:
        return f"{self.first} {self.second}"


def _is_short_number(token: str) -> bool:
    return len(token) <= _MAX_DIGIT_COUNT and token.isdecimal()


def _get_adjacent_term(token: str, character_index: int) -> str:
    """Return the stem of `token`, or its character at `character_index` in a script without spaces."""
    return token[character_index] if tokenizer.is_unspaced(token) else tokenizer.stem_word(tokenizer.fold_text(token))


def iter_phrases(text: str) -> Iterator[NumberPhrase]:
    """Yield each short number of `text` with the word before it, and with the word after it, except stop words."""
    for first, second in pairwise(tokenizer.split_tokens(text)):
        if (_is_short_number(first) or _is_short_number(second)) and STOP_WORDS.isdisjoint((first, second)):
            yield NumberPhrase(_get_adjacent_term(first, -1), _get_adjacent_term(second, 0))


def select_phrases(text: str, terms: set[str]) -> list[NumberPhrase]:
    """Return the phrases of `text` in which a number from `terms` follows a name or precedes a unit."""
    numbers = set(filter(_is_short_number, terms))
    return [
        phrase
        for phrase in iter_phrases(text)
        if (phrase.first in numbers and not tokenizer.is_hiragana(phrase.second[0]))
        or (phrase.second in numbers and _is_name(phrase.first))
    ]


def _is_name(term: str) -> bool:
    """Return whether `term` may say what the following number is. The major part of a version does."""
    return term.isdecimal() or not tokenizer.is_common_word(term, term)


def extract_context_terms(text: str, phrases: list[NumberPhrase]) -> set[str]:
    """Return the words of `text` that say what its `phrases` are about, which their units do not."""
    terms = {term for term, weight in parse_query(text).weights.items() if weight >= _MIN_CONTEXT_WEIGHT}
    words = {term for term in terms if len(term) > 1 and term.isalpha() and not re.search(_PARTICLE_PATTERN, term)}
    return words - {phrase.second for phrase in phrases}
