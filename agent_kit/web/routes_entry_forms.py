"""Routes that correct, pin and forget. A form carries a digest of what it showed, so a stale one changes nothing."""

from http import HTTPStatus

from agent_kit.memory import corrections, reader
from agent_kit.project import Project
from agent_kit.reports import record_lookup
from agent_kit.reports.records import EntryRecord
from agent_kit.services import memory_commands, remaining_copies
from agent_kit.services.deletion import DeletionPlan, plan_deletion
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import redact
from agent_kit.web import entry_views
from agent_kit.web.entry_views import build_record_params, format_reference, select_requested_memory
from agent_kit.web.responses import Params, Redirect, TemplateResponse
from agent_kit.web.routes_search import build_copy_views

_STALE_CORRECTION_MESSAGE = (
    "This entry changed after the form was shown, so nothing was written. Saving again replaces the current text."
)
_STALE_DELETION_MESSAGE = "This changed after it was shown, so nothing was forgotten. Review the current list."


def show_correction_form(project: Project, params: Params, form_error: str = "") -> TemplateResponse:
    memory = select_requested_memory(project, params)
    versions = _find_current_versions(memory, params.get("id", ""))
    context = {
        "versions": versions,
        "version": _compute_entry_version(versions),
        "record_params": build_record_params(memory, format_reference(versions[0])),
        "form_error": form_error,
    }
    return TemplateResponse("correct.html", context, HTTPStatus.CONFLICT if form_error else HTTPStatus.OK)


def submit_correction(project: Project, params: Params) -> TemplateResponse | Redirect:
    memory = select_requested_memory(project, params)
    versions = _find_current_versions(memory, params.get("id", ""))
    entry = versions[0]
    reference = format_reference(entry)
    text = params.get("text", "").strip()
    if [version.text.strip() for version in versions] == [redact(text)]:
        return Redirect("show", build_record_params(memory, reference), "The entry already has that text.")
    if params.get("version") != _compute_entry_version(versions):
        return show_correction_form(project, params, _STALE_CORRECTION_MESSAGE)
    if not text:
        return show_correction_form(project, params, "The text is empty. To delete the entry, forget it.")
    try:
        correction_id = memory_commands.remember_entry(memory, text, kind=entry.title or "note", replaces=reference)
    except KitError as error:
        return show_correction_form(project, params, str(error))
    return Redirect("show", build_record_params(memory, correction_id), f"Corrected as `{correction_id}`.")


def submit_pin(project: Project, params: Params) -> Redirect:
    """Pin the current version of the entry `id` if `action` is `pin`, and otherwise unpin it."""
    memory = select_requested_memory(project, params)
    versions = _find_current_versions(memory, params.get("id", ""))
    reference = format_reference(versions[0])
    pinned = params.get("action") == "pin"
    try:
        fact_id = memory_commands.set_pinned(memory, reference, pinned=pinned)
    except KitError as error:
        return Redirect("show", build_record_params(memory, reference), errors=(str(error),))
    message = "Pinned. Every briefing and run gets this fact." if pinned else "Unpinned."
    if params.get("origin") == "list":
        return Redirect("notes", {"kind": "knowledge"}, message)
    return Redirect("show", build_record_params(memory, reference if fact_id == versions[0].id else fact_id), message)


def show_deletion_form(project: Project, params: Params, form_error: str = "") -> TemplateResponse:
    memory = select_requested_memory(project, params)
    reference = params.get("id", "")
    plan = _plan_pending_deletion(memory, reference)
    if plan is None:
        return TemplateResponse("forgotten.html", {}, HTTPStatus.GONE)
    deleted_ids = {entry.id for entry in plan.entries}
    replacements = reader.read_replacements(memory)
    restored_ids = [old_id for old_id, new_id in replacements.items() if new_id in deleted_ids - replacements.keys()]
    context = {
        "descriptions": list(map(redact, plan.descriptions)),
        "restored_entries": [
            record_lookup.summarize_entry(entry)
            for old_id in restored_ids
            for _, entry in reader.find_entries(memory, old_id)
            if old_id not in deleted_ids
        ],
        "version": _compute_deletion_version(plan),
        "record_params": build_record_params(memory, reference),
        "form_error": form_error,
    }
    return TemplateResponse("forget.html", context, HTTPStatus.CONFLICT if form_error else HTTPStatus.OK)


def submit_deletion(project: Project, params: Params) -> TemplateResponse | Redirect:
    memory = select_requested_memory(project, params)
    plan = _plan_pending_deletion(memory, params.get("id", ""))
    if plan is None:
        return Redirect("forgotten", {})
    if params.get("version") != _compute_deletion_version(plan):
        return show_deletion_form(project, params, _STALE_DELETION_MESSAGE)
    plan.apply()
    copies = build_copy_views(memory, remaining_copies.find_copies(memory, plan.entries))
    return Redirect("forgotten", {}, context={"copies": copies})


def show_deletion_result(_project: Project, _params: Params) -> TemplateResponse:
    return TemplateResponse("forgotten.html", {})


def _plan_pending_deletion(memory: Project, reference: str) -> DeletionPlan | None:
    """Plan to forget `reference`, or return None if it is already forgotten."""
    try:
        return plan_deletion(memory, reference)
    except KitError:
        if entry_views.is_forgotten(memory, reference):
            return None
        raise


def _find_entry(memory: Project, reference: str) -> EntryRecord:
    try:
        record = record_lookup.find_record(memory, reference, limit=1)
    except KitError:
        if entry_views.is_forgotten(memory, reference):
            raise KitError(f"{reference} was forgotten, so nothing was changed.") from None
        raise
    if not isinstance(record, EntryRecord):
        raise KitError(f"{reference} is not a fact or an experience, so it cannot be corrected or pinned.")
    return record


def _find_current_versions(memory: Project, reference: str) -> list[EntryRecord]:
    """Return the entries that a correction of `reference` replaces, starting with that entry if it is current."""
    entry = _find_entry(memory, reference)
    current_ids = corrections.list_current_versions(memory, entry.id)
    other_versions = [_find_entry(memory, current_id) for current_id in current_ids if current_id != entry.id]
    return [entry, *other_versions] if entry.id in current_ids else other_versions


def _compute_entry_version(versions: list[EntryRecord]) -> str:
    return compute_digest(sorted((version.id, version.text) for version in versions))


def _compute_deletion_version(plan: DeletionPlan) -> str:
    return compute_digest([sorted(plan.tombstones), sorted(plan.texts)])
