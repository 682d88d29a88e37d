"""The start hook prints what the worker rendered, and starts no worker, for as long as nothing changes."""

import io
import json
import os
import sys
from pathlib import Path

import pytest
from memory_helpers import create_remote

from agent_kit.hooks.hook_io import parse_payload
from agent_kit.hosts.registry import get_host
from agent_kit.project import alerts, pause, session_state
from agent_kit.services import goal_commands, memory_commands, session_start, start_cache, worker
from agent_kit.services.briefing import build_briefing
from agent_kit.setup import install
from agent_kit.setup.user_scope import ensure_user_scope

SESSION_ID = "0b1c2d3e-1111-4222-8333-444455556666"
CHANGES = {
    "write": lambda machine: goal_commands.add_goal(machine.project, "Another goal"),
    "hand edit": lambda machine: machine.write_file("memory/working_memory.md", "## Notes\nEdited by hand\n"),
    "new index": lambda machine: machine.write_file("memory/MEMORY.md", "- An index line\n"),
    "config": lambda machine: machine.write_config(language="ja"),
    "alert": lambda machine: alerts.post_alert(machine.project, "test", "Something failed"),
    "pause": lambda machine: pause.pause_project(machine.project, pause.PAUSED_BY_USER),
    "global pin": lambda _: memory_commands.remember_entry(ensure_user_scope(), "Be brief", pin=True),
}
BRIEFING_CHANGES = {
    "branch": lambda machine: machine.run_git("switch", "-qc", "other"),
    "template": lambda machine: machine.write_file(".agent-kit/prompts/briefing.md", "$goals"),
}


@pytest.fixture
def project(machine):
    """A project whose worker has just finished."""
    install.init_project(machine.root, install.InitOptions(learning=False))
    memory_commands.wrap_session(machine.project, {"summary": "Half done", "questions": ["Which colour?"]})
    worker.run_worker(machine.project, background=True)
    return machine.project


def read_rendered_start(project):
    return start_cache.read_rendered_start(project.state_directory, get_host("claude"), project.root)


def run_start_hook(machine, directory=None):
    """Return the hook's output, the modules that it imported, and the ids that it recorded."""
    payload = json.dumps({"session_id": SESSION_ID, "cwd": str(directory or machine.root), "source": "startup"})
    command = [sys.executable, "-X", "importtime", "-c", "from agent_kit.hooks import main; main()"]
    env = {"CLAUDE_ENV_FILE": machine.home / "env"}
    process = machine.run_command(*command, machine.project.state_directory, "start", "claude", input=payload, env=env)
    module_names = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    return process.stdout, module_names, session_state.get_shown_entry_ids(machine.project, SESSION_ID)


@pytest.mark.slow
def test_rendered_start_equals_a_fresh_one_and_imports_no_parser(machine, project):
    output, module_names, shown_ids = run_start_hook(machine)
    assert not module_names & {"json", "re", "pathlib", "typing"}
    assert str(project.bin_directory) in (machine.home / "env").read_text()

    Path(start_cache.get_start_path(project.state_directory, get_host("claude"), project.root)).write_bytes(b"corrupt")
    fresh_output, fresh_module_names, fresh_shown_ids = run_start_hook(machine)

    assert "json" in fresh_module_names
    assert output == fresh_output
    assert SESSION_ID in output
    assert {text.split()[-1] for text in shown_ids} == {text.split()[-1] for text in fresh_shown_ids}


@pytest.mark.slow
def test_start_in_a_subdirectory_is_rendered_unless_it_is_another_repository(machine, project):
    directory = machine.write_file("source/package/file.txt", "").parent
    output, module_names, _ = run_start_hook(machine, directory)
    assert "Half done" in output
    assert "json" not in module_names

    machine.run_git("init", "-q", "source")

    assert run_start_hook(machine, directory)[0] == ""


@pytest.mark.slow
def test_worktree_is_rendered_after_its_first_session_and_until_its_removal(machine, project):
    worktree = machine.root.with_name("worktree")
    machine.run_git("worktree", "add", "-qb", "feature", worktree)
    fresh_output, _, _ = run_start_hook(machine, worktree)
    worker.run_worker(project, background=True)

    output, module_names, _ = run_start_hook(machine, worktree)

    assert output == fresh_output
    assert "json" not in module_names
    assert session_state.get_session_branch(project, SESSION_ID) == "feature"
    cache_path = Path(start_cache.get_start_path(project.state_directory, get_host("claude"), worktree))
    machine.run_git("worktree", "remove", "--force", worktree)
    worker.run_worker(project, background=True)
    assert not cache_path.exists()


def test_start_with_an_alert_is_rendered_until_the_alert_expires(project, monkeypatch):
    alerts.post_alert(project, "test", "Something failed", expiry_days=1)
    worker.run_worker(project, background=True)
    assert "Something failed" in read_rendered_start(project)["output"]
    assert start_cache.is_worker_idle(str(project.state_directory))

    monkeypatch.setattr("time.time", lambda: alerts.list_alerts(project)[0].expiry_time + 1)

    assert read_rendered_start(project) is None


def test_failure_that_a_start_retries_is_not_skipped(project):
    alerts.post_alert(project, "hook-start", "The start hook failed")
    alerts.post_alert(project, "worker-drafting", "Drafting failed")
    worker.run_worker(project, background=True)
    assert read_rendered_start(project) is None
    assert not start_cache.is_worker_idle(str(project.state_directory))


@pytest.mark.parametrize("name", CHANGES | BRIEFING_CHANGES)
def test_change_invalidates_what_the_worker_prepared(machine, project, name):
    assert read_rendered_start(project)
    assert start_cache.is_worker_idle(str(project.state_directory))

    (CHANGES | BRIEFING_CHANGES)[name](machine)

    assert read_rendered_start(project) is None
    assert start_cache.is_worker_idle(str(project.state_directory)) == (name in BRIEFING_CHANGES)


@pytest.mark.slow
def test_every_file_that_the_briefing_reads_is_a_listed_input(machine, project, monkeypatch):
    machine.run_cli("propose", "Lint first")
    memory_commands.remember_entry(ensure_user_scope(), "Be brief", pin=True)
    memory_commands.sync_memory(project, str(create_remote(machine)))
    build_briefing(project, "claude", SESSION_ID, is_hook=True)  # fills the caches, whose keys are inputs
    input_paths = set(session_start.iter_start_inputs(project, get_host("claude")))
    read_paths = set()

    def record_paths(function):
        return lambda path, *arguments, **options: read_paths.add(path) or function(path, *arguments, **options)

    with monkeypatch.context() as patch:
        for module, name in ((os, "stat"), (os, "lstat"), (os, "scandir"), (io, "open")):
            patch.setattr(module, name, record_paths(getattr(module, name)))
        build_briefing(project, "claude", SESSION_ID, is_hook=True)

    def is_covered(path):
        if path in input_paths or path.is_dir() or path.name == "commondir" or "/.local/cache/" in str(path):
            return True
        return not path.exists() and (
            path.parent in input_paths or (not path.parent.exists() and is_covered(path.parent))
        )

    scratch_paths = [path for path in map(Path, read_paths) if path.is_relative_to(machine.home.parent)]
    assert project.config_path in scratch_paths
    assert [path for path in scratch_paths if not is_covered(path)] == []


@pytest.mark.slow
def test_worker_is_needed_with_a_remote(machine, project):
    memory_commands.sync_memory(project, str(create_remote(machine)))
    worker.run_worker(machine.project, background=True)
    assert not start_cache.is_worker_idle(str(project.state_directory))


def test_worker_is_needed_while_a_session_may_have_ended_without_its_hook(machine, project):
    machine.write_file("ALLOW_LEARNING", "")
    worker.run_worker(project, background=True)
    assert start_cache.is_worker_idle(str(project.state_directory))

    session_state.save_session_state(project, SESSION_ID, set())
    assert not start_cache.is_worker_idle(str(project.state_directory))
    worker.run_worker(project, background=True)
    assert not start_cache.is_worker_idle(str(project.state_directory))


@pytest.mark.slow
def test_prompt_hook_commits_what_a_sandboxed_command_left_pending(machine, project, monkeypatch):
    with monkeypatch.context() as sandbox:
        sandbox.setattr("agent_kit.sync.transaction._is_repository_writable", lambda _: False)
        memory_commands.remember_entry(project, "Written in a sandbox")

    machine.run_command(project.hook_script_path, "prompt", "claude", input='{"prompt": "Go on"}')

    assert machine.run_git("-C", "memory", "log", "-1", "--format=%s") == "Remember: Written in a sandbox"


@pytest.mark.parametrize("text", ['{"a": [1, 2.5, null, true], "b": {"c": "\\u8a18\\n憶"}}', ' \n{"a": 1}\n'])
def test_payload_is_parsed_as_json_does(text):
    assert parse_payload(text.encode()) == json.loads(text)
