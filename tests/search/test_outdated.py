"""A corrected or forgotten value is marked wherever it is repeated, and its correction outranks it."""

import pytest

from agent_kit.memory.reader import MemoryEntry
from agent_kit.search import find_remaining_copies, outdated, search_memory, tokenizer, update_index
from agent_kit.services.related_entries import build_task_context

OLD_TEXT = "The staging database listens on port 5433"


def build_entry(entry_id, text):
    return MemoryEntry(entry_id, "knowledge", "2026-03-02T10:00:00Z", "person", "", "", text, text)


@pytest.mark.parametrize(
    ("old_text", "new_text", "text", "is_repeated"),
    [
        (OLD_TEXT, "port 6543", "Connect to port 5433.", True),
        (OLD_TEXT, "port 6543", "It is the staging one. Use localhost:5433", True),
        (OLD_TEXT, "port 6543", "The staging database listens on a socket.", False),
        (OLD_TEXT, "port 6543", "We imported 5433 rows.", False),
        (OLD_TEXT, "port 6543", "The port moved from 5433 to 6543.", False),
        ("port 5433", "port 6543, not 5433", "Use port 5433.", True),
        ("Deploy to Heroku from main on Fridays", "Deploy to Fly from main on Fridays", "We deploy to Heroku.", True),
        ("Use npm for installs", "Use pnpm for installs", "Always use npm", True),
        ("Use npm for installs", "Use pnpm for installs", "Use pnpm for installs", False),
        ("Use 2 workers", "Use 4 workers", "I will use 2 workers.", True),
        ("Use 2 workers", "Use 4 workers", "Use 2 spaces.", False),
        ("We use Node 18 and Postgres 15.4", "We use Node 22 and Postgres 15.4", "Running on Node 18.", True),
        ("We use Node 18 and Postgres 15.4", "We use Node 22 and Postgres 15.4", "Node logged 18 errors.", False),
        ("We use Node 18 and Postgres 15.4", "We use Node 22", "We moved from Node 18 to Node 22.", False),
        ("The billing service needs Python 3.11", "It needs Python 3.13", "I installed Python 3.11.", True),
        ("The upload timeout is 30 seconds", "It is 60 seconds", "After 30 seconds, the upload stops.", True),
        ("The upload timeout is 30 seconds", "It is 60 seconds", "The build takes 30 seconds.", False),
        ("請求の締め日は毎月20日", "請求の締め日は毎月25日", "締め日は20日。", True),
        ("請求の締め日は毎月20日", "請求の締め日は毎月25日", "3月20日は休みです。", False),
        ("Deploys go out on Friday", "We release each Tuesday", "As usual, deploys go out Friday.", True),
        ("ステージングのポートは5433", "ポートは6543", "ポート5433に接続しました。", True),
        ("会議は金曜日", "会議は火曜日", "次の会議も金曜日です", True),
        ("Use npm for installs", None, "We use npm for installs here.", True),
        ("Use npm for installs", None, "Use pnpm for installs", False),
        (OLD_TEXT, None, "port 5433 works", True),
    ],
)
def test_repetition_is_recognized(old_text, new_text, text, is_repeated):
    correction = build_entry("new", new_text) if new_text else None
    value = outdated.build_outdated_value(build_entry("old", old_text), correction)
    assert (outdated.find_outdated_value([value], text) is not None) == is_repeated
    if is_repeated:
        assert outdated.select_possible_values([value], " ".join(tokenizer.extract_terms(text))) == [value]


@pytest.fixture
def corrected_project(project):
    facts = [{"id": "old", "text": OLD_TEXT}, {"id": "new", "text": "It is 6543 now", "added": "2026-03-02T10:00:00Z"}]
    project.write_json("knowledge.json", {"notes": facts})
    project.write_json("replaced.jsonl", [{"old": "old", "new": "new"}])
    project.write_session("c", ("human", "The staging database is on port 5433."))
    handoff = "## Hand-off 2026-03-01T10:00:00Z · agent · h-1\n\nThe staging database uses port 5433.\n"
    (project.memory_directory / "working_memory.md").write_text(handoff)
    update_index(project)
    return project


@pytest.mark.parametrize("query", ["staging database port", "5433"])
def test_correction_outranks_the_marked_copies(corrected_project, query):
    correction, *copies = search_memory(corrected_project, query)
    assert (correction.id, correction.outdated) == ("new", None)
    assert {hit.id: hit.outdated for hit in copies} == {"c": "outdated, see new", "h-1": "outdated, see new"}


def test_correction_is_no_hit_for_another_subject_of_a_copy(corrected_project):
    corrected_project.write_session("d", ("human", "The walrus is fed. The staging database is on port 5433."))
    assert [(hit.id, hit.outdated) for hit in search_memory(corrected_project, "walrus")] == [
        ("d", "outdated, see new")
    ]


def test_hook_gives_the_correction_instead_of_a_copy(corrected_project):
    assert corrected_project.find_relevant_ids("Which port does the staging database use?") == ["new"]


def test_remaining_copies_are_listed(corrected_project):
    copies = find_remaining_copies(corrected_project, [build_entry("old", OLD_TEXT)])
    assert {(hit.id, hit.turn) for hit in copies} == {("c", 1), ("h-1", None)}


def test_value_that_is_corrected_back_is_current(project):
    project.write_experiences("staging port 5433", "staging port 6543", "staging port 5433")
    project.write_json("replaced.jsonl", [{"old": "e0", "new": "e1"}, {"old": "e1", "new": "e2"}])
    project.write_session("c", ("human", "staging port 5433"), ("human", "staging port 6543"))
    marks = {hit.turn: hit.outdated for hit in search_memory(project, "staging port")}
    assert marks == {None: None, 1: None, 2: "outdated, see e2"}


def test_edit_of_a_correction_applies_after_the_next_deletion(project):
    project.write_experiences("staging host falcon17 port 5433", "staging host heron22 port 5433")
    project.write_json("replaced.jsonl", [{"old": "e0", "new": "e1"}])
    project.write_session("c", ("human", "staging host falcon17"), ("human", "staging port 5433"))
    search_memory(project, "staging")
    project.write_experiences("staging host falcon17 port 5433", "staging host falcon17 port 6544")
    project.write_json("forgotten.jsonl", [{"id": "knowledge.json#unrelated"}])

    marks = {hit.turn: hit.outdated for hit in search_memory(project, "staging")}

    assert marks == {None: None, 1: None, 2: "outdated, see e1"}


@pytest.mark.parametrize("sources", [None, 1, [1], ["--help"], [f"{'0' * 40}:knowledge.json"]])
def test_tombstone_with_invalid_sources_marks_nothing(project, sources):
    project.write_json("forgotten.jsonl", [{"id": "knowledge.json#old", "sources": sources}])
    project.write_session("c", ("human", OLD_TEXT))
    assert [hit.outdated for hit in search_memory(project, "staging")] == [None]


def test_conflicting_corrections_are_marked(project):
    project.write_experiences("walrus port 5433", "walrus port 6543", "walrus port 7654")
    project.write_json("replaced.jsonl", [{"old": "e0", "new": "e1"}, {"old": "e0", "new": "e2"}])
    labels = {hit.id: hit.warning_label for hit in search_memory(project, "walrus")}
    assert labels == {"e1": "conflicts with e2", "e2": "conflicts with e1"}
    assert "[e1] (conflicts with e2)" in build_task_context(project, "walrus port", "en")
