"""Print the results of `recall`."""

from collections.abc import Iterator

from agent_kit.cli.output import print_json, print_line, style_text
from agent_kit.search import SearchHit
from agent_kit.util import clock
from agent_kit.util.text import truncate_line

_MAX_TITLE_LENGTH = 60


def print_search_hits(hits: list[SearchHit], *, as_json: bool) -> None:
    if as_json:
        print_json([hit._asdict() for hit in hits])
        return
    for hit in hits:
        print_line(style_text(hit.id, "bold"), style_text(_format_hit_labels(hit), "dim"))
        print_line("  ", *_highlight_excerpt(hit), separator="")
    if not hits:
        print_line("Nothing in memory matches.")


def _format_hit_labels(hit: SearchHit) -> str:
    author = f"{hit.author} (unconfirmed)" if hit.agent_only else hit.author
    scope_label = "" if hit.scope == "project" else hit.scope
    turn = f"turn {hit.turn}" if hit.turn else ""
    title = truncate_line(hit.title, _MAX_TITLE_LENGTH)
    labels = (hit.warning_label, scope_label, hit.kind, turn, title, clock.format_date(hit.time), author)
    return " · ".join(filter(None, labels))


def _highlight_excerpt(hit: SearchHit) -> Iterator[str]:
    """Yield the segments of the excerpt, with the matched spans highlighted."""
    offset = 0
    for start, end in hit.spans:
        yield hit.excerpt[offset:start]
        yield style_text(hit.excerpt[start:end], "highlight")
        offset = end
    yield hit.excerpt[offset:]
