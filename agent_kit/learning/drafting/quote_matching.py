"""Find the passage that a model quoted inexactly. Callers store that passage, never the model's version of it.

Letter case, character width, punctuation, Markdown, corrected typing errors and ellipses are tolerated.
A word that was added, removed without an ellipsis, reordered or replaced is not.
"""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import cached_property

MAX_TEXT_LENGTH = 20_000  # longer texts are not tokenized, and match only exactly
_MAX_ELIDED_PASSAGE_LENGTH = 600
_WORDS_PER_TYPO = 3
_MIN_TYPO_SIMILARITY = 0.75
_CJK = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=\w)[{_CJK}]|(?:[^\W_{_CJK}]|(?<=\w)['’](?=\w))+")  # Japanese has no spaces between words
_ELLIPSIS = re.compile(r"\.{3,}|…+|[(（\[]中略[)）\]]")
_NEGATED_WORD = re.compile(r"no|not|never|none|\w+(?:nt|not|less)|(?:un|non|dis)\w+")


class TokenizedText:
    """A text and its normalized words, which are computed on first use."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def words(self) -> list[str]:
        return _split_words(self.text) if len(self.text) <= MAX_TEXT_LENGTH else []

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)


class QuoteMatcher:
    """Searches texts for one quote."""

    def __init__(self, quote: str) -> None:
        self._fragments = [words for fragment in _ELLIPSIS.split(quote) if (words := _split_words(fragment))]
        self._words = [*fragment for fragment in self._fragments]

    def find_span(self, text: TokenizedText) -> tuple[int, int] | None:
        """Return the character offsets of the first matching passage of `text`, or None if there is none."""
        unknown_count = sum(word not in text.vocabulary for word in self._words)
        if not self._words or unknown_count > len(self._words) // _WORDS_PER_TYPO:
            return None
        word_ranges = []
        next_index = 0
        for fragment in self._fragments:
            index = _find_fragment(text.words, fragment, next_index)
            if index is None:
                return None
            next_index = index + len(fragment)
            word_ranges.append((index, next_index - 1))
        matches = list(_WORD.finditer(text.text))
        spans = [(matches[first].start(), matches[last].end()) for first, last in word_ranges]
        start = spans[0][0]
        end = spans[-1][1]
        if end - start <= _MAX_ELIDED_PASSAGE_LENGTH:
            return start, end
        return max(spans, key=lambda span: span[1] - span[0])


def _split_words(text: str) -> list[str]:
    normalized_words = (unicodedata.normalize("NFKC", word).casefold() for word in _WORD.findall(text))
    return [word.replace("'", "").replace("’", "") for word in normalized_words]


def _find_fragment(words: list[str], fragment: list[str], start_index: int) -> int | None:
    """Return the first index from `start_index` at which `words` has `fragment`, allowing for typing errors."""
    for index in range(start_index, len(words) - len(fragment) + 1):
        remaining_typo_count = len(fragment) // _WORDS_PER_TYPO
        for offset, quoted_word in enumerate(fragment):
            typed_word = words[index + offset]
            if typed_word != quoted_word:
                remaining_typo_count -= 1
                if remaining_typo_count < 0 or not _is_typo(typed_word, quoted_word):
                    break
        else:
            return index
    return None


def _is_typo(typed_word: str, quoted_word: str) -> bool:
    """Return whether the words differ only in spelling. Different numbers and negations never do."""
    if typed_word[:1] != quoted_word[:1] or not (typed_word + quoted_word).isalpha():
        return False
    if sorted(typed_word) == sorted(quoted_word):  # transposed letters
        return True
    if bool(_NEGATED_WORD.fullmatch(typed_word)) != bool(_NEGATED_WORD.fullmatch(quoted_word)):
        return False
    return SequenceMatcher(None, typed_word, quoted_word).ratio() >= _MIN_TYPO_SIMILARITY
