"""The user scope: a second memory that every project reads, and that no run writes."""

import os
from unittest import mock

import pytest
from host_helpers import run_unattended

from agent_kit import mcp_server
from agent_kit.project.paths import get_user_scope_directory
from agent_kit.project.user_scope import find_user_scope
from agent_kit.services import briefing, memory_commands, worker_stages
from agent_kit.setup import install
from agent_kit.setup.user_scope import ensure_user_scope
from agent_kit.util.errors import KitError

FACT = "I write commit messages in English"


@pytest.fixture
def project(machine):
    install.init_project(machine.root, install.InitOptions(agent="both"))
    return machine.project


@pytest.mark.slow
def test_commands_cover_both_memories(machine, project, home):
    global_id = machine.run_json("remember", "--global", "--pin", FACT, cwd=home)["id"]
    project_id = memory_commands.remember_entry(project, "The commit hook is slow")
    assert FACT in briefing.build_briefing(project).text
    assert FACT not in (machine.root / "memory/knowledge.json").read_text()
    hits = machine.run_json("recall", "commit messages")
    assert [(hit["id"], hit["scope"]) for hit in hits] == [(global_id, "global"), (project_id, "project")]
    assert [hit["id"] for hit in machine.run_json("recall", "commit", cwd=home)] == [global_id]

    new_id = machine.run_json("remember", "I write commit messages in Japanese", "--replaces", global_id)["id"]
    assert "Japanese" in machine.run_cli("show", new_id).stdout
    assert new_id in machine.run_cli("show", "knowledge", "--global").stdout
    assert "Japanese" in briefing.build_briefing(project).text
    machine.run_cli("forget", new_id)
    assert "Japanese" not in briefing.build_briefing(project).text


def test_mcp_tools_cover_user_scope(project):
    mcp_server.execute_tool(project, "remember", {"text": FACT, "global": True})
    assert FACT in (find_user_scope().memory_directory / "experiences.jsonl").read_text()
    assert FACT in mcp_server.execute_tool(project, "recall", {"query": "commit"}).content[0].text


def test_briefing_without_user_scope_costs_one_stat(project):
    with mock.patch("os.stat", wraps=os.stat) as stat, mock.patch("os.lstat", wraps=os.lstat) as lstat:
        briefing.build_briefing(project)
    paths = [str(call.args[0]) for call in stat.call_args_list + lstat.call_args_list]
    assert sum(path.startswith(str(get_user_scope_directory())) for path in paths) == 1
    assert not get_user_scope_directory().exists()


def test_corrupt_user_scope_does_not_cost_briefing(project):
    ensure_user_scope().installation_path.write_text("{")
    assert "Open goals" in briefing.build_briefing(project).text


def test_commands_of_run_cannot_write(project, monkeypatch):
    user_scope = ensure_user_scope()
    monkeypatch.setenv("AGENT_KIT_RUN", "r1")
    for write in (ensure_user_scope, lambda: memory_commands.remember_entry(user_scope, FACT)):
        with pytest.raises(KitError, match="Only the user"):
            write()


@pytest.mark.parametrize("permissions", ["edit", "full"])
def test_run_reads_but_cannot_write(project, host, permissions):
    user_scope = ensure_user_scope()
    memory_commands.remember_entry(user_scope, FACT)
    path = user_scope.memory_directory / "note.md"
    host.queue_file_write(path, "By the run.\n").queue_command(f"python3 -c \"open('{path}', 'w')\"")
    host.queue_command("agent-kit recall commit")
    run_unattended(host, project, permissions=permissions)
    assert not path.exists()
    assert FACT in host.get_sent_text(-1)


@pytest.mark.slow
def test_user_scope_syncs_apart_from_project(machine, project, tmp_path):
    remote_path = tmp_path / "remote.git"
    machine.run_git("init", "--bare", remote_path)
    memory_commands.sync_memory(project, str(remote_path))
    machine.run_cli("sync", "--global", "--remote", remote_path)
    memory_commands.remember_entry(ensure_user_scope(), FACT, pin=True)
    worker_stages.run_sync_step(project)
    assert FACT not in machine.run_git("-C", remote_path, "show", "agent-memory:knowledge.json")

    other = machine.create_clone("other")
    refusal = other.run_cli("sync", "--global", "--remote", remote_path, "--branch", "agent-memory", check=False)
    assert "another project" in refusal.stderr
    other.run_cli("sync", "--global", "--branch", "agent-memory-global", cwd=other.home)
    assert FACT in other.run_cli("recall", "commit").stdout
