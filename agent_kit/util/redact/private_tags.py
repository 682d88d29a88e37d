"""Text that the user marked with `<private>` tags."""

import re
from collections.abc import Iterator

from agent_kit.util.redact.spans import Span

TAG = r"<(/?)[Pp](?ai:rivate) *>"
_KIND = "private text"
_QUOTE_PAIRS = {"``", '""', "''", "“”", "「」"}
_UNCLOSED_CONTENT = r"(?!タグ|[はをがのでとにもや])\w[^\r\n]*"


def find_private_text(text: str) -> Iterator[Span]:
    """Match each pair of tags. An unclosed tag covers only its own line, and only if a word adjoins it."""
    open_tags: list[re.Match[str]] = []
    for tag in re.finditer(TAG, text) if "<" in text else ():
        start, end = tag.span()
        if text[start - 1 : start] + text[end : end + 1] in _QUOTE_PAIRS:
            continue
        if not tag[1]:
            open_tags.append(tag)
        elif open_tags:
            open_tag = open_tags.pop()
            if re.compile(r"[^\s.…]").search(text, open_tag.end(), start):
                yield Span(open_tag.start(), end, _KIND)
    covered_end = 0
    for tag in open_tags:
        is_type_argument = re.match(r"(?a)\w", text[tag.start() - 1 : tag.start()])
        if is_type_argument or tag.start() < covered_end:
            continue
        if content := re.compile(_UNCLOSED_CONTENT).match(text, tag.end()):
            covered_end = content.end()
            yield Span(tag.start(), covered_end, _KIND)
