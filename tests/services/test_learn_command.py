"""`agent-kit learn`: waiting, importing history, retrying, and resource limits."""

import json
import os
import sys

import pytest
from harness import AGENT_KIT, wait_until
from learning_helpers import (
    USER_MESSAGE,
    Transcript,
    configure_with_api_key,
    count_jobs,
    create_transcript,
    initialize_project,
    make_answer,
    make_draft,
    make_tool_turn,
    make_user_turn,
    run_learn,
)

from agent_kit.project import alerts

OFFLINE = {"drafter": "offline"}


@pytest.fixture(autouse=True)
def initialized(machine):
    initialize_project(machine)


def test_job_keeps_waiting_after_auth_or_rate_limit_error(machine, host):
    configure_with_api_key(machine, learning={"drafter": host.name})
    host.queue_error({"claude": 401, "codex": 429}[host.name])
    assert [job["state"] for job in run_learn(machine, create_transcript(machine, USER_MESSAGE))] == ["waiting"]
    assert "rejected the call" in machine.run_cli("status").stdout
    host.reset_server().queue_draft(make_answer(make_draft()))
    assert [job["state"] for job in machine.run_json("learn")] == ["done"]
    assert not alerts.list_alerts(machine.project)


@pytest.mark.slow
@pytest.mark.parametrize("auto", [False, True])
def test_learn_wait_processes_one_job_and_exits(machine, auto):
    configure_with_api_key(machine, learning={**OFFLINE, "auto": auto})
    with machine.start_cli("learn", "--wait", "--json") as process:
        wait_until(machine.project.last_scan_path.exists)
        assert process.poll() is None
        transcript = create_transcript(machine, USER_MESSAGE).end()
        assert process.wait(60) == 0
    (job,) = json.loads((machine.home / "output").read_text())
    assert job["session"] == transcript.id
    assert job["state"] == "done"
    assert len(machine.run_json("review")) == 1


def test_only_learn_drafts_when_auto_is_off(machine, claude):
    configure_with_api_key(machine, learning={"auto": False})
    for _ in range(2):
        create_transcript(machine).end()
    machine.wait_for_worker()
    assert count_jobs(machine) == {"waiting": 2}
    assert not claude.draft_requests
    machine.run_cli("learn", "--wait")
    assert count_jobs(machine) == {"waiting": 1, "done": 1}


def test_backlog_at_draft_limit_is_explained_and_passes_doctor(machine, claude):
    configure_with_api_key(machine, limits={"day_drafts": 1})
    paths = [create_transcript(machine, f"{USER_MESSAGE} ({index})").path for index in range(3)]
    stdout = machine.run_cli("learn", *paths).stdout
    assert "2 sessions are waiting to be drafted. This machine has reached limits.day_drafts (1)." in stdout
    assert "ok   queue" in machine.run_cli("doctor", check=False).stdout
    configure_with_api_key(machine, limits={"day_drafts": 2})
    assert "FAIL queue" in machine.run_cli("doctor", check=False).stdout


def test_learn_history_reports_call_count_and_imports_only_this_project(machine, claude):
    earlier_transcripts = [create_transcript(machine), Transcript(machine, *[make_user_turn("word " * 20_000)] * 2)]
    for transcript in (*earlier_transcripts, Transcript(machine, make_user_turn("Elsewhere"), cwd="/")):
        os.utime(transcript.path, (1e9, 1e9))
    assert machine.run_json("learn") == []
    result = machine.run_cli("learn", "--history")
    assert "2 earlier sessions to import, in at most 3 model calls." in result.stderr
    assert "Drafting" in result.stderr
    assert len(claude.draft_requests) == 3
    assert count_jobs(machine) == {"done": 2}
    repeated_result = machine.run_cli("learn", "--history")
    assert "0 earlier sessions" in repeated_result.stderr
    assert "No session is new." in repeated_result.stdout


@pytest.mark.slow
def test_directory_argument_selects_its_transcripts(machine, tmp_path):
    directory = tmp_path / "transcripts"
    directory.mkdir()
    (directory / "README.md").write_text("Exported sessions")
    assert "contains no .jsonl" in machine.run_cli("learn", directory, check=False).stderr
    for message in (USER_MESSAGE, "Hello"):
        create_transcript(machine, message).path.move_into(directory)
    jobs = machine.run_json("learn", directory, "--drafter", "offline")
    assert [job["state"] for job in jobs] == ["done", "done"]


@pytest.mark.slow
def test_unreadable_transcript_fails_only_its_own_job(machine):
    invalid_path = machine.write_file("notes.jsonl", '{"role": "someone"}\n')
    jobs = machine.run_json(
        "learn", invalid_path, create_transcript(machine, USER_MESSAGE).path, "--drafter", "offline", check=False
    )
    assert [job["state"] for job in jobs] == ["error", "done"]
    assert "unknown format" in jobs[0]["reason"]
    assert machine.run_cli("learn", "--retry", check=False).returncode == 1
    invalid_path.unlink()
    machine.run_cli("learn", "--retry")
    assert count_jobs(machine) == {"done": 2}


@pytest.mark.slow
def test_learn_archives_200_mb_transcript_in_under_150_mb_of_memory(machine):
    transcript = create_transcript(machine, USER_MESSAGE)
    tool_output = "".join(f"compiled module {number} without errors\n" for number in range(2700))
    for _ in range(2020):
        transcript.add(make_tool_turn(tool_output, command="make"))
    assert transcript.path.stat().st_size > 200e6
    measure_script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output_words = machine.run_command(
        sys.executable, "-c", measure_script, AGENT_KIT, "learn", transcript.path, "--drafter=offline"
    ).stdout.split()
    transcript.path.unlink()
    assert output_words[:2] == [transcript.id, "done"]
    rss_unit_bytes = 1 if sys.platform == "darwin" else 1024
    assert int(output_words[2]) * rss_unit_bytes < 150e6
