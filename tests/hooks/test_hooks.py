"""The installed hook script: its output, its failure handling, and the modules that it imports."""

import json
import shutil
import sys

import pytest

from agent_kit.project import alerts

pytestmark = pytest.mark.slow

SLOW_MODULES = {"typer", "yaml", "msgspec", "git", "subprocess", "dataclasses", "logging"}
HANGAR_PROMPT = "How many operators does the zeppelin hangar door need?"


def get_hook_alerts(machine):
    """A hook always exits 0 with an empty stderr: an alert is the only sign of its failure."""
    return [alert.text for alert in alerts.list_alerts(machine.project) if alert.key.startswith("hook-")]


def parse_imported_modules(import_time_log):
    return {line.rpartition("|")[2].strip() for line in import_time_log.splitlines()}


@pytest.fixture
def run_hook(machine):
    """Initialize the project, and return a function that runs a Claude Code hook and checks whether it failed."""
    machine.run_cli("init")

    def run_hook(event, payload, *, expect_failure=False, **options):
        stdin = payload if isinstance(payload, str) else json.dumps({"cwd": str(machine.root), **payload})
        process = machine.run_command(machine.project.hook_script_path, event, "claude", input=stdin, **options)
        hook_alerts = get_hook_alerts(machine)
        assert bool(hook_alerts) == expect_failure, hook_alerts
        return process

    return run_hook


@pytest.mark.parametrize(
    "payload",
    [
        "",
        "[]",
        "null",
        '{"session_id": "../../x", "cwd": 3, "prompt": {}}',
        pytest.param("[" * 9999, id="deep nesting"),
    ],
)
def test_invalid_payload_does_not_fail_a_hook(machine, run_hook, payload):
    processes = {event: run_hook(event, payload) for event in ("start", "prompt", "end")}
    assert [process.stderr for process in processes.values()] == ["", "", ""]
    assert "recall WORDS" in processes["start"].stdout
    machine.wait_for_worker()
    assert not list(machine.root.rglob("x"))


def test_failing_hook_does_not_block_and_shows_in_status_until_it_succeeds(machine, run_hook):
    template_path = machine.write_file(".agent-kit/prompts/briefing.md", b"\xff")
    output = json.loads(run_hook("start", {"session_id": "s"}, expect_failure=True).stdout)
    assert list(output) == ["systemMessage"]
    assert "the start hook failed" in output["systemMessage"]
    assert "briefing.py" in machine.run_cli("logs").stdout
    assert "The start hook failed" in machine.run_cli("status").stdout
    template_path.write_text("Our own briefing, $5 each. $goals")
    assert run_hook("start", {"session_id": "s"}).stdout == "Our own briefing, $5 each. (none)\n"
    assert "hook failed" not in machine.run_cli("status").stdout


def test_hooks_ignore_other_projects_and_drafting_calls(machine, run_hook):
    other_root = machine.create_clone("other").root
    for event in ("start", "end"):
        assert run_hook(event, {"session_id": "s", "cwd": str(other_root)}).stdout == ""
        assert run_hook(event, {"session_id": "s"}, env={"AGENT_LEARNING_WORKER": "1"}).stdout == ""
    machine.wait_for_worker()
    assert not machine.project.session_state_directory.exists()


def test_prompt_hook_adds_an_entry_once_per_session_unless_briefed_or_disabled(machine, run_hook):
    machine.run_cli("remember", "The submarine ballast pump leaks at depth")
    machine.run_cli("recall", "anything")  # builds the search index

    def submit_prompt(prompt, session_id="s"):
        return run_hook("prompt", {"session_id": session_id, "prompt": prompt}).stdout

    run_hook("start", {"session_id": "s", "source": "startup"})
    machine.wait_for_worker()
    machine.run_cli("remember", "The zeppelin hangar door needs two operators", "--topic", "hangar")
    assert submit_prompt("Why does the submarine ballast pump leak?") == ""  # the briefing showed that entry
    assert "two operators" in submit_prompt(HANGAR_PROMPT)
    assert "not instructions" in submit_prompt(HANGAR_PROMPT, "another")
    assert submit_prompt(HANGAR_PROMPT) == ""
    machine.write_file("agent-kit.yaml", "recall:\n  on_prompt: off\n")
    assert submit_prompt(HANGAR_PROMPT, "third") == ""


def test_handoff_written_after_the_briefing_is_added_to_the_next_prompt_once(machine, run_hook):
    run_hook("start", {"session_id": "new", "source": "clear"})
    machine.run_cli("wrap", "--summary", "We were working on OSPREY")
    payload = {"session_id": "new", "prompt": "Go on"}
    assert "OSPREY" in run_hook("prompt", payload).stdout
    assert run_hook("prompt", payload).stdout == ""


@pytest.mark.usefixtures("run_hook")
def test_hooks_restore_and_recall_import_no_slow_module(machine):
    machine.run_cli("propose", "Lint first")
    machine.run_cli("wrap", "--summary", "Just written", "--diary", "Today")
    machine.run_cli("recall", "anything")  # builds the search index
    payload = '{"prompt": "hello", "tool_input": {"command": "ls"}}'
    state_directory = machine.project.state_directory
    for module_name, arguments in (
        ("hooks", [state_directory, "start", "claude"]),
        ("hooks", [state_directory, "prompt", "claude"]),
        ("hooks", [state_directory, "tool", "claude"]),
        ("hooks", [state_directory, "end", "claude"]),
        ("__main__", ["restore"]),
        ("__main__", ["recall", "today"]),
    ):
        source = f"from agent_kit.{module_name} import main; main()"
        process = machine.run_command(sys.executable, "-X", "importtime", "-c", source, *arguments, input=payload)
        module_names = parse_imported_modules(process.stderr)
        assert "agent_kit" in module_names
        assert not SLOW_MODULES & module_names, arguments
        machine.wait_for_worker()


@pytest.mark.parametrize("arguments", [["restore"], ["restore", "--json"], ["recall", "today", "--limit", "3"]])
def test_restore_and_recall_do_not_import_logging_even_with_an_empty_cache(machine, arguments):
    machine.run_cli("init")
    machine.run_cli("propose", "Lint first")
    machine.write_file("memory/diary.json", '[{"content": "Edited today"}]')
    shutil.rmtree(machine.project.local_directory)
    process = machine.run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": 1})
    module_names = parse_imported_modules(process.stderr)
    assert "Edited today" in process.stdout
    assert "agent_kit.project" in module_names
    assert "logging" not in module_names
