"""Converting text to index terms: stemmed words, identifier parts, and unigrams and bigrams of unspaced scripts."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby
from operator import add

from agent_kit.search.word_lists import (
    ARABIC_ARTICLES,
    COMMON_WORDS,
    DERIVATIONAL_SUFFIXES,
    IRREGULAR_BASE_FORMS,
    RUSSIAN_ENDINGS,
)

CJK_START = "\u2e80"  # a token that compares greater than or equal to this is Chinese, Japanese or Korean
BIGRAM_LENGTH = 2

_WORD_PATTERN = re.compile(r"\w+(?:\+\+|#(?!\w))?")
# `\w` excludes combining marks, such as the vowel signs of Arabic, Hebrew, Thai and the scripts of India.
_MARK_RANGES = (
    "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0670\u0900-\u0963\u0981-\u0df3\u0e31-\u0e3a\u0e47-\u0e4e"
    "\u0eb1-\u0ecd\u102b-\u103e\u17b6-\u17d3"
)
_MARKED_WORD_PATTERN = rf"[\w{_MARK_RANGES}]+(?:\+\+|#(?!\w))?"
# Letters that Unicode does not decompose, and Arabic letters that are typed interchangeably.
_LETTER_FOLDS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
    | {"\u0640": "", "\u0629": "\u0647", "\u0649": "\u064a", "\u06cc": "\u064a", "\u06a9": "\u0643"}
)
_IDENTIFIER_BOUNDARY_PATTERN = r"_+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_MAX_TERM_LENGTH = 64
_MAX_CACHED_STEMS = 4096
_MIN_STEMMABLE_LENGTH = 4
_MIN_VERB_BASE_LENGTH = 3
_MIN_DISTINCTIVE_DIGIT_COUNT = 3


def extract_terms(text: str) -> list[str]:
    terms: list[str] = []
    for token in split_tokens(text):
        if is_unspaced(token):
            terms += get_bigrams(token)
            terms += token
        else:
            terms += map(stem_word, split_identifier(token))
    return terms


def split_tokens(text: str) -> list[str]:
    """Split `text` into words and unbroken sequences of the scripts that `is_unspaced` accepts."""
    if text.isascii():
        return _WORD_PATTERN.findall(text)
    words = re.findall(_MARKED_WORD_PATTERN, unicodedata.normalize("NFKC", text))
    return ["".join(characters) for word in words for _, characters in groupby(word, is_unspaced)]


def is_unspaced(token: str) -> bool:
    """Return whether `token` starts in a script that is indexed by bigrams: CJK, Thai, Lao, Burmese or Khmer."""
    return token >= CJK_START or "\u0e00" <= token < "\u10a0" or "\u1780" <= token < "\u1800"


def split_identifier(word: str) -> list[str]:
    """Return the folded parts of `word`, then their concatenation: `getUser` and `get_user` give get, user, getuser."""
    if word.isascii() and word.isalpha() and word[1:].islower():
        return [word.lower()[:_MAX_TERM_LENGTH]]
    folded_parts = map(fold_text, re.split(_IDENTIFIER_BOUNDARY_PATTERN, word))
    parts = [part[:_MAX_TERM_LENGTH] for part in folded_parts if part]
    if len(parts) > 1:
        parts.append("".join(parts)[:_MAX_TERM_LENGTH])
    return parts


def fold_text(text: str) -> str:
    """Fold case and remove diacritics."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold()).translate(_LETTER_FOLDS)
    return "".join(character for character in decomposed if not _is_diacritic(character))


def _is_diacritic(character: str) -> bool:
    is_southeast_asian = character < CJK_START and is_unspaced(character)  # there, marks are vowels and tones
    return bool(unicodedata.combining(character)) and not is_southeast_asian


def get_bigrams(token: str) -> list[str]:
    return list(map(add, token, token[1:], strict=False))


def is_hiragana(character: str) -> bool:
    return "ぁ" <= character <= "ゟ"


def is_katakana(character: str) -> bool:
    return "ァ" <= character <= "ヿ"


def is_kanji(character: str) -> bool:
    return "㐀" <= character <= "鿿"


@lru_cache(maxsize=_MAX_CACHED_STEMS)
def stem_word(word: str) -> str:
    """Remove the inflection and the most common derivational suffixes from a folded word."""
    if not word.isascii():
        return _strip_affixes(word)
    word = IRREGULAR_BASE_FORMS.get(word, word)
    if len(word) < _MIN_STEMMABLE_LENGTH or not word.isalpha():
        return word
    word = _strip_inflection(word)
    while word.endswith(DERIVATIONAL_SUFFIXES):
        base = next(word[: -len(suffix)] for suffix in DERIVATIONAL_SUFFIXES if word.endswith(suffix))
        # -er, -al, -ful and -ic also end many short words that have no suffix.
        min_base_length = _MIN_STEMMABLE_LENGTH + 1 if word[-1] in "rlc" else _MIN_STEMMABLE_LENGTH
        if len(base) < min_base_length:
            break
        word = base
    if len(word) >= _MIN_STEMMABLE_LENGTH and word[-1] in "ey" and not _is_short_syllable(word[:-1]):
        word = word[:-1]
    if len(word) >= _MIN_STEMMABLE_LENGTH and word[-1] == word[-2] and word[-1] != "s":
        word = word[:-1]
    return word


def get_word_prefixes(stem: str) -> list[str]:
    """Return the prefixes with which a word that has this `stem` can start."""
    regular_prefix = stem if len(stem) < _MIN_STEMMABLE_LENGTH else stem[:-1]
    irregular_forms = [form for form, base in IRREGULAR_BASE_FORMS.items() if stem in (base, base[:-1])]
    return [regular_prefix, *irregular_forms]


def is_common_word(word: str, stem: str) -> bool:
    """Return whether `word`, whose stem is `stem`, is frequent in any programming session."""
    if len(word) <= 1 or (word.isdecimal() and len(word) < _MIN_DISTINCTIVE_DIGIT_COUNT):
        return True
    # Looking up the possible base forms is much faster than stemming all of COMMON_WORDS.
    base_forms = (word, word[:-1], word[:-2], word[:-3], word[:-3] + "e", stem, stem + "e", stem + "y")
    return not COMMON_WORDS.isdisjoint(base_forms)


def _strip_affixes(word: str) -> str:
    """Remove the longest Russian ending or Arabic article that leaves a stem."""
    if word.endswith(RUSSIAN_ENDINGS):
        stems = [word.removesuffix(ending) for ending in RUSSIAN_ENDINGS]
    elif word.startswith(ARABIC_ARTICLES):
        stems = [word.removeprefix(article) for article in ARABIC_ARTICLES]
    else:
        return word
    return min((stem for stem in stems if len(stem) >= _MIN_VERB_BASE_LENGTH), key=len, default=word)


def _strip_inflection(word: str) -> str:
    """Remove -s, -ies, -ied, -ed and -ing."""
    if word.endswith(("ies", "ied")) and len(word) > _MIN_STEMMABLE_LENGTH:
        word = word[:-3] + "y"
    elif word[-1] == "s" and word[-2] not in "su":
        word = word[:-1]
    if not word.endswith(("ing", "ed")) or word.endswith("eed"):
        return word
    base = word.removesuffix("ing" if word[-1] == "g" else "ed")
    if len(base) < _MIN_VERB_BASE_LENGTH or set(base).isdisjoint("aeiouy"):
        return word
    return base + "e" if base.endswith(("at", "iz", "ur")) or _is_short_syllable(base) else base


def _is_short_syllable(base: str) -> bool:
    """Return whether a final `e` would make `base` a different word, as with `plan` and `plane`."""
    is_vowel = [letter in "aeiou" for letter in base]
    return is_vowel[-3:] == [False, True, False] and sum(is_vowel) == 1 and base[-1] not in "wxy"
