"""Linking contradictory candidates, with and without the cache of their clauses."""

import random
from itertools import product

from search_helpers import SearchProject

from agent_kit.learning.candidates.conflicts import link_conflicts
from agent_kit.learning.candidates.models import Candidate, CandidateMetadata

CANDIDATE_COUNT = 80
TEMPLATES = ["Always use {}.", "Never use {}.", "Run the tests, and do not use {}.", "{}を使う。", "{}は使わない。"]


def create_candidates(texts):
    metadata = [CandidateMetadata(id=f"r-{index:08x}", kind="rule") for index in range(len(texts))]
    return {item.id: Candidate(item, [], text) for item, text in zip(metadata, texts, strict=True)}


def list_linked_pairs(project, texts):
    candidates = create_candidates(texts)
    link_conflicts(project, candidates)
    return {(candidate.id, other_id) for candidate in candidates.values() for other_id in candidate.conflict_ids}


def list_contradictory_pairs(texts):
    pairs = product(create_candidates(texts).values(), repeat=2)
    return {(first.id, second.id) for first, second in pairs if first.duplicate_key.contradicts(second.duplicate_key)}


def test_cached_clauses_link_the_pairs_that_comparing_all_finds(tmp_path):
    project = SearchProject(tmp_path)
    generator = random.Random(0)

    def generate_text():
        return generator.choice(TEMPLATES).format(f"tool{generator.randrange(20)}")

    texts = [generate_text() for _ in range(CANDIDATE_COUNT)]
    for _ in range(6):
        expected_pairs = list_contradictory_pairs(texts)
        assert expected_pairs
        assert list_linked_pairs(project, texts) == expected_pairs
        assert list_linked_pairs(project, texts) == expected_pairs
        for index in generator.sample(range(CANDIDATE_COUNT), 30):
            texts[index] = generate_text()
    assert "tool" not in project.clause_cache_path.read_text()
