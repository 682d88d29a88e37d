"""Searching, and opening a hit, over HTTP."""

import json
import re

import pytest
from web_forms import follow_link

from agent_kit.hosts.turns import Turn
from agent_kit.learning.ingest.transcript_archive import append_turns
from agent_kit.services.memory_commands import remember_entry

pytestmark = pytest.mark.slow


def test_pages_hold_every_hit_once(machine, client):
    entries = [{"description": f"Invoice number n{index}"} for index in range(45)]
    machine.write_file("memory/experiences.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))
    responses = [client.get("search", q="invoices")]
    while 'rel="next"' in responses[-1].text:
        responses.append(follow_link(client, responses[-1], "Next →"))
    numbers = re.findall(r"<mark>Invoice</mark> number n(\d+)", "".join(response.text for response in responses))
    assert sorted(map(int, numbers)) == list(range(45))


def test_session_opens_at_the_turn_of_the_hit_with_highlights(project, client):
    turns = [Turn(f"{number:x}", "human" if number % 2 else "agent", f"Step {number}") for number in range(1, 301)]
    turns[221] = Turn("abc", "agent", "The **ledgers** are 税込み金額")
    append_turns(project, "session-1", "claude", iter(turns))
    response = follow_link(client, client.get("search", q="ledger 税込み"), "Session, turn 222")
    target_turn = response.text.partition('id="hit"')[2].partition("Step")[0]
    assert "<strong><mark>ledgers</mark></strong> are <mark>税込み</mark>金額" in target_turn


def test_long_file_opens_at_the_passage_of_the_hit(machine, client):
    machine.write_file("memory/daily/log.md", "A routine check passed.\n\n" * 3000 + "The `ledger` was **wrong**.")
    response = follow_link(client, client.get("search", q="ledger"), "daily/log.md")
    assert '<code><mark id="hit">ledger</mark></code> was <strong>wrong</strong>' in response.text


def test_copy_of_a_corrected_value_is_marked(machine, project, client):
    machine.write_file("memory/notes.md", "The database listens on port 5433.")
    old_id = remember_entry(project, "The database listens on port 5433.", topic="infrastructure")
    new_id = remember_entry(project, "The database listens on port 6543.", replaces=old_id)
    response = client.get("search", q="database port")
    assert f"outdated, see {new_id}" in response.text.partition(">notes.md</a>")[2]
    assert f"outdated, see {new_id}" in follow_link(client, response, "notes.md").text
