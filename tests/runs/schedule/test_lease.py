"""The lease branch on the remote assigns each slot to one machine."""

import json
import time
from functools import partial

import pytest

from agent_kit.runs.schedule import lease

BASE_CONFIG = {"learning": {"auto": False}, "notify": True}


def test_only_one_of_two_racing_machines_acquires_the_slot(claude, machine):
    machine.run_git(
        "init", "-q", "--bare", "--shared", remote := machine.home / "remote.git"
    )  # which forbids forced pushes
    machines = [machine, machine.create_clone("second")]
    for each_machine in machines:
        each_machine.run_cli("init", "--remote", remote)
        each_machine.write_config(schedule={"every": "3650d"}, **BASE_CONFIG)
    with (
        machine.start_cli("schedule", "--once") as first_process,
        machines[1].start_cli("schedule", "--once") as second_process,
    ):
        assert (first_process.wait(90), second_process.wait(90)) == (0, 0)
    assert sorted(each_machine.run_json("runs")[0]["outcome"] for each_machine in machines) == ["ok", "skipped"]
    assert json.loads(machine.run_git("log", "-1", "--format=%B", "agent-memory-lease", cwd=remote))["until"] == 0


def test_slot_stays_due_and_user_is_notified_while_lease_is_unavailable(claude, machine, run_tick_at):
    machine.run_git("init", "-q", "--bare", remote := machine.home / "remote.git")
    machine.run_cli("sync", "--remote", remote)
    machine.write_config(schedule={"every": "1h"}, **BASE_CONFIG)
    hook = machine.write_file(remote / "hooks/update", '#!/bin/sh\ntest "$1" = refs/heads/agent-memory\n')
    hook.chmod(0o755)
    assert [run_tick_at(0), run_tick_at(0.1)] == [None, None]
    assert "Cannot push lease branch agent-memory-lease" in machine.run_cli("doctor", check=False).stdout
    hook.unlink()
    moved_remote = remote.rename(machine.home / "away")
    assert run_tick_at(0.2) is None
    assert "Cannot fetch lease branch" in machine.run_cli("status").stdout
    assert len(machine.notifications) == 1
    assert claude.requests == []
    moved_remote.rename(remote)
    assert run_tick_at(0.3) == "ok"
    assert "Scheduled runs are delayed" not in machine.run_cli("status").stdout


@pytest.fixture
def two_projects(machine):
    machine.run_git("init", "-q", "--bare", remote := machine.home / "remote.git")
    machines = [machine, machine.create_clone("second")]
    for each_machine in machines:
        each_machine.run_cli("init", "--remote", remote)
    return [each_machine.project for each_machine in machines]


@pytest.mark.slow
def test_jobs_share_one_lease_and_each_job_has_its_own_slots(two_projects):
    first, second = two_projects
    held_lease = lease.acquire_lease(first, "a", 200, 60)
    assert [lease.acquire_lease(second, name, 300, 60) for name in "ab"] == ["taken", "busy"]
    lease.release_lease(first, held_lease)
    assert lease.acquire_lease(second, "a", 200, 60) == "taken"
    lease.release_lease(second, lease.acquire_lease(second, "b", 100, 60))
    assert [lease.acquire_lease(first, "a", 200, 60), lease.acquire_lease(first, "b", 100, 60)] == ["taken"] * 2


@pytest.mark.slow
def test_lease_is_shared_with_a_release_that_has_no_jobs(machine, two_projects):
    project = two_projects[0]
    run_git = partial(machine.run_git, cwd=machine.home / "remote.git")

    def read_terms():
        return json.loads(run_git("log", "-1", "--format=%B", "agent-memory-lease"))

    def write_old_terms(**terms):
        message = json.dumps({"machine": "old", "nonce": "0", **terms})
        commit_id = run_git("commit-tree", "agent-memory-lease^{tree}", "-p", "agent-memory-lease", "-m", message)
        run_git("update-ref", "refs/heads/agent-memory-lease", commit_id)

    held_lease = lease.acquire_lease(project, "毎朝", 500, 60)
    assert read_terms()["until"] > time.time()
    lease.release_lease(project, held_lease)
    assert (read_terms()["slot"], read_terms()["until"]) == (0, 0)  # the old release's slots stay free
    write_old_terms(slot=400, until=time.time() + 60)
    assert lease.acquire_lease(project, "毎朝", 600, 60) == "busy"
    write_old_terms(slot=400, until=0)
    assert lease.acquire_lease(project, "毎朝", 500, 60) == "taken"
    assert lease.acquire_lease(project, "default", 400, 60) == "taken"
    lease.release_lease(project, lease.acquire_lease(project, "毎朝", 600, 60))
    assert read_terms()["slot"] == 400
