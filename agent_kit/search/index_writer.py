"""Inserting and deleting threads, keeping the index's tables consistent with each other."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from datetime import date
from itertools import groupby
from typing import NamedTuple

from agent_kit.memory.layout import ENTRY_KINDS
from agent_kit.search.database import (
    DOCUMENT_COLUMNS,
    HAS_SECURE_DELETE,
    PARTITIONS,
    THREAD_BITS,
    Document,
    format_placeholders,
    get_partition_bounds,
)
from agent_kit.search.date_terms import get_date_terms
from agent_kit.search.documents import Thread
from agent_kit.search.tokenizer import extract_terms
from agent_kit.search.word_lists import AUTHOR_ROLES

_MAX_CACHED_WORDS = 500_000
_MAX_CACHED_WORD_LENGTH = 39
_INSERT_BATCH_SIZE = 2000
_INSERT_DOCUMENT = f"""
    INSERT INTO documents (document_id, block_id, terms, {DOCUMENT_COLUMNS})
    VALUES (?, ?, ?, {format_placeholders(len(Document._fields))})
"""
_INSERT_POSTINGS = """
    INSERT INTO postings (rowid, terms) SELECT document_id, terms FROM documents WHERE document_id BETWEEN ? AND ?
"""
_UPSERT_TERM_COUNT = """
    INSERT INTO term_counts VALUES (?, ?) ON CONFLICT (term) DO UPDATE SET document_count = document_count + ?2
"""


class _WordTermsCache(dict[str, str]):
    """The space-terminated terms of each whitespace-delimited word. Most words recur, so they cost one lookup."""

    def __missing__(self, word: str) -> str:
        terms = " ".join([*extract_terms(word), ""])
        if len(self) < _MAX_CACHED_WORDS and len(word) <= _MAX_CACHED_WORD_LENGTH:
            self[word] = terms
        return terms


class _DateTermsCache(dict[date, str]):
    """The space-terminated terms of each date."""

    def __missing__(self, day: date) -> str:
        self[day] = " ".join([*get_date_terms(day), ""])
        return self[day]


class Block(NamedTuple):
    """A byte range of a source file that is reindexed as a unit. Stored as a JSON array in `sources.blocks`."""

    id: int
    size: int
    checksum: int


class _ThreadLocation(NamedTuple):
    thread_id: int
    block_id: int


class IndexWriter:
    """The changes of one transaction. The tables are inconsistent until `finish_transaction` is called."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._last_thread_ids = {partition: _find_last_thread_id(connection, partition) for partition in PARTITIONS}
        self._first_new_document_ids = {
            partition: (thread_id + 1) << THREAD_BITS for partition, thread_id in self._last_thread_ids.items()
        }
        # In an empty index, FTS5 can count all terms at once, which is faster.
        self._is_initial_build = not connection.execute("SELECT 1 FROM documents LIMIT 1").fetchone()
        self._word_terms = _WordTermsCache()
        self._date_terms = _DateTermsCache()
        self._pending_rows: list[tuple[object, ...]] = []
        self._term_count_deltas = Counter[str]()
        self._document_count_delta = 0
        self._terms_length_delta = 0
        self._has_deleted_text = False

    def replace_blocks(
        self, source: str, old_block_ids: Iterable[int], new_blocks: Iterable[tuple[int, list[Thread]]]
    ) -> None:
        """Replace blocks of `source` with `new_blocks`, given as (block id, threads). Unchanged threads are kept."""
        old_threads = self._load_threads(source, old_block_ids)
        has_threads = False
        inserted_texts: set[tuple[str, ...]] = set()
        for block_id, threads in new_blocks:
            has_threads |= bool(threads)
            for thread in threads:
                if old_threads and old_threads.get(thread):  # hashing a thread is skipped in the initial build
                    self._move_thread(old_threads[thread].pop(), block_id)
                    continue
                self._insert_thread(block_id, thread)
                if old_threads:
                    inserted_texts.update(map(_get_indexed_text, thread))
        self._flush_pending_rows()
        stale_threads = sorted(
            (location.thread_id, thread) for thread, locations in old_threads.items() for location in locations
        )
        for thread_id, thread in stale_threads:
            self._delete_thread(thread_id, thread[0].partition)
            # Erasing costs as much as the whole index, so the routine edits of text files do not trigger it.
            is_routine_edit = source not in ENTRY_KINDS and has_threads
            if not is_routine_edit and not inserted_texts.issuperset(map(_get_indexed_text, thread)):
                self.erase_deleted_terms()

    def erase_deleted_terms(self) -> None:
        """Make `finish_transaction` remove the terms of deleted documents from the file, and not only from results."""
        self._has_deleted_text = not self._is_initial_build

    def finish_transaction(self) -> None:
        """Write the postings, the term counts and the totals. The caller commits."""
        connection = self.connection
        for partition, first_new_id in self._first_new_document_ids.items():
            _, last_id = get_partition_bounds(partition)
            connection.execute(_INSERT_POSTINGS, (first_new_id, last_id))
        if self._is_initial_build:
            connection.execute("INSERT INTO term_counts SELECT term, doc FROM vocabulary")
        else:
            deltas = sorted(self._term_count_deltas.items())
            connection.executemany(_UPSERT_TERM_COUNT, deltas)
            connection.executemany(
                "DELETE FROM term_counts WHERE term = ? AND document_count = 0",
                ((term,) for term, delta in deltas if delta <= 0),
            )
        connection.execute(
            "UPDATE totals SET document_count = document_count + ?, terms_length = terms_length + ?",
            (self._document_count_delta, self._terms_length_delta),
        )
        if self._has_deleted_text and not HAS_SECURE_DELETE:  # merging the segments of FTS5 erases deleted terms
            connection.execute("INSERT INTO postings (postings) VALUES ('optimize')")

    def _load_threads(self, source: str, block_ids: Iterable[int]) -> dict[Thread, list[_ThreadLocation]]:
        statement = f"""
            SELECT document_id, {DOCUMENT_COLUMNS} FROM documents WHERE source = ? AND block_id = ? ORDER BY document_id
        """
        locations: dict[Thread, list[_ThreadLocation]] = {}
        for block_id in block_ids:
            block_rows = self.connection.execute(statement, (source, block_id))
            for thread_id, rows in groupby(block_rows, lambda row: row[0] >> THREAD_BITS):
                thread = tuple(Document(*row[1:]) for row in rows)
                locations.setdefault(thread, []).append(_ThreadLocation(thread_id, block_id))
        return locations

    def _move_thread(self, location: _ThreadLocation, block_id: int) -> None:
        if location.block_id != block_id:
            statement = "UPDATE documents SET block_id = ? WHERE document_id BETWEEN ? AND ?"
            self.connection.execute(statement, (block_id, *_get_document_id_range(location.thread_id)))

    def _insert_thread(self, block_id: int, thread: Thread) -> None:
        partition = thread[0].partition
        self._last_thread_ids[partition] += 1
        for document_id, document in enumerate(thread, self._last_thread_ids[partition] << THREAD_BITS):
            author = "" if document.author in AUTHOR_ROLES else document.author
            words = f"{author} {document.title} {document.text} {document.metadata}".split()
            text_terms = "".join(map(self._word_terms.__getitem__, words))
            date_terms = self._date_terms[date.fromtimestamp(document.timestamp)] if document.timestamp else ""
            terms = f" {text_terms}{date_terms}"
            if not self._is_initial_build:
                self._term_count_deltas.update(set(terms.split()))
            self._terms_length_delta += len(terms)
            self._pending_rows.append((document_id, block_id, terms, *document))
        self._document_count_delta += len(thread)
        if len(self._pending_rows) > _INSERT_BATCH_SIZE:
            self._flush_pending_rows()

    def _delete_thread(self, thread_id: int, partition: int) -> None:
        id_range = _get_document_id_range(thread_id)
        statement = "SELECT document_id, terms FROM documents WHERE document_id BETWEEN ? AND ?"
        for document_id, terms in self.connection.execute(statement, id_range).fetchall():
            if document_id < self._first_new_document_ids[partition]:  # newer documents have no postings yet
                self.connection.execute(
                    "INSERT INTO postings (postings, rowid, terms) VALUES ('delete', ?, ?)", (document_id, terms)
                )
            self._term_count_deltas.subtract(set(terms.split()))
            self._terms_length_delta -= len(terms)
            self._document_count_delta -= 1
        self.connection.execute("DELETE FROM documents WHERE document_id BETWEEN ? AND ?", id_range)

    def _flush_pending_rows(self) -> None:
        self.connection.executemany(_INSERT_DOCUMENT, self._pending_rows)
        self._pending_rows.clear()


def _find_last_thread_id(connection: sqlite3.Connection, partition: int) -> int:
    first_id, last_id = get_partition_bounds(partition)
    statement = "SELECT max(document_id) FROM documents WHERE document_id BETWEEN ? AND ?"
    max_document_id: int | None = connection.execute(statement, (first_id, last_id)).fetchone()[0]
    return (max_document_id or first_id) >> THREAD_BITS


def _get_document_id_range(thread_id: int) -> tuple[int, int]:
    """Return the first and the last document id that the thread can use."""
    return thread_id << THREAD_BITS, ((thread_id + 1) << THREAD_BITS) - 1


def _get_indexed_text(document: Document) -> tuple[str, ...]:
    return document.author, document.title, document.text, document.metadata
