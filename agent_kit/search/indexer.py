"""Updating the index from the source files that changed. Imported only when a source has changed."""

import json
import os
import sqlite3
import time
from contextlib import closing, suppress
from math import inf
from zlib import crc32

from agent_kit.memory import diary, reader, text_files
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.memory.layout import DIARY_FILE, SESSIONS_PREFIX, TOMBSTONES_FILE, is_log_file
from agent_kit.project import Project
from agent_kit.search import database, documents, log_indexer, session_messages
from agent_kit.search.index_writer import Block, IndexWriter
from agent_kit.util import files

_MTIME_RESOLUTION_SECONDS = 0.011
_LOCK_TIMEOUT_SECONDS = 30
_MAX_TAIL_BYTES = 8_000_000  # only the end of a longer session or text file is indexed: about two million tokens
_MISSING_FILE_FINGERPRINT = "-"


def write_index(project: Project, *, scan_all: bool = True) -> None:
    """Update the index file, or rebuild it if it is missing or corrupt. The caller must hold the index lock."""
    try:
        with closing(database.open_connection(project, _LOCK_TIMEOUT_SECONDS)) as connection:
            index_changed_sources(connection, project, scan_all=scan_all)
    except database.INDEX_ERRORS:
        database.delete_index(project)
        files.write_atomic(project.search_index_path, b"", durable=False)
        with closing(database.open_connection(project, _LOCK_TIMEOUT_SECONDS)) as connection:
            connection.executescript(f"PRAGMA page_size = 8192; BEGIN; {database.SCHEMA} COMMIT")
            index_changed_sources(connection, project)


def build_in_memory_index(project: Project, *, copy_index_file: bool = True) -> sqlite3.Connection:
    """Return an up-to-date index that is never saved, for use when memory/ is read-only."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    try:
        if copy_index_file:
            with closing(database.open_connection(project, _LOCK_TIMEOUT_SECONDS)) as file_connection:
                file_connection.backup(connection)
        else:
            connection.executescript(database.SCHEMA)
        index_changed_sources(connection, project)
    except database.INDEX_ERRORS:
        connection.close()
        if not copy_index_file:
            raise
        return build_in_memory_index(project, copy_index_file=False)
    return connection


def index_changed_sources(
    connection: sqlite3.Connection, project: Project, max_changed_bytes: int | None = None, *, scan_all: bool = True
) -> None:
    """Reindex the changed sources in one transaction.

    With `max_changed_bytes`, do nothing if the changed files are larger in total. Without `scan_all`, scan for other
    files only if a directory changed.
    """
    database.require_current_version(connection)
    fingerprints = _get_changed_fingerprints(connection, project, scan_all=scan_all)
    if not fingerprints:
        return
    if max_changed_bytes is not None and database.get_total_size(project, fingerprints) > max_changed_bytes:
        return
    time.sleep(_MTIME_RESOLUTION_SECONDS)  # any write after the reads below must produce a different fingerprint
    connection.executescript("PRAGMA secure_delete = ON; PRAGMA cache_size = -64000; PRAGMA temp_store = MEMORY; BEGIN")
    with connection:
        writer = IndexWriter(connection)
        old_log_blocks = {source: _load_blocks(connection, source) for source in filter(is_log_file, fingerprints)}
        for source, blocks in log_indexer.index_log_files(writer, project, old_log_blocks).items():
            _save_source(connection, project, source, fingerprints[source], blocks)
        for source, fingerprint in fingerprints.items():
            if source not in old_log_blocks:
                _update_source(writer, project, source, fingerprint)
        writer.finish_transaction()


def _get_changed_fingerprints(connection: sqlite3.Connection, project: Project, *, scan_all: bool) -> dict[str, str]:
    """Return the current stat fingerprint of each source that must be reindexed."""
    changed = {
        source: files.get_stat_fingerprint(project.memory_directory / source)
        for source in database.find_changed_sources(connection, project)
    }
    if scan_all or any(source.endswith("/") for source in changed):
        indexed = dict(connection.execute("SELECT name, fingerprint FROM sources"))
        # Most writes change the root directory, and must not pay for a stat call on every session.
        has_changed_sessions = any(source.startswith(SESSIONS_PREFIX) for source in changed)
        include_sessions = scan_all or has_changed_sessions or SESSIONS_PREFIX not in indexed
        if not include_sessions:
            indexed = {
                name: value
                for name, value in indexed.items()
                if name == SESSIONS_PREFIX or not name.startswith(SESSIONS_PREFIX)
            }
        # A directory is fingerprinted before it is listed, so a file that is added meanwhile is found next time.
        memory_path = str(project.memory_directory)  # joining a `Path` would take longer than the stat call
        current = {
            source: files.get_stat_fingerprint(f"{memory_path}/{source}")
            for source in text_files.list_searchable_paths(project, include_sessions=include_sessions)
        }
        for source in sorted((current.keys() | indexed.keys()).difference(database.FIXED_SOURCES)):
            fingerprint = current.get(source, _MISSING_FILE_FINGERPRINT)
            if fingerprint != indexed.get(source):
                changed[source] = fingerprint
    return changed


def _load_blocks(connection: sqlite3.Connection, source: str) -> list[Block]:
    row = connection.execute("SELECT blocks FROM sources WHERE name = ?", (source,)).fetchone()
    return list(map(Block._make, json.loads(row[0]))) if row else []


def _save_source(
    connection: sqlite3.Connection, project: Project, source: str, fingerprint: str, blocks: list[Block]
) -> None:
    is_fixed = source in database.FIXED_SOURCES
    if fingerprint == _MISSING_FILE_FINGERPRINT and not is_fixed and not blocks:
        connection.execute("DELETE FROM sources WHERE name = ?", (source,))
        return
    watch_priority = None if is_fixed else _get_watch_priority(project, source)
    statement = "REPLACE INTO sources VALUES (?, ?, ?, ?)"
    connection.execute(statement, (source, fingerprint, json.dumps(blocks), watch_priority))


def _update_source(writer: IndexWriter, project: Project, source: str, fingerprint: str) -> None:
    connection = writer.connection
    blocks = _load_blocks(connection, source)
    with suppress(CorruptFileError, OSError):  # a corrupt or unreadable file keeps its last indexed state
        if source in database.TOMBSTONE_SOURCES:
            _index_tombstones(connection, project)
        elif source.endswith("/"):
            pass
        elif source == DIARY_FILE:
            blocks = _index_diary(writer, project, blocks)
        elif source in database.FIXED_SOURCES:
            blocks = _index_whole_file(writer, source, reader.read_memory_file(project, source) or b"", blocks)
        elif fingerprint == _MISSING_FILE_FINGERPRINT:
            writer.replace_blocks(source, [block.id for block in blocks], [])
            blocks = []
        else:
            blocks = _index_tail(writer, project, source)
    if source == TOMBSTONES_FILE:
        writer.erase_deleted_terms()
    _save_source(connection, project, source, fingerprint, blocks)


def _get_watch_priority(project: Project, source: str) -> float | None:
    """Rank `source` for the stat calls of each query: directories, then the most recently modified text files."""
    if source.endswith("/"):
        return inf
    # An archive or a segment is replaced atomically, which changes its directory.
    if not text_files.is_session_archive(source) and not is_log_file(source):
        with suppress(OSError):
            return os.path.getmtime(project.memory_directory / source)
    return None


def _index_tail(writer: IndexWriter, project: Project, source: str) -> list[Block]:
    """Index the whole lines in the last `_MAX_TAIL_BYTES` of a session archive or a text file."""
    path = project.memory_directory / source
    skipped_turn_count = 0
    with path.open("rb") as file:
        tail_start = database.get_file_size(path) - _MAX_TAIL_BYTES
        while file.tell() < tail_start and (line := file.readline(_MAX_TAIL_BYTES)):
            skipped_turn_count += session_messages.is_message_line(line)
        data = file.read()
    block = Block(id=0, size=len(data), checksum=crc32(data))
    writer.replace_blocks(source, [block.id], [(block.id, documents.parse_threads(source, data, skipped_turn_count))])
    return [block]


def _index_tombstones(connection: sqlite3.Connection, project: Project) -> None:
    keys = {*reader.read_replacements(project), *reader.read_tombstones(project)}
    rows = ((key.encode(errors="replace"),) for key in keys)
    connection.execute("DELETE FROM tombstones")
    connection.executemany("INSERT OR IGNORE INTO tombstones VALUES (?)", rows)


def _index_diary(writer: IndexWriter, project: Project, old_blocks: list[Block]) -> list[Block]:
    """Reindex the changed blocks of the diary, which every `wrap` rewrites in order to append one entry."""
    diary_data = reader.read_memory_file(project, DIARY_FILE) or b""
    parts = [block.data for block in diary.split_blocks(project, diary_data)] or [diary_data]
    contents = {Block(index, len(data), crc32(data)): data for index, data in enumerate(parts)}
    stale_block_ids = [block.id for block in old_blocks if block not in contents]
    new_blocks = [
        (block.id, documents.parse_threads(DIARY_FILE, data))
        for block, data in contents.items()
        if block not in old_blocks
    ]
    writer.replace_blocks(DIARY_FILE, stale_block_ids, new_blocks)
    return list(contents)


def _index_whole_file(writer: IndexWriter, source: str, data: bytes, old_blocks: list[Block]) -> list[Block]:
    block = Block(id=0, size=len(data), checksum=crc32(data))
    threads = documents.parse_threads(source, data)
    writer.replace_blocks(source, [old_block.id for old_block in old_blocks], [(block.id, threads)])
    return [block]
