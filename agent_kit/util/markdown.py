"""Disabling the parts of Markdown with which a file that a host loads could import files or hide text."""

import re
import unicodedata

# Letters and marks that render as nothing. One variation selector may follow an emoji.
_INVISIBLE_PATTERN = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0e\U000e0100-\U000e01ef]"
    "|(?<![\u2100-\u2bff\U0001f000-\U0001faff])\ufe0f"
)
_LINE_BREAK_PATTERN = re.compile("\r\n?|[\u2028\u2029\x85]")
# An `@` that is neither inside a word nor escaped.
IMPORT_PATTERN = re.compile(r"(?<!\\)((?:\\\\)+|(?<![A-Za-z0-9]))@(?=\S)")
_CODE_SPAN_PATTERN = re.compile(r"(`@?)([^`]*`)")
# Markdown with which a parser could pair backticks differently from `_CODE_SPAN_PATTERN`.
_AMBIGUOUS_BACKTICKS_PATTERN = re.compile(r"(?m)``|\\`|<|\]\(|\]:|\||^[^`\n]*+(?:`[^`\n]*+`[^`\n]*+)*+`[^`\n]*+$")


def remove_invisible_characters(text: str) -> str:
    """Return `text` with LF line breaks, and without the characters that render as nothing."""
    text = _LINE_BREAK_PATTERN.sub("\n", text)
    characters = (character for character in text if character in "\n\t" or unicodedata.category(character)[0] != "C")
    return _INVISIBLE_PATTERN.sub("", "".join(characters))


def escape_imports(text: str) -> str:
    """Escape `@` with a backslash. Claude Code loads `@path`, in a list or a skill even from inside code.

    An `@` that opens a code span is kept if the backticks of `text` can be paired in only one way.
    """
    safe_offsets = set()
    if not _AMBIGUOUS_BACKTICKS_PATTERN.search(text):
        safe_offsets = {span.end(1) for span in _CODE_SPAN_PATTERN.finditer(text)}
    return IMPORT_PATTERN.sub(lambda match: match[0] if match.end() in safe_offsets else f"{match[1]}\\@", text)
