"""Starting a named job or a goal, and following and stopping the run in progress."""

import json

import pytest
from harness import wait_until
from run_helpers import list_branch_files

from agent_kit.hosts.protocol import StreamEvent
from agent_kit.runs import run_log

DUMMY_TOKEN = "ghp_" + "aB3dE6gH9jK2" * 3
BASE_CONFIG = {"learning": {"auto": False}}


def test_scheduled_run_is_followed_and_stopped_and_its_work_is_kept(host, machine):
    machine.run_cli("init")
    machine.write_config(jobs={"fix": {"every": "3650d", "check": "false"}}, **BASE_CONFIG)
    host.queue_file_write(machine.project.get_worktree_directory("fix") / "work.txt", f"PROGRESS {DUMMY_TOKEN}\n")
    host.queue_timeout()
    output_path = machine.home / "output"
    with machine.start_cli("schedule") as scheduler_process:
        wait_until(lambda: len(host.requests) == 2 and "work.txt" in output_path.read_text())
        run = wait_until(lambda: next((run for run in machine.run_json("runs") if run["seconds"] >= 1), None))
        assert (run["outcome"], run["tools"]) == ("running", 1)
        assert "reserved for the run in progress" in machine.run_cli("status").stdout
        assert "Only the user" in machine.run_cli("runs", "stop", env={"AGENT_KIT_RUN": "x"}, check=False).stderr
        with machine.start_cli("runs", "log", run["id"], "-f", "--json") as log_process:
            wait_until(lambda: '"line"' in output_path.read_text())
            run = machine.run_json("runs", "stop")["run"]
            assert log_process.wait(60) == 0
        assert (run["outcome"], run["review"], run["check"]) == ("stopped", "pending", None)
        assert machine.run_json("runs", "stop") == {"stopped": False, "run": None}
        assert machine.run_json("status")["next_run"]
        assert scheduler_process.poll() is None
    assert list_branch_files(machine, "fix") == ["work.txt"]
    log_text = machine.run_cli("runs", "log", "fix").stdout
    assert "work.txt" in log_text
    assert "ended as stopped" in output_path.read_text().rpartition('"line"')[2]
    assert DUMMY_TOKEN not in log_text + output_path.read_text()
    machine.run_cli("forget", run["session"], "--yes")
    assert machine.run_json("runs", "log")["lines"] == []


@pytest.mark.slow
@pytest.mark.parametrize(("key", "expected_outcome"), [("when", "skipped"), ("setup", "stopped")])
def test_stop_ends_a_command_that_precedes_the_session(machine, key, expected_outcome):
    machine.run_cli("init")
    machine.write_config(jobs={"a": {key: 'touch "$HOME/started"; sleep 600'}}, **BASE_CONFIG)
    with machine.start_cli("run", "a") as run_process:
        wait_until((machine.home / "started").exists)
        assert machine.run_json("runs", "stop")["run"]["outcome"] == expected_outcome
        assert run_process.wait(60) == 1


def test_named_job_gets_its_prompt_the_output_of_when_and_the_goal(host, machine):
    machine.run_cli("init")
    jobs = {"a": {"prompt": "JOB-PROMPT", "when": f"echo ISSUE-$((6 * 7)) {DUMMY_TOKEN}"}, "idle": {"when": "false"}}
    machine.write_config(jobs=jobs, **BASE_CONFIG)
    goal_id = machine.run_json("goal", "add", "Fix the parser.")["id"]
    assert machine.run_json("run", "idle")["outcome"] == "skipped"
    assert "no job 'b'" in machine.run_cli("run", "b", check=False).stderr
    assert "no goal" in machine.run_cli("run", "--goal", "missing", check=False).stderr
    assert host.requests == []
    assert machine.run_json("run", "a", "--goal", goal_id)["job"] == "a"
    sent_text = host.get_sent_text()
    assert all(text in sent_text for text in ("JOB-PROMPT", "```\nISSUE-42", f"for goal {goal_id}"))
    assert DUMMY_TOKEN not in sent_text
    assert machine.run_json("run", "idle", "--force")["outcome"] == "ok"


def test_session_that_the_provider_rejects_is_not_resumed_again(host, machine):
    machine.run_cli("init")
    machine.write_config(run={"session": "continue"}, jobs={"a": {}, "b": {}}, **BASE_CONFIG)
    session_id = machine.run_json("run", "a")["session"]
    assert machine.run_json("run", "b")["session"] != session_id
    host.queue_error(401)
    rejected_run = machine.run_json("run", "a", check=False)
    assert (rejected_run["outcome"], rejected_run["session"]) == ("auth", session_id)
    host.reset_server()
    assert machine.run_json("run", "a")["session"] != session_id


def test_log_stops_growing_at_its_size_limit(bare_project, monkeypatch):
    monkeypatch.setattr(run_log, "MAX_LOG_BYTES", 100)
    for _ in range(10):
        run_log.append_event(bare_project, "run-1", StreamEvent("text", "line\n" * 10))
    lines = list(run_log.iter_log_lines(bare_project, "run-1"))
    assert len(lines) == 3
    assert "later events are omitted" in lines[-1]


def test_when_is_sandboxed_once_it_can_execute_unreviewed_work(host, machine):
    machine.run_cli("init")
    machine.write_config(jobs={"a": {"when": "test ! -e script.sh || { sh script.sh; exit 3; }"}}, **BASE_CONFIG)
    script_path = machine.project.get_worktree_directory("a") / "script.sh"
    host.queue_file_write(script_path, f"touch '{machine.root}/written'\n")
    assert machine.run_json("run", "a")["review"] == "pending"
    assert "exited with 3 on the job's unreviewed work" in machine.run_json("run", "a")["text"]
    assert not (machine.root / "written").exists()


def test_secret_that_spans_lines_of_a_tool_input_is_redacted():
    tool_input = json.dumps({"content": "- name: DB_PASSWORD\n  value: Dummy-pa55word-x9Qz"})
    line = run_log.format_event(StreamEvent("tool", "Write", tool_input))
    assert "DB_PASSWORD" in line
    assert "pa55word" not in line
