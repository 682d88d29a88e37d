"""Pinned facts."""

import json
import os
from contextlib import suppress

import pytest
from memory_helpers import read_memory_json, write_handoff

from agent_kit.memory import pins, reader
from agent_kit.project import alerts
from agent_kit.services import goal_commands, memory_commands
from agent_kit.services.briefing import MAX_BRIEFING_LENGTH, build_briefing, list_warnings
from agent_kit.setup.user_scope import ensure_user_scope
from agent_kit.util.errors import KitError

pytestmark = pytest.mark.slow


def list_pinned_texts(project):
    return [fact.text for fact in pins.list_pinned_facts(project)]


def fill_pins(memory, filler):
    """Pin long facts and then short ones until each is refused, and return the accepted texts."""
    texts = []
    for repeat_count in (60, 1):
        with suppress(KitError):
            for index in range(20):
                text = f"{index} {filler * repeat_count}end"
                memory_commands.remember_entry(memory, text, pin=True)
                texts.append(text)
    assert list_pinned_texts(memory) == texts
    assert 0 <= pins.get_pin_limit(memory) - pins.measure_pinned_facts(pins.list_pinned_facts(memory)) < 80
    return texts


@pytest.mark.parametrize(("language", "filler"), [("en", "word "), ("ja", "記憶🧠")])
def test_every_accepted_pin_is_whole_in_a_full_briefing(machine, project, language, filler):
    machine.write_config(language=language)
    long_text = filler * 2000
    machine.write_file("memory/knowledge.json", json.dumps({f"topic{n}": [long_text] for n in range(30)}))
    memory_commands.wrap_session(project, {"diary": long_text, "experiences": [long_text], "questions": [long_text]})
    write_handoff(project, f"Ranker {long_text}")
    goal_commands.add_goal(project, f"Audit {long_text}")
    for index in range(9):
        alerts.post_alert(project, f"alert-{index}", long_text)
    machine.write_file("memory/MEMORY.md", long_text)
    pinned_texts = [*fill_pins(project, filler), *fill_pins(ensure_user_scope(), f"{filler}!")]
    text = build_briefing(project, "codex").text
    assert len(text.encode()) <= MAX_BRIEFING_LENGTH
    assert [part for part in (*pinned_texts, "Ranker", "Audit", "--kind identity") if part not in text] == []


def test_pin_and_unpin_adopted_entries(machine, project):
    knowledge = {"pets": ["A zebra"], "partner": {"name": "Aki"}, "work": [{"Text": "Use tabs", "Pinned": "Yes"}]}
    machine.write_file("memory/knowledge.json", json.dumps(knowledge))
    memory_commands.remember_entry(project, "Deploy on Mondays")
    entries = [*reader.read_entries(project, "knowledge.json"), *reader.read_entries(project, "experiences.jsonl")]
    fact_ids = [machine.run_json("pin", entry.id)["id"] for entry in entries]
    assert set(list_pinned_texts(project)) == {"A zebra", "name: Aki", "Use tabs", "Deploy on Mondays"}
    assert build_briefing(project).text.count("zebra") == 1
    for fact_id in fact_ids:
        machine.run_cli("unpin", fact_id)
    assert list_pinned_texts(project) == []
    assert [fact["text"] for fact in read_memory_json(machine, "knowledge.json")["pets"]] == ["A zebra"]
    assert list_warnings(project) == []


def test_correction_inherits_the_pin_and_the_capacity_of_the_old_fact(project):
    old_id = memory_commands.remember_entry(project, "a" * 4000, pin=True)
    memory_commands.remember_entry(project, "b" * 4000, replaces=old_id)
    with pytest.raises(KitError, match="Nothing was changed"):
        memory_commands.remember_entry(project, "c" * 5000, replaces=old_id)
    assert list_pinned_texts(project) == ["b" * 4000]


def test_unattended_run_cannot_change_the_pinned_facts(machine, project):
    fact_id = memory_commands.remember_entry(project, "The parser is frozen", pin=True)
    os.environ["AGENT_KIT_RUN"] = "run-1"
    for arguments in (["unpin", fact_id], ["remember", "New", "--pin"], ["remember", "New", "--replaces", fact_id]):
        assert "Only the user" in machine.run_cli(*arguments, check=False).stderr
    memory_commands.wrap_session(project, {"knowledge": {"parser": [{"text": "New", "Pinned": True}]}})
    assert list_pinned_texts(project) == ["The parser is frozen"]


def test_pins_past_the_limit_after_a_manual_edit_are_shortened_and_reported(machine, project):
    facts = [{"text": f"Fact{index}. {'記憶' * 200}", "pinned": True} for index in range(20)]
    machine.write_file("memory/knowledge.json", json.dumps({"notes": facts}))
    write_handoff(project, "Finish the ranker")
    text = build_briefing(project, "codex").text
    assert len(text.encode()) <= MAX_BRIEFING_LENGTH
    assert all(f"Fact{index}." in text for index in range(20))
    assert all(expected in text for expected in ("agent-kit unpin ID", "Finish the ranker", "--kind identity"))


def test_overridden_template_shows_pinned_facts(machine, project):
    machine.write_file(".agent-kit/prompts/briefing.md", "Ours: $knowledge")
    memory_commands.remember_entry(project, "The parser is frozen", pin=True)
    assert "The parser is frozen" in build_briefing(project).text
