"""The route for search. It covers what `recall` does, and links each hit to its position in its record."""

from collections.abc import Mapping
from typing import NamedTuple

from agent_kit.project import Project
from agent_kit.search import SEARCHABLE_KINDS, SearchHit
from agent_kit.search.database import FILE_KIND
from agent_kit.search.passages import split_passages
from agent_kit.services.scopes import list_memories, search_memories
from agent_kit.web.entry_views import build_record_params, format_reference, get_display_text
from agent_kit.web.highlighting import QueryHighlighter
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, TemplateResponse

MAX_HITS = 300  # the same for every page, because the limit affects the ranking
_PAGE_SIZE = 20
_MAX_POSITION_LENGTH = 60


class HitView(NamedTuple):
    hit: SearchHit
    link_params: Mapping[str, object]  # of the route `show`
    passage: str | None  # Markdown with its line breaks; if None, the page shows `hit.excerpt` as plain text


def show_search_results(project: Project, params: Params) -> TemplateResponse:
    query = params.get("q", "").strip()
    kinds = [params["kind"]] if params.get("kind") in SEARCHABLE_KINDS else []
    hits = search_memories(list_memories(project), query, limit=MAX_HITS, kinds=kinds) if query else []
    page = paginate_rows(hits, params, _PAGE_SIZE)
    highlighter = QueryHighlighter(query)
    context = {
        "query": query,
        "kinds": SEARCHABLE_KINDS,
        "page": page,
        "is_truncated": len(hits) == MAX_HITS,
        "hit_views": [_build_hit_view(hit, query, highlighter) for hit in page.rows],
        "highlighter": highlighter,
    }
    return TemplateResponse("search.html", context)


def build_copy_views(memory: Project, copies: list[SearchHit]) -> list[HitView]:
    """Describe the records of `memory` that repeat an old value. The links omit it, because browsers store URLs."""
    views = []
    for hit in copies:
        matched_words = " ".join(hit.excerpt[start:end] for start, end in hit.spans)
        link_params = {**build_record_params(memory, format_reference(hit)), "turn": hit.turn}
        views.append(HitView(hit, link_params, _select_passage(hit, QueryHighlighter(matched_words))))
    return views


def _build_hit_view(hit: SearchHit, query: str, highlighter: QueryHighlighter) -> HitView:
    passage = _select_passage(hit, highlighter)
    link_params: dict[str, object] = {"id": format_reference(hit), "turn": hit.turn, "q": query}
    if hit.scope == "global":
        link_params["scope"] = hit.scope
    if hit.kind == FILE_KIND and passage and (spans := highlighter.find_spans(passage)):
        start, _ = spans[0]
        link_params["at"] = passage[start : start + _MAX_POSITION_LENGTH]
    return HitView(hit, link_params, passage)


def _select_passage(hit: SearchHit, highlighter: QueryHighlighter) -> str | None:
    """Return the passage of the hit's text with the most distinct matches, or None to show its excerpt."""

    def count_matches(passage: str) -> int:
        return len({passage[start:end].casefold() for start, end in highlighter.find_spans(passage)})

    best_passage = max(split_passages(get_display_text(hit)), key=count_matches)
    is_match_only_in_excerpt = bool(hit.spans) and not count_matches(best_passage)  # a synonym, or another field
    return None if hit.author == "tool" or is_match_only_in_excerpt else best_passage
