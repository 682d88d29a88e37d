"""An in-memory listing of every entry's date, kind and title, loaded from the search index and cached across requests.

The index stores each file as blocks with checksums, so only the blocks that changed are reloaded.
"""

import json
import sqlite3
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from agent_kit.memory.layout import ENTRY_KINDS, EXPERIENCES_FILE, SEGMENTS_PREFIX, is_segment
from agent_kit.project import Project
from agent_kit.search import database, update_index
from agent_kit.search.database import Document
from agent_kit.util import files
from agent_kit.util.errors import KitError

_SOURCES = (*ENTRY_KINDS, SEGMENTS_PREFIX, *database.TOMBSTONE_SOURCES)
_SELECT_SOURCES = f"""
    SELECT name, fingerprint, blocks FROM sources
    WHERE name IN ({database.format_placeholders(len(_SOURCES))}) OR name GLOB '{SEGMENTS_PREFIX}*'
    ORDER BY name
"""
_SELECT_HEADERS = """
    SELECT DISTINCT
        timestamp,
        CASE WHEN timestamp THEN coalesce(date(timestamp, 'unixepoch', 'localtime'), '') ELSE '' END,
        kind, title, id, source, block_id
    FROM documents WHERE source = ? AND block_id = ? ORDER BY document_id
"""


class EntryHeader(NamedTuple):
    timestamp: float
    day: str  # local ISO date; empty if undated
    kind: str
    title: str
    id: str
    source: str
    block_id: int


class Catalog(NamedTuple):
    headers_by_kind: dict[str, list[EntryHeader]]  # newest first
    day_counts: Counter[str]
    title_counts_by_kind: dict[str, Counter[str]]


class _BlockKey(NamedTuple):
    source: str
    block_id: int
    size: int
    checksum: int


class _PartialCatalog:
    """The catalog of some blocks. It is rebuilt when they or the tombstones change."""

    def __init__(self) -> None:
        self._catalog: Catalog | None = None
        self._tombstones: set[str] = set()
        self._headers_by_block: dict[_BlockKey, list[EntryHeader]] = {}

    def get_catalog(self, connection: sqlite3.Connection, keys: list[_BlockKey], tombstones: set[str]) -> Catalog:
        if self._catalog is None or keys != list(self._headers_by_block) or tombstones != self._tombstones:
            self._headers_by_block = {
                key: self._headers_by_block.get(key) or _load_headers(connection, key) for key in keys
            }
            self._catalog = _build_catalog(self._headers_by_block, tombstones)
            self._tombstones = tombstones
        return self._catalog


class _CatalogCache:
    """The most recently built catalog. The caller must hold `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._catalog: Catalog | None = None
        self._source_rows: list[tuple[str, str, str]] = []
        self._sealed_part = _PartialCatalog()  # most entries, which a write does not change
        self._unsealed_part = _PartialCatalog()

    def get_catalog(self, connection: sqlite3.Connection) -> Catalog:
        source_rows = connection.execute(_SELECT_SOURCES, _SOURCES).fetchall()
        if self._catalog is None or source_rows != self._source_rows:
            tombstones = {key.decode() for (key,) in connection.execute("SELECT key FROM tombstones")}
            sealed_keys = []
            unsealed_keys = []
            for name, _, blocks in source_rows:
                if is_segment(name):
                    sealed_keys += [_BlockKey(EXPERIENCES_FILE, *block) for block in json.loads(blocks)]
                else:
                    unsealed_keys += [_BlockKey(name, *block) for block in json.loads(blocks)]
            self._catalog = _combine_catalogs(
                self._unsealed_part.get_catalog(connection, unsealed_keys, tombstones),
                self._sealed_part.get_catalog(connection, sealed_keys, tombstones),
            )
            self._source_rows = source_rows
        return self._catalog


_cache = _CatalogCache()


def load_catalog(project: Project) -> Catalog:
    with _cache.lock:
        return _read_index(project, _cache.get_catalog)


def load_documents(project: Project, headers: Sequence[EntryHeader]) -> list[Document]:
    """Return the redacted document for each of `headers`; for a long entry, its first chunk."""
    ids_by_block: dict[tuple[str, int], list[str]] = defaultdict(list)
    for header in headers:
        ids_by_block[header.source, header.block_id].append(header.id)

    def select_documents(connection: sqlite3.Connection) -> list[Document]:
        documents: dict[tuple[str, str], Document] = {}
        for (source, block_id), entry_ids in ids_by_block.items():
            statement = f"""
                SELECT {database.DOCUMENT_COLUMNS} FROM documents
                WHERE source = ? AND block_id = ? AND id IN ({database.format_placeholders(len(entry_ids))})
                ORDER BY document_id
            """
            for document in map(Document._make, connection.execute(statement, (source, block_id, *entry_ids))):
                documents.setdefault((document.source, document.id), document)
        keys = [(header.source, header.id) for header in headers]
        return [documents[key] for key in keys if key in documents]

    return _read_index(project, select_documents)


def _read_index[T](project: Project, read: Callable[[sqlite3.Connection], T]) -> T:
    """Call `read` with a snapshot of the index, updating the index first if it is stale."""
    with suppress(*database.INDEX_ERRORS), database.open_snapshot(project) as connection:
        if not database.find_changed_sources(connection, project, _SOURCES):
            return read(connection)
    update_index(project)
    try:
        with files.acquire_file_lock(project.search_lock_path), database.open_snapshot(project) as connection:
            return read(connection)
    except database.INDEX_ERRORS as error:
        raise KitError(f"Cannot read {project.search_index_path}: {error}. Delete it to rebuild it.") from None


def _load_headers(connection: sqlite3.Connection, key: _BlockKey) -> list[EntryHeader]:
    return list(map(EntryHeader._make, connection.execute(_SELECT_HEADERS, (key.source, key.block_id))))


def _build_catalog(headers_by_block: dict[_BlockKey, list[EntryHeader]], tombstones: set[str]) -> Catalog:
    headers_by_kind = {}
    for source, kind in ENTRY_KINDS.items():
        blocks = [headers for key, headers in headers_by_block.items() if key.source == source]
        deleted_ids = {tombstone.removeprefix(f"{source}#") for tombstone in tombstones}
        live_headers = (header for header in chain.from_iterable(blocks) if header.id not in deleted_ids)
        headers_by_kind[kind] = sorted(live_headers, key=attrgetter("timestamp"))[::-1]
    day_counts = Counter(map(attrgetter("day"), chain.from_iterable(headers_by_kind.values())))
    title_counts = {kind: Counter(map(attrgetter("title"), headers)) for kind, headers in headers_by_kind.items()}
    return Catalog(headers_by_kind, day_counts, title_counts)


def _merge_headers(newer: list[EntryHeader], older: list[EntryHeader]) -> list[EntryHeader]:
    """Merge two lists that are sorted newest first. Only the part of `older` that overlaps `newer` is sorted again."""
    overlap_count = bisect_left(older, -newer[-1].timestamp, key=lambda header: -header.timestamp) if newer else 0
    return sorted(newer + older[:overlap_count], key=attrgetter("timestamp"), reverse=True) + older[overlap_count:]


def _combine_catalogs(newer: Catalog, older: Catalog) -> Catalog:
    kinds = ENTRY_KINDS.values()
    return Catalog(
        {kind: _merge_headers(newer.headers_by_kind[kind], older.headers_by_kind[kind]) for kind in kinds},
        newer.day_counts + older.day_counts,
        {kind: newer.title_counts_by_kind[kind] + older.title_counts_by_kind[kind] for kind in kinds},
    )
