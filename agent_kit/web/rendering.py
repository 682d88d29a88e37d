"""Rendering Jinja templates. Every value is HTML-escaped, and its control characters are made visible."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from agent_kit.learning.candidates.draft_format import is_japanese
from agent_kit.util import clock
from agent_kit.util.text import format_count, truncate_line
from agent_kit.web.entry_views import format_reference, get_display_text
from agent_kit.web.markdown import render_markdown, replace_unprintable_characters, strip_markdown

STATIC_DIRECTORY = Path(__file__).with_name("static")
_MAX_UNPARSED_TIME_LENGTH = 40


def render_template(name: str, /, **context: object) -> str:
    return _environment.get_template(name).render(context)


def precompile_templates(**template_globals: object) -> None:
    """Make `template_globals` available to every template, and compile them all before the first request."""
    _environment.globals.update(template_globals)
    for name in _environment.list_templates():
        _environment.get_template(name)


def split_at_spans(text: str, spans: Iterable[tuple[int, int]]) -> list[str]:
    """Split `text` into segments, of which those at odd indexes are inside `spans`. Spans may overlap."""
    segments = []
    offset = 0
    for start, end in sorted(spans):
        if end > offset:
            segment_start = max(start, offset)
            segments.append(text[offset:segment_start])
            segments.append(text[segment_start:end])
            offset = end
    segments.append(text[offset:])
    return segments


def split_at_quotes(text: str, quotes: Iterable[str]) -> list[str]:
    """Apply `split_at_spans` to each occurrence of `quotes`, ignoring differences in whitespace."""
    patterns = (r"\s+".join(map(re.escape, quote.split())) for quote in quotes if quote.strip())
    return split_at_spans(text, (match.span() for pattern in patterns for match in re.finditer(pattern, text)))


def _format_time(value: str | None, time_format: str = "%-d %b %Y") -> str:
    timestamp = clock.parse_timestamp(value or "")
    return timestamp.strftime(time_format) if timestamp else truncate_line(value or "", _MAX_UNPARSED_TIME_LENGTH)


def _detect_language(text: str) -> str:
    return "ja" if is_japanese(text) else "en"


def _render_markdown_block(text: str, **options: Any) -> Markup:
    """Render `text` in an element that has the styles for Markdown. `options` are those of `render_markdown`."""
    html = render_markdown(text, **options)
    return Markup('<div class="markdown" lang="{}">{}</div>').format(_detect_language(text), html)


def _finalize_value(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return replace_unprintable_characters(value)
    return "" if value is None else value


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("agent_kit.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_finalize_value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "detect_language": _detect_language,
    "format_count": format_count,
    "format_reference": format_reference,
    "format_time": _format_time,
    "get_display_text": get_display_text,
    "markdown": _render_markdown_block,
    "split_at_quotes": split_at_quotes,
    "split_at_spans": split_at_spans,
    "strip_markdown": strip_markdown,
    "truncate_line": truncate_line,
}
