"""Correcting, pinning and forgetting, over HTTP."""

import json

import pytest
from web_forms import follow_link, read_hidden_fields

from agent_kit.memory import pins, reader
from agent_kit.services.deletion import plan_deletion
from agent_kit.services.memory_commands import remember_entry, wrap_session

pytestmark = pytest.mark.slow

OLD_TEXT = "The staging database listens on port 5433."
NEW_TEXT = "The staging database listens on port 6543."


@pytest.fixture
def fact_id(project):
    return remember_entry(project, OLD_TEXT, topic="infrastructure")


def list_current_facts(project):
    replacements = reader.read_replacements(project)
    return [fact.text for fact in reader.read_entries(project, "knowledge.json") if fact.id not in replacements]


def test_correction_is_stored_once_and_names_the_remaining_copies(project, client, fact_id):
    wrap_session(project, {"summary": f"Connected. {OLD_TEXT}"})
    form = read_hidden_fields(follow_link(client, client.get("show", id=fact_id), "Correct")) | {"text": NEW_TEXT}
    for submission in (form, form, form | {"form_id": "other-tab"}):
        response = client.post(submission, "correct")
        assert response.status == 200
        assert "The old value remains in 1 passage" in response.text
    assert len(reader.read_entries(project, "knowledge.json")) == 2
    assert list_current_facts(project) == [NEW_TEXT]
    assert "outdated, see k-" in follow_link(client, response, "Handoff").text


def test_stale_correction_shows_both_texts_and_can_be_saved_again(project, client, fact_id):
    form = read_hidden_fields(client.get("correct", id=fact_id)) | {"text": NEW_TEXT}
    remember_entry(project, "Staging was shut down.", replaces=fact_id)
    response = client.post(form, "correct")
    assert response.status == 409
    assert "Staging was shut down." in response.text
    assert f"{NEW_TEXT}</textarea>" in response.text
    assert list_current_facts(project) == ["Staging was shut down."]
    client.post(read_hidden_fields(response) | {"text": NEW_TEXT}, "correct")
    assert list_current_facts(project) == [NEW_TEXT]


def test_correction_of_a_forgotten_fact_keeps_the_typed_text(project, client, fact_id):
    form = read_hidden_fields(client.get("correct", id=fact_id)) | {"text": NEW_TEXT}
    plan_deletion(project, fact_id).apply()
    response = client.post(form, "correct")
    assert "was forgotten" in response.text
    assert f"{NEW_TEXT}</textarea>" in response.text
    assert list_current_facts(project) == []


@pytest.mark.parametrize(
    "knowledge", [{"team": ["Old"]}, {"team": {"lead": "Old"}}, {"team": [{"id": 1, "fact": "Old"}]}]
)
def test_manually_written_fact_is_corrected(machine, project, client, knowledge):
    machine.write_file("memory/knowledge.json", json.dumps(knowledge))
    machine.write_file("memory/goals.json", json.dumps({"short_term": [{"id": 1, "goal": "Has the same id"}]}))
    (fact,) = reader.read_entries(project, "knowledge.json")
    form = read_hidden_fields(client.get("correct", id=f"knowledge:{fact.id}"))
    assert "Corrected as" in client.post(form | {"text": "New"}, "correct").text
    assert list_current_facts(project) == ["New"]
    assert "Has the same id" in client.get("goals").text


def test_fact_of_the_user_scope_is_listed_and_corrected(machine, client):
    fact_id = machine.run_json("remember", OLD_TEXT, "--topic", "infrastructure", "--global")["id"]
    assert OLD_TEXT in client.get("notes", kind="knowledge").text
    client.post(read_hidden_fields(client.get("correct", id=fact_id)) | {"text": NEW_TEXT}, "correct")
    assert [fact["text"] for fact in machine.run_json("show", "knowledge", "--global")["entries"]] == [NEW_TEXT]


def test_fact_is_pinned_and_unpinned(project, client, fact_id):
    client.post(read_hidden_fields(client.get("show", id=fact_id)), "pin")
    assert [fact.id for fact in pins.list_pinned_facts(project)] == [fact_id]
    client.post(read_hidden_fields(client.get("notes", kind="knowledge")), "pin")
    assert pins.list_pinned_facts(project) == []


def test_pin_past_the_limit_is_explained(project, client):
    fact_id = remember_entry(project, "word " * 1000, topic="long")
    assert "limited to 4,500" in client.post(read_hidden_fields(client.get("show", id=fact_id)), "pin").text
    assert pins.list_pinned_facts(project) == []


def test_forgetting_names_the_remaining_copies_and_can_be_repeated(machine, project, client, fact_id):
    machine.write_file("memory/auto/database.md", OLD_TEXT)
    form = read_hidden_fields(follow_link(client, client.get("show", id=fact_id), "Forget…"))
    assert list_current_facts(project) == [OLD_TEXT]
    assert "auto/database.md" in client.post(form, "forget").text
    assert list_current_facts(project) == []
    assert client.post(form | {"form_id": "other-tab"}, "forget").status == 200
    assert client.get("show", id=fact_id).status == 410


def test_entry_that_changed_after_the_confirmation_is_not_forgotten(machine, project, client, fact_id):
    form = read_hidden_fields(client.get("forget", id=fact_id))
    path = project.memory_directory / "knowledge.json"
    path.write_text(path.read_text().replace("5433", "6543"))
    assert client.post(form, "forget").status == 409
    assert list_current_facts(project) == [NEW_TEXT]


def test_forgetting_a_correction_names_the_entry_that_it_restores(project, client, fact_id):
    correction_id = remember_entry(project, NEW_TEXT, replaces=fact_id)
    assert OLD_TEXT in client.get("forget", id=correction_id).text.partition("current again")[2]
