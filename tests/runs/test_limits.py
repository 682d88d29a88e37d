"""Budget caps and `pause` stop runs and drafting."""

from datetime import timedelta

from agent_kit.util import clock


def test_caps_stop_a_run_and_persist_across_processes(host, machine):
    machine.run_cli("init")
    machine.write_config(
        limits={"run_usd": 0.3, "day_usd": 0.4, "run_tokens": 100_000, "day_tokens": 110_000}, notify=True
    )
    host.queue_command("sleep 0.3", text="Working.", tokens=60_000, repeat=True)
    assert machine.run_json("run", check=False)["outcome"] == "budget"
    host.reset_server()
    skipped_run = machine.run_json("run", check=False)
    assert skipped_run["outcome"] == "skipped"
    assert "limits.day_" in skipped_run["text"]
    assert host.requests == []
    usage = machine.run_json("status", check=False)["today"]
    assert usage["usd"] <= 0.3
    assert usage["tokens"] <= 100_000


def test_run_count_cap_pause_and_corrupt_ledger_each_block_model_calls(claude, machine):
    machine.run_cli("init")
    machine.write_config(limits={"day_runs": 1}, notify=True)
    machine.run_cli("run")
    assert "day_runs" in machine.run_json("run", check=False)["text"]
    machine.run_cli_at((clock.now() + timedelta(days=1)).isoformat(), "run")
    machine.write_config(notify=True)
    machine.run_cli("pause")
    assert "paused" in machine.run_json("run", check=False)["text"]
    assert machine.run_cli("schedule", "--once").stdout == ""
    assert machine.notifications == []
    machine.run_cli("learn", check=False)
    machine.run_cli("resume")
    for ledger in machine.project.state_directory.glob("spend/*.json"):
        ledger.write_text("{")
    assert "corrupt" in machine.run_json("run", check=False)["text"]
    assert len(claude.requests) == 2
