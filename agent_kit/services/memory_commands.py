"""The commands that change memory, for the CLI and MCP. Each one is a transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from agent_kit.memory import layout, reader, writer
from agent_kit.project import Project, session_state
from agent_kit.project.unattended import require_user
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact
from agent_kit.util.text import truncate_line
lazy from agent_kit import search
lazy from agent_kit.learning.install.inbox_summary import load_inbox_summary
lazy from agent_kit.memory import corrections, entry_lookup, pins, wrap
lazy from agent_kit.project.branches import read_branch
lazy from agent_kit.services import adopted_corrections
lazy from agent_kit.sync import remote, remote_url

_MAX_COMMIT_SUBJECT_LENGTH = 72
_DEFAULT_PINNED_TOPIC = "general"


@contextmanager
def open_command_transaction(
    project: Project, verb: str, subject: str, *, is_deferrable: bool = True
) -> Iterator[writer.WriteOrigin]:
    """Open a transaction with the commit message `verb: subject`, and yield the origin of its writes."""
    subject = truncate_line(redact(subject), _MAX_COMMIT_SUBJECT_LENGTH)
    with open_transaction(project, f"{verb}: {subject}" if subject else verb, is_deferrable=is_deferrable):
        yield writer.WriteOrigin.from_environment().detach_if_forgotten(project)
    if not (is_deferrable and project.defers_commits):  # otherwise the committer does it
        search.try_update_index(project)


def _is_correction_deferrable(reference: str) -> bool:
    """Return False for a handwritten id. Another file may use it too, and its correction then writes a tombstone."""
    return entry_lookup.is_generated_id(reference)


def _get_replaced_topic(entry: reader.MemoryEntry) -> str | None:
    return entry.title if entry.kind == "knowledge" else None


def _find_replaced_entries(project: Project, reference: str) -> list[reader.MemoryEntry]:
    """Return what a correction of `reference` replaces: its current versions, of which a conflict has several."""
    entries = [
        entry
        for current_id in corrections.list_current_versions(project, reference)
        for _, entry in entry_lookup.resolve_reference(project, current_id)[:1]
    ]
    if not entries or entries[0].kind not in ("knowledge", "experience", "diary"):
        raise KitError(f"There is no fact, experience or diary entry {reference!r}. `agent-kit recall` shows ids.")
    return entries


def _store_entry(
    project: Project,
    origin: writer.WriteOrigin,
    fields: dict[str, Any],
    topic: str | None,
    replaced_entries: list[reader.MemoryEntry],
) -> str:
    """Store a fact under `topic`, or else an experience, as the correction of `replaced_entries`."""
    if fields.get(pins.PINNED_FIELD):
        freed_ids = [entry.id for entry in replaced_entries]
        pins.require_capacity_for_new_fact(project, origin, topic or "", fields["text"], freed_ids)
    replaced_ids = [adopted_corrections.detach_shared_id(project, entry).id for entry in replaced_entries]
    if replaced_ids:
        fields = fields | {"replaces": replaced_ids[0]}
    if topic:
        (entry_id,) = writer.add_knowledge(project, origin, [(topic, fields)])
    else:
        (entry_id,) = writer.add_experiences(project, origin, [fields])
    for replaced_id in replaced_ids:
        writer.record_replacement(project, replaced_id, entry_id, origin.session)
    return entry_id


def remember_entry(
    project: Project,
    text: str,
    *,
    kind: str = "note",
    topic: str | None = None,
    replaces: str | None = None,
    pin: bool = False,
) -> str:
    """Store an experience, or with `topic` or `pin` a fact, and return its id.

    The replacement of a fact inherits its topic and its pin.
    """
    text = writer.require_text(text, "note")
    is_deferrable = not replaces or _is_correction_deferrable(replaces)
    with open_command_transaction(project, "Remember", text, is_deferrable=is_deferrable) as origin:
        replaced_entries = _find_replaced_entries(project, replaces) if replaces else []
        is_single_edit = len(replaced_entries) == 1 and not topic and not pin
        if is_single_edit and (leaf_id := adopted_corrections.correct_leaf(project, replaced_entries[0], text)):
            return leaf_id
        for entry in replaced_entries:
            topic = topic or _get_replaced_topic(entry)
            pin = pin or pins.is_pinned(entry)
        fields: dict[str, Any] = {"text": text} if topic or pin else {"type": kind, "description": text}
        if pin:
            require_user("change the pinned facts")
            topic = topic or _DEFAULT_PINNED_TOPIC
            fields[pins.PINNED_FIELD] = True
        return _store_entry(project, origin, fields, topic, replaced_entries)


def set_pinned(project: Project, entry_id: str, *, pinned: bool) -> str:
    """Pin or unpin the current version of the entry `entry_id`, and return the id of the fact.

    An experience, or a value outside a list, has no field for the pin, so a pinned copy replaces it.
    """
    require_user("change the pinned facts")
    verb = "Pin" if pinned else "Unpin"
    with open_command_transaction(project, verb, entry_id, is_deferrable=_is_correction_deferrable(entry_id)) as origin:
        entries = _find_replaced_entries(project, entry_id)
        entry = next((entry for entry in entries if entry.id == entry_id), entries[0])
        if pins.is_pinned(entry) == pinned:
            return entry.id
        if entry.kind != "knowledge" or entry.id not in writer.list_item_ids(project, layout.KNOWLEDGE_FILE):
            topic, _, key_path = entry.title.partition(" / ")
            fields = {"text": f"{key_path}: {entry.text}" if key_path else entry.text, pins.PINNED_FIELD: True}
            copy_origin = origin._replace(author=entry.author or origin.author)
            return _store_entry(project, copy_origin, fields, topic or _DEFAULT_PINNED_TOPIC, [entry])
        if pinned:
            pins.require_pin_capacity(project, entry)
        writer.update_entries(project, layout.KNOWLEDGE_FILE, [entry.id], {pins.PINNED_FIELD: pinned or None})
    return entry.id


def _get_branch(project: Project, origin: writer.WriteOrigin) -> str:
    """Return the branch of the checkout. Inside memory/, which all worktrees share, prefer the session's branch."""
    if origin.session and Path.cwd().is_relative_to(project.memory_directory):
        return session_state.get_session_branch(project, origin.session) or read_branch(project.checkout)
    return read_branch(project.checkout)


def wrap_session(project: Project, document: dict[str, Any]) -> dict[str, list[str]]:
    """Validate and save the `wrap` input `document`. Return the ids of the saved entries by section."""
    wrap_input = wrap.validate_wrap_input(document)
    with open_command_transaction(project, "Wrap up", wrap_input.summary or "") as origin:
        return wrap.save_wrap(project, wrap_input, origin, _get_branch(project, origin))


def discard_wrap_input(project: Project, file_name: str, saved_data: bytes) -> None:
    """Delete the file in memory/ that the agent wrote for `wrap`, if it still contains `saved_data`."""
    if layout.is_restored_on_delete(file_name):
        return
    path = project.memory_directory / file_name
    with open_transaction(project, f"Remove {file_name}") if layout.is_syncable(file_name) else nullcontext():
        if files.read_if_exists(path) == saved_data:
            path.unlink(missing_ok=True)


def sync_memory(
    project: Project, url: str | None = None, branch: str | None = None, *, merge_unrelated: bool = False
) -> remote.SyncResult:
    """Sync memory and refresh the caches. `url` and `branch`, if given, change the remote first."""
    if url is not None or branch is not None:
        remote_url.set_remote(project, url, branch)
    result = remote.sync_memory(project, merge_unrelated=merge_unrelated)
    load_inbox_summary(project)
    if layout.TOMBSTONES_FILE in result.received:
        search.update_index(project)  # removes the forgotten entries from the index
    return result
