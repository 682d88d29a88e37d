"""Routes that list memory: the overview with the handoffs, the diary, the entries of a kind or a day, and files."""

import re
from typing import NamedTuple

from agent_kit.memory import handoff_excerpts, layout, pins, text_files, working_memory
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.project.branches import read_branch
from agent_kit.project.user_scope import find_user_scope
from agent_kit.reports import record_lookup
from agent_kit.reports.records import EntryList, EntrySummary
from agent_kit.search import outdated
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.web.catalog import load_catalog, load_documents
from agent_kit.web.month_calendar import build_month_calendar, parse_day
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, Redirect, TemplateResponse
from agent_kit.web.routes_goals import list_goal_views

_DIARY_PAGE_SIZE = 10
_ENTRY_PAGE_SIZE = 50
_FILE_PAGE_SIZE = 100
_MAX_TITLE_FILTERS = 30
_MAX_GLOBAL_FACTS = 200
_COMMENT_OR_TITLE_PATTERN = re.compile(r"(?s)<!--.*?-->|\A# [^\n]*")


class _HandoffView(NamedTuple):
    entry: MemoryEntry
    is_automatic: bool
    outdated_value: outdated.OutdatedValue | None


def show_overview(project: Project, params: Params) -> TemplateResponse:
    sections = working_memory.split_sections(record_lookup.read_working_memory(project))
    catalog = load_catalog(project)
    current_branch = read_branch(project.checkout)
    context = {
        "current_branch": current_branch,
        "handoffs_by_branch": _group_handoffs(project, sections, current_branch),
        "question_count": len(working_memory.list_questions(sections)),
        "free_text_sections": _list_free_text_sections(sections),
        "goals": list_goal_views(project),
        "catalog": catalog,
        "calendar": build_month_calendar(catalog.day_counts, parse_day(f"{params.get('month')}-01")),
    }
    return TemplateResponse("memory.html", context)


def show_diary(project: Project, params: Params) -> TemplateResponse:
    page = paginate_rows(load_catalog(project).headers_by_kind["diary"], params, _DIARY_PAGE_SIZE)
    return TemplateResponse("diary.html", {"page": page, "entries": load_documents(project, page.rows)})


def show_entries(project: Project, params: Params) -> TemplateResponse | Redirect:
    """List the entries of one `day`, or else the facts or experiences, optionally filtered by `title`."""
    if "day" in params:
        return _show_day(project, params)
    if params.get("kind") == "goal":
        return Redirect("goals", {})
    catalog = load_catalog(project)
    kind = "knowledge" if params.get("kind") == "knowledge" else "experience"
    headers = catalog.headers_by_kind[kind]
    if title := params.get("title"):
        headers = [header for header in headers if header.title == title]
    page = paginate_rows(headers, params, _ENTRY_PAGE_SIZE)
    is_knowledge_start = kind == "knowledge" and not title and page.number == 1
    pinned_facts = pins.list_pinned_facts(project) if kind == "knowledge" else []
    context = {
        "page": page,
        "entries": load_documents(project, page.rows),
        "kind": kind,
        "title_counts": catalog.title_counts_by_kind[kind].most_common(_MAX_TITLE_FILTERS),
        "pinned_ids": {fact.id for fact in pinned_facts},
        "pinned_facts": list(map(record_lookup.summarize_entry, pinned_facts)) if is_knowledge_start else [],
        "pinned_percent": round(100 * pins.measure_pinned_facts(pinned_facts) / pins.get_pin_limit(project)),
        "global_facts": _list_global_facts() if is_knowledge_start else [],
        "conflicting_ids": outdated.load_conflicts(project).keys(),
    }
    return TemplateResponse("entries.html", context)


def show_files(project: Project, params: Params) -> TemplateResponse:
    """List the text files in memory: auto memory first, and the index of each group before its other files."""
    paths = [path for path in text_files.list_searchable_paths(project, include_sessions=False) if path[-1] != "/"]
    paths.sort(key=lambda path: (not _is_auto_memory(path), not layout.is_index_file(path), path))
    page = paginate_rows(paths, params, _FILE_PAGE_SIZE)
    context = {
        "page": page,
        "auto_memory_paths": [path for path in page.rows if _is_auto_memory(path)],
        "other_paths": [path for path in page.rows if not _is_auto_memory(path)],
    }
    return TemplateResponse("files.html", context)


def _is_auto_memory(path: str) -> bool:
    return path.startswith(layout.AUTO_MEMORY_PREFIX)


def _show_day(project: Project, params: Params) -> TemplateResponse:
    day = parse_day(params["day"])
    if day is None:
        raise KitError(f"{params['day']!r} is not a date. Write it year first, like 2027-01-31.")
    catalog = load_catalog(project)
    iso_date = day.isoformat()
    headers = [header for headers in catalog.headers_by_kind.values() for header in headers if header.day == iso_date]
    headers.sort(key=lambda header: -header.timestamp)
    page = paginate_rows(headers, params, _ENTRY_PAGE_SIZE)
    context = {
        "day": day,
        "page": page,
        "entries": load_documents(project, page.rows),
        "calendar": build_month_calendar(catalog.day_counts, parse_day(f"{params.get('month')}-01") or day),
    }
    return TemplateResponse("day.html", context)


def _list_global_facts() -> list[EntrySummary]:
    user_scope = find_user_scope()
    record = user_scope and record_lookup.find_record(user_scope, "knowledge", _MAX_GLOBAL_FACTS)
    return record.entries if isinstance(record, EntryList) else []


def _group_handoffs(
    project: Project, sections: working_memory.Sections, current_branch: str
) -> dict[str, list[_HandoffView]]:
    """Group the handoffs by branch, newest first, except that `current_branch` precedes the others."""
    outdated_values = outdated.load_outdated_values(project)
    handoffs_by_branch: dict[str, list[_HandoffView]] = {current_branch: []}
    for handoff in working_memory.list_handoffs(sections):
        text = redact(handoff_excerpts.insert_excerpt(project, handoff.session, handoff.text))
        outdated_value = outdated.find_outdated_value(outdated_values, text)
        view = _HandoffView(handoff._replace(text=text), working_memory.is_automatic(handoff), outdated_value)
        handoffs_by_branch.setdefault(working_memory.get_branch(handoff), []).append(view)
    return {branch: views for branch, views in handoffs_by_branch.items() if views}


def _list_free_text_sections(sections: working_memory.Sections) -> list[tuple[str, str]]:
    """Return the title and text of each section of working memory, excluding handoffs and questions."""
    free_text_sections = []
    for (heading, _), lines in working_memory.remove_entries(sections, lambda _entry: True).items():
        body_lines = lines[1:] if heading else lines
        if text := _COMMENT_OR_TITLE_PATTERN.sub("", "\n".join(body_lines)).strip():
            free_text_sections.append((heading[len("## ") :], text))
    return free_text_sections
