"""The background worker processes each turn once, despite lost hooks, concurrency and killed processes."""

import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import wait_until
from learning_helpers import (
    USER_MESSAGE,
    Transcript,
    configure_with_api_key,
    count_jobs,
    create_transcript,
    initialize_project,
    make_agent_turn,
    make_answer,
    make_draft,
    make_tool_turn,
    make_user_turn,
)

OFFLINE = {"drafter": "offline"}


@pytest.fixture(autouse=True)
def initialized(machine):
    initialize_project(machine)


def list_human_texts(machine, transcript):
    return [turn["text"] for turn in machine.run_json("show", transcript.id)["turns"] if turn["speaker"] == "human"]


@contextmanager
def start_worker(machine):
    """Start the worker as a hook does, but as a child process that is killed on exit."""
    with subprocess.Popen(
        [sys.executable, "-m", "agent_kit.services.worker", machine.project.state_directory]
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_archived_lines(machine, transcript):
    return machine.project.get_session_path(transcript.id).read_text().splitlines()[1:]


def test_backlog_of_1000_stops_at_daily_limit_across_restart(machine, claude):
    configure_with_api_key(machine, limits={"day_drafts": 5})
    for number in range(1000):
        create_transcript(machine, f"Task {number}").write_spool_payload()
    claude.queue_draft(make_answer()).queue_draft(make_answer()).queue_timeout()  # the cross-session pass is first
    with start_worker(machine):
        wait_until(lambda: len(claude.draft_requests) == 3, 300)
        assert count_jobs(machine) == {"done": 1, "running": 1, "waiting": 998}
    with start_worker(machine) as restarted:
        restarted.wait()
    status = machine.run_json("status")
    assert len(claude.draft_requests) == 5
    assert status["queue"] == {"waiting": 997, "running": 0, "done": 3, "error": 0}
    assert "day_drafts" in " ".join(status["attention"])


def test_worker_does_not_trigger_itself(machine, host):
    initialize_project(machine, host.name)
    configure_with_api_key(machine, agent=host.name)
    host.run_session(USER_MESSAGE)
    machine.wait_for_worker()
    # At this time the scan would ingest any transcript that the drafting call had left.
    machine.run_cli_at("2099-01-01T00:00:00Z", "learn")
    assert len(host.draft_requests) == 1
    assert count_jobs(machine) == {"done": 1}
    machine.run_command(
        machine.project.hook_script_path,
        "end",
        "claude",
        input=create_transcript(machine).payload,
        env={"AGENT_LEARNING_WORKER": "1"},
    )
    assert not list(machine.project.spool_directory.glob("*"))


@pytest.mark.slow
def test_jobs_complete_after_hook_and_worker_are_killed(machine):
    configure_with_api_key(machine, learning=OFFLINE)
    transcripts = [create_transcript(machine, USER_MESSAGE).make_idle() for _ in range(2)]
    generator = random.Random(4)
    for transcript in transcripts:
        with subprocess.Popen([machine.project.hook_script_path, "end", "claude"], stdin=subprocess.PIPE) as hook:
            hook.stdin.write(transcript.payload.encode()[:40])
            hook.stdin.flush()
            time.sleep(generator.random() / 20)
            hook.kill()
    for _ in range(6):
        transcripts.append(create_transcript(machine, USER_MESSAGE).write_spool_payload())
        with start_worker(machine):
            wait_until(lambda: not list(machine.project.spool_directory.glob("[!.]*")))
            time.sleep(generator.random() / 4)
    machine.run_cli("learn", "--retry")  # a job that was killed three times is in error
    assert count_jobs(machine) == {"done": 8}
    assert all(len(read_archived_lines(machine, transcript)) == 2 for transcript in transcripts)
    (candidate,) = machine.run_json("review")
    assert sorted(quote["session"] for quote in candidate["evidence"]) == sorted(
        transcript.id for transcript in transcripts
    )


@pytest.mark.parametrize("hook_count", [0, 1, 2])
def test_each_turn_is_processed_once_for_any_number_of_end_hooks(machine, claude, hook_count):
    transcript = create_transcript(machine, "First question")
    for turns in ((), (make_user_turn("Second question"), make_agent_turn("Done."))):
        transcript.add(*turns).make_idle()
        for _ in range(hook_count):
            transcript.end()
        if not hook_count:
            machine.run_command(
                machine.project.hook_script_path, "end", "claude", input=json.dumps({"session_id": "another"})
            )
        machine.wait_for_worker()
    assert len(claude.draft_requests) == 2
    assert count_jobs(machine) == {"done": 1}
    assert [claude.get_sent_text().count(f"{ordinal} question") for ordinal in ("First", "Second")] == [1, 1]
    assert list_human_texts(machine, transcript) == ["First question", "Second question"]


def test_resumed_session_is_drafted_from_last_drafted_turn(machine, host):
    initialize_project(machine, host.name)
    configure_with_api_key(machine, agent=host.name)
    host.run_session("Always answer the First question.")
    machine.wait_for_worker()
    host.run_session(
        "Always answer the Second question.", *(["--continue"] if host.name == "claude" else ["resume", "--last"])
    )
    machine.wait_for_worker()
    assert [host.get_sent_text(drafting=True).count(f"{ordinal} question") for ordinal in ("First", "Second")] == [1, 1]
    assert count_jobs(machine) == {"done": 1}


@pytest.mark.slow
def test_concurrent_hooks_queue_all_jobs_and_report_truncated_payload(machine):
    configure_with_api_key(machine, learning={"auto": False})
    transcripts = [create_transcript(machine, f"Task {number}") for number in range(20)]
    machine.write_file(machine.project.spool_directory / "torn.claude", create_transcript(machine).payload[:-9])
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(Transcript.end, transcripts))
    machine.wait_for_worker()
    status = machine.run_json("status")
    assert status["queue"]["waiting"] == 20
    assert "unreadable payload (torn.claude)" in " ".join(status["attention"])


def test_handoffs_and_resumes_proceed_during_drafting(machine, claude):
    claude.queue_draft(make_answer(make_draft()), delay=3600)
    first = create_transcript(machine, USER_MESSAGE).end()
    wait_until(lambda: claude.draft_requests)
    first.add(make_user_turn("One more thing"), make_tool_turn("", command="touch a")).end()
    create_transcript(machine, "Port the parser").add(make_tool_turn("", command="touch b")).end()
    wait_until(
        lambda: all(prompt in machine.run_cli("restore").stdout for prompt in ("Port the parser", "One more thing"))
    )
    assert count_jobs(machine) == {"running": 1, "waiting": 1}

    claude.server.closing.set()  # releases the delayed response
    machine.wait_for_worker()
    assert count_jobs(machine) == {"done": 2}
    assert len(machine.run_json("review")) == 1
    for user_message in (USER_MESSAGE, "One more thing", "Port the parser"):
        assert claude.get_sent_text().count(user_message) == 1


def test_nothing_is_archived_or_drafted_without_opt_in(machine, claude):
    (machine.root / "ALLOW_LEARNING").unlink()
    transcript = create_transcript(machine, USER_MESSAGE).end()
    machine.wait_for_worker()
    assert "agent-kit init --learning" in machine.run_cli("learn", transcript.path, check=False).stderr
    assert not claude.draft_requests
    assert not count_jobs(machine)
    assert not list(machine.root.glob("memory/sessions/*"))
