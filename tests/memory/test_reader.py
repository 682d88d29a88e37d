"""Reading entries, corrections and dates."""

import json

import pytest
from memory_helpers import (
    forget_id,
    recall_ids,
)

from agent_kit.memory import reader, writer
from agent_kit.reports import record_lookup
from agent_kit.reports.formatting import format_record
from agent_kit.services import briefing, memory_commands
from agent_kit.util import clock


@pytest.mark.usefixtures("project")
@pytest.mark.slow
def test_replaced_fact_is_not_recalled(machine):
    old_id = machine.run_json("remember", "The office is in Kobe", "--topic", "places")["id"]
    new_id = machine.run_json("remember", "The office is in Nara", "--replaces", old_id)["id"]
    assert [(hit["id"], hit["kind"]) for hit in machine.run_json("recall", "office")] == [(new_id, "knowledge")]
    assert machine.run_json("show", old_id)["replaced_by"] == new_id
    assert machine.run_cli("remember", "x", "--replaces", "k-none", check=False).returncode == 1


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_short_japanese_words_are_recalled(machine):
    entry_id = machine.run_json("remember", "元CSVの値は同期しない")["id"]
    for query in ("同期", "CSV", "値"):
        assert machine.run_cli("recall", query).stdout.startswith(entry_id)


@pytest.mark.usefixtures("project")
@pytest.mark.slow
def test_control_characters_in_entries_are_escaped(machine):
    entry_id = machine.run_json("remember", "bell\x07 \x1b]0;title\x07 \x9b2J [bold]x[/bold]")["id"]
    for command in (["show", entry_id], ["recall", "bell"], ["restore"], ["show", entry_id, "--json"]):
        stdout = machine.run_cli(*command).stdout
        assert "[bold]x" in stdout
        assert not set(stdout) & set("\x07\x1b\x9b")


@pytest.mark.parametrize(
    "spelling",
    ["2025/3/14", "2025年3月14日", "14.03.2025", "3/14/2025 9:05 pm", "March 14, 2025", "14 Mar 2025", "1741950000"],
)
def test_date_spellings_are_equivalent(spelling):
    assert clock.format_date(spelling) == "2025-03-14"


@pytest.mark.usefixtures("project")
def test_ambiguous_date_is_reported(machine):
    machine.write_file("memory/diary.json", '[{"date": "01/02/2025", "content": "When?"}]')
    assert "ambiguous date, '01/02/2025'" in machine.run_cli("restore").stdout


@pytest.mark.slow
@pytest.mark.parametrize("topic", [None, "office"])
def test_forgetting_a_correction_restores_the_latest_remaining_entry(project, topic):
    first = memory_commands.remember_entry(project, "Office in Kobe", topic=topic)
    second = memory_commands.remember_entry(project, "Office in Nara", replaces=first)
    third = memory_commands.remember_entry(project, "Office in Kyoto", replaces=second)
    forget_id(project, second)
    assert recall_ids(project, "office") == [third]
    assert record_lookup.find_record(project, first).replaced_by == third
    forget_id(project, third)
    assert recall_ids(project, "office") == [first]
    assert ("office (1)" if topic else "Kobe") in briefing.build_briefing(project).text


def test_show_prints_a_fact_that_has_the_keys_of_a_candidate(project):
    fact = {"text": "The appeal", "standing": "good", "evidence": "none"}
    (fact_id,) = memory_commands.wrap_session(project, {"knowledge": {"law": [fact]}})["knowledge"]
    assert "    The appeal" in format_record(record_lookup.find_record(project, fact_id))


def test_show_limit_counts_current_entries_only(project):
    rows = [{"id": f"e-{index}", "description": str(index)} for index in range(300)]
    links = [{"id": str(index), "old": f"e-{index}", "new": "e-299"} for index in range(5, 299)]
    for name, values in (("experiences.jsonl", rows), ("replaced.jsonl", links)):
        (project.memory_directory / name).write_text("".join(json.dumps(value) + "\n\n" for value in values))
    assert [row.text for row in record_lookup.find_record(project, "experiences", 3).entries] == ["299", "4", "3"]


def test_tombstone_in_another_file_does_not_cancel_a_correction(project):
    old_id = memory_commands.remember_entry(project, "Office in Kobe")
    new_id = memory_commands.remember_entry(project, "Office in Nara", replaces=old_id)
    writer.add_tombstones(project, [f"diary.json#{new_id}", f"goals.json#{old_id}"])
    assert reader.read_replacements(project) == {old_id: new_id}
