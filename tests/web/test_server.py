"""Starting the web server."""

import socket

import pytest
from web_helpers import WebClient, create_rule_candidate, run_web_server

pytestmark = pytest.mark.slow


def test_server_does_not_start_in_an_unattended_run(machine, project):
    result = machine.run_cli("ui", "--no-open", env={"AGENT_KIT_RUN": "run-1"}, check=False)
    assert result.returncode == 1
    assert "Only the user" in result.stderr
    assert not result.stdout


def test_port_in_use_is_reported(machine, project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = machine.run_cli("ui", "--no-open", "--port", listener.getsockname()[1], check=False)
    assert result.returncode == 1
    assert "Omit --port" in result.stderr


def test_form_from_before_a_restart_is_refused_and_its_text_is_shown(machine, project):
    rule_id = create_rule_candidate(project, "Use tabs.")
    with run_web_server(machine) as login_url:
        client = WebClient(login_url)
        form = client.find_form("Save the draft", id=rule_id, action="edit")
    with run_web_server(machine):
        response = client.post(form | {"text": "タブを使う。"}, "edit")
        assert "タブを使う。" not in client.post({"text": "タブを使う。"}, "edit", headers={"Origin": "null"}).text
    assert response.status == 403
    assert response.headers.get_content_type() == "text/plain"
    assert "タブを使う。" in response.text


def test_error_page_shows_the_submitted_text(client):
    response = client.post({"id": "r-00000000", "text": "Use <tabs>."}, "edit")
    assert response.status == 409
    assert "Use &lt;tabs&gt;.</textarea>" in response.text
