"""`doctor` passes on a healthy project, and names the fix for each problem."""

import json
import os
from unittest.mock import Mock

import pytest

from agent_kit.setup import doctor
from agent_kit.util import files, git


def get_failed_checks(machine):
    result = machine.run_cli("doctor", "--json", check=False)
    failed = {check["check"]: check["problems"] for check in json.loads(result.stdout) if not check["ok"]}
    assert result.returncode == bool(failed)
    return {
        name: " ".join(f"{problem['what']} {problem['fix']}" for problem in problems)
        for name, problems in failed.items()
    }


def test_codex_passes_once_its_hooks_are_trusted(codex, machine):
    machine.run_cli("init")
    assert "/hooks" in get_failed_checks(machine).pop("hosts")
    codex.trust_project()
    assert get_failed_checks(machine) == {}
    assert codex.requests == []


def test_each_problem_is_reported_with_its_fix(claude, machine):
    machine.run_git("init", "-q", "--bare", remote := machine.home / "remote.git")
    machine.run_cli("init", "--remote", remote)
    assert get_failed_checks(machine) == {}
    remote.rename(machine.home / "away")
    machine.write_config(agent="codex")
    machine.write_file(".claude/settings.local.json", json.dumps({"allow": ["Bash"]}))
    stale_spool_file = machine.write_file(machine.project.spool_directory / "old.claude", "{}")
    os.utime(stale_spool_file, (0, 0))
    machine.write_file("memory/goals.json", '{"short_term": [')
    failed_checks = get_failed_checks(machine)
    stale_spool_file.unlink()
    assert "--agent both" in failed_checks["config"]
    assert "Check the network" in failed_checks["remote"]
    assert "SessionStart hook" in failed_checks["hosts"]
    assert "under `permissions`" in failed_checks["hosts"]
    assert "agent-kit learn" in failed_checks["queue"]
    assert "goals.json" in failed_checks["memory"]


def test_service_needs_no_credentials_for_host_that_it_never_calls(claude, codex, machine):
    machine.run_cli("init")
    machine.write_config(learning={"auto": False})
    codex.run_session("Hello.")
    machine.fake_service_managers()
    machine.run_cli("schedule", "install")
    assert "STANDIN_KEY" not in get_failed_checks(machine)["hosts"]
    machine.write_config(agent="codex", learning={"auto": False})
    assert "needs STANDIN_KEY" in get_failed_checks(machine)["hosts"]


def test_service_that_is_stopped_logged_out_or_missing_the_host_is_reported(claude, machine):
    machine.run_cli("init")
    machine.write_file(
        machine.home / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": claude.server.url}})
    )
    machine.write_config(learning={"auto": False})
    claude.run_session("Hello.")
    machine.wait_for_worker()
    machine.fake_service_managers()
    machine.run_cli("schedule", "install")
    failed_checks = get_failed_checks(machine)
    assert "not logged in" in failed_checks["hosts"]
    assert "schedule install" in failed_checks["scheduler"]
    alert_text = " ".join(machine.run_json("status")["attention"])
    assert "not logged in" in alert_text
    assert "not running" in alert_text

    host_directory = machine.home / "elsewhere"
    files.make_private_directory(host_directory)
    (machine.home / "bin/claude").rename(host_directory / "claude")
    assert machine.run_json("schedule", "--once")["outcome"] == "failed"
    machine.env["PATH"] += f":{host_directory}"
    status = machine.run_json("status")
    assert "not on PATH" in get_failed_checks(machine)["hosts"]
    assert "not on PATH" in " ".join(status["attention"])
    assert status["queue"]["waiting"] == 1


@pytest.mark.slow
def test_rejected_push_fails_until_the_server_accepts_it(machine):
    machine.run_git("init", "-q", "--bare", remote_url := machine.home / "remote.git")
    hook = machine.write_file(remote_url / "hooks/pre-receive", "#!/bin/sh\necho Commits must be signed\nexit 1\n")
    hook.chmod(0o755)
    machine.run_cli("init", "--remote", remote_url, check=False)
    assert "Commits must be signed" in get_failed_checks(machine)["remote"]
    hook.unlink()
    assert "remote" not in get_failed_checks(machine)


@pytest.mark.slow
def test_merge_check_fails_when_git_objects_cannot_be_read(machine, monkeypatch):
    def check_merge():
        return next(check.problems for check in doctor.run_checks(machine.project) if check.name == "merge")

    machine.run_cli("init")
    machine.write_file(machine.home / "hooks/reference-transaction", "#!/bin/sh\nexit 1\n").chmod(0o755)
    machine.run_git("config", "--global", "core.hooksPath", machine.home / "hooks")
    assert check_merge() == []
    monkeypatch.setattr(git, "open_blob_reader", Mock(side_effect=ValueError("unsupported option")))
    (problem,) = check_merge()
    assert "unsupported option" in problem.what
    assert "git version" in problem.what
