"""`agent-kit run` on the real hosts: prompt, outcome, record and process cleanup."""

import json
import re
import signal
import time

import psutil
import pytest
from harness import AGENT_KIT, wait_until


def is_memory_committed(machine):
    return machine.run_git("-C", "memory", "status", "--porcelain") == ""


def test_run_receives_briefing_deadline_level_and_model_and_is_recorded(host, machine):
    machine.run_cli("init")
    machine.run_cli("goal", "add", "Tidy the importer.")
    model = {"claude": "claude-haiku-4-5", "codex": "gpt-6.3-astra"}[host.name]
    machine.write_config(run={"autonomy": 1, "model": model}, schedule={"timezone": "Asia/Tokyo"}, notify=True)
    wrap_payload = {"summary": "Tidied.", "questions": ["May I drop the old format?"]}
    host.queue_file_write(machine.project.get_worktree_directory("default") / "new.py", "x")
    host.queue_file_write("memory/wrap.json", json.dumps(wrap_payload)).queue_command(
        "agent-kit wrap --file memory/wrap.json"
    )
    host.queue_text("All done.")
    run = json.loads(machine.run_cli_at("2030-01-01T00:00:00Z", "run", "--prompt", "Mind the tests.", "--json").stdout)
    for text in ("Tidy the importer.", "09:00 JST", "stopped at 09:25", "by 09:20", "level 1", "Mind the tests."):
        assert text in host.get_sent_text(0)
    assert host.requests[0]["model"] == model
    assert "MEMORY.md" not in host.get_sent_text()
    assert (run["outcome"], run["text"], run["changed"], run["tools"]) == ("ok", "All done.", ["new.py"], 3)
    assert run["cost_usd"] > 0 if host.name == "claude" else (run["cost_usd"], run["tokens"]) == (None, 440)
    assert machine.run_json("runs") == [run]
    assert "Changed: new.py" in machine.run_cli("show", run["id"]).stdout
    assert is_memory_committed(machine)
    status_text = machine.run_cli_at("2030-01-01T08:00:00Z", "status").stdout
    assert all(text in status_text for text in ("1 ok", "new.py", "old format?", "1 of 48 runs", "this machine"))
    assert len(machine.notifications) == 1
    assert "old format?" in machine.notifications[0]


def test_autonomy_level_selects_prompt_and_project_overrides_it(claude, machine):
    machine.run_cli("init")
    for level, language in ((2, "en"), (4, "ja")):
        machine.write_config(run={"autonomy": level}, language=language)
        machine.run_cli("run")
        assert re.search(rf"(level|レベル) ?{level}", claude.get_sent_text(-1))
    machine.write_file(".agent-kit/prompts/wake.md", "Until $deadline: $autonomy")
    machine.write_file(".agent-kit/prompts/autonomy-4.md", "Wander.")
    machine.run_cli("run", "--prompt", "And $now this.")
    assert re.search(r"Until [\d:]+: Wander.\n\nAnd \$now this.", claude.get_sent_text(-1))


def test_progress_is_printed_on_a_terminal(claude, machine):
    machine.run_cli("init")
    claude.queue_command("ls docs-of-mine")
    output = machine.run_command("python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])", AGENT_KIT, "run").stdout
    assert re.search(r"Bash.*ls docs-of-mine", output)
    assert "Autonomy level 3" in claude.get_sent_text(0)


def test_suggested_config_line_allows_denied_tool_call(host, machine):
    machine.run_cli("init")
    path = machine.home / "notes.txt" if host.name == "claude" else machine.root / ".git/refs/tags/v1"

    def queue_denied_call():
        return host.queue_file_write(path, "x") if host.name == "claude" else host.queue_command("git tag v1")

    queue_denied_call().queue_command(f"echo x >> {host.instructions}")
    run = machine.run_json("run")
    config_line, protected_file_config_line = (refusal["config"] for refusal in run["refused"])
    assert (run["outcome"], protected_file_config_line) == ("denied", None)
    assert config_line in machine.run_cli("show", run["id"]).stdout
    machine.write_file("agent-kit.yaml", f"run:\n  {config_line}\n")
    queue_denied_call()
    assert machine.run_json("run")["outcome"] == "ok"
    assert path.exists()


def test_outcome_is_not_inferred_from_response_text(host, machine):
    machine.run_cli("init")
    host.queue_text("You’ve hit your usage limit. API Error: 429 rate limit; unexpected status 401.")
    assert machine.run_json("run")["outcome"] == "ok"
    assert machine.run_json("status")["attention"] == []


def test_timeout_kills_descendants_records_usage_and_commits_memory(host, machine):
    machine.run_cli("init")
    marker = f"600.{time.time_ns()}"
    daemon = f"import os; os.fork() or (os.setsid(), os.execvp('sleep', ['sleep', '{marker}']))"
    host.queue_command(
        f"""trap '' TERM; python3 -c "{daemon}" >/dev/null 2>&1; echo Begun. > memory/plan.md""", tokens=50_000
    )
    host.queue_timeout()
    run = machine.run_json("run", "--timeout", "10s", "--permissions", "full", check=False)
    assert run["outcome"] == "timeout"
    assert run["cost_usd"] or run["tokens"] == 50_010
    assert machine.run_git("-C", "memory", "show", "HEAD:plan.md") == "Begun."
    assert not [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or [])]


def test_continue_resumes_unattended_session_but_never_a_user_session(host, machine):
    machine.run_cli("init")
    machine.write_config(run={"session": "continue"}, learning={"auto": False})
    host.queue_text("OWN-ANSWER")
    first = machine.run_json("run")
    host.run_session("A person's words.")
    machine.wait_for_worker()
    assert machine.run_json("run")["session"] == first["session"]
    assert "OWN-ANSWER" in host.get_sent_text(-1)
    if host.name == "claude":  # as if the person had resumed it at the terminal
        user_record = {"type": "user", "uuid": "u", "origin": {"kind": "human"}, "message": {"content": "Mine now."}}
        with next(machine.home.glob(f".claude/projects/*/{first['session']}.jsonl")).open("a") as file:
            print(json.dumps(user_record), file=file)
        assert machine.run_json("run")["session"] != first["session"]


def test_failure_before_host_starts_is_recorded_with_zero_cost(claude, machine):
    machine.run_cli("init")
    machine.write_config(notify=True)
    machine.write_file(".agent-kit/prompts/wake.md", b"\xff")
    run = machine.run_json("run", check=False)
    assert run["outcome"] == "failed"
    assert "wake.md is not UTF-8" in run["text"]
    assert "wake.md" in machine.notifications[0]
    assert machine.run_json("status")["today"]["usd"] == 0
    assert claude.requests == []


@pytest.mark.parametrize("command", ["run", "schedule"])
def test_sigterm_finalizes_run_and_concurrent_process_is_refused(claude, machine, command):
    machine.run_cli("init")
    machine.write_config(notify=True)
    claude.queue_command("agent-kit remember 'Half way.'", tokens=50_000).queue_timeout()
    with machine.start_cli(command) as first:
        wait_until(lambda: len(claude.requests) == 2)
        assert "already" in machine.run_cli(command, check=False).stderr
        descendants = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(signal.SIGTERM)
        assert first.wait(60) == (130 if command == "run" else 0)
    (run,) = machine.run_json("runs")
    assert run["outcome"] == "failed"
    assert "interrupted" in run["text"]
    assert run["cost_usd"] > 0.1
    assert not any(process.is_running() for process in descendants)
    assert is_memory_committed(machine)
    assert machine.notifications == []


def test_run_loads_the_instruction_files_above_the_checkout(machine, claude):
    machine.write_file("../CLAUDE.md", "WORKSPACE-RULE @docs/style.md\n")
    machine.write_file("../docs/style.md", "IMPORTED-RULE\n")
    machine.write_file("../.claude/rules/tests.md", "DIRECTORY-RULE\n")
    machine.run_cli("init", "--agent", "claude")
    assert machine.run_json("run")["changed"] == []
    for text in ("WORKSPACE-RULE", "IMPORTED-RULE", "DIRECTORY-RULE"):
        assert claude.get_sent_text(0).count(text) == 1
