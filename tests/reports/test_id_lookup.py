"""Ids that are given by a prefix."""

import json

import pytest
from learning_helpers import create_candidate, initialize_project
from run_helpers import run_script

from agent_kit.reports.id_lookup import resolve_id
from agent_kit.services import memory_commands
from agent_kit.setup.user_scope import ensure_user_scope
from agent_kit.util.errors import KitError

FIRST_ID = "k-abcd11111111"
SECOND_ID = "k-abcd22222222"
SESSION_ID = "0123abcd-0000-4000-8000-000000000000"


@pytest.fixture(autouse=True)
def initialized_project(machine):
    initialize_project(machine)
    write_facts(machine, FIRST_ID, SECOND_ID, "k-0012")


def write_facts(machine, *fact_ids):
    facts = [{"id": fact_id, "text": f"Fact number {index}"} for index, fact_id in enumerate(fact_ids)]
    machine.write_file("memory/knowledge.json", json.dumps({"topic": facts}))


def get_whole_id(machine, reference):
    return resolve_id(reference, machine.project)[1]


def test_ambiguous_prefix_lists_the_matches(machine):
    with pytest.raises(KitError, match=f"{FIRST_ID}, {SECOND_ID}"):
        get_whole_id(machine, "k-abcd")


@pytest.mark.parametrize("reference", ["k-001", "k-a", "", "k-abcd3"])
def test_handwritten_short_or_unknown_prefix_is_not_expanded(machine, reference):
    assert get_whole_id(machine, reference) == reference


def test_exact_id_is_preferred_to_a_longer_one(machine):
    machine.write_file("memory/diary.json", json.dumps([{"id": "k-abcd1", "content": "Today"}]))

    assert get_whole_id(machine, "k-abcd1") == "k-abcd1"


def test_prefix_finds_a_session(machine):
    machine.write_file(f"memory/sessions/{SESSION_ID}.jsonl", "")

    assert get_whole_id(machine, "0123a") == SESSION_ID


@pytest.mark.slow
def test_prefix_finds_a_fact_in_the_user_scope(machine):
    fact_id = memory_commands.remember_entry(ensure_user_scope(), "I use fish", topic="shell")

    memory, whole_id = resolve_id(fact_id[:-1], machine.project)

    assert (memory.is_user_scope, whole_id) == (True, fact_id)


@pytest.mark.slow
def test_repeated_forget_does_not_reach_a_later_entry_with_the_same_prefix(machine):
    machine.run_cli("forget", "k-abcd1")
    write_facts(machine, SECOND_ID, "k-abcd13333333")

    assert "Several ids" in machine.run_cli("forget", "k-abcd1", check=False).stderr
    machine.run_cli("show", "k-abcd13333333")


@pytest.mark.slow
def test_forget_refuses_a_short_prefix(machine):
    write_facts(machine, FIRST_ID)

    assert f"matches {FIRST_ID}" in machine.run_cli("forget", "k-ab", "--yes", check=False).stderr
    assert machine.run_json("show", "k-ab")["id"] == FIRST_ID


@pytest.mark.slow
def test_commands_accept_a_prefix(machine):
    goal_id = machine.run_json("goal", "add", "Ship it")["id"]
    (question_id,) = machine.run_json("wrap", "--question", "Which port?")["questions"]
    candidate_id = create_candidate(machine)
    run = run_script(machine, "echo new > a.txt")

    assert machine.run_json("pin", "k-abcd1")["id"] == FIRST_ID
    assert FIRST_ID in machine.run_json("publish", "k-abcd1", "--out", "../site")["warnings"]
    correction_id = machine.run_json("remember", "Corrected", "--replaces", "k-abcd2")["id"]
    assert machine.run_json("show", SECOND_ID)["replaced_by"] == correction_id
    assert machine.run_json("goal", "done", goal_id[:5])["id"] == goal_id
    assert machine.run_json("answer", question_id[:5], "8080")["question"] == question_id
    assert machine.run_json("approve", candidate_id[:5])["id"] == candidate_id
    for command in (["show"], ["runs", "log"], ["runs", "apply"]):
        assert machine.run_json(*command, run.id[:12])["id"] == run.id


def test_prefix_of_a_sealed_id_is_expanded(machine):
    rows = [{"id": entry_id, "description": "Sealed"} for entry_id in ("e-abcd11111111", "h-abcd11111111")]
    machine.write_file("memory/experiences/000001-00000000.jsonl", "\n".join(map(json.dumps, rows)))

    assert get_whole_id(machine, "e-abcd") == "e-abcd11111111"
    assert get_whole_id(machine, "h-abcd") == "h-abcd11111111"
