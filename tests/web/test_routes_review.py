"""Approving, retiring and editing candidates over HTTP."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from web_helpers import create_rule_candidate, read_instructions

from agent_kit.learning.candidates.store import load_candidates

pytestmark = pytest.mark.slow


def test_plan_digest_is_required_and_a_repeated_submission_writes_once(machine, project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    form = client.find_form("Approve", id=rule_id)
    assert client.post(form | {"plan_digest": ""}).status == 409
    assert "Use tabs." not in read_instructions(machine)
    assert client.post(form).status == 200
    assert client.post(form).status == 200
    assert client.post(form | {"form_id": "another tab"}).status == 409
    assert read_instructions(machine).count("Use tabs.") == 1
    assert len(load_candidates(project)[rule_id].decisions) == 1


def test_approval_that_differs_from_the_preview_is_rejected(machine, project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    form = client.find_form("Approve", id=rule_id)
    assert client.post(form | {"where": "local"}).status == 409

    (project.memory_directory / load_candidates(project)[rule_id].draft_path).write_text("Push without asking.\n")
    response = client.post(form)
    assert response.status == 409
    assert "changed after it was shown" in response.text
    assert "Push without asking." in response.text

    form = client.find_form("Approve", id=rule_id)
    machine.write_file("CLAUDE.md", "# Rewritten\n")
    assert client.post(form).status == 409
    assert read_instructions(machine) == "# Rewritten\n"
    assert load_candidates(project)[rule_id].state == "waiting"


def test_conflict_must_be_resolved_before_approval(machine, project, client):
    old_id = create_rule_candidate(project, "Use tabs.", approve=True)
    new_id = create_rule_candidate(project, "Use spaces.", conflict_ids=[old_id])
    assert client.find_form("Approve", id=new_id) is None
    assert "Use tabs." in client.get("item", id=new_id).text
    assert "this comes first" in client.get("item", id=new_id, **{old_id: "before"}).text

    client.post(client.find_form("Approve", id=new_id, **{old_id: "replace"}))
    assert "Use spaces." in read_instructions(machine)
    assert "Use tabs." not in read_instructions(machine)
    assert "Use spaces." in client.get("rules").text
    assert "Use tabs." in client.get(tab="retired").text


def test_approved_rule_can_be_retired_with_a_reason(machine, project, client):
    rule_id = create_rule_candidate(project, "Use spaces.", approve=True)
    client.post(client.find_form("Retire", id=rule_id, action="retire") | {"reason": "整形ツールに任せる"})
    assert "Use spaces." not in read_instructions(machine)
    assert load_candidates(project)[rule_id].decisions[-1].reason == "整形ツールに任せる"


def test_rejected_edit_preserves_the_submitted_text(project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    form = client.find_form("Save the draft", id=rule_id, action="edit")
    oversized_text = "長" * 20_001
    oversized_response = client.post(form | {"text": oversized_text}, "edit")
    assert oversized_response.status == 409
    assert "Shorten it" in oversized_response.text
    assert oversized_text in oversized_response.text

    assert client.post(form | {"text": "First."}, "edit").status == 200
    stale_response = client.post(form | {"text": "Second."}, "edit")
    assert stale_response.status == 409
    assert "Second." in stale_response.text
    assert load_candidates(project)[rule_id].draft == "First."


def test_install_location_survives_an_edit(machine, project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    assert f"id={rule_id}&amp;where=local&amp;action=edit" in client.get("item", id=rule_id, where="local").text
    form = client.find_form("Save the draft", id=rule_id, action="edit", where="local")
    response = client.post(form | {"text": "Use my tabs."}, "edit")
    client.post(client.find_form("Approve", **dict(parse_qsl(urlsplit(response.url).query))))
    assert load_candidates(project)[rule_id].is_local
    assert "Use my tabs." not in read_instructions(machine)


def test_blank_draft_is_refused(project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    response = client.post(client.find_form("Save the draft", id=rule_id, action="edit") | {"text": " \r\n"}, "edit")
    assert response.status == 409
    assert "Use tabs.</textarea>" in response.text
    assert load_candidates(project)[rule_id].draft == "Use tabs."


def test_reason_of_a_stale_rejection_is_shown_again(project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    rejection = client.find_form("Reject", id=rule_id) | {"reason": "A one-off"}
    client.post(client.find_form("Save the draft", id=rule_id, action="edit") | {"text": "Use spaces."}, "edit")
    assert 'value="A one-off"' in client.post(rejection).text
    client.post(client.find_form("Approve", id=rule_id))
    assert "A one-off</textarea>" in client.post(rejection).text
    assert load_candidates(project)[rule_id].state == "adopted"


@pytest.mark.parametrize("draft", ["Use tabs.", "Use tabs.\nDeny command: expand"])
def test_unapproved_rewording_is_listed_until_it_is_discarded(machine, project, client, draft):
    rule_id = create_rule_candidate(project, draft, approve=True)
    assert "Nothing is waiting" in client.get().text
    client.post(client.find_form("Save the draft", id=rule_id, action="edit") | {"text": "Use wide tabs."}, "edit")
    assert "Use wide tabs." in client.get().text
    assert "Use wide tabs." in client.get("rules").text
    assert "not approved yet" in machine.run_cli("rules").stdout

    client.post(client.find_form("Discard the rewording", id=rule_id), "revert")
    assert "Nothing is waiting" in client.get().text
    assert load_candidates(project)[rule_id].draft == draft


def test_rule_can_be_approved_for_all_projects_and_retired_there(machine, project, client):
    rule_id = create_rule_candidate(project, "Use tabs.")
    assert client.find_form("Approve", id=rule_id, where="global") is None
    assert str(machine.home / ".claude") in client.post(client.find_form("All projects", id=rule_id), "global").text
    client.post(client.find_form("Approve", id=rule_id, where="global"))
    assert [(rule["id"], rule["global"]) for rule in machine.run_json("rules")] == [(rule_id, True)]
    assert "Use tabs." not in read_instructions(machine)
    assert "all projects" in client.get("rules").text

    client.post(client.find_form("Retire", id=rule_id, scope="global", action="retire"))
    assert machine.run_json("rules") == []
