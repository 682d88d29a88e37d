"""The route that shows any record by its id: an entry, a file or a session. Others redirect to their own pages."""

import posixpath
import re
from http import HTTPStatus
from urllib.parse import unquote, urlencode

from markupsafe import Markup

from agent_kit.learning.candidates.reports import CandidateReport
from agent_kit.learning.candidates.store import load_candidates
from agent_kit.memory import entry_lookup, handoff_excerpts, handoffs, layout, pins, reader, text_files
from agent_kit.project import Project
from agent_kit.reports import record_lookup
from agent_kit.reports.records import EntryList, EntryRecord, FileRecord, SessionRecord
from agent_kit.runs.run_store import Run
from agent_kit.search import outdated
from agent_kit.search.passages import split_passages
from agent_kit.services import remaining_copies
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.web import entry_views
from agent_kit.web.highlighting import QueryHighlighter
from agent_kit.web.markdown import render_markdown
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.rendering import split_at_quotes
from agent_kit.web.responses import Params, Redirect, TemplateResponse
from agent_kit.web.routes_search import build_copy_views

_TURN_PAGE_SIZE = 100
_FILE_PAGE_LENGTH = 50_000
_PLAIN_TEXT_SUFFIXES = (".txt", ".jsonl")
_TIME_FIELDS = ("created_at", "completed_at", "datetime")
# entry.html has its own markup for these.
_STANDARD_FIELDS = {
    "id",
    "kind",
    "title",
    "text",
    "time",
    "timestamp",
    "date",
    "author",
    "session",
    "replaces",
    "pinned",
}


def show_record(project: Project, params: Params) -> TemplateResponse | Redirect:
    """Show the record `id`, with the words of the query `q` highlighted."""
    memory = entry_views.select_requested_memory(project, params)
    try:
        record = record_lookup.find_record(memory, params.get("id", ""), limit=1)
    except KitError as error:
        return _show_missing_record(memory, params.get("id", ""), error)
    match record:
        case CandidateReport():
            return Redirect("item", entry_views.build_record_params(memory, record.id))
        case Run():
            return Redirect("run", {"id": record.id})
        case EntryList():
            return Redirect("memory", {})
        case FileRecord():
            return _show_file(memory, record, params)
        case SessionRecord():
            return _show_session(memory, record, params)
        case EntryRecord():
            return _show_entry(memory, record, params)


def _show_missing_record(memory: Project, reference: str, error: KitError) -> TemplateResponse:
    """Explain why there is no record. A session that is not archived here is shown as the entries that it wrote."""
    if entry_views.is_forgotten(memory, reference):
        return TemplateResponse("forgotten.html", {}, HTTPStatus.GONE)
    if reference and (matches := entry_lookup.find_entries(memory, reference, "session")):
        context = {
            "record_params": entry_views.build_record_params(memory, reference),
            "entries": [record_lookup.summarize_entry(entry) for _, entry in matches],
        }
        return TemplateResponse("unarchived_session.html", context)
    return TemplateResponse("error.html", {"message": str(error)}, HTTPStatus.NOT_FOUND)


def _show_entry(memory: Project, entry: EntryRecord, params: Params) -> TemplateResponse:
    text = entry_views.get_display_text(entry)
    is_handoff = entry_views.is_handoff(entry)
    if is_handoff:
        text = redact(handoff_excerpts.insert_excerpt(memory, entry.session_id, text))
    is_assertion = entry.kind in ("knowledge", "experience") and not is_handoff
    asserted_at = clock.parse_epoch_seconds(entry.time) if is_assertion else 0
    outdated_values = [] if entry.replaced_by else outdated.load_outdated_values(memory)
    is_current_assertion = is_assertion and not entry.replaced_by
    copies = remaining_copies.find_corrected_copies(memory, entry.id) if is_current_assertion else []
    context = {
        "entry": entry,
        "text": text,
        "record_params": entry_views.build_record_params(memory, entry_views.format_reference(entry)),
        "highlighter": QueryHighlighter(params.get("q", "")),
        "is_correctable": is_current_assertion,
        "is_pinned": entry.kind == "knowledge" and any(fact.id == entry.id for fact in pins.list_pinned_facts(memory)),
        "outdated_value": outdated.find_outdated_value(
            outdated_values, text, entry_id=entry.id, asserted_at=asserted_at
        ),
        "conflicting_ids": outdated.load_conflicts(memory).get(entry.id, []),
        "replaced_id": entry.stored_fields.get("replaces"),
        "extra_fields": _list_extra_fields(entry),
        "copies": build_copy_views(memory, copies),
    }
    return TemplateResponse("entry.html", context)


def _list_extra_fields(entry: EntryRecord) -> dict[str, str]:
    """Return the stored fields that the page shows nowhere else, with timestamps in this machine's time zone."""
    shown_values = (entry.text, entry.title, entry.time, entry.author, f"conversation {entry.session_id}")
    fields = {}
    for key, value in entry.stored_fields.items():
        text = reader.format_value(value)
        if value and key not in _STANDARD_FIELDS and not key.startswith("_") and text not in shown_values:
            fields[key] = clock.format_timestamp(text) if key in _TIME_FIELDS else text
    return fields


def _show_file(memory: Project, file: FileRecord, params: Params) -> TemplateResponse:
    """Show a page of `file`; by default, the one that contains the text `at`, where the anchor `hit` then is."""
    text = file.text.replace("\r\n", "\n")
    if file.id in (text_files.WORKING_MEMORY_ID, layout.WORKING_MEMORY_FILE):
        text = re.sub(r"(?s)<!--.*?-->", "", handoffs.unescape_body(text))
    hit_text = params.get("at", "")
    page_texts = list(split_passages(text, _FILE_PAGE_LENGTH))
    hit_page_number = next((number for number, page_text in enumerate(page_texts, 1) if hit_text in page_text), 1)
    page = paginate_rows(page_texts, params, 1, default_number=hit_page_number)
    (page_text,) = page.rows
    highlighter = QueryHighlighter(params.get("q", ""))

    def resolve_link(target: str) -> str | None:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file.id), unquote(target.partition("#")[0])))
        if not text_files.is_text_file(memory, path):
            return None
        return f"show?{urlencode(entry_views.build_record_params(memory, path))}"

    if file.id.lower().endswith(_PLAIN_TEXT_SUFFIXES):
        html = Markup("<pre><code>{}</code></pre>").format(highlighter(page_text))
    else:
        html = render_markdown(page_text, highlighter, resolve_link)
    preceding_text = page_text[: max(page_text.find(hit_text), 0)]
    context = {
        "path": file.id,
        "is_auto_memory": file.id.startswith(layout.AUTO_MEMORY_PREFIX),
        "outdated_value": outdated.find_outdated_value(outdated.load_outdated_values(memory), page_text),
        "page": page,
        "html": _add_hit_anchor(html, len(highlighter.find_spans(preceding_text))),
    }
    return TemplateResponse("file.html", context)


def _add_hit_anchor(html: Markup, mark_index: int) -> Markup:
    """Give the id `hit` to the <mark> at `mark_index`, or to the last one if there are fewer."""
    *preceding_parts, remainder = str(html).split("<mark>", mark_index + 1)
    return Markup("<mark>".join(preceding_parts) + '<mark id="hit">' + remainder) if preceding_parts else html


def _show_session(memory: Project, session: SessionRecord, params: Params) -> TemplateResponse:
    """Show a page of `session`; by default, the one with `turn`, or with the first quote of the candidate `item`."""
    candidate = load_candidates(memory).get(params["item"]) if "item" in params else None
    evidence_list = candidate.evidence if candidate else []
    quotes = [evidence.quote for evidence in evidence_list if evidence.session == session.id]
    highlighter = QueryHighlighter(params.get("q", ""))
    if quotes:
        indexes = [index for index, turn in enumerate(session.turns) if len(split_at_quotes(turn.text, quotes)) > 1]
    else:  # A message and its tool calls have one number, so prefer the first of them that matches.
        indexes = [index for index, turn in enumerate(session.turns) if str(turn.number) == params.get("turn")]
        indexes.sort(
            key=lambda index: not highlighter.find_spans(session.turns[index].command + session.turns[index].text)
        )
    target_index = indexes[0] if indexes else 0
    page = paginate_rows(session.turns, params, _TURN_PAGE_SIZE, default_number=target_index // _TURN_PAGE_SIZE + 1)
    outdated_values = outdated.load_outdated_values(memory)
    context = {
        "session": session,
        "page": page,
        "quotes": quotes,
        "highlighter": highlighter,
        "target_turn": session.turns[target_index] if indexes else None,
        "outdated_values": [
            None if turn.speaker == "tool" else outdated.find_outdated_value(outdated_values, turn.text)
            for turn in page.rows
        ],
    }
    return TemplateResponse("session.html", context)
