"""Merging a JSON Lines file. Only the lines that differ are parsed, so the cost depends on the size of the change."""

import re
from typing import Any, NamedTuple

from agent_kit.memory import entry_ids, json_files, json_lines, reader
from agent_kit.memory.json_entries import EntryIndex, JsonEntry, index_entries
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.sync import entry_merge
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.util import files
from agent_kit.util.redact import may_need_redaction, redact_json
from agent_kit.util.text import format_count

_ID_FIELD = re.compile(rb'"id"\s*:\s*"?([\w.:-]*)')
_SINGLE_SCAN_ID_COUNT = 10  # From this many ids, one scan of every line is faster than a substring search for each.


class _LineDiff(NamedTuple):
    """The lines of `ours` and `theirs` after their common prefix."""

    prefix_length: int
    our_lines: list[bytes]
    their_lines: list[bytes]
    shared_lines: set[bytes]


class _AddedLines(NamedTuple):
    """The result of parsing the lines that only `theirs` has."""

    values: dict[bytes, Any]  # the redacted value of each valid line
    redacted_lines: set[bytes]
    invalid_lines: list[bytes]


def _diff_lines(ours: bytes, theirs: bytes) -> _LineDiff:
    prefix_length = json_lines.get_common_prefix_length(ours, theirs)
    our_lines = json_lines.split_lines(ours[prefix_length:])
    their_lines = json_lines.split_lines(theirs[prefix_length:])
    return _LineDiff(prefix_length, our_lines, their_lines, set(our_lines).intersection(their_lines))


def _parse_added_lines(path: str, diff: _LineDiff) -> _AddedLines:
    added = _AddedLines(values={}, redacted_lines=set(), invalid_lines=[])
    for line in diff.their_lines:
        if line in diff.shared_lines:
            continue
        try:
            value = json_files.parse_json(line, path)
        except CorruptFileError:
            added.invalid_lines.append(line)
            continue
        redacted_value = redact_json(value) if may_need_redaction(line) else value
        added.values[line] = redacted_value
        if redacted_value != value:
            added.redacted_lines.add(line)
    return added


def _quarantine_invalid_lines(context: MergeContext, path: str, diff: _LineDiff, added: _AddedLines) -> None:
    """Quarantine the invalid lines, or raise CorruptFileError if the file as a whole is not JSON Lines."""
    invalid_count = len(added.invalid_lines)
    if not invalid_count:
        return
    has_valid_line = added.values or diff.shared_lines or diff.prefix_length
    if not has_valid_line and invalid_count > 1:
        raise CorruptFileError(f"{path} is not UTF-8 text with one whole entry on each line")
    cause = f"{path} had {format_count(invalid_count, 'line')} of invalid JSON"
    context.quarantine_content(path, b"\n".join(added.invalid_lines), cause)


def _find_colliding_entries(
    versions: FileVersions, added_entries: list[JsonEntry], changed_lines: set[bytes]
) -> EntryIndex:
    """Return the unchanged entries of `ours` that may have the stored id or content id of one of `added_entries`."""
    path = versions.path
    ours = versions.ours or b""
    added_ids = {
        entry_ids.get_stored_id(entry.value) or entry_ids.compute_content_id(path, entry) for entry in added_entries
    }
    # The leading characters of each id that are spelled the same in any JSON encoding.
    id_prefixes = {*_ID_FIELD.findall(b'"id":' + entry_id.encode(errors="replace")) for entry_id in added_ids}
    if len(id_prefixes) < _SINGLE_SCAN_ID_COUNT and all(id_prefixes):
        lines = [*json_lines.find_lines_containing(ours, id_prefix) for id_prefix in id_prefixes]
        colliding_lines = [line for line in lines if line not in changed_lines]
    else:
        unchanged_lines = (line for line in ours.splitlines() if line not in changed_lines)
        colliding_lines = [line for line in unchanged_lines if id_prefixes.intersection(_ID_FIELD.findall(line))]
    return index_entries(reader.parse_json_lines(path, colliding_lines))


def _parse_base_entries(versions: FileVersions, diff: _LineDiff) -> EntryIndex:
    """Return the entries of `base` whose lines only one side still has."""
    base = versions.base or b""
    unshared_lines = set(diff.our_lines).symmetric_difference(diff.their_lines)
    start = min(diff.prefix_length, json_lines.get_common_prefix_length(base, versions.theirs))
    base_lines = [line for line in json_lines.split_lines(base[start:]) if line in unshared_lines]
    return index_entries(reader.parse_json_lines(versions.path, base_lines))


def _merge_changed_entries(
    context: MergeContext, versions: FileVersions, diff: _LineDiff, added: _AddedLines
) -> tuple[EntryIndex, list[str]]:
    """Return the merged entries of the lines that differ, and the key of each valid added line in file order."""
    path = versions.path
    added_entries = [JsonEntry("", (), added.values[line]) for line in diff.their_lines if line in added.values]
    our_changed_lines = [line for line in diff.our_lines if line not in diff.shared_lines]
    our_entries = index_entries(reader.parse_json_lines(path, our_changed_lines))
    if versions.is_one_sided:
        base_entries = our_entries
        colliding_entries = _find_colliding_entries(versions, added_entries, set(our_changed_lines))
    else:
        base_entries = _parse_base_entries(versions, diff)
        colliding_entries = {}
    # The colliding entries come first so that they keep their ids.
    id_owners = [entry._replace(id="") for entry in colliding_entries.values()]  # equal to an added exact repeat
    identified_entries = entry_ids.assign_ids(path, [*id_owners, *added_entries], our_entries)
    added_entries = identified_entries[len(colliding_entries) :]
    their_entries = index_entries(entry for entry in added_entries if entry.key not in colliding_entries)
    merged = entry_merge.merge_entries(context, versions, base_entries, our_entries, their_entries)
    return merged, [entry.key for entry in added_entries]


def _serialize_entry(entry: JsonEntry) -> bytes:
    return files.encode_json(entry.value, None).removesuffix(b"\n")


def _build_lines(
    path: str, diff: _LineDiff, added: _AddedLines, merged: EntryIndex, added_keys: list[str]
) -> list[bytes]:
    """Return the lines after the common prefix: in the order of `theirs`, or by time if `ours` contributes any."""
    pending_shared_lines = set(diff.shared_lines)
    pending_entries = dict(merged)
    key_iterator = iter(added_keys)
    lines = []
    for line in diff.their_lines:
        if line in pending_shared_lines:
            lines.append(line)
            if line.lstrip().startswith(b"{"):  # An object has an id, so a second occurrence is a duplicate.
                pending_shared_lines.remove(line)
        elif line in added.values and (entry := pending_entries.pop(next(key_iterator), None)):
            is_unchanged = entry.value == added.values[line] and line not in added.redacted_lines
            lines.append(line if is_unchanged and b"\\u" not in line else _serialize_entry(entry))
    if pending_entries:
        lines += map(_serialize_entry, pending_entries.values())
        lines.sort(key=lambda line: entry_merge.get_sort_time(reader.parse_json_lines(path, [line])[0]))
    return lines


def merge_json_lines(context: MergeContext, versions: FileVersions) -> bytes:
    """Return the merged content of a JSON Lines file. Raise CorruptFileError if `theirs` has another format."""
    path = versions.path
    theirs = versions.theirs
    diff = _diff_lines(versions.ours or b"", theirs)
    added = _parse_added_lines(path, diff)
    _quarantine_invalid_lines(context, path, diff, added)
    if added.redacted_lines:
        context.redacted_paths.add(path)
    merged, added_keys = _merge_changed_entries(context, versions, diff, added)
    suffix = b"\n".join([*_build_lines(path, diff, added, merged, added_keys), b""])
    if suffix == theirs[diff.prefix_length :]:
        return theirs  # avoids copying a large file
    return theirs[: diff.prefix_length] + suffix
