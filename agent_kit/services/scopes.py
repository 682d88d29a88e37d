"""Reading the project's memory and the user scope together."""

import os
from collections.abc import Sequence
lazy import heapq

from agent_kit.project import NotSetUpError, Project, find_project
from agent_kit.project.user_scope import find_user_scope
from agent_kit.util.errors import KitError
lazy from agent_kit.learning.candidates import store
lazy from agent_kit.learning.install.inbox_summary import load_inbox_summary
lazy from agent_kit.memory import reader
lazy from agent_kit.search import SearchHit, search_memory


def list_memories(project: Project | None = None) -> list[Project]:
    """Return `project` (default: the current one) and then the user scope. Raise KitError if neither exists."""
    user_scope = find_user_scope()
    try:
        project = project or find_project()
    except NotSetUpError:
        if user_scope is None:
            raise
        return [user_scope]
    return [project] if user_scope is None or project.is_user_scope else [project, user_scope]


def _has_record(memory: Project, reference: str) -> bool:
    """Return whether `reference` names an entry, a file or an approved candidate in `memory`."""
    if any(reader.find_entries(memory, reference)) or os.path.isfile(memory.memory_directory / reference):
        return True
    candidate = store.load_candidates(memory).get(reference)
    return candidate is not None and candidate.state == "adopted"


def select_memory(reference: str, project: Project | None = None, *, is_global: bool = False) -> Project:
    """Return the user scope if `is_global` or if only it has the record `reference`, and otherwise the project."""
    if is_global:
        if user_scope := find_user_scope():
            return user_scope
        raise KitError("The user scope is empty. `agent-kit remember --global TEXT` creates it.")
    first, *others = list_memories(project)
    for user_scope in others:
        if _has_record(user_scope, reference) and not _has_record(first, reference):
            return user_scope
    return first


def _get_merge_key(ranked_hit: tuple[int, SearchHit]) -> tuple[int, int]:
    """Order by the number of matched terms, and then by rank. The scores of two indexes are not comparable."""
    rank, hit = ranked_hit
    return -len({hit.excerpt[start:end].casefold() for start, end in hit.spans}), rank


def search_memories(
    memories: list[Project],
    query: str,
    *,
    limit: int,
    kinds: Sequence[str] = (),
    since: float | None = None,
    until: float | None = None,
) -> list[SearchHit]:
    """Call `search_memory` on each of `memories`, and merge the hits. Those of one memory keep their order."""
    hit_lists = []
    for memory in memories:
        load_inbox_summary(memory)  # refreshes the cache from which approved rules and skills are indexed
        hits = search_memory(memory, query, limit=limit, kinds=kinds, since=since, until=until)
        if memory.is_user_scope:
            hits = [hit._replace(scope="global") for hit in hits]
        hit_lists.append(hits)
    if len(hit_lists) == 1:
        return hit_lists[0]
    return [hit for _, hit in heapq.merge(*map(enumerate, hit_lists), key=_get_merge_key)][:limit]
