"""Host settings that Git tracks get no machine-specific path, and their hooks work in every clone."""

import json

import pytest
from host_helpers import SETTINGS_PATHS
from learning_helpers import initialize_project

from agent_kit.hosts import registry
from agent_kit.setup import install
from agent_kit.util import files


def commit_files(machine, *names):
    machine.run_git("add", "--force", *names)
    machine.run_git("commit", "--quiet", "--message", "Share settings")


def init_with_tracked_settings(machine, host_name):
    machine.write_file(SETTINGS_PATHS[host_name], "{}\n")
    commit_files(machine, SETTINGS_PATHS[host_name])
    initialize_project(machine, host_name)


def assert_no_machine_paths(machine):
    result = machine.run_command("git", "grep", "-F", "-e", machine.root.parent, "-e", machine.home, check=False)
    assert (result.returncode, result.stdout) == (1, "")


def list_problems(machine, host_name):
    return registry.get_host(host_name).check_setup(machine.project, thorough=False)


@pytest.mark.parametrize("directory", [".", "sub", "../worktree"])
def test_hooks_in_tracked_settings_run(machine, host, directory):
    init_with_tracked_settings(machine, host.name)
    assert_no_machine_paths(machine)
    assert list_problems(machine, host.name) == []
    commit_files(machine, SETTINGS_PATHS[host.name])
    machine.write_file("sub/file", "")
    machine.run_git("worktree", "add", "--quiet", "../worktree")
    machine.write_config(learning={"drafter": "offline"})
    machine.run_cli("goal", "add", "Ship the ranker")
    host.run_session("Hello.", cwd=machine.root / directory)
    machine.wait_for_worker()
    assert "Ship the ranker" in host.get_sent_text()
    assert len(list(machine.project.sessions_directory.glob("*.jsonl"))) == 1


@pytest.mark.parametrize("host_name", registry.HOST_NAMES)
@pytest.mark.slow
def test_tracked_hooks_are_silent_before_init_and_unchanged_by_it(machine, host_name):
    init_with_tracked_settings(machine, host_name)
    commit_files(machine, SETTINGS_PATHS[host_name])
    teammate = machine.create_clone("teammate")
    teammate.run_git("fetch", "--quiet", machine.root, "main")
    teammate.run_git("reset", "--quiet", "--hard", "FETCH_HEAD")
    for [group] in json.loads((teammate.root / SETTINGS_PATHS[host_name]).read_text())["hooks"].values():
        result = teammate.run_command("sh", "-c", group["hooks"][0]["command"], input="{}")
        assert result.stdout + result.stderr == ""
    initialize_project(teammate, host_name)
    assert teammate.run_git("diff") == ""


def test_init_removes_machine_paths_from_files_committed_later(machine, host):
    initialize_project(machine, host.name)
    commit_files(machine, f".{host.name}")
    [problem] = list_problems(machine, host.name)
    assert "machine-specific path" in problem.what
    initialize_project(machine, host.name)
    assert_no_machine_paths(machine)
    assert list_problems(machine, host.name) == []

    launch_directory = machine.write_file("sub/file", "").parent if host.name == "codex" else machine.root
    if host.name == "claude":  # allow rules in a tracked file apply only to a trusted project
        trust = {"projects": {str(machine.root): {"hasTrustDialogAccepted": True}}}
        files.write_atomic(machine.home / ".claude.json", json.dumps(trust))
    host.queue_file_write("memory/note.md", "Text").run_session("Hello.", cwd=launch_directory)
    assert (machine.project.memory_directory / "note.md").exists()


@pytest.mark.slow
def test_symlink_to_tracked_file_gets_no_machine_path(machine):
    machine.write_file("config/hooks.json", "{}\n")
    commit_files(machine, "config/hooks.json")
    (machine.root / ".codex").symlink_to("config")
    initialize_project(machine, "codex")
    assert "agent-kit-hook" in machine.run_git("diff")
    assert_no_machine_paths(machine)


@pytest.mark.parametrize("host_name", registry.HOST_NAMES)
@pytest.mark.slow
def test_uninstall_restores_tracked_settings(machine, host_name):
    init_with_tracked_settings(machine, host_name)
    install.uninstall_project(machine.project)
    assert machine.run_git("diff") == ""


@pytest.mark.slow
def test_untracked_codex_hooks_keep_trusted_definitions(machine):
    initialize_project(machine, "codex")
    script = f"{machine.root}/.git/agent-kit/bin/agent-kit-hook"
    events = [("SessionStart", "start", 30), ("UserPromptSubmit", "prompt", 10), ("SessionEnd", "end", 3)]
    expected = {
        event: [{"hooks": [{"type": "command", "command": f"{script} {argument} codex", "timeout": timeout}]}]
        for event, argument, timeout in events
    }
    assert (machine.root / SETTINGS_PATHS["codex"]).read_text() == json.dumps({"hooks": expected}, indent=2) + "\n"
