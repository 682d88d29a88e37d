"""Drafting calls on the real hosts."""

import json

import pytest
from host_helpers import SKILL_TEXT, run_draft

from agent_kit.hosts.registry import HOST_NAMES


def test_draft_is_one_request_without_hooks_context_or_transcript(host, machine, bare_project, monkeypatch):
    monkeypatch.chdir(machine.root)
    instruction_path = machine.write_file(host.instructions, "FILE-BODY")
    machine.write_file(machine.home / host.skills / "lint/SKILL.md", SKILL_TEXT)
    marker_path = machine.root / "hook-executed"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker_path}"}]}]}
    machine.write_file(machine.home / ".claude/settings.json", json.dumps({"verbose": True, "hooks": hooks}))
    host.queue_draft({"quote": "use $\u2060lint" if host.name == "codex" else "use $lint"})
    result = run_draft(host.name, bare_project, f"/clear @{instruction_path} use $lint")

    assert result.outcome == "ok"
    assert result.structured_output == {"quote": "use $lint"}
    assert result.usd or result.tokens
    assert len(host.requests) == 1
    sent_text = host.get_sent_text()
    assert "SYSTEM-TEXT" in sent_text
    assert "FILE-BODY" not in sent_text
    assert "SKILL-BODY" not in sent_text
    assert "Lints the code" not in sent_text
    assert not marker_path.exists()
    assert list(machine.home.glob(".claude/projects/*/*.jsonl")) == []
    assert list(machine.home.glob(".codex/sessions/**/*.jsonl")) == []


def test_draft_cannot_run_command(host, bare_project):
    host.queue_command("echo $((6*7))!", drafting=True)
    host.queue_draft({"quote": ""})
    assert run_draft(host.name, bare_project).outcome == "ok"
    assert "42!" not in host.get_sent_text()


def test_prose_response_fails(host, bare_project):
    host.queue_text("Here are my thoughts.", drafting=True, repeat=True)
    result = run_draft(host.name, bare_project)
    assert result.outcome == "failed"
    assert result.structured_output is None
    assert "my thoughts" in result.text


@pytest.mark.parametrize("host_name", HOST_NAMES)
def test_missing_executable_fails_with_its_name(host_name, bare_project):
    result = run_draft(host_name, bare_project)
    assert result.outcome == "failed"
    assert f"Could not start {host_name}" in result.text
