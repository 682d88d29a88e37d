"""Unattended sessions on the real hosts: prompt, briefing, skills, resuming, usage and outcome."""

import json
from contextlib import suppress

import psutil
import pytest
from host_helpers import SKILL_TEXT, run_unattended

from agent_kit.hosts.registry import get_host
from agent_kit.hosts.transcript_reader import read_transcript


def test_session_gets_briefing_and_agent_commands_without_settings_files(host, machine, bare_project):
    machine.write_file(host.instructions, "IDENTITY")
    host.queue_command("agent-kit remember 'we should run tests'")
    host.queue_text("I hit a rate limit: unexpected status 401")
    events = []
    result = run_unattended(
        host, bare_project, briefing='{"notes": "同期"}', permissions="observe", on_event=events.append
    )

    assert result.outcome == "ok"
    assert result.text == "I hit a rate limit: unexpected status 401"
    sent_text = host.get_sent_text()
    assert "IDENTITY" in sent_text
    assert '{"notes": "同期"}' in sent_text
    assert "launcher ran remember in run r1" in sent_text
    assert {event.kind for event in events} == {"session", "tool", "text", "usage", "tick"}
    assert any("agent-kit remember" in event.detail for event in events)
    [transcript_path] = get_host(host.name).list_transcripts(bare_project)
    assert transcript_path == get_host(host.name).find_transcript(bare_project, result.session_id)
    turns = read_transcript(transcript_path).turns
    assert [turn.text for turn in turns if turn.speaker == "scheduler"] == ["Wake up."]


@pytest.mark.parametrize("prompt", ["/clear", "--help"])
def test_host_does_not_interpret_prompt_or_briefing(host, machine, bare_project, prompt):
    machine.write_file("secret.txt", "FILE-BODY")
    skill_path = machine.write_file(f"{host.skills}/lint/SKILL.md", SKILL_TEXT)
    references = f"@secret.txt $lint [$X]({skill_path}) $HOME"
    result = run_unattended(host, bare_project, f"{prompt} {references}", briefing=references)

    assert result.outcome == "ok"
    sent_text = host.get_sent_text()
    assert prompt in sent_text
    assert "$HOME" in sent_text
    assert "FILE-BODY" not in sent_text
    assert "SKILL-BODY" not in sent_text


def test_skill_invoked_by_prompt_is_reported(host, machine, bare_project):
    machine.write_file(f"{host.skills}/lint/SKILL.md", SKILL_TEXT)
    prompt = get_host(host.name).format_skill_prompt("lint") + " now"
    assert run_unattended(host, bare_project, prompt, persist=False).loaded_skills == ["lint"]
    assert "SKILL-BODY" in host.get_sent_text()


def test_skill_loaded_by_model_is_reported(host, machine, bare_project):
    skill_path = machine.write_file(f"{host.skills}/lint/SKILL.md", SKILL_TEXT)
    if host.name == "claude":
        host.queue_step(tool=("Skill", {"skill": "lint"}))
    else:
        host.queue_command(f"cat {skill_path}")
    assert run_unattended(host, bare_project, permissions="observe").loaded_skills == ["lint"]
    assert "SKILL-BODY" in host.get_sent_text()


def test_briefing_over_hook_output_limit_reaches_claude(claude, bare_project):
    run_unattended(claude, bare_project, briefing="😀" * 5001 + "THE-END")
    assert "THE-END" in claude.get_sent_text(0)


def test_briefing_reaches_claude_with_hooks_disabled(claude, machine, bare_project):
    machine.write_file(".claude/settings.json", json.dumps({"disableAllHooks": True}))
    run_unattended(claude, bare_project, briefing="NOTES")
    assert "NOTES" in claude.get_sent_text(0)


def test_briefing_is_retained_after_compaction(host, bare_project):
    host.queue_command("echo BEFORE-$((6*7))")
    host.queue_command("echo 1")
    host.queue_command("echo 2", tokens=990_000)
    host.queue_text("<summary>So far.</summary>")
    run_unattended(host, bare_project, briefing="NOTES", permissions="full", max_usd=100.0, max_tokens=10**7)

    last_request_text = host.get_sent_text(-1)
    assert "NOTES" in last_request_text
    assert "So far." in last_request_text
    assert "BEFORE-42" not in last_request_text


def test_usage_and_limits_of_resumed_session_exclude_earlier_calls(host, bare_project):
    host.queue_text("FIRST-ANSWER", tokens=100_000)
    host.queue_text("Second.", tokens=10_000)
    first = run_unattended(host, bare_project)
    second = run_unattended(
        host, bare_project, resume_session_id=first.session_id, briefing="NEW-NOTES", max_usd=0.2, max_tokens=50_000
    )

    assert second.outcome == "ok"
    assert second.session_id == first.session_id
    assert "FIRST-ANSWER" in host.get_sent_text(-1)
    assert "NEW-NOTES" in host.get_sent_text(-1)
    if get_host(host.name).reports_cost:
        assert second.usd == pytest.approx(first.usd / 10, rel=0.01)
        assert second.tokens == 0
    else:
        assert second.usd is None
        assert second.tokens == 10_010


def test_resuming_unknown_session_fails(host, bare_project):
    result = run_unattended(host, bare_project, resume_session_id="11111111-1111-4111-8111-111111111111")
    assert result.outcome == "failed"


def test_codex_keeps_launcher_on_path_and_does_not_modify_user_config(codex, machine, bare_project):
    config = codex.render_config().replace("allow_login_shell = false", "").replace("shell_snapshot = false", "")
    config += '[shell_environment_policy]\ninherit = "core"\nset = {USER_VARIABLE = "kept"}\n'
    config_path = machine.write_file(machine.home / ".codex/config.toml", config)
    machine.write_file(machine.home / ".bash_profile", "export PATH=/usr/bin:/bin")
    codex.queue_command("sleep 1")
    codex.queue_command("agent-kit recall x; echo value-$USER_VARIABLE")
    run_unattended(codex, bare_project)

    assert "launcher ran recall in run r1" in codex.get_sent_text()
    assert "value-kept" in codex.get_sent_text()
    assert config_path.read_text() == config


def kill_claude_child_processes():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "--print" in process.cmdline():
                process.kill()


def test_killed_claude_is_charged_at_least_streamed_usage(claude, bare_project):
    usage = {"tokens": 10_000, "output_tokens": 20_000}
    claude.queue_text("Done.", **usage)
    claude.queue_command("true", **usage)
    claude.queue_timeout()
    response_usd = run_unattended(claude, bare_project).usd

    def kill_after_first_response(event):
        if event.usd >= response_usd:
            kill_claude_child_processes()

    result = run_unattended(claude, bare_project, on_event=kill_after_first_response)
    assert result.outcome == "failed"
    assert response_usd <= result.usd <= 2 * response_usd


@pytest.mark.parametrize(("status", "expected_outcome"), [(401, "auth"), (400, "failed")])
def test_http_error_determines_outcome(host, bare_project, status, expected_outcome):
    host.queue_error(status)
    result = run_unattended(host, bare_project)
    assert result.outcome == expected_outcome
    assert result.text


def test_session_started_from_interactive_session_is_recorded_as_headless(claude, machine, bare_project):
    machine.env.update(CLAUDE_CODE_ENTRYPOINT="cli", CLAUDECODE="1", CLAUDE_CODE_SESSION_ATTENDED="1")
    session_id = run_unattended(claude, bare_project).session_id
    lines = get_host("claude").find_transcript(bare_project, session_id).read_bytes().splitlines()
    assert {json.loads(line).get("entrypoint") for line in lines} == {None, "sdk-cli"}
