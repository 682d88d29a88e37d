"""Link the candidates that contradict each other."""

from collections import defaultdict
from collections.abc import Iterator
from zlib import crc32

from agent_kit import __version__
from agent_kit.learning.candidates.models import Candidate, CandidatesById
from agent_kit.project import Project
from agent_kit.util import files

_MIN_CACHED_COUNT = 50  # Fewer candidates are parsed as fast as a cache is written.


def _hash_text(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def _hash_clauses(candidate: Candidate) -> list[int]:
    """Return a hash of the words of each clause. It is bitwise inverted if the clause is negated."""
    clauses = candidate.duplicate_key.clauses
    return [~_hash_text(words) if is_negated else _hash_text(words) for words, is_negated in clauses]


def _load_clause_hashes(project: Project, candidates: list[Candidate]) -> list[list[int]]:
    """Return `_hash_clauses` of each of `candidates`. Parsing dominates loading, so the results are cached by text."""
    if len(candidates) < _MIN_CACHED_COUNT:
        return list(map(_hash_clauses, candidates))
    cache = files.read_json_state(project.clause_cache_path, {})
    keys = [f"{__version__} {candidate.id} {_hash_text(candidate.text)}" for candidate in candidates]
    hashes = [cache[key] if key in cache else _hash_clauses(item) for key, item in zip(keys, candidates, strict=True)]
    if not cache.keys() >= set(keys):
        # A checkout's text may differ from the stored one, so other keys stay until they outnumber these.
        new_cache = (cache if len(cache) < 2 * len(keys) else {}) | dict(zip(keys, hashes, strict=True))
        files.write_json_cache(project.clause_cache_path, new_cache)
    return hashes


def _iter_negations(project: Project, candidates: list[Candidate]) -> Iterator[tuple[str, str]]:
    """Yield the ids of each two `candidates` of which one is a literal negation of the other."""
    candidates_by_hash = defaultdict[int, list[Candidate]](list)
    for candidate, clause_hashes in zip(candidates, _load_clause_hashes(project, candidates), strict=True):
        for clause_hash in clause_hashes:
            for other in candidates_by_hash.get(~clause_hash, ()):
                if candidate.duplicate_key.contradicts(other.duplicate_key):
                    yield candidate.id, other.id
            candidates_by_hash[clause_hash].append(candidate)


def _iter_declared_conflicts(candidates: list[Candidate]) -> Iterator[tuple[str, str]]:
    for candidate in candidates:
        other_ids = [*candidate.metadata.conflicts_with]
        other_ids += (*evidence.conflicts_with for evidence in candidate.evidence)
        yield from ((candidate.id, other_id) for other_id in other_ids)


def link_conflicts(project: Project, candidates: CandidatesById) -> None:
    """Add to `conflict_ids` the declared conflicts and the literal negations, which may come from another machine."""
    instructions = [candidate for candidate in candidates.values() if candidate.kind != "fact"]
    for candidate_id, other_id in (*_iter_negations(project, instructions), *_iter_declared_conflicts(instructions)):
        if other_id in candidates and other_id != candidate_id:
            candidates[candidate_id].conflict_ids.add(other_id)
            candidates[other_id].conflict_ids.add(candidate_id)
