"""Detect duplicate and contradictory candidates by their text, without a model."""

import re
from functools import lru_cache

from agent_kit.learning.candidates.draft_format import LABELED_LINE_PATTERN

_CACHE_SIZE = 8192
_SENTENCE_END_PATTERN = re.compile(r"[.!](?:\s|$)|[。！\n]")
_CLAUSE_END_PATTERN = re.compile(r"[,;:](?:\s|$)|、|\s(?:and|but|[-–—])\s")
_BULLET_PATTERN = re.compile(r"^\s*[-*+]\s")
_NEGATION_PATTERN = re.compile(r"\b(?:never|do not|don['’]?t|not)\b")
_FILLER_PATTERN = re.compile(
    r"\b(?:always|please|from now on|going forward|ever)\b|今後は|これからは|必ず|常に|いつも|絶対に|決して"
)
# The inflection that ends a Japanese clause. Without it, 使う and 使わないでください have the same stem.
_JAPANESE_ENDING_PATTERN = re.compile(
    r"""(?x) (?:
        (?P<negative> [しわかがさたなばまら]?ない(?:で|こと)?
            | [せわかがさたなばまら]?ずに?
            | [いきぎしちにびみり]?ません
            | [っんいし]?[てで]は(?:いけない|いけません|ならない|なりません|だめ|ダメ)
            | (?:する|[うくぐすつぬぶむる])(?:な|べきでは?ない)
            | 禁止(?:する|です|とする)? )
        | (?:する|[うくぐすつぬぶむる])(?:こと|べき)?
        | [いきぎしちにびみり]?ます | [っんいし]?[てで] | [いきぎしちにびみり]
        | [しわかがさたなばまら]?(?:なければ|なくては|ないと)(?:ならない|なりません|いけない|いけません)
    ) (?:ように(?:する(?:こと)?|して))? (?:ください|下さい)? $"""
)
_PUNCTUATION_PATTERN = re.compile(r"[.,!。、！](?=[.,!。、！]{0,9}(?:\s|$))|[。、]")

type _Sentence = dict[str, bool]  # the words of each clause, and whether the clause is negated


class DuplicateKey:
    """Candidates with equal keys are duplicates: they have the same words, and negations at the same positions."""

    def __init__(self, text: str) -> None:
        statement = LABELED_LINE_PATTERN.sub("", text).replace("\\@", "@").casefold()
        self._negation_parts = _split_at_negations(statement)
        sentences = map(_parse_sentence, _SENTENCE_END_PATTERN.split(statement))
        self.sentences = [sentence for sentence in sentences if sentence]
        self.clauses = {*sentence.items() for sentence in self.sentences}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DuplicateKey) and self._negation_parts == other._negation_parts

    def __hash__(self) -> int:
        return hash(self._negation_parts)

    def contradicts(self, other: DuplicateKey) -> bool:
        """Return whether a sentence of either text recurs in the other with a clause negated."""
        return self != other and any(
            _are_contradictory(sentence, other_sentence)
            for sentence in self.sentences
            for other_sentence in other.sentences
        )


def normalize_text(text: str) -> str:
    """Fold the case of `text`, collapse its whitespace and remove the punctuation that ends a clause."""
    return " ".join(_PUNCTUATION_PATTERN.sub(" ", text.casefold()).split())


def _split_at_negations(text: str) -> tuple[str, ...]:
    parts = _NEGATION_PATTERN.split(_FILLER_PATTERN.sub("", normalize_text(text)))
    return tuple(" ".join(part.split()) for part in parts)


def _parse_sentence(text: str) -> _Sentence:
    sentence = {}
    for clause in _CLAUSE_END_PATTERN.split(_BULLET_PATTERN.sub("", text)):
        parts = _split_at_negations(clause)
        negation_count = len(parts) - 1
        words = " ".join(filter(None, parts))
        if ending := _JAPANESE_ENDING_PATTERN.search(words):
            words = re.sub("[はを ]", "", words[: ending.start()])  # a negation often turns を into は
            negation_count += ending["negative"] is not None
        if words:
            sentence[words] = negation_count % 2 == 1
    return sentence


def _are_contradictory(first: _Sentence, second: _Sentence) -> bool:
    """Sentences that each have a clause of their own, such as two different conditions, are compatible."""
    shorter, longer = sorted((first, second), key=len)
    return shorter.keys() <= longer.keys() and any(longer[words] != shorter[words] for words in shorter)


@lru_cache(maxsize=_CACHE_SIZE)
def compute_duplicate_key(text: str) -> DuplicateKey:
    """Return the key of `text`, ignoring filler words and the `When:` and `Check:` lines."""
    return DuplicateKey(text)
