"""Copies of the user's files from before redaction rewrote them.

They are in memory/.local, which is never committed and which `forget` can write from inside the agent's sandbox.
"""

import re
from collections.abc import Collection
from contextlib import suppress

from agent_kit.memory import entry_ids, json_entries, json_files, layout, reader, working_memory
from agent_kit.memory.json_entries import JsonEntry
from agent_kit.project import Project
from agent_kit.sync import quarantine
from agent_kit.sync.merge_context import MergeContext
from agent_kit.util import files, hashing
from agent_kit.util.redact import format_redactions, list_redactions, redact, redact_json
from agent_kit.util.redact.spans import MARK

_DIRECTORY_DIGEST_LENGTH = 8
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'


def save_original(project: Project, context: MergeContext, path: str, data: bytes) -> None:
    """If `context` redacted `data`, the content of `path`, copy it and report that. Call this before the rewrite."""
    if path not in context.redacted_paths:
        return
    context.redacted_paths.remove(path)
    text = data.decode(errors="replace")
    copy_path = project.originals_directory / hashing.compute_digest(text, _DIRECTORY_DIGEST_LENGTH) / path
    files.write_atomic(copy_path, _remove_forgotten(path, data, context) if context.tombstones else data)
    redactions = list_redactions(text, path)
    context.redaction_reports[path] = (
        f"Redacted: {format_redactions(redactions) or path}. "
        f"The original is in {copy_path.relative_to(project.memory_directory.parent)}, on this machine only."
    )


def scrub_originals(project: Project, texts: Collection[str] = ()) -> None:
    """Remove the forgotten entries, and `texts`, from every copy. The caller holds the lock."""
    context = MergeContext(reader.read_tombstones(project))
    directory = project.originals_directory
    for copy_path in [path for path in directory.glob("*/**/*") if path.is_file()]:
        path = "/".join(copy_path.relative_to(directory).parts[1:])
        if context.is_path_forgotten(path):
            copy_path.unlink()
            continue
        data = copy_path.read_bytes()
        scrubbed_data = _remove_texts(_remove_forgotten(path, data, context), texts)
        if scrubbed_data != data:
            files.write_atomic(copy_path, scrubbed_data)


def _remove_forgotten(path: str, data: bytes, context: MergeContext) -> bytes:
    """Remove forgotten entries. An entry without a stored id is identified by its redacted content."""
    with suppress(json_files.CorruptFileError):
        if path == layout.WORKING_MEMORY_FILE:
            return _filter_working_memory(data, context)
        if not layout.is_entry_file(path):
            return data
        if not path.endswith(".jsonl"):
            return _filter_tree(path, data, context)
        data = b"".join(line for line in data.splitlines(keepends=True) if not _is_forgotten_line(path, line, context))
    # A corrupt file, and the invalid lines of a JSON Lines file, are edited as text.
    text = data.decode(errors="surrogateescape")
    file_name = path.rpartition("/")[2] + "."
    return quarantine.remove_entries(text, file_name, context.tombstones).encode(errors="surrogateescape")


def _is_forgotten_line(path: str, line: bytes, context: MergeContext) -> bool:
    try:
        value = json_files.parse_json(line, path)
    except json_files.CorruptFileError:
        return False
    if not entry_ids.get_stored_id(value):
        value = redact_json(value)
    (entry,) = entry_ids.assign_ids(path, [JsonEntry("", (), value)])
    return context.is_entry_forgotten(path, entry)


def _filter_tree(path: str, data: bytes, context: MergeContext) -> bytes:
    tree, is_bare_list = json_files.parse_tree(path, data)
    original_entries = list(json_entries.walk_tree(tree))
    redacted_entries = entry_ids.assign_ids(path, json_entries.walk_tree(redact_json(tree)))
    retained = [
        original
        for original, redacted in zip(original_entries, redacted_entries, strict=True)
        if not context.is_entry_forgotten(path, redacted)
    ]
    if len(retained) == len(original_entries):
        return data
    return json_files.serialize_tree(path, json_entries.build_tree(tree, retained), is_bare_list=is_bare_list)


def _filter_working_memory(data: bytes, context: MergeContext) -> bytes:
    def is_forgotten(entry: reader.MemoryEntry | None) -> bool:
        return entry is not None and context.is_entry_forgotten(layout.WORKING_MEMORY_FILE, entry)

    sections = working_memory.parse_sections(data)
    retained = working_memory.remove_entries(sections, is_forgotten)
    if lines := retained.get(working_memory.QUESTIONS_KEY):  # A question's id is a digest of its redacted line.
        retained[working_memory.QUESTIONS_KEY] = [
            line for line in lines if not is_forgotten(working_memory.parse_question(redact(line)))
        ]
    return data if retained == sections else working_memory.join_sections(retained.values()).encode()


def _remove_texts(data: bytes, texts: Collection[str]) -> bytes:
    """Remove `texts`. They are redacted, so each JSON string, and then each line, is also compared after redaction."""
    if not texts:
        return data

    def scrub_match(match: re.Match[str]) -> str:
        redacted_text = redact(match[0])
        scrubbed_text = quarantine.remove_texts(redacted_text, texts)
        return match[0] if scrubbed_text == redacted_text else scrubbed_text

    text = quarantine.remove_texts(data.decode(errors="surrogateescape"), texts)
    if any(MARK in forgotten_text for forgotten_text in texts):
        text = re.sub(_JSON_STRING, scrub_match, text)
        text = re.sub(".+", scrub_match, text)
    return text.encode(errors="surrogateescape")
