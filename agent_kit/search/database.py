"""The index file: its schema, opening it, and detecting which source files changed since it was written."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agent_kit import __version__
from agent_kit.memory.layout import (
    ENTRY_KINDS,
    REPLACEMENTS_FILE,
    SEGMENTS_PREFIX,
    TOMBSTONES_FILE,
    WORKING_MEMORY_FILE,
)
from agent_kit.project import Project
from agent_kit.project.paths import APPROVED_CACHE_FILE
from agent_kit.util import clock, files
from agent_kit.util.light_typing import NamedTuple

# Increment the number when the schema or the tokenizer changes. Date terms depend on the time zone.
INDEX_VERSION = f"{__version__} 6 {clock.get_zone_key()}"

# Sources are named by their path relative to memory/. A directory's name ends with a slash, and its fingerprint
# changes when a file in it is added, removed or replaced. A segment has its own row in `sources`, but its documents
# name experiences.jsonl, so that they stay valid when their lines are sealed.
TOMBSTONE_SOURCES = (REPLACEMENTS_FILE, TOMBSTONES_FILE)
FIXED_SOURCES = (*ENTRY_KINDS, SEGMENTS_PREFIX, WORKING_MEMORY_FILE, APPROVED_CACHE_FILE, *TOMBSTONE_SOURCES, "./")
MAX_WATCHED_SOURCES = 300  # the directories and text files that each query stats; the worker stats all of them

# SQLite validates only its own structure: corruption inside a row surfaces as a wrong value or a MemoryError.
INDEX_ERRORS = (sqlite3.Error, ValueError, TypeError, AttributeError, MemoryError)

# FTS5 can then erase the terms of one document without rewriting the whole table.
HAS_SECURE_DELETE = sqlite3.sqlite_version_info >= (3, 45)

SESSION_KIND = "conversation"
FILE_KIND = "file"

# A thread is a sequence of related documents, and `document_id = thread_id << THREAD_BITS | index`.
# A term's postings therefore also identify the threads that contain the term and the adjacent documents.
THREAD_BITS = 16

# The high bits of a document id are its partition, so a query can read the postings of one partition alone.
SESSION_PARTITION = 0
LOG_PARTITION = 1
FACT_PARTITION = 2
PARTITIONS = (SESSION_PARTITION, LOG_PARTITION, FACT_PARTITION)
_PARTITION_SHIFT = 52
_PARTITIONS_BY_KIND = {SESSION_KIND: SESSION_PARTITION, "knowledge": FACT_PARTITION, FILE_KIND: FACT_PARTITION}

SCHEMA = f"""
CREATE TABLE totals (version, document_count, terms_length, last_log_block_id);
INSERT INTO totals VALUES ('{INDEX_VERSION}', 0, 0, 0);
CREATE TABLE sources (name PRIMARY KEY, fingerprint, blocks, watch_priority) WITHOUT ROWID;
CREATE INDEX watched_sources ON sources (watch_priority) WHERE watch_priority IS NOT NULL;
CREATE TABLE documents (
    document_id INTEGER PRIMARY KEY, block_id,
    id, kind, timestamp, time, author, session, source, title, text, metadata, turn, prior,
    terms
);
CREATE INDEX documents_by_block ON documents (source, block_id);
CREATE INDEX experiences_by_id ON documents (id, block_id) WHERE kind = 'experience';
CREATE INDEX facts_by_id ON documents (id) WHERE kind = 'knowledge';
CREATE TABLE tombstones (key PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE term_counts (term PRIMARY KEY, document_count) WITHOUT ROWID;
CREATE VIRTUAL TABLE postings USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '@+#'"
);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (postings, row);
INSERT INTO postings (postings, rank) VALUES ('hashsize', 32000000);
{"INSERT INTO postings (postings, rank) VALUES ('secure-delete', 1);" if HAS_SECURE_DELETE else ""}
"""
_SELECT_WATCHED_SOURCES = f"""
    SELECT name FROM sources WHERE watch_priority IS NOT NULL ORDER BY watch_priority DESC LIMIT {MAX_WATCHED_SOURCES}
"""


class Document(NamedTuple):
    """The unit of indexing: an entry, a chunk of a long one, or a passage. Field order breaks ranking ties."""

    id: str  # of the entry or session
    kind: str
    timestamp: float  # Unix time; 0 if undated
    time: str  # as stored
    author: str
    session: str
    source: str  # path relative to memory/
    title: str
    text: str
    metadata: str  # the text of the entry's other fields; for a passage, the paths that its turn changed
    turn: int  # the number of a session's message, from 1; otherwise 0
    prior: float  # multiplies the score; at most 1

    @property
    def is_passage(self) -> bool:
        return self.kind in (SESSION_KIND, FILE_KIND)

    @property
    def partition(self) -> int:
        return _PARTITIONS_BY_KIND.get(self.kind, LOG_PARTITION)


DOCUMENT_COLUMNS = ", ".join(Document._fields)


def get_partition_bounds(partition: int | None) -> tuple[int, int]:
    """Return the first and the last document id of `partition`; for None, of all partitions."""
    if partition is None:
        return 0, (len(PARTITIONS) << _PARTITION_SHIFT) - 1
    return partition << _PARTITION_SHIFT, ((partition + 1) << _PARTITION_SHIFT) - 1


def delete_index(project: Project) -> None:
    for suffix in ("", "-journal"):
        with suppress(FileNotFoundError):
            os.unlink(f"{project.search_index_path}{suffix}")


def open_connection(project: Project, timeout: float = 0) -> sqlite3.Connection:
    """Open the existing index. It uses a rollback journal, because a read-only sandbox cannot open a WAL file."""
    # Path.as_uri imports urllib.request, which takes longer than a query. SQLite decodes every %HH escape.
    encoded_path = "".join(f"%{byte:02X}" for byte in os.fsencode(project.search_index_path))
    return sqlite3.connect(f"file:{encoded_path}?mode=rw", timeout=timeout, isolation_level=None, uri=True)


def require_current_version(connection: sqlite3.Connection) -> None:
    if connection.execute("SELECT version FROM totals").fetchall() != [(INDEX_VERSION,)]:
        raise sqlite3.DatabaseError(f"the index version is not {INDEX_VERSION!r}")


@contextmanager
def open_snapshot(project: Project) -> Iterator[sqlite3.Connection]:
    """Open a read transaction. Raise one of INDEX_ERRORS immediately if the index is missing, corrupt or locked."""
    with closing(open_connection(project)) as connection:
        connection.execute("BEGIN")
        require_current_version(connection)
        yield connection


def find_changed_sources(
    connection: sqlite3.Connection, project: Project, sources: tuple[str, ...] | None = None
) -> list[str]:
    """Return the `sources` whose stat fingerprint differs from the indexed one; by default, of the watched ones."""
    if sources is None:
        sources = (*FIXED_SOURCES, *(name for (name,) in connection.execute(_SELECT_WATCHED_SOURCES)))
    statement = f"SELECT name, fingerprint FROM sources WHERE name IN ({format_placeholders(len(sources))})"
    indexed = dict(connection.execute(statement, sources))
    return [
        source
        for source in sources
        if indexed.get(source) != files.get_stat_fingerprint(project.memory_directory / source)
    ]


def get_file_size(path: Path) -> int:
    """Return the size in bytes of a file or directory inode, or 0 if it is inaccessible."""
    with suppress(OSError):
        return os.path.getsize(path)
    return 0


def get_total_size(project: Project, sources: Iterable[str]) -> int:
    """Return the combined size of `sources` in bytes, as an estimate of the cost of indexing them."""
    return sum(get_file_size(project.memory_directory / source) for source in sources)


def format_placeholders(count: int) -> str:
    return ",".join("?" * count)
