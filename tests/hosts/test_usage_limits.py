"""Stopping a session before its cap, and waiting near a subscription's limits, on the real hosts."""

import time

import pytest
from host_helpers import run_unattended

from agent_kit.project import alerts, pause


def get_claude_headers(**values):
    return {f"anthropic-ratelimit-unified-{name.strip('_').replace('_', '-')}": value for name, value in values.items()}


def queue_weekly_usage(host, percent, reset_time):
    if host.name == "claude":
        host.machine.env.pop("ANTHROPIC_API_KEY", None)
        host.machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
        headers = get_claude_headers(status="allowed", _7d_utilization=percent / 100, _7d_reset=reset_time)
    else:
        values = {"used-percent": percent, "window-minutes": 10080, "reset-at": reset_time}
        headers = {f"x-codex-secondary-{name}": value for name, value in values.items()}
    host.queue_text("Done.", headers=headers)


@pytest.mark.parametrize("response_tokens", [90_000, 160_000])
def test_session_stops_below_its_cap(host, bare_project, response_tokens):
    host.queue_command("sleep 0.2", tokens=response_tokens, repeat=True)
    result = run_unattended(host, bare_project, max_usd=2.0, max_tokens=500_000)

    assert result.outcome == "budget"
    assert 2 <= len(host.requests) <= 500_000 // response_tokens  # $2 buys 500,000 tokens of the default Claude model
    assert (result.usd or 0) <= 2.0


def test_final_response_near_the_cap_is_not_interrupted(host, bare_project):
    host.queue_text("Done.", tokens=350_000)
    assert run_unattended(host, bare_project, max_usd=2.0, max_tokens=500_000).outcome == "ok"


def test_parallel_subagents_stay_below_the_cap(claude, bare_project):
    claude.queue_step(tool=("Agent", {"description": "Search", "prompt": "Search."}), tool_call_count=8)
    claude.queue_text("Found.", tokens=100_000, delay=0.3, repeat=True)
    result = run_unattended(claude, bare_project, max_usd=2.0)

    assert result.outcome == "budget"
    assert 0.8 <= result.usd <= 2.0
    assert len(claude.requests) <= 6  # the first request, and at most five at $0.40


@pytest.mark.parametrize("model", ["haiku", "sonnet", "opus"])
def test_streamed_estimate_equals_the_reported_cost(claude, bare_project, model):
    claude.queue_text("Done.", tokens=90_000, output_tokens=1000)
    events = []
    result = run_unattended(claude, bare_project, model=model, permissions="full", on_event=events.append)
    *_, estimate, _ = [event.usd for event in events if event.kind == "usage"]
    assert estimate == pytest.approx(result.usd)


def test_usage_window_above_the_limit_suspends_scheduled_calls_until_it_resets(host, machine, bare_project):
    reset_time = int(time.time()) + 7200
    queue_weekly_usage(host, 85, reset_time)
    assert run_unattended(host, bare_project, permissions="full").outcome == "ok"
    assert pause.get_rate_limit_reset(bare_project).timestamp() == reset_time
    [alert] = alerts.list_alerts(bare_project)
    assert "at 85% (limits.usage_percent is 80)" in alert.text

    machine.write_config(limits={"usage_percent": 90})
    queue_weekly_usage(host, 85, reset_time)
    run_unattended(host, bare_project, permissions="full")
    assert pause.get_rate_limit_reset(bare_project) is None
    assert alerts.list_alerts(bare_project) == []


def test_paid_extra_usage_suspends_the_schedule_until_resume(claude, machine):
    machine.run_cli("init")
    machine.write_config(limits={"usage_percent": 100})
    del machine.env["ANTHROPIC_API_KEY"]
    machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
    reset_time = int(time.time()) + 7200
    headers = get_claude_headers(
        status="rejected", reset=reset_time, representative_claim="five_hour", overage_status="allowed"
    )
    claude.queue_text("Done.", headers=headers | get_claude_headers(overage_in_use="true"))
    assert machine.run_json("run")["outcome"] == "ok"
    assert "paid extra usage" in machine.run_cli("status").stdout
    claude.reset_server()
    machine.run_cli("schedule", "--once")
    assert claude.requests == []
    machine.run_cli("resume")
    assert "paid extra usage" not in machine.run_cli("status").stdout
