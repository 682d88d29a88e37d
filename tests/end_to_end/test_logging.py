"""What each entry point logs, and how it reports an unexpected exception."""

import os
import shlex
import stat
import subprocess
import sys

import pytest
from harness import wait_until
from learning_helpers import (
    USER_MESSAGE,
    Transcript,
    initialize_project,
    make_agent_turn,
    make_answer,
    make_draft,
    make_user_turn,
    run_learn,
)
from web_helpers import WebClient

from agent_kit import mcp_server
from agent_kit.util import log

SECRET = "sk-ant-" + "a1B2" * 8


CRASHING_CLI = f"""
from agent_kit import __main__
from agent_kit.services import briefing
from agent_kit.setup import install
def raise_error(*arguments):
    raise RuntimeError("boom \\x1b[2J {SECRET}\\nsecond line")
briefing.build_briefing = install.init_project = raise_error
__main__.main()
"""


@pytest.fixture
def log_path(machine, bare_project):
    return bare_project.log_path


def read_messages(machine):
    return [record["message"] for record in machine.run_json("logs", "--limit", "10000")]


@pytest.mark.parametrize("arguments", [["restore"], ["restore", "--json"]])
@pytest.mark.expects_crash
@pytest.mark.slow
def test_unexpected_exception_prints_one_line_and_logs_a_redacted_traceback(machine, log_path, arguments):
    process = machine.run_command(sys.executable, "-c", CRASHING_CLI, *arguments, check=False)
    summary = "RuntimeError: boom \\x1b[2J [REDACTED] second line"
    assert process.stderr == f"Error: Unexpected {summary}. Traceback in {log_path}\n"
    assert process.returncode == 1
    assert SECRET not in log_path.read_text()
    assert stat.S_IMODE(log_path.stat().st_mode) == 0o600
    output = machine.run_cli("logs").stdout
    assert "in raise_error" in output
    assert "RuntimeError: boom \\x1b[2J [REDACTED]" in output


@pytest.mark.expects_crash
@pytest.mark.slow
def test_unexpected_exception_outside_a_project_uses_the_user_log(machine):
    process = machine.run_command(sys.executable, "-c", CRASHING_CLI, "init", check=False)
    assert process.stderr.endswith(f"Traceback in {machine.home}/.local/state/agent-kit/agent-kit.log\n")
    assert "in raise_error" in machine.run_cli("logs").stdout
    assert os.listdir(machine.root) == [".git"]


@pytest.mark.expects_crash
@pytest.mark.slow
def test_unexpected_exception_without_a_writable_log_still_prints_one_line(machine):
    (machine.home / ".local").write_text("not a directory")
    process = machine.run_command(sys.executable, "-c", CRASHING_CLI, "init", check=False)
    assert process.stderr.endswith("The log is not writable; --verbose prints the traceback.\n")
    assert process.stderr.count("\n") == 1
    process = machine.run_command(sys.executable, "-c", CRASHING_CLI, "init", "--verbose", check=False)
    assert "in raise_error" in process.stderr
    assert SECRET not in process.stderr


@pytest.mark.slow
def test_verbose_as_an_argument_value_is_not_an_option(machine):
    machine.run_cli("init")
    machine.run_cli("goal", "add", "--verbose", "--", "--verbose")
    assert [goal["goal"] for goal in machine.run_json("goal", "--verbose", "list")] == ["--verbose"]


@pytest.mark.parametrize(
    ("worker_source", "expected"),
    [
        (f"raise ImportError('broken {SECRET}')", "ImportError: broken [REDACTED]"),
        ("import os; os.kill(os.getpid(), 9)", "Worker exited with code -9"),
        ("import os; os.write(2, b'native warning')", "native warning"),
    ],
)
def test_worker_stderr_and_exit_code_are_logged(machine, bare_project, log_path, worker_source, expected):
    interpreter = machine.write_file("python", f"#!{sys.executable}\n{worker_source}\n")
    interpreter.chmod(0o700)
    source = "import sys; from agent_kit import hooks; sys.executable = sys.argv[1]; hooks.start_worker(sys.argv[2])"
    machine.run_command(sys.executable, "-c", source, interpreter, bare_project.state_directory)
    wait_until(lambda: log_path.exists() and log_path.read_text())
    assert expected in log_path.read_text()
    assert SECRET not in log_path.read_text()


def test_worker_logs_archiving_and_model_calls_without_session_text(machine, claude):
    initialize_project(machine)
    claude.queue_draft(make_answer(make_draft()), when=USER_MESSAGE).queue_text("A zebra.", drafting=True, repeat=True)
    session = Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK.")).end()
    wait_until(lambda: "Worker finished" in read_messages(machine))
    (failed_job,) = run_learn(
        machine, Transcript(machine, make_user_turn("Mind the zebra."), make_agent_turn("OK.")), check=False
    )
    assert "zebra" in failed_job["reason"]
    output = machine.run_cli("logs").stdout
    assert f"Archived session {session.id}" in output
    assert "Drafting call to claude ended: ok" in output
    assert f"Job {failed_job['session']} is error" in output
    assert "Learn finished" in output
    assert "zebra" not in output
    assert "customer codes" not in output


@pytest.mark.slow
def test_scheduler_logs_the_slot_and_the_outcome_of_its_run(machine):
    initialize_project(machine)
    run_id = machine.run_json("schedule", "--once")["id"]
    output = machine.run_cli("logs").stdout
    assert "is due: starting a run" in output
    assert f"Run {run_id} ended: failed" in output


@pytest.mark.expects_crash
@pytest.mark.slow
def test_web_server_responds_to_an_unexpected_exception_with_the_log_path(machine):
    initialize_project(machine)
    source = (
        "from agent_kit.web import routing_table; routing_table.GET_ROUTES['rules'] = lambda *_: 1 / 0" + CRASHING_CLI
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", source, "ui", "--no-open"], cwd=machine.root, text=True, **pipes
    ) as server:
        try:
            client = WebClient(server.stdout.readline().strip())
            response = client.get("rules")
            assert client.get().status == 200
        finally:
            server.terminate()
        stderr = server.stderr.read()
    expected = f"Unexpected ZeroDivisionError: division by zero. Traceback in {machine.project.log_path}"
    assert response.status == 500
    assert expected in response.text
    assert stderr == f"{expected}\n"


@pytest.mark.expects_crash
def test_mcp_tool_responds_to_an_unexpected_exception_with_the_log_path(machine, bare_project, log_path, monkeypatch):
    monkeypatch.chdir(machine.root)
    monkeypatch.setitem(mcp_server.TOOLS, "restore", mcp_server.Tool(lambda *_: 1 / 0, mcp_server.RestoreArguments))
    result = mcp_server.execute_tool(bare_project, "restore", {})
    assert result.is_error
    assert result.content[0].text == f"Unexpected ZeroDivisionError: division by zero. Traceback in {log_path}"


@pytest.mark.slow
def test_sync_is_logged_and_the_log_is_not_synced(machine):
    machine.run_git("init", "-q", "--bare", remote := machine.home / "remote.git")
    initialize_project(machine, remote=str(remote))
    for arguments in (["--verbose", "sync"], ["sync", "--verbose"]):
        assert machine.run_cli(*arguments).stderr.count("Synced with") == 1
    assert machine.run_cli("sync").stderr == ""
    remote_files = machine.run_git("-C", remote, "ls-tree", "-r", "--name-only", "agent-memory")
    assert "diary.json" in remote_files
    assert log.FILE_NAME not in remote_files
    remote.rename(machine.home / "moved.git")
    machine.run_cli("sync", check=False)
    assert [record["level"] for record in machine.run_json("logs")] == ["INFO", "INFO", "INFO", "WARNING"]


@pytest.mark.expects_crash
def test_command_in_the_codex_sandbox_can_write_the_log(machine, codex):
    initialize_project(machine, "codex", learning=False)
    script = machine.write_file("crash.py", CRASHING_CLI)
    codex.queue_command(f"touch .git/probe ~/probe; {shlex.join([sys.executable, str(script), 'restore'])}")
    codex.run_session("Hello", "--sandbox=workspace-write")
    assert not (machine.root / ".git/probe").exists()
    assert not (machine.home / "probe").exists()
    assert "in raise_error" in machine.run_cli("logs").stdout
