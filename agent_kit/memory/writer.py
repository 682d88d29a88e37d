"""Writing entries. Call these functions inside `sync.transaction.open_transaction`, which locks and commits."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from agent_kit.memory import entry_ids, json_entries, json_files, layout, reader
from agent_kit.memory.entry_fields import normalize_key
from agent_kit.project import Project, session_state
from agent_kit.project.unattended import RUN_VARIABLE
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact, redact_json
lazy from agent_kit.memory import diary, json_lists

_RANDOM_ID_BYTES = 6


class WriteOrigin(NamedTuple):
    """The author of a write, its session id, and whether it is part of a scheduled run."""

    author: str
    session: str = ""
    scheduled: bool = False

    @classmethod
    def from_environment(cls) -> WriteOrigin:
        """Attribute writes to the agent inside a host session, a run or the MCP server, and otherwise to the user."""
        session = session_state.get_current_session_id()
        scheduled = bool(os.environ.get(RUN_VARIABLE))
        is_agent = session or scheduled or os.environ.get("CLAUDECODE") or os.environ.get("AGENT_KIT_MCP")
        return cls("agent" if is_agent else "person", session, scheduled)

    def detach_if_forgotten(self, project: Project) -> WriteOrigin:
        """Drop a forgotten `session`: its tombstone would delete each new entry that names it."""
        if self.session and layout.format_session_tombstone(self.session) in reader.read_tombstones(project):
            return self._replace(session="")
        return self


def require_text(text: str, label: str) -> str:
    """Return `text` stripped. Raise a KitError that calls it `label` if it is blank or too long."""
    if not text.strip():
        raise KitError(f"The {label} is empty. Give it some text.")
    if len(text) > layout.MAX_TEXT_LENGTH:
        raise KitError(
            f"The {label} is over {layout.MAX_TEXT_LENGTH:,} characters. Save it in a file, and record the path."
        )
    return text.strip()


def generate_id(prefix: str) -> str:
    """Return a random entry id that starts with `prefix`."""
    return prefix + os.urandom(_RANDOM_ID_BYTES).hex()


def _create_entry(file_name: str, origin: WriteOrigin, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the redacted `fields` with a new id, and with the author and session of `origin`."""
    content = redact_json({key: value for key, value in fields.items() if key != "id"})
    entry = {"id": generate_id(entry_ids.get_id_prefix(file_name)), **content, "author": origin.author}
    if origin.session:
        entry["session"] = origin.session
    return entry


def append_rows(project: Project, file_name: str, rows: Iterable[dict[str, Any]]) -> None:
    """Append `rows` durably to a JSON Lines file. If the write fails, truncate the file to its previous size."""
    data = b"".join(files.encode_json(row, None) for row in rows)
    file_descriptor = os.open(
        project.memory_directory / file_name, os.O_RDWR | os.O_CREAT | os.O_APPEND, files.PRIVATE_FILE_MODE
    )
    with open(file_descriptor, "r+b", buffering=0) as file:
        previous_size = file.seek(0, os.SEEK_END)
        if previous_size and os.pread(file_descriptor, 1, previous_size - 1) != b"\n":
            data = b"\n" + data
        try:
            while data:
                written_count = file.write(data)
                data = data[written_count:]
            os.fsync(file_descriptor)
        except OSError:
            file.truncate(previous_size)
            raise


@contextmanager
def edit_json_file(project: Project, file_name: str) -> Iterator[dict[str, Any]]:
    """Yield the tree of a JSON file, and write it back in the file's own shape when the block succeeds."""
    original_data = reader.read_memory_file(project, file_name)
    tree, is_bare_list = json_files.parse_tree(file_name, original_data)
    yield tree
    new_data = json_files.serialize_tree(file_name, tree, is_bare_list=is_bare_list)
    files.write_if_unchanged(project.memory_directory / file_name, new_data, original_data)


def _ensure_list(tree: dict[str, Any], list_name: str) -> list[Any]:
    """Return the list at `list_name` in any spelling, creating it if needed.

    An existing scalar becomes the first item, and an existing object gets a `notes` list.
    """
    normalized_name = normalize_key(list_name)
    key = next((key for key in tree if normalize_key(key) == normalized_name), list_name)
    value = tree.setdefault(key, [])
    if isinstance(value, dict):
        return _ensure_list(value, "notes")
    if not isinstance(value, list):
        value = [value]
        tree[key] = value
    return value


def _ensure_topic_list(tree: dict[str, Any], topic: str) -> list[Any]:
    """Return the list of `topic`. A topic such as `partner / preferences` descends into existing objects."""
    key, _, subtopic = topic.partition(" / ")
    if subtopic and topic not in tree and isinstance(tree.get(key), dict):
        return _ensure_topic_list(tree[key], subtopic)
    return _ensure_list(tree, topic)


def add_experiences(project: Project, origin: WriteOrigin, experiences: Iterable[dict[str, Any]]) -> list[str]:
    """Append `experiences`, each given as its stored fields, and return their ids."""
    defaults = {"timestamp": clock.format_iso_timestamp(), "type": "note", "description": "", "metadata": {}}
    rows = [_create_entry(layout.EXPERIENCES_FILE, origin, defaults | fields) for fields in experiences]
    append_rows(project, layout.EXPERIENCES_FILE, rows)
    return [row["id"] for row in rows]


def add_diary_entry(project: Project, origin: WriteOrigin, fields: dict[str, Any]) -> str:
    """Add a diary entry with `fields`, and return its id."""
    timestamp = clock.format_iso_timestamp()
    defaults = {"date": timestamp.partition("T")[0], "title": "", "time_period": ""}
    fields = {**defaults, **fields, "timestamp": timestamp}
    data = reader.read_memory_file(project, layout.DIARY_FILE) or b""
    if not diary.split_blocks(project, data):
        return add_list_entry(project, layout.DIARY_FILE, "entries", origin, fields)
    entry = _create_entry(layout.DIARY_FILE, origin, fields)
    new_data = json_lists.append_item(data, entry)
    files.write_if_unchanged(project.memory_directory / layout.DIARY_FILE, new_data, data)
    return str(entry["id"])


def add_knowledge(project: Project, origin: WriteOrigin, facts: Iterable[tuple[str, dict[str, Any]]]) -> list[str]:
    """Add `facts`, each a topic and the stored fields, and return their ids."""
    default_source = f"conversation {origin.session}" if origin.session else origin.author
    fact_ids = []
    with edit_json_file(project, layout.KNOWLEDGE_FILE) as tree:
        for topic, fields in facts:
            entry = _create_entry(layout.KNOWLEDGE_FILE, origin, {**fields, "timestamp": clock.format_iso_timestamp()})
            entry.setdefault("source", default_source)
            _ensure_topic_list(tree, redact(topic)).append(entry)
            fact_ids.append(entry["id"])
    return fact_ids


def add_list_entry(
    project: Project, file_name: str, list_name: str, origin: WriteOrigin, fields: dict[str, Any]
) -> str:
    """Append an entry with `fields` to the list `list_name` of a JSON file, and return its id."""
    entry = _create_entry(file_name, origin, fields)
    with edit_json_file(project, file_name) as tree:
        _ensure_list(tree, list_name).append(entry)
    return str(entry["id"])


def list_item_ids(project: Project, file_name: str) -> set[str]:
    """Return the ids of the entries of a JSON file that are list items, and so can have fields."""
    tree, _ = json_files.parse_tree(file_name, reader.read_memory_file(project, file_name))
    return {entry.id for entry in entry_ids.assign_ids(file_name, json_entries.walk_tree(tree)) if not entry.is_leaf}


def _set_fields(file_name: str, entry: json_entries.JsonEntry, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the value of `entry` with `fields`, in its own spelling of their keys. A field that is None is removed."""
    text_field = "goal" if file_name == layout.GOALS_FILE else "text"
    value = dict(entry.value) if isinstance(entry.value, dict) else {"id": entry.id, text_field: entry.value}
    for name, field_value in redact_json(fields).items():
        key = next((key for key in value if normalize_key(key) == name), name)
        value[key] = field_value
        if field_value is None:
            del value[key]
    return value


def update_entries(
    project: Project, file_name: str, ids: Collection[str], fields: dict[str, Any], list_name: str | None = None
) -> None:
    """Set `fields` on the list items with `ids` and, with `list_name`, move them. A string becomes an object."""
    with edit_json_file(project, file_name) as tree:
        entries = [
            entry._replace(value=_set_fields(file_name, entry, fields)) if entry.id in ids else entry
            for entry in entry_ids.assign_ids(file_name, json_entries.walk_tree(tree))
        ]
        moved_entries = [entry for entry in entries if list_name and entry.id in ids]
        tree.update(json_entries.build_tree(tree, [entry for entry in entries if entry not in moved_entries]))
        if list_name:
            _ensure_list(tree, list_name).extend(entry.value for entry in moved_entries)


def record_replacement(project: Project, old_id: str, new_id: str, new_session: str = "") -> None:
    """Record that the entry `new_id`, written in `new_session`, corrects the entry `old_id`."""
    row = {"id": f"{old_id}>{new_id}", "old": old_id, "new": new_id}
    if new_session:
        row["new_session"] = new_session
    append_rows(project, layout.REPLACEMENTS_FILE, [row])


def add_tombstones(
    project: Project, tombstones: Iterable[str], extra_fields: Mapping[str, dict[str, Any]] = frozendict()
) -> None:
    """Append those of `tombstones` that are not yet recorded. `extra_fields` maps a tombstone to fields of its row."""
    new_tombstones = set(tombstones) - reader.read_tombstones(project)
    rows = ({"id": tombstone, **extra_fields.get(tombstone, {})} for tombstone in sorted(new_tombstones))
    append_rows(project, layout.TOMBSTONES_FILE, rows)
