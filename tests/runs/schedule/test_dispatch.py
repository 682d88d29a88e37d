"""How a tick shares time and budget between jobs, and the state that each job keeps."""

import json
from uuid import uuid4

import pytest

from agent_kit.hosts.protocol import CallResult
from agent_kit.project import alerts, pause
from agent_kit.project.config import load_config
from agent_kit.project.jobs import get_job
from agent_kit.runs import outcome, run_store, runner
from agent_kit.runs.formatting import format_run_details
from agent_kit.services import memory_commands

pytestmark = pytest.mark.slow

BASE_CONFIG = {"learning": {"auto": False}, "schedule": {"timezone": "UTC"}}
HOURLY_JOBS = {"a": {"prompt": "TASK-A", "every": "1h"}, "b": {"prompt": "TASK-B", "every": "1h"}}


def write_new_file(call):
    (call.directory / uuid4().hex).touch()


def test_each_job_runs_on_its_schedule_with_its_prompt_and_settings(machine, fake_host, run_jobs_at):
    jobs = {"a": {"prompt": "TASK-A", "every": "2h", "model": "haiku"}, "b": {"cron": "0 1 * * *"}, "manual": {}}
    machine.write_config(jobs=jobs, run={"model": "opus"}, **BASE_CONFIG)
    assert [run_jobs_at(hours) for hours in (0, 0.5, 1, 2)] == [{"a": "ok"}, {}, {"b": "ok"}, {"a": "ok"}]
    assert [(call.model, "TASK-A" in call.prompt) for call in fake_host.calls[:2]] == [("haiku", True), ("opus", False)]


@pytest.mark.parametrize("limits", [{"day_runs": 2}, {"day_usd": 4, "run_usd": 4}])
def test_frequent_job_leaves_budget_for_a_later_job(machine, fake_host, run_jobs_at, limits):
    jobs = {"a": HOURLY_JOBS["a"], "b": {"cron": "0 9 * * *"}}
    machine.write_config(jobs=jobs, limits=limits, **BASE_CONFIG)
    fake_host.actions["TASK-A"] = lambda call: write_new_file(call) or CallResult(outcome="ok", usd=call.max_usd)
    outcomes = [run_jobs_at(day * 24 + hour) for day in range(3) for hour in (0, 1, 2, 9)]
    assert [tick["b"] for tick in outcomes if "b" in tick][1:] == ["ok", "ok"]
    assert [tick["a"] for tick in outcomes[::4]] == ["ok"] * 3


def test_jobs_alternate_when_the_budget_allows_one_run_a_day(machine, fake_host, run_jobs_at):
    machine.write_config(jobs=HOURLY_JOBS, limits={"day_runs": 1}, **BASE_CONFIG)
    assert [next(iter(run_jobs_at(day * 24).items())) for day in range(4)] == [("a", "ok"), ("b", "ok")] * 2


def test_idle_job_backs_off_while_another_job_keeps_working(machine, fake_host, run_jobs_at):
    machine.write_config(jobs=HOURLY_JOBS, **BASE_CONFIG)
    fake_host.actions["TASK-A"] = lambda call: memory_commands.remember_entry(machine.project, uuid4().hex) and None
    outcomes = [run_jobs_at(hour) for hour in range(5)]
    assert all("a" in tick for tick in outcomes)
    assert [hour for hour, tick in enumerate(outcomes) if "b" in tick] == [0, 1, 3]
    machine.run_cli("goal", "add", "New work ends the wait.")
    assert "b" in run_jobs_at(5)


def test_failing_job_is_paused_alone_until_resume(machine, fake_host, run_jobs_at):
    machine.write_config(jobs=HOURLY_JOBS, **BASE_CONFIG)
    fake_host.actions = {"TASK-A": lambda call: CallResult(outcome="failed"), "TASK-B": write_new_file}
    assert [run_jobs_at(hour) for hour in range(0, 40, 10)] == [{"a": "failed", "b": "ok"}] * 3 + [{"b": "ok"}]
    assert pause.get_pause_reason(machine.project) is None
    assert {alert.key for alert in alerts.list_alerts(machine.project)} == {"job-paused.a", "run-failed.a"}
    outcome.resume_spending(machine.project)
    assert alerts.list_alerts(machine.project) == []
    assert run_jobs_at(30.1) == {"a": "failed"}
    machine.write_config(jobs={"b": HOURLY_JOBS["b"]}, **BASE_CONFIG)
    run_jobs_at(40)
    assert alerts.list_alerts(machine.project) == []


def test_slot_waits_for_a_manual_run_of_another_job(machine, fake_host, run_jobs_at):
    machine.write_config(jobs={"a": {"every": "1d"}, "manual": {"prompt": "MANUAL"}}, **BASE_CONFIG)
    outcomes = []
    fake_host.actions["MANUAL"] = lambda call: outcomes.append(run_jobs_at(0))
    config = load_config(machine.project)
    runner.execute_run(machine.project, config, get_job(config, "manual"))
    assert [*outcomes, run_jobs_at(0.1)] == [{}, {"a": "ok"}]


def test_default_job_reads_the_scheduler_state_of_a_release_without_jobs(machine, fake_host, run_jobs_at, run_tick_at):
    machine.write_config(learning={"auto": False}, schedule={"every": "1h"})
    (machine.project.state_directory / "slot").write_text(json.dumps([run_tick_at.start_time.timestamp(), None]))
    (machine.project.state_directory / "failures").write_text("2")
    fake_host.actions[""] = lambda call: CallResult(outcome="failed")
    assert [run_jobs_at(0.5), run_jobs_at(1)] == [{}, {"default": "failed"}]
    assert pause.get_pause_reason(machine.project) == pause.PAUSED_BY_FAILURES


def test_late_cron_run_says_so_to_the_agent_and_the_user(machine, fake_host, run_jobs_at):
    machine.write_config(jobs={"a": {"cron": "0 9 * * 1"}}, **BASE_CONFIG)
    for hours in (0, 9.01, 7 * 24 + 9 + 42):
        run_jobs_at(hours)
    assert "is late" not in fake_host.calls[0].prompt
    assert "due at Monday 2024-03-11 09:00 UTC, 42 h 0 min ago" in fake_host.calls[1].prompt
    assert "42 h 0 min late" in "".join(format_run_details(next(run_store.iter_recent_runs(machine.project))))


def test_unmet_when_uses_no_budget_and_keeps_one_record_per_job(machine, fake_host, run_jobs_at):
    machine.write_config(jobs={name: {"every": "1h", "when": "touch written; false"} for name in "ab"}, **BASE_CONFIG)
    assert [run_jobs_at(hour) for hour in range(3)] == [{"a": "skipped", "b": "skipped"}] * 3
    assert fake_host.calls == []
    assert len(list(run_store.iter_recent_runs(machine.project))) == 2
    assert not machine.project.ledger_directory.exists()
    assert not (machine.root / "written").exists()


@pytest.mark.parametrize(("command", "message"), [("sleep 60", "Timed out after 1 s"), ("no-such-tool", "not found")])
def test_when_that_hangs_or_cannot_start_is_reported(machine, fake_host, run_jobs_at, command, message):
    machine.write_config(jobs={"a": {"every": "1h", "when": command, "timeout": "1s"}}, **BASE_CONFIG)
    assert run_jobs_at(0) == {"a": "failed"}
    assert fake_host.calls == []
    assert message in alerts.list_alerts(machine.project)[0].text


def test_when_without_a_sandbox_finds_no_file_that_an_agent_wrote(machine, fake_host, run_jobs_at):
    machine.write_file(".git/info/exclude", (machine.root / ".git/info/exclude").read_text() + "ignored\n")
    job = {"every": "1h", "when": "test ! -e ignored && test ! -e memory"}
    machine.write_config(jobs={"a": job}, **BASE_CONFIG)
    fake_host.actions[""] = lambda call: (call.directory / "ignored").touch()
    assert [run_jobs_at(0), run_jobs_at(1)] == [{"a": "ok"}] * 2
