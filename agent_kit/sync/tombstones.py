"""Applying tombstones, which are the only way to delete an entry, on this machine and on every one that syncs.

The caller holds the memory lock.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from agent_kit.memory import handoff_excerpts, json_lines, layout, reader, segments, working_memory, writer
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.project import Project
from agent_kit.sync import file_merge, originals, quarantine, working_tree
from agent_kit.sync.merge_context import FileVersions, MergeContext

_RUN_LOG_HEADER_BYTES = 4096


def _get_unaffected_lines(data: bytes, tombstones: set[str]) -> bytes | None:
    """Return the lines of `data` that contain no id from `tombstones`, or None if no line contains one."""
    encoded_ids = [*reader.list_json_spellings(tombstone.partition("#")[2]) for tombstone in tombstones]
    affected_lines = {*json_lines.find_lines_containing(data, encoded_id) for encoded_id in encoded_ids}
    if not affected_lines:
        return None
    return b"".join(line + b"\n" for line in data.splitlines() if line not in affected_lines)


def _has_forgotten_experience(context: MergeContext, data: bytes) -> bool:
    """Return whether a tombstone names a line of `data` by its content id, which the line does not contain."""
    entries = reader.parse_json_lines(layout.EXPERIENCES_FILE, json_lines.list_handwritten_lines(data))
    return any(context.is_entry_forgotten(layout.EXPERIENCES_FILE, entry) for entry in entries)


def _remove_from_file(project: Project, context: MergeContext, path: str, new_tombstones: set[str]) -> None:
    data = reader.read_memory_file(project, path)
    if data is None:
        return
    file_name = layout.EXPERIENCES_FILE if layout.is_segment(path) else path  # as tombstones name it
    if context.is_path_forgotten(path):
        new_data = None
    else:
        # A merge drops forgotten entries, and does not parse the lines that its base shares.
        base = _get_unaffected_lines(data, new_tombstones) if path.endswith(".jsonl") else None
        if base is None and layout.is_log_file(path) and not _has_forgotten_experience(context, data):
            return  # A merge without a base would scan every line for secrets.
        new_data = file_merge.merge_file(context, FileVersions(file_name, base=base, ours=base, theirs=data))
    originals.save_original(project, context, file_name, data)
    rewrite_file = partial(working_tree.replace_if_unchanged, project, path, new_data, data)
    if layout.is_segment(path):
        segments.keep_caches(project, path, rewrite_file)
    else:
        rewrite_file()


def apply_tombstones(project: Project, tombstones: set[str], paths: set[str], texts: Collection[str] = ()) -> None:
    """Record `tombstones`, and remove what they name from the files at `paths`. Call this inside a transaction.

    `texts` are also removed from quarantined files and originals, where an entry may have no id.
    """
    writer.add_tombstones(project, tombstones)
    context = MergeContext(reader.read_tombstones(project))
    if layout.EXPERIENCES_FILE in paths:
        paths = paths.union(segments.find_segments(project, {tombstone.partition("#")[2] for tombstone in tombstones}))
    for path in paths:
        _remove_from_file(project, context, path, tombstones)
    delete_forgotten_sessions(project)
    scrub_quarantine(project, texts)
    scrub_local_copies(project, texts)


def scrub_local_copies(project: Project, texts: Collection[str] = ()) -> None:
    """Remove the forgotten entries, and `texts`, from the originals and handoff excerpts, which are not synced."""
    originals.scrub_originals(project, texts)
    with suppress(CorruptFileError):
        handoffs = working_memory.list_handoffs(working_memory.load_sections(project))
        handoff_excerpts.prune_excerpts(project, {handoff.session for handoff in handoffs})


def scrub_quarantine(project: Project, texts: Collection[str] = ()) -> None:
    """Remove the forgotten entries, and `texts`, from the quarantined files."""
    tombstones = reader.read_tombstones(project)
    if not tombstones:
        return
    for file in (project.memory_directory / layout.QUARANTINE_PREFIX).glob("*"):
        path = layout.QUARANTINE_PREFIX + file.name
        if working_tree.is_regular_path(project, path):
            data = file.read_bytes()
            text = quarantine.remove_entries(data.decode(errors="surrogateescape"), file.name, tombstones)
            text = quarantine.remove_texts(text, texts)
            working_tree.replace_if_unchanged(project, path, text.encode(errors="surrogateescape"), data)


def delete_forgotten_sessions(project: Project) -> None:
    """Delete this machine's uncommitted archives, transcripts and run logs of the forgotten sessions."""
    log_markers = []
    for tombstone in reader.read_tombstones(project):
        if tombstone.startswith(layout.SESSION_TOMBSTONE_PREFIX) and "/" not in tombstone:
            session = tombstone.removeprefix(layout.SESSION_TOMBSTONE_PREFIX)
            project.get_session_path(session).unlink(missing_ok=True)
            project.get_transcript_path(session).unlink(missing_ok=True)
            log_markers.append(f" Session: {session}\n".encode(errors="replace"))
    if log_markers:
        _delete_run_logs(project, log_markers)


def _delete_run_logs(project: Project, markers: list[bytes]) -> None:
    """Delete the run logs that have one of `markers` in their first lines, where a log names its session."""
    for path in project.run_logs_directory.glob("*.log"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            header = file.read(_RUN_LOG_HEADER_BYTES)
            if any(marker in header for marker in markers):
                path.unlink()
