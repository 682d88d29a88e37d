"""The entries that the prompt hook adds to a prompt."""

import json
from pathlib import Path

import pytest

from agent_kit.project.paths import APPROVED_CACHE_FILE
from agent_kit.search import find_relevant_entries, try_update_index, update_index

CASES_PATH = Path(__file__).parents[2] / "benchmarks" / "prompts.jsonl"
LARGE_TEXT = "filler " * 20_000


@pytest.mark.parametrize("language", ["en", "ja"])
def test_related_prompts_match_and_unrelated_prompts_do_not(project, language):
    cases = [case for case in map(json.loads, CASES_PATH.read_bytes().splitlines()) if case["language"] == language]
    related_cases = [case for case in cases if case["note"]]
    project.write_experiences(*(case["note"] for case in related_cases))
    update_index(project)
    related_results = [
        f"e{index}" in project.find_relevant_ids(prompt)
        for index, case in enumerate(related_cases)
        for prompt in case["prompts"]
    ]
    unrelated_results = [not project.find_relevant_ids(case["prompts"][0]) for case in cases if not case["note"]]
    assert related_results
    assert unrelated_results
    assert sum(related_results) >= 0.75 * len(related_results)
    assert sum(unrelated_results) >= 0.9 * len(unrelated_results)


@pytest.fixture
def project_with_many_matches(project):
    project.write_experiences(*["The walrus has tusks. " + "More words follow here. " * 20] * 5)
    project.write_json(APPROVED_CACHE_FILE, [{"id": "r", "kind": "rule", "text": "walrus tusks"}])
    project.write_session("c", ("tool", "walrus tusks"))
    update_index(project)
    return project


def test_result_count_and_excerpt_length_are_limited(project_with_many_matches):
    hits = find_relevant_entries(project_with_many_matches, "walrus tusks", set())
    assert len(hits) == 3
    assert sum(len(hit.excerpt) for hit in hits) <= 840


def test_excluded_ids_rules_and_tool_output_are_not_returned(project_with_many_matches):
    assert project_with_many_matches.find_relevant_ids("walrus tusks", {"e0", "e1", "e3", "e4"}) == ["e2"]


def test_hook_indexes_a_small_change(project):
    project.write_experiences("walrus tusks")
    update_index(project)
    project.write_experiences("badger", "walrus tusks")
    assert project.find_relevant_ids("walrus tusks") == ["e1"]


def test_hook_skips_a_large_changed_file_until_it_is_reindexed(project):
    project.write_experiences("walrus tusks", LARGE_TEXT)
    project.write_json("diary.json", [{"id": "d", "content": "walrus tusks"}])
    update_index(project)
    project.write_experiences("badger", LARGE_TEXT, "walrus tusks")
    assert project.find_relevant_ids("walrus tusks") == ["d"]
    try_update_index(project)
    assert sorted(project.find_relevant_ids("walrus tusks")) == ["d", "e2"]


def test_facts_and_decisions_come_before_logs_and_sessions(project):
    records = [
        {"id": "log", "description": "walrus tusks"},
        {"id": "decision", "type": "decision", "description": "walrus tusks are measured in centimetres"},
    ]
    project.write_json("experiences.jsonl", records)
    project.write_session("c", ("human", "walrus tusks"))
    update_index(project)
    assert project.find_relevant_ids("walrus tusks") == ["decision", "log", "c"]


def test_fact_about_a_named_file_is_found_among_logs_that_name_it(project):
    project.write_experiences(*[f"Refactor src/parser.ts, step {index}" for index in range(600)])
    project.write_json("knowledge.json", {"code": [{"id": "k", "text": "src/parser.ts is frozen until the audit"}]})
    update_index(project)
    assert project.find_relevant_ids("Refactor src/parser.ts")[0] == "k"
    assert project.find_relevant_ids("src/parser.tsをリファクタして")[0] == "k"


@pytest.mark.parametrize(
    "template", ["look at walrus issue {}", "walrusのissue {}を見て", "see https://example.com/acme/walrus/issues/{}"]
)
def test_prompt_about_another_issue_is_not_returned(project, template):
    project.write_session("c", ("human", template.format(63)))
    update_index(project)
    assert project.find_relevant_ids(template.format(63)) == ["c"]
    assert project.find_relevant_ids(template.format(70)) == []


@pytest.mark.parametrize(("log_size", "expected_ids"), [(0, ["k"]), (200_000, [])])
def test_first_prompt_is_served_without_an_index_if_memory_is_small(project, log_size, expected_ids):
    project.write_experiences("x" * log_size)
    project.write_json("knowledge.json", {"code": [{"id": "k", "text": "src/parser.ts is frozen until the audit"}]})
    assert [hit.id for hit in find_relevant_entries(project, "Refactor src/parser.ts", set())] == expected_ids
    assert not project.search_index_path.exists()
