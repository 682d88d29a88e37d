"""Parsing memory files into redacted documents, grouped into threads: one file, or the experiences of one session."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched, pairwise
from typing import Any
from zlib import crc32

from agent_kit.memory import reader, text_files, working_memory
from agent_kit.memory.json_files import CorruptFileError, parse_json
from agent_kit.memory.json_lines import split_lines
from agent_kit.memory.layout import ENTRY_KINDS, EXPERIENCES_FILE, SESSIONS_PREFIX, WORKING_MEMORY_FILE
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project.paths import APPROVED_CACHE_FILE
from agent_kit.search import session_messages
from agent_kit.search.database import FILE_KIND, SESSION_KIND, THREAD_BITS, Document
from agent_kit.search.passages import split_passages
from agent_kit.util import clock, files
from agent_kit.util.redact import may_need_redaction, redact, redact_json

type Thread = tuple[Document, ...]

BLOCK_SIZE = 64_000  # bytes of experiences.jsonl that are reindexed as a unit
_MAX_CHUNK_LENGTH = 10_000
_CHUNK_OVERLAP = 100
_MAX_LABEL_LENGTH = 300
_MAX_THREAD_LENGTH = 2**THREAD_BITS // 8  # leaves document ids for the chunks of the largest entry
_MEAN_EXPERIENCES_PER_THREAD = 1000
_UNINDEXED_FIELDS = {"id", "former_id", "author", "session", "source", "replaces", "_edits", "status"}
_AUTO_MEMORY_PREFIX = "auto/"
_HEADING_PATTERN = re.compile(r"^#{1,6} +(.+)", re.MULTILINE)
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")


def parse_threads(source: str, data: bytes, skipped_turn_count: int = 0) -> list[Thread]:
    """Parse `data`, read from the file `source`. Raise CorruptFileError if it is not valid.

    `skipped_turn_count` is the number of a session's messages that precede `data`.
    """
    if source in ENTRY_KINDS:
        return _group_entries(source, reader.parse_entries(source, data), needs_redaction=_needs_sanitizing(data))
    if source == APPROVED_CACHE_FILE:
        return _group_entries(source, _parse_approved_candidates(data), needs_redaction=_needs_sanitizing(data))
    if source == WORKING_MEMORY_FILE:
        return _parse_working_memory(data)
    if text_files.is_session_archive(source):
        return list(_parse_session(source, data, skipped_turn_count))
    if source.lower().endswith(".jsonl"):
        return [(document,) for document in _parse_json_lines_file(source, data)]
    passages = _parse_text(source, source, data.decode("utf-8-sig", errors="replace"))
    return list(batched(passages, _MAX_THREAD_LENGTH, strict=False))


def _group_entries(source: str, entries: Iterable[MemoryEntry], *, needs_redaction: bool) -> list[Thread]:
    threads: list[list[Document]] = []
    previous_entry = None
    for entry in entries:
        continues_thread = previous_entry is not None and _is_same_thread(previous_entry, entry)
        if not continues_thread or len(threads[-1]) > _MAX_THREAD_LENGTH:
            threads.append([])
        threads[-1] += _build_documents(source, _redact_entry(entry) if needs_redaction else entry)
        previous_entry = entry
    return list(map(tuple, threads))


def split_into_blocks(data: bytes, start: int, end: int) -> Iterator[bytes]:
    """Split `data[start:end]`, from experiences.jsonl, at the first thread boundary after each `BLOCK_SIZE` bytes."""
    while start < end:
        block_end = _find_thread_start(data, _find_line_end(data, start + BLOCK_SIZE, end), end)
        yield data[start:block_end]
        start = block_end


def _find_thread_start(data: bytes, start: int, end: int) -> int:
    for (_, previous_entry), (offset, entry) in pairwise(_parse_lines(data, start, end)):
        if not _is_same_thread(previous_entry, entry):
            return offset
    return end


def _find_line_end(data: bytes, start: int, end: int) -> int:
    """Return the offset after the first newline in `data[start:end]`, or `end` if there is none."""
    newline_index = data.find(b"\n", start, end)
    return newline_index + 1 if newline_index >= 0 else end


def _parse_lines(data: bytes, start: int, end: int) -> Iterator[tuple[int, MemoryEntry]]:
    """Yield each experience in `data[start:end]` with the offset of its line."""
    while start < end:
        line_end = _find_line_end(data, start, end)
        line = data[start:line_end].rstrip()
        if b"\r" not in line:
            for entry in reader.parse_entries(EXPERIENCES_FILE, line):
                yield start, entry
        start = line_end


def _is_same_thread(previous_entry: MemoryEntry, entry: MemoryEntry) -> bool:
    if entry.kind != "experience" or not entry.session or entry.session != previous_entry.session:
        return False
    return crc32(ascii(entry.id).encode()) % _MEAN_EXPERIENCES_PER_THREAD > 0  # content-defined, to keep threads short


def _parse_approved_candidates(data: bytes) -> Iterator[MemoryEntry]:
    for record in _parse_json_objects(APPROVED_CACHE_FILE, data):
        entry_id, kind, time, author, text = (
            reader.get_field(record, key) for key in ("id", "kind", "time", "author", "text")
        )
        yield MemoryEntry(entry_id, kind, time, author, session="", title="", text=text, value=text)


def _parse_working_memory(data: bytes) -> list[Thread]:
    """Return a thread for each handoff and question, and one for the remaining text."""
    sections = working_memory.parse_sections(data)
    threads = _group_entries(WORKING_MEMORY_FILE, working_memory.list_entries(sections), needs_redaction=True)
    other_text = working_memory.join_sections(working_memory.remove_entries(sections, lambda _entry: True).values())
    other_text = re.sub(r"(?s)<!--.{0,1000}?-->", "", other_text)
    passages = _parse_text(WORKING_MEMORY_FILE, text_files.WORKING_MEMORY_ID, other_text)
    return [*threads, *batched(passages, _MAX_THREAD_LENGTH, strict=False)]


def _parse_text(source: str, file_id: str, text: str) -> Iterator[Document]:
    """Yield the passages of a Markdown or text file, each titled with the last heading before it."""
    template = _build_file_document(source)._replace(id=file_id)
    heading = ""
    for passage in split_passages(redact(text.replace("\r\n", "\n"))):
        if _HEADING_PATTERN.sub("", passage).strip() or file_id == source:  # empty sections of working memory
            title = "" if passage.lstrip().startswith("#") else heading
            yield template._replace(title=title[:_MAX_LABEL_LENGTH], text=passage)
        heading = next(reversed(_HEADING_PATTERN.findall(passage)), heading)


def _parse_json_lines_file(source: str, data: bytes) -> Iterator[Document]:
    """Yield the documents of each line. A line that is not JSON is indexed as text."""
    template = _build_file_document(source)
    for line in split_lines(data):
        try:
            value = parse_json(line, source)
        except CorruptFileError:
            value = line.decode(errors="replace")
        time = reader.get_entry_time(value) or template.time
        author = reader.get_field(value, "author") or template.author
        entry = MemoryEntry(source, template.kind, time, author, "", "", reader.get_entry_text(value), value)
        yield from _build_documents(source, _redact_entry(entry))


def _build_file_document(source: str) -> Document:
    """Return the fields that the passages of the file `source` share. Its date is the one in its path, if any."""
    date_match = _DATE_PATTERN.search(source)
    time = date_match[0] if date_match else ""
    return Document(
        id=source,
        kind=FILE_KIND,
        timestamp=clock.parse_epoch_seconds(time),
        time=time,
        author="agent" if source.startswith(_AUTO_MEMORY_PREFIX) else "",
        session="",
        source=source,
        title="",
        text="",
        metadata=redact(source.rpartition(".")[0]),
        turn=0,
        prior=1,
    )


def _parse_session(source: str, data: bytes, skipped_turn_count: int) -> Iterator[Thread]:
    """Yield a thread for each exchange: the passages of a request and of everything up to the next request."""
    session_id = source.removeprefix(SESSIONS_PREFIX).removesuffix(".jsonl")
    needs_redaction = _needs_sanitizing(data)
    for exchange in session_messages.split_exchanges(_parse_json_objects(source, data), skipped_turn_count):
        passages = []
        for message in exchange:
            paths = " ".join(message.changed_paths)
            entry = MemoryEntry(
                session_id, SESSION_KIND, message.time, message.speaker, session_id, paths, message.text, message.text
            )
            if needs_redaction:
                entry = _redact_entry(entry)
            document = _build_document(source, entry)._replace(title="", turn=message.turn)
            for index, text in enumerate(split_passages(entry.text)):
                prior = session_messages.compute_prior(message, index)
                passages.append(document._replace(text=text, metadata="" if index else entry.title, prior=prior))
        yield from batched(passages, _MAX_THREAD_LENGTH, strict=False)


def _parse_json_objects(source: str, data: bytes) -> Iterator[dict[str, Any]]:
    """Yield each line that is a JSON object, skipping the others."""
    for line in split_lines(data):
        with suppress(CorruptFileError):
            value = parse_json(line, source)
            if isinstance(value, dict):
                yield value


def _needs_sanitizing(json_data: bytes) -> bool:
    """Return whether `json_data` may contain a secret, or a lone surrogate, which SQLite rejects."""
    return may_need_redaction(json_data) or b"\\ud" in json_data or b"\\uD" in json_data


def _redact_entry(entry: MemoryEntry) -> MemoryEntry:
    labels = (entry.id, entry.kind, entry.time, entry.author, entry.session, entry.title)
    keyed_value = {entry.title.rpartition(" / ")[2]: entry.value}  # the key may be the only sign of a secret
    if not _needs_sanitizing(files.encode_json([*labels, keyed_value], None)):
        return entry
    redacted_json = json.dumps(redact_json(keyed_value), ensure_ascii=False).encode(errors="replace")
    (value,) = json.loads(redacted_json).values()
    redacted_labels = (redact(label).encode(errors="replace").decode() for label in labels)
    return MemoryEntry._make((*redacted_labels, redact(reader.get_entry_text(value)), value))


def _build_document(source: str, entry: MemoryEntry) -> Document:
    return Document(
        entry.id,
        entry.kind,
        clock.parse_epoch_seconds(entry.time),
        entry.time[:_MAX_LABEL_LENGTH],
        entry.author[:_MAX_LABEL_LENGTH],
        entry.session,
        source,
        entry.title[:_MAX_LABEL_LENGTH],
        entry.text,
        _extract_metadata_text(entry),
        turn=0,
        prior=1,
    )


def _build_documents(source: str, entry: MemoryEntry) -> list[Document]:
    """Return one document for `entry`, or one for each chunk if it is longer than `_MAX_CHUNK_LENGTH`."""
    document = _build_document(source, entry)
    if len(document.text) + len(document.metadata) <= _MAX_CHUNK_LENGTH:
        return [document]
    text_chunks = [document._replace(text=chunk, metadata="") for chunk in _split_chunks(document.text)]
    metadata_chunks = [text_chunks[0]._replace(metadata=chunk) for chunk in _split_chunks(document.metadata) if chunk]
    return text_chunks + metadata_chunks


def _split_chunks(text: str) -> Iterator[str]:
    return split_passages(text, _MAX_CHUNK_LENGTH, _CHUNK_OVERLAP)


def _extract_metadata_text(entry: MemoryEntry) -> str:
    """Return the text of the fields that are not already indexed as the entry's text, title or time."""
    if not isinstance(entry.value, dict):
        return ""
    indexed_values = (entry.text, entry.title, entry.time, entry.time[: len("YYYY-MM-DD")])
    other_values = [
        value
        for key, value in entry.value.items()
        if value and key not in _UNINDEXED_FIELDS and value not in indexed_values
    ]
    if not other_values:
        return ""
    return "; ".join(text for text in _iter_leaf_strings(other_values) if text not in entry.text)


def _iter_leaf_strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_leaf_strings(child)
    elif value and value is not True:
        yield str(value)
