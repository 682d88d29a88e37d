"""Full-text search over memory, through a disposable SQLite FTS5 index that is kept in sync with the files."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import accumulate, chain

from agent_kit.memory.layout import ENTRY_KINDS, WORKING_MEMORY_FILE
from agent_kit.project import Project
from agent_kit.search import database, outdated
from agent_kit.search.hits import SearchHit as SearchHit
from agent_kit.search.hits import apply_corrections, build_hit, diversify_matches, extend_match
from agent_kit.search.passages import MAX_PASSAGE_LENGTH
from agent_kit.search.ranking import DocumentFilter, Match, Ranker
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.memory.reader import MemoryEntry
lazy from agent_kit.memory.text_files import list_searchable_paths
lazy from agent_kit.search.indexer import build_in_memory_index, index_changed_sources, write_index
lazy from agent_kit.search.query import Query, parse_query
lazy from agent_kit.search.relevance import iter_relevant_matches

SEARCHABLE_KINDS = (
    "experience",
    "diary",
    "knowledge",
    "goal",
    "conversation",
    "rule",
    "skill",
    "hand-off",
    "question",
    "file",
)

_MIN_RERANK_COUNT = 100
_MAX_RERANK_COUNT = 10**6
_MAX_COPY_CANDIDATES = 100
_MAX_CHANGED_BYTES_AFTER_WRITE = 50_000_000

# Limits of the prompt hook.
_MAX_RELEVANT_ENTRIES = 3
_TOTAL_RELEVANT_EXCERPT_LENGTH = 840
_MAX_CHANGED_BYTES_IN_HOOK = 100_000
_MAX_INDEX_BYTES_IN_HOOK = 5_000_000  # deleting one document rewrites the whole full-text table


def search_memory(
    project: Project,
    query: str,
    *,
    limit: int = 10,
    kinds: Sequence[str] = (),
    since: float | None = None,
    until: float | None = None,
    outdated_only: bool = False,
) -> list[SearchHit]:
    """Return up to `limit` hits, best first, updating the index if it is stale. `since` and `until` are inclusive.

    With `outdated_only`, return only those of them that repeat a corrected or forgotten value.
    """
    run_query = partial(
        _run_query,
        project,
        query=parse_query(query),
        document_filter=DocumentFilter(tuple(kinds), since, until),
        limit=limit,
        outdated_only=outdated_only,
    )

    if (hits := _query_current_index(project, run_query)) is not None:
        return hits
    try_update_index(project)  # which, unlike the update below, does not check every session
    if (hits := _query_current_index(project, run_query)) is not None:
        return hits

    with suppress(OSError), files.acquire_file_lock(project.search_lock_path):
        for _attempt in range(2):  # corruption may go undetected until the query reads the affected page
            try:
                write_index(project)
                with database.open_snapshot(project) as connection:
                    return run_query(connection).hits
            except database.INDEX_ERRORS:
                database.delete_index(project)

    with closing(build_in_memory_index(project)) as connection:
        return run_query(connection).hits


def _query_current_index(
    project: Project, run_query: Callable[[sqlite3.Connection], _QueryResult]
) -> list[SearchHit] | None:
    """Return the hits of `run_query`, or None if the index is stale, locked or corrupt."""
    with suppress(*database.INDEX_ERRORS), database.open_snapshot(project) as connection:
        if not database.find_changed_sources(connection, project):
            hits, sources = run_query(connection)
            # Editing a session file in place does not change its directory's fingerprint.
            if not database.find_changed_sources(connection, project, sources):
                return hits
    return None


def find_relevant_entries(project: Project, prompt: str, excluded_ids: set[str]) -> list[SearchHit]:
    """Return the few entries that are relevant to `prompt`, usually none. Sources with a stale index are skipped.

    A text that repeats a corrected or forgotten value is never returned; its correction is.
    """
    if database.get_file_size(project.search_index_path) <= _MAX_INDEX_BYTES_IN_HOOK:
        try_update_index(project, _MAX_CHANGED_BYTES_IN_HOOK)
    with suppress(*database.INDEX_ERRORS), database.open_snapshot(project) as connection:
        if not database.find_changed_sources(connection, project, database.TOMBSTONE_SOURCES):
            return _select_relevant_hits(project, connection, prompt, excluded_ids)
    if project.search_index_path.exists() or not _is_small_memory(project):
        return []
    # The worker may not have built the index yet, as at the first prompt after `init`.
    with closing(build_in_memory_index(project, copy_index_file=False)) as connection:
        return _select_relevant_hits(project, connection, prompt, excluded_ids)


def _is_small_memory(project: Project) -> bool:
    """Return whether a hook can index all of memory."""
    sources = chain(ENTRY_KINDS, [WORKING_MEMORY_FILE], list_searchable_paths(project, include_sessions=True))
    sizes = (database.get_file_size(project.memory_directory / source) for source in sources)
    return all(total <= _MAX_CHANGED_BYTES_IN_HOOK for total in accumulate(sizes))


def _select_relevant_hits(
    project: Project, connection: sqlite3.Connection, prompt: str, excluded_ids: set[str]
) -> list[SearchHit]:
    selected: dict[tuple[str, str], tuple[Match, Ranker]] = {}
    for ranker, matches in iter_relevant_matches(connection, prompt):
        extended_matches = [extend_match(connection, match) for match in matches]
        for match in apply_corrections(extended_matches, outdated.load_outdated_values(project), ranker):
            document = match.document
            is_excluded = match.outdated_label or document.id in excluded_ids
            if not is_excluded and not database.find_changed_sources(connection, project, (document.source,)):
                selected.setdefault((document.kind, document.id), (match, ranker))
        if len(selected) >= _MAX_RELEVANT_ENTRIES:
            break
    best_matches = list(selected.values())[:_MAX_RELEVANT_ENTRIES]
    hits = [
        build_hit(match, ranker, min(MAX_PASSAGE_LENGTH, _TOTAL_RELEVANT_EXCERPT_LENGTH // len(best_matches)))
        for match, ranker in best_matches
    ]
    return _mark_conflicts(project, hits)


def find_remaining_copies(project: Project, old_entries: Iterable[MemoryEntry]) -> list[SearchHit]:
    """Return the hits that repeat one of `old_entries`, which must already be corrected or forgotten."""
    all_values = outdated.load_outdated_values(project)
    copies = {}
    for entry in old_entries:
        values = [value for value in all_values if value.entry_id == entry.id]
        for hit in search_memory(project, entry.text, limit=_MAX_COPY_CANDIDATES, outdated_only=True) if values else ():
            if outdated.find_outdated_value(values, hit.text, entry_id=hit.id):
                copies[hit.id, hit.turn] = hit
    return list(copies.values())


def update_index(project: Project, *, scan_all: bool = True) -> None:
    """Build or update the index, blocking until its lock is free. For `scan_all`, see `index_changed_sources`."""
    try:
        outdated.load_outdated_values(project)  # refreshes their cache, so that hooks need not
        with files.acquire_file_lock(project.search_lock_path):
            write_index(project, scan_all=scan_all)
    except (OSError, sqlite3.Error) as error:
        raise KitError(
            f"Could not write {project.search_index_path}: {error}. Check its directory and the free disk space."
        ) from None


def try_update_index(project: Project, max_changed_bytes: int = _MAX_CHANGED_BYTES_AFTER_WRITE) -> None:
    """Update an existing index without blocking or raising.

    Changed files that total more than `max_changed_bytes` are left for the background worker.
    """
    with suppress(OSError, *database.INDEX_ERRORS):
        with database.open_snapshot(project) as connection:
            changed_sources = database.find_changed_sources(connection, project)
        if not changed_sources or database.get_total_size(project, changed_sources) > max_changed_bytes:
            return
        with (
            files.acquire_file_lock(project.search_lock_path, wait=False) as lock_fd,
            closing(database.open_connection(project)) as connection,
        ):
            if lock_fd is not None:
                index_changed_sources(connection, project, max_changed_bytes, scan_all=False)


class _QueryResult(NamedTuple):
    hits: list[SearchHit]
    sources: tuple[str, ...]  # the files that contain the hits


def _mark_conflicts(project: Project, hits: list[SearchHit]) -> list[SearchHit]:
    conflicts = outdated.load_conflicts(project) if hits else {}
    return [hit._replace(conflicts_with=conflicts.get(hit.id, ())) for hit in hits]


def _run_query(
    project: Project,
    connection: sqlite3.Connection,
    query: Query,
    document_filter: DocumentFilter,
    limit: int,
    outdated_only: bool,
) -> _QueryResult:
    outdated_values = outdated.load_outdated_values(project)
    batch_size = min(max(_MIN_RERANK_COUNT, limit), _MAX_RERANK_COUNT)
    ranker = Ranker(connection, query, document_filter, batch_size)
    candidate_count = limit * 2 if outdated_values else limit  # to take the rank of a demoted match
    candidates = [
        extend_match(connection, match) for match in diversify_matches(ranker.iter_matches(), candidate_count)
    ]
    matches = apply_corrections(candidates, outdated_values, ranker)[:limit]
    hits = _mark_conflicts(
        project, [build_hit(match, ranker) for match in matches if match.outdated_label or not outdated_only]
    )
    return _QueryResult(hits, tuple({match.document.source for match in matches}))
