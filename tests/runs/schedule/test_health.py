"""The scheduler's liveness and next run time, as `status` reports them."""

import json
import os

import pytest

from agent_kit.util import files


@pytest.mark.slow
def test_status_does_not_import_runner_or_scheduler_dependencies(machine):
    machine.run_cli("init")
    machine.run_cli("pause")
    machine.run_cli("schedule", "--once")
    machine.run_cli("resume")
    result = machine.run_cli("status", env={"PYTHONPROFILEIMPORTTIME": 1})
    imported_modules = {config_line.rpartition("|")[2].strip() for config_line in result.stderr.splitlines()}
    assert "next run" in result.stdout
    assert "agent_kit.project.budget" in imported_modules
    assert not imported_modules & {"git", "apscheduler", "psutil", "agent_kit.services.worker", "agent_kit.runs.runner"}


@pytest.mark.slow
def test_hung_scheduler_is_not_reported_alive(machine):
    machine.run_cli("init")
    with files.acquire_file_lock(lock := machine.project.scheduler_lock_path):
        assert machine.run_json("status")["next_run"]
        os.utime(lock, (0, 0))
        assert machine.run_json("status")["next_run"] is None


@pytest.mark.slow
def test_status_shows_the_next_run_time(machine):
    machine.run_cli("init")
    for schedule, expected in (
        ({"cron": "0 9 * * 1-5"}, "2030-01-07T09:00:00+09:00"),
        ({"every": "1h", "quiet_hours": "10:00-06:30"}, "2030-01-05T06:30:00+09:00"),
    ):
        machine.write_config(schedule={**schedule, "timezone": "Asia/Tokyo"})
        assert machine.run_cli_at("2030-01-04T03:00Z", "schedule", "--once").stdout == ""
        status = json.loads(machine.run_cli_at("2030-01-04T03:00Z", "status", "--json").stdout)
        assert status["next_run"] == expected


@pytest.mark.slow
def test_status_and_schedule_status_show_the_next_run_of_each_job(machine):
    machine.run_cli("init")
    jobs = {"weekly": {"cron": "0 9 * * 1"}, "daily": {"cron": "0 8 * * *"}, "release": {}}
    machine.write_config(jobs=jobs, schedule={"timezone": "UTC"})
    assert "weekly (at `0 9 * * 1`): not running" in machine.run_cli("schedule", "status").stdout
    machine.run_cli_at("2030-01-04T03:00Z", "schedule", "--once")
    for command in (["status"], ["schedule", "status"]):
        status = json.loads(machine.run_cli_at("2030-01-04T03:00Z", *command, "--json").stdout)
        assert status["next_run"] == "2030-01-04T08:00:00+00:00"
        assert [job["next_run"] for job in status["jobs"]] == ["2030-01-07T09:00:00+00:00", status["next_run"], None]
    assert "daily (at `0 8 * * *`): next run Fri" in machine.run_cli_at("2030-01-04T03:00Z", "status").stdout
