"""Splitting a long text into passages, at the strongest boundary that fits."""

from collections.abc import Iterator

MAX_PASSAGE_LENGTH = 800

# Strongest first. A passage ends after the first character of one of these.
_SEPARATOR_GROUPS = (("\n#",), ("\n\n",), ("\n",), (". ", "。", "? ", "! "), (" ", "、", "，"))
_WORD_ENDS = " \n。、，"


def split_passages(text: str, max_length: int = MAX_PASSAGE_LENGTH, hard_cut_overlap: int = 0) -> Iterator[str]:
    """Yield consecutive parts of `text` of at most `max_length` characters; all but the last have at least half.

    After a cut that is at no separator, the next part repeats `hard_cut_overlap` characters, to contain a split word.
    """
    start = 0
    while len(text) - start > max_length:
        max_end = start + max_length
        if end := _find_boundary(text, start + max_length // 2, max_end):
            yield text[start:end]
            start = end
        else:
            yield text[start:max_end]
            start = max_end - hard_cut_overlap
    yield text[start:]


def extend_passage(previous_text: str, passage: str, next_text: str) -> str:
    """Add whole words of `next_text`, and then of `previous_text`, to `passage`, up to `MAX_PASSAGE_LENGTH`."""
    spare_length = MAX_PASSAGE_LENGTH - len(passage)
    if len(next_text) > spare_length:
        return passage + next_text[: max(next_text.rfind(separator, 0, spare_length) for separator in _WORD_ENDS) + 1]
    spare_length -= len(next_text)
    start = max(0, len(previous_text) - spare_length)
    while 0 < start < len(previous_text) and previous_text[start - 1] not in _WORD_ENDS:
        start += 1
    return previous_text[start:] + passage + next_text


def _find_boundary(text: str, min_end: int, max_end: int) -> int:
    """Return the offset after the last of the strongest separators in the range, or 0 if there is none."""
    for separators in _SEPARATOR_GROUPS:
        if end := max(text.rfind(separator, min_end, max_end) for separator in separators) + 1:
            return end
    return 0
