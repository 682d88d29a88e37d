"""When the scheduler starts, skips and delays runs."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta
from itertools import islice

import psutil
import pytest
from harness import wait_until
from run_helpers import commit_files

from agent_kit.util import clock

SOAK_RUNS = int(os.environ.get("AGENT_KIT_SOAK_RUNS", 7))
BASE_CONFIG = {"learning": {"auto": False}, "notify": True}


def test_missed_slots_result_in_one_catch_up_run(claude, machine, run_tick_at):
    machine.write_config(schedule={"cron": "30 1 * * *", "timezone": "America/New_York"}, **BASE_CONFIG)
    november_hours = (datetime(2024, 11, 5, 12, tzinfo=UTC) - run_tick_at.start_time).total_seconds() / 3600
    outcomes = [run_tick_at(hours) for hours in (0, 84, 84.1, 204, 204.1, november_hours, november_hours + 0.1)]
    assert outcomes == [None, "ok", None, "ok", None, "ok", None]
    assert len(claude.requests) == 3


def test_idle_runs_back_off_and_authentication_failures_pause_with_one_notification(claude, machine, run_tick_at):
    machine.write_config(schedule={"every": "1h"}, **BASE_CONFIG)
    assert [hour for hour in range(4) if run_tick_at(hour)] == [0, 1, 3]
    machine.run_cli("goal", "add", "New work ends the wait.")
    claude.queue_error(401)
    assert run_tick_at(4) == "auth"
    assert [outcome for hour in range(5, 72, 4) if (outcome := run_tick_at(hour))] == ["auth"] * 2
    assert len(machine.notifications) == 1
    assert "auth" in machine.notifications[0]
    assert "3 runs in a row" in machine.run_json("status")["paused"]
    claude.reset_server()
    machine.run_cli("resume")
    assert run_tick_at(72) == "ok"
    assert machine.run_json("status")["attention"] == []


def test_no_run_starts_before_rate_limit_reset(host, machine):
    machine.run_cli("init")
    machine.write_config(**BASE_CONFIG)
    reset_time = int(clock.now().timestamp()) + 5 * 3600
    headers = {"x-codex-primary-used-percent": 100, "x-codex-primary-reset-at": reset_time}
    headers |= {"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": reset_time}
    headers["anthropic-ratelimit-unified-representative-claim"] = "five_hour"
    machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"
    machine.env.pop("ANTHROPIC_API_KEY", None)
    host.queue_error(429, headers=headers, error={"type": "usage_limit_reached", "resets_at": reset_time})
    assert machine.run_json("schedule", "--once")["outcome"] == "rate_limited"
    host.reset_server()
    for offset, request_count in ((-60, 0), (60, 1)):
        machine.run_cli_at(datetime.fromtimestamp(reset_time + offset, UTC).isoformat(), "schedule", "--once")
        assert len(host.requests) == request_count
    assert len(machine.notifications) == 1


def test_slot_is_skipped_while_user_session_is_active(host, machine):
    machine.run_cli("init")
    machine.write_config(schedule={"every": "0.001s"}, **BASE_CONFIG)
    command = {"claude": "agent-kit recall tea", "codex": "true"}[host.name]
    host.queue_command(command).queue_text("Later.", delay=3600)
    host_command = {"claude": ["claude", "--print", "Hello."], "codex": ["codex", "exec", "Hello."]}[host.name]
    with psutil.Popen(host_command, cwd=machine.root, env=dict(machine.env), stdin=open(os.devnull)) as user_session:
        try:
            wait_until(lambda: len(host.requests) == 2)
            skipped_runs = [machine.run_json("schedule", "--once") for _ in range(2)]
        finally:
            user_session.terminate()
    assert [(run["outcome"], "user session" in run["text"]) for run in skipped_runs] == [("skipped", True)] * 2
    assert machine.run_json("runs") == skipped_runs[1:]
    assert len(host.requests) == 2
    machine.run_cli_at((clock.now() + timedelta(minutes=16)).isoformat(), "schedule", "--once")
    assert len(host.requests) == 3


def test_loop_reloads_config_reports_invalid_config_and_exits_after_uninstall(claude, machine):
    machine.run_cli("init")
    machine.write_config(schedule={"cron": "0 0 29 2 *"}, **BASE_CONFIG)
    with machine.start_cli("schedule") as scheduler_process:
        wait_until(machine.project.last_maintenance_path.exists)
        machine.write_file("agent-kit.yaml", "schedule:\n  evry: 1s\n")
        assert "line 2" in wait_until(lambda: machine.notifications)[0]
        assert claude.requests == []
        machine.write_config(schedule={"every": "1s"}, limits={"day_runs": 1}, **BASE_CONFIG)
        wait_until(lambda: len(machine.notifications) == 2)
        assert "day_runs" in machine.notifications[1]
        assert len(claude.requests) == 1
        machine.run_cli("uninstall")
        assert scheduler_process.wait(60) == 1


def test_consecutive_runs_with_mixed_outcomes_neither_overlap_nor_leak_resources(claude, machine, record_property):
    """Each run outlasts the interval. AGENT_KIT_SOAK_RUNS=50 gives the full count."""
    machine.run_cli("init")
    run = {"timeout": "8s", "allow": ["Bash(sh *)", "Bash(date *)"]}
    machine.write_config(
        schedule={"every": "0.001s"}, run=run, limits={"day_runs": SOAK_RUNS, "run_usd": 0.1}, **BASE_CONFIG
    )
    commit_files(machine, {"work.sh": "date +%N > worked; nohup sleep 600 >/dev/null 2>&1 &"})
    queue_outcome = {
        "ok": lambda: claude.queue_text("Done."),
        "denied": lambda: claude.queue_command("agent-kit resume").queue_text("Refused."),
        "failed": lambda: claude.queue_error(500, repeat=False),
        "budget": lambda: claude.queue_command("true", tokens=100_000),
        "auth": lambda: claude.queue_error(401, repeat=False),
        "timeout": claude.queue_timeout,
    }
    order = ["ok", "denied", "failed", "budget", "auth", "timeout", "ok", "denied", "ok", "ok"]
    expected = list(islice(order * SOAK_RUNS, SOAK_RUNS))
    for outcome in expected:
        claude.queue_command("sh work.sh")
        queue_outcome[outcome]()

    def read_run_records():
        return [json.loads(line) for line in (machine.home / "output").read_text().split("\n")[:-1] if line[:1] == "{"]

    with machine.start_cli("schedule", "--json") as scheduler_process:
        process = psutil.Process(scheduler_process.pid)
        resident_sizes = []
        for run_count in range(1, SOAK_RUNS + 2):
            wait_until(lambda run_count=run_count: len(read_run_records()) >= run_count, 120)
            resident_sizes.append(process.memory_info().rss)
        wait_until(lambda: not process.children() and process.num_fds() < 10 and process.num_threads() < 15)
        scheduler_process.send_signal(signal.SIGTERM)
        assert scheduler_process.wait(60) == 0
    records = read_run_records()[: SOAK_RUNS + 1]
    assert [record["outcome"] for record in records] == [*expected, "skipped"]
    directories = (str(machine.root), str(machine.project.get_worktree_directory("default")))
    assert not [candidate for candidate in psutil.process_iter(["cwd"]) if candidate.info["cwd"] in directories]
    record_property("resident_bytes", resident_sizes)
    assert resident_sizes[-1] < resident_sizes[1] + 2_000_000


@pytest.mark.slow
def test_schedule_with_every_slot_in_quiet_hours_is_refused(machine):
    machine.run_cli("init")
    machine.write_config(schedule={"cron": "@daily", "quiet_hours": "23:00-07:00"})
    for arguments in (["schedule"], ["schedule", "--once"]):
        result = machine.run_cli(*arguments, check=False)
        assert result.returncode == 1
        assert "quiet_hours" in result.stderr
