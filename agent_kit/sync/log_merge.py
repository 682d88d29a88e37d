"""Merging and sealing the experience log, in which each entry is in exactly one file: a segment or the head.

The files that differ are joined and merged as one JSON Lines file, so it does not matter where each side sealed.
Other segments are read only if they may have the id of an added line.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from agent_kit.memory import entry_ids, json_files, json_lines, layout, reader, segments
from agent_kit.memory.json_entries import JsonEntry
from agent_kit.memory.layout import EXPERIENCES_FILE
from agent_kit.project import Project
from agent_kit.sync import file_merge
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.sync.repository import Tree, compute_blob_id
from agent_kit.util.redact import may_need_redaction, redact_json

_HEAD_SHRINK_FACTOR = 10  # Sealing leaves this fraction of the maximum size in the head.

type LogFiles = dict[str, bytes]  # the content of each path
type _LogLines = dict[str, list[bytes]]


class _AddedEntry(NamedTuple):
    path: str
    text: str


def select_log_files(tree: Tree) -> Tree:
    """Return the part of `tree` that is the head or a segment."""
    return {path: blob_id for path, blob_id in tree.items() if layout.is_log_file(path)}


def _split_files(log_files: LogFiles) -> _LogLines:
    """Return the lines of each file, in the order of the log."""
    paths = sorted(log_files, key=lambda path: (path == EXPERIENCES_FILE, path))
    return {path: json_lines.split_lines(log_files[path]) for path in paths}


def _join_lines(lines: Iterable[bytes]) -> bytes:
    return b"\n".join([*lines, b""])


def _join_files(log_lines: _LogLines) -> bytes:
    return b"".join(map(_join_lines, log_lines.values()))


def _identify_lines(lines: Iterable[bytes]) -> list[tuple[bytes, JsonEntry]]:
    """Return each valid line with its entry, whose id is the one that a commit gives it."""
    valid_lines = []
    entries = []
    for line in lines:
        with suppress(json_files.CorruptFileError):
            value = json_files.parse_json(line, EXPERIENCES_FILE)
            if not entry_ids.get_stored_id(value) and may_need_redaction(line):
                value = redact_json(value)
            entries.append(JsonEntry("", (), value))
            valid_lines.append(line)
    return list(zip(valid_lines, entry_ids.assign_ids(EXPERIENCES_FILE, entries), strict=True))


def _find_added_entries(ours: LogFiles, theirs: LogFiles) -> dict[str, _AddedEntry]:
    """Return, by id, the entries that a file of `theirs` has and our version of that file lacks."""
    added_entries = {}
    for path, data in theirs.items():
        our_lines = set(json_lines.split_lines(ours.get(path)))
        for _, entry in _identify_lines(line for line in json_lines.split_lines(data) if line not in our_lines):
            added_entries[entry.id] = _AddedEntry(path, reader.get_entry_text(entry.value))
    return added_entries


def _drop_copied_lines(ours: _LogLines, theirs: _LogLines, added_entries: dict[str, _AddedEntry]) -> _LogLines:
    """Drop each unchanged line whose entry was added to another file, by a stale copy or an interrupted commit.

    If none of those entries has the same text in both files, they are different entries that share ids.
    """
    target_paths = {added.path for added in added_entries.values()}
    remaining_lines = dict(theirs)
    is_copy = False
    for path in theirs.keys() & ours.keys():
        if target_paths <= {path}:
            continue
        copied_lines = set()
        for line, entry in _identify_lines(ours[path]):
            added = added_entries.get(entry.id)
            if added and added.path != path:
                copied_lines.add(line)
                is_copy = is_copy or added.text == reader.get_entry_text(entry.value)
        remaining_lines[path] = [line for line in theirs[path] if line not in copied_lines]
    return remaining_lines if is_copy else theirs


def _distribute_lines(merged_lines: list[bytes], templates: list[tuple[str, list[bytes]]]) -> _LogLines:
    """Put each entry at its first position in `templates`, which are versions of segments, or else in the head."""
    unplaced_counts = Counter(merged_lines)
    template_lines = {*lines for _, lines in templates}
    edited_lines = {}  # the merged line for each template line that the merge changed
    if missing_lines := template_lines.difference(unplaced_counts):
        other_lines = (line for line in merged_lines if line not in template_lines)
        lines_by_id = {entry.id: line for line, entry in _identify_lines(other_lines)}
        edited_lines = {line: lines_by_id.get(entry.id, line) for line, entry in _identify_lines(missing_lines)}
    result: _LogLines = {}
    for path, lines in [*templates, (EXPERIENCES_FILE, merged_lines)]:
        placed_lines = result.setdefault(path, [])
        for template_line in lines:
            line = edited_lines.get(template_line, template_line)
            if unplaced_counts[line]:
                unplaced_counts[line] -= 1
                placed_lines.append(line)
    return result


def _list_remote_templates(ours: _LogLines, theirs: _LogLines) -> list[tuple[str, list[bytes]]]:
    """Return their segments, which every machine adopts, and then ours except those that overlap one of theirs."""
    their_segments = [(path, lines) for path, lines in theirs.items() if path != EXPERIENCES_FILE]
    sealed_lines = {*lines for _, lines in their_segments}
    our_segments = [
        (path, lines)
        for path, lines in ours.items()
        if path != EXPERIENCES_FILE and (path in theirs or sealed_lines.isdisjoint(lines))
    ]
    return their_segments + our_segments


class LogMerger:
    """Applies changes to the log of `our_tree`, which is committed on this machine. It writes no file."""

    def __init__(
        self, project: Project, context: MergeContext, our_tree: Tree, read_blob: Callable[[str], bytes]
    ) -> None:
        self._project = project
        self._context = context
        self._our_tree = our_tree
        self._read_blob = read_blob
        self.committed_files: LogFiles = {}  # only those that were loaded
        self._files: LogFiles = {}  # the same files after the changes so far, and the new segments
        self.load_files([EXPERIENCES_FILE])
        self._files.setdefault(EXPERIENCES_FILE, b"")

    def load_files(self, paths: Iterable[str]) -> LogFiles:
        """Include the committed files among `paths` in later merges, and return those that are newly included."""
        new_paths = self._our_tree.keys() & set(paths) - self.committed_files.keys()
        new_files = {path: self._read_blob(self._our_tree[path]) for path in new_paths}
        self.committed_files |= new_files
        self._files |= new_files
        return new_files

    def merge_edits(self, disk_files: LogFiles) -> None:
        """Apply the hand edits that produced `disk_files`. Their committed versions must be loaded."""
        if not disk_files.items() <= self._files.items():
            self._merge_files(None, self._files | disk_files)

    def merge_remote(self, base_tree: Tree, their_tree: Tree) -> None:
        """Merge the log of `their_tree`. All three trees must have log files only."""
        shared_paths = {path for path, _ in self._our_tree.items() & their_tree.items()} - {EXPERIENCES_FILE}
        self.load_files(self._our_tree.keys() - shared_paths)
        base, theirs = (
            {path: self._read_blob(blob_id) for path, blob_id in tree.items() if path not in shared_paths}
            for tree in (base_tree, their_tree)
        )
        theirs.setdefault(EXPERIENCES_FILE, self._files[EXPERIENCES_FILE])
        self._merge_files(base, theirs)

    def _merge_files(self, base: LogFiles | None, theirs: LogFiles) -> None:
        """Merge `theirs` into the loaded files. For a hand edit, `base` is None."""
        unloaded_paths = self._our_tree.keys() - self.committed_files.keys()
        has_segments = len(self._files | theirs) > 1
        added_entries = _find_added_entries(self._files, theirs) if has_segments or unloaded_paths else {}
        shared_files = self.load_files(segments.find_segments(self._project, added_entries, unloaded_paths))
        if not has_segments and not shared_files:
            head = self._files[EXPERIENCES_FILE]
            base_head = head if base is None else _join_files(_split_files(base))
            self._files[EXPERIENCES_FILE] = self._merge_content(base_head, head, theirs[EXPERIENCES_FILE])
            return
        our_lines = _split_files(self._files)
        their_lines = _split_files(theirs | shared_files)
        if base is None:
            templates = [item for item in (their_lines | our_lines).items() if item[0] != EXPERIENCES_FILE]
        else:
            templates = _list_remote_templates(our_lines, their_lines)
        if not self._is_append(theirs | shared_files):  # An appended line is a new entry, whatever it repeats.
            their_lines = _drop_copied_lines(our_lines, their_lines, added_entries)
        ours = _join_files(our_lines)
        base_data = ours if base is None else _join_files(_split_files(base | shared_files))
        merged_lines = json_lines.split_lines(self._merge_content(base_data, ours, _join_files(their_lines)))
        distributed_lines = _distribute_lines(merged_lines, templates)
        self._files = {path: _join_lines(lines) for path, lines in distributed_lines.items()}

    def _is_append(self, theirs: LogFiles) -> bool:
        head = self._files[EXPERIENCES_FILE]
        has_same_segments = theirs | {EXPERIENCES_FILE: head} == self._files
        return bool(head) and has_same_segments and theirs[EXPERIENCES_FILE].startswith(head)

    def _merge_content(self, base: bytes, ours: bytes, theirs: bytes) -> bytes:
        return file_merge.merge_file(self._context, FileVersions(EXPERIENCES_FILE, base, ours, theirs)) or b""

    def seal_head(self) -> None:
        """If the head is over `MAX_HEAD_BYTES`, move its older lines into new segments."""
        head = self._files[EXPERIENCES_FILE]
        if len(head) <= layout.MAX_HEAD_BYTES:
            return
        last_path = max(filter(layout.is_segment, self._our_tree | self._files), default=None)
        sealed_end = head.find(b"\n", len(head) - layout.MAX_HEAD_BYTES // _HEAD_SHRINK_FACTOR) + 1 or len(head)
        start = 0
        while start < sealed_end:
            end = head.rfind(b"\n", start, min(start + layout.MAX_HEAD_BYTES, sealed_end)) + 1
            end = end or head.find(b"\n", start) + 1 or sealed_end  # a single line that is longer than a segment
            last_path = layout.format_segment_path(last_path, compute_blob_id(head[start:end]))
            self._files[last_path] = head[start:end]
            start = end
        self._files[EXPERIENCES_FILE] = head[sealed_end:]

    def list_results(self) -> dict[str, bytes | None]:
        """Return the content of each loaded or new file, or None to delete it.

        Writing them in this order loses no line if it is interrupted: segments, the head, deletions.
        """
        results: dict[str, bytes | None] = {
            path: data for path, data in sorted(self._files.items()) if data and path != EXPERIENCES_FILE
        }
        results[EXPERIENCES_FILE] = self._files[EXPERIENCES_FILE]
        return results | dict.fromkeys((self.committed_files | self._files).keys() - results.keys())
