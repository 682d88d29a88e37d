"""Reading entries, tombstones and corrections from the JSON and JSON Lines files of memory."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from agent_kit.memory import entry_ids, json_entries, json_files, json_lines, layout
from agent_kit.memory.entry_fields import normalize_fields, normalize_key
from agent_kit.memory.json_entries import EDITS_FIELD, TEXT_FIELDS, TIME_FIELDS, JsonEntry
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.project import Project
from agent_kit.util import files
lazy from agent_kit.memory import segments

_METADATA_FIELDS = {
    "id",
    "former_id",
    "author",
    "session",
    "source",
    "replaces",
    "pinned",
    "priority",
    EDITS_FIELD,
    *TIME_FIELDS,
}
_HEADING_FIELDS = ("goal", "name", "title", "fact")
_CLOSED_GOAL_STATUSES = {
    "finished",
    "closed",
    "archived",
    "dropped",
    "済",
    "完了済み",
    "completed",
    "complete",
    "done",
    "achieved",
    "cancelled",
    "canceled",
    "abandoned",
    "完了",
    "達成",
    "中止",
}
_CONTENT_ID_PATTERN = r"e-[0-9a-f]{12}(-\d+)?"  # of an experience
AUTOMATIC_AUTHORS = ("agent-kit", "drafter")  # of entries derived from a transcript
_CORRECTION_FILES = (layout.EXPERIENCES_FILE, layout.KNOWLEDGE_FILE)  # where `remember --replaces` writes


class MemoryEntry(NamedTuple):
    """An entry of any memory file, with its common fields normalized. The field names are `--json` keys."""

    id: str
    kind: str  # experience, diary, knowledge, goal, hand-off or question
    time: str  # as stored; may be empty
    author: str  # person, agent, drafter, agent-kit, any other stored value, or empty
    session: str
    title: str  # a diary title, a knowledge topic, an experience's type or a goal's list
    text: str
    value: Any  # the entry as stored


def format_value(value: Any) -> str:
    """Return a string unchanged, None as an empty string, and any other `value` as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _get_first_field(fields: dict[str, Any], *names: str) -> str:
    for name in names:
        if value := fields.get(name):
            return value if isinstance(value, str) else format_value(value)
    return ""


def get_field(value: Any, *names: str) -> str:
    """Return the first non-empty field of the stored entry `value` among `names`, or an empty string."""
    return _get_first_field(normalize_fields(value), *names)


def get_entry_time(value: Any) -> str:
    """Return the timestamp of the stored entry `value`, unparsed."""
    return get_field(value, *TIME_FIELDS)


def get_entry_text(value: Any) -> str:
    """Return the text of the stored entry `value`. Without a text field, list its fields other than metadata."""
    if not isinstance(value, dict):
        return format_value(value)
    if text := get_field(value, *TEXT_FIELDS):
        return text
    return "; ".join(f"{key}: {format_value(item)}" for key, item in value.items() if key not in _METADATA_FIELDS)


def convert_entry(file_name: str, entry: JsonEntry) -> MemoryEntry:
    """Extract the common fields of an `entry` of `file_name`."""
    fields = normalize_fields(entry.value)
    text = _get_first_field(fields, *TEXT_FIELDS)
    if file_name in (layout.KNOWLEDGE_FILE, layout.GOALS_FILE):
        title = " / ".join(entry.path)
        heading = _get_first_field(fields, *_HEADING_FIELDS)
        if heading not in text and (text or file_name == layout.GOALS_FILE):
            text = f"{heading}: {text}" if text else heading
    else:
        title = _get_first_field(fields, "title", "name", "type")
    time = _get_first_field(fields, *TIME_FIELDS)
    author = _get_first_field(fields, "author")
    session = _get_first_field(fields, "session")
    text = text or get_entry_text(entry.value)
    return MemoryEntry(entry.id, layout.ENTRY_KINDS[file_name], time, author, session, title, text, entry.value)


def is_written_by_user(entry: MemoryEntry) -> bool:
    """Return whether the user wrote `entry`. One that names no author was written by hand."""
    return entry.author not in ("agent", *AUTOMATIC_AUTHORS)


def is_open_goal(goal: MemoryEntry) -> bool:
    """Return whether neither the list nor a field of `goal` marks it as closed."""
    fields = normalize_fields(goal.value)
    status = _get_first_field(fields, "status")
    if not status and _get_first_field(fields, "done", "completed_at").lower() not in ("", "false", "no"):
        return False
    labels = (*goal.title.removesuffix("_goals").split(" / "), status)
    return _CLOSED_GOAL_STATUSES.isdisjoint(map(normalize_key, labels))


def read_memory_file(project: Project, file_name: str) -> bytes | None:
    """Return the content of `file_name`, or None if it is missing. Raise CorruptFileError if it is too large."""
    path = project.memory_directory / file_name
    if path.is_file() and path.stat().st_size > layout.MAX_FILE_BYTES:
        raise CorruptFileError(f"{file_name} is over {layout.MAX_FILE_BYTES // layout.BYTES_PER_MEGABYTE} MB")
    return files.read_if_exists(path)


def read_with_segments(project: Project, file_name: str, min_size: int | None = None) -> bytes:
    """Return the content of `file_name`, and for the experiences the segments before it, up to `min_size` bytes."""
    data = read_memory_file(project, file_name) or b""
    return segments.prepend_segments(project, data, min_size) if file_name == layout.EXPERIENCES_FILE else data


def parse_json_lines(file_name: str, lines: Iterable[bytes]) -> list[JsonEntry]:
    """Parse `lines` and assign ids. An invalid line is skipped; the next commit quarantines it."""
    return entry_ids.assign_ids(file_name, json_files.parse_valid_lines(lines))


def parse_stored_entries(file_name: str, data: bytes | None) -> list[JsonEntry]:
    """Return the entries in `data`, the content of one of `ENTRY_KINDS`, in file order. Raise CorruptFileError."""
    if file_name.endswith(".jsonl"):
        entries = parse_json_lines(file_name, json_lines.split_lines(data))
    else:
        tree, _ = json_files.parse_tree(file_name, data)
        entries = entry_ids.assign_ids(file_name, json_entries.walk_tree(tree))
    skip_leaves = file_name in (layout.DIARY_FILE, layout.GOALS_FILE)  # there they are metadata, such as a version
    return [entry for entry in entries if not (skip_leaves and entry.is_leaf)]


def parse_entries(file_name: str, data: bytes | None) -> list[MemoryEntry]:
    """Return the result of `parse_stored_entries`, with the common fields of each entry extracted."""
    return [convert_entry(file_name, entry) for entry in parse_stored_entries(file_name, data)]


def read_entries(project: Project, file_name: str) -> list[MemoryEntry]:
    """Return the entries of `file_name` in file order. Those of the experiences include every segment."""
    return parse_entries(file_name, read_with_segments(project, file_name))


def read_json_rows(project: Project, file_name: str) -> list[dict[str, Any]]:
    """Return the objects in the JSON Lines file `file_name`, each with an `id`."""
    lines = json_lines.split_lines(files.read_if_exists(project.memory_directory / file_name))
    return [entry.value for entry in parse_json_lines(file_name, lines) if isinstance(entry.value, dict)]


def read_tombstones(project: Project) -> set[str]:
    """Return the tombstones: `FILE#ID` for an entry, `session#ID` for a session, or the path of a file."""
    return {str(row["id"]) for row in read_json_rows(project, layout.TOMBSTONES_FILE)}


def list_forgotten_ids(tombstones: set[str], replacement_rows: list[dict[str, Any]]) -> set[str]:
    """Return the ids of forgotten experiences and facts, including corrections written in a forgotten session."""
    forgotten_ids = set()
    for tombstone in tombstones:
        file_name, _, entry_id = tombstone.partition("#")
        if file_name in _CORRECTION_FILES:  # Another file can have an unrelated entry with the same id.
            forgotten_ids.add(entry_id)
    for row in replacement_rows:
        if layout.format_session_tombstone(str(row.get("new_session"))) in tombstones:
            forgotten_ids.add(str(row.get("new")))
    return forgotten_ids


def read_replacements(project: Project) -> dict[str, str]:
    """Map the id of each corrected entry to the id of its correction. Corrected entries stay in their file.

    A forgotten correction is skipped: its own correction applies instead, or else the old entry is current again.
    """
    rows = read_json_rows(project, layout.REPLACEMENTS_FILE)
    if not rows:
        return {}
    forgotten_ids = list_forgotten_ids(read_tombstones(project), rows)
    predecessors = defaultdict(list)
    for row in rows:
        predecessors[str(row.get("new"))].append(str(row.get("old")))
    replacements = {}
    for new_id, old_ids in predecessors.items():
        if new_id in forgotten_ids:
            continue
        pending_ids = list(old_ids)
        while pending_ids:
            old_id = pending_ids.pop()
            if old_id in forgotten_ids and old_id not in replacements:
                pending_ids += predecessors.get(old_id, ())
            replacements[old_id] = new_id
    return {old_id: new_id for old_id, new_id in replacements.items() if old_id not in forgotten_ids}


def list_json_spellings(value: str) -> set[bytes]:
    """Return `value` as it appears between the quotes of a JSON string, with and without Unicode escapes."""
    return {json.dumps(value, ensure_ascii=is_ascii)[1:-1].encode(errors="replace") for is_ascii in (False, True)}


def _find_experiences(project: Project, value: str, field_name: str) -> list[MemoryEntry]:
    file_name = layout.EXPERIENCES_FILE
    head = read_memory_file(project, file_name) or b""
    contents = [segments.read_segment(project, path) for path in segments.find_segments(project, [value])]
    contents = [*reversed(contents), head]
    spellings = list_json_spellings(value)
    lines = [*json_lines.find_lines_containing(data, spelling) for data in contents for spelling in spellings]
    entries = parse_entries(file_name, b"\n".join(lines))
    has_match = any(getattr(entry, field_name) == value for entry in entries)
    if not has_match and re.fullmatch(_CONTENT_ID_PATTERN, value):  # A content id may not be stored.
        entries = [*parse_entries(file_name, data) for data in contents]
    return list({entry.id: entry for entry in entries if getattr(entry, field_name) == value}.values())


def iter_log_contents(project: Project, id_prefix: str) -> Iterator[bytes]:
    """Yield the head of the log, and each segment that may have an id that starts with `id_prefix`."""
    yield read_memory_file(project, layout.EXPERIENCES_FILE) or b""
    for path in segments.find_segments_by_prefix(project, id_prefix):
        yield segments.read_segment(project, path)


def list_stored_experience_ids(project: Project, prefix: str) -> list[str]:
    """Return at least the stored ids that start with `prefix`. Only the lines that contain it are parsed."""
    contents = iter_log_contents(project, prefix)
    lines = [*json_lines.find_lines_containing(data, f'"{prefix}'.encode()) for data in contents]
    return [entry.id for entry in parse_stored_entries(layout.EXPERIENCES_FILE, b"\n".join(lines))]


def find_entries(project: Project, value: str, field_name: str = "id") -> Iterator[tuple[str, MemoryEntry]]:
    """Yield the file name and entry wherever `field_name` (`id` or `session`) equals `value`.

    The file whose id prefix matches `value` is read first, and only files and lines that can match are parsed.
    An entry in a segment is reported under `EXPERIENCES_FILE`.
    """
    spellings = list_json_spellings(value)

    def has_id_prefix(file_name: str) -> bool:
        return value.startswith(entry_ids.get_id_prefix(file_name))

    for file_name in sorted(layout.ENTRY_KINDS, key=has_id_prefix, reverse=True):
        if file_name == layout.EXPERIENCES_FILE:
            yield from ((file_name, entry) for entry in _find_experiences(project, value, field_name))
            continue
        data = read_memory_file(project, file_name) or b""
        # The content id of a string is not stored.
        if has_id_prefix(file_name) or any(spelling in data for spelling in spellings):
            entries = parse_entries(file_name, data)
            yield from ((file_name, entry) for entry in entries if getattr(entry, field_name) == value)
