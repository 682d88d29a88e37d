"""Drafting calls: success, failure, and sessions that need several calls."""

import json

import pytest
from learning_helpers import (
    RULE,
    USER_MESSAGE,
    Transcript,
    configure_with_api_key,
    get_standings,
    initialize_project,
    list_candidate_ids,
    make_agent_turn,
    make_answer,
    make_draft,
    make_tool_turn,
    make_user_turn,
    run_learn,
)


@pytest.fixture
def initialized(machine):
    initialize_project(machine)


def test_candidate_is_announced_and_reaches_model_only_after_approval(machine, host):
    initialize_project(machine, host.name)
    host.queue_draft(make_answer(make_draft()))
    Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("Understood.")).end()
    machine.wait_for_worker()
    assert "1 candidate waiting for review" in machine.run_cli("status").stdout
    host.reset_server().run_session("Hello")
    assert "1 candidate waiting for review" in host.get_sent_text(0)
    assert RULE not in host.get_sent_text(0)
    machine.wait_for_worker()
    machine.run_cli("approve", list_candidate_ids(machine)[0])
    host.reset_server().run_session("Hello")
    assert RULE in host.get_sent_text(0)
    assert "waiting for review" not in host.get_sent_text(0)


def test_failed_drafting_call_is_repeated_only_by_retry(machine, host):
    initialize_project(machine, host.name)
    transcripts = [
        Transcript(
            machine,
            make_user_turn(f"{USER_MESSAGE} ({index})"),
            make_tool_turn("Updated.", "Edit", file_path=str(machine.root / "import.py")),
            make_agent_turn(f"At row {index}."),
        )
        for index in range(3)
    ]
    prose, broken, slow = transcripts
    host.queue_text("What a fine conversation.", drafting=True, repeat=True, when="At row 0")
    host.queue_draft({"candidates": [{"kind": "law"}]}, repeat=True, when="At row 1").queue_timeout(when="At row 2")
    failed_jobs = run_learn(machine, prose, broken, check=False)
    configure_with_api_key(machine, learning={"timeout": "1s"})
    failed_jobs += run_learn(machine, slow, check=False)
    assert [job["state"] for job in failed_jobs] == ["error"] * 3
    assert "did not answer in JSON" in failed_jobs[0]["reason"]
    assert "timeout" in failed_jobs[2]["reason"]
    reports = list(machine.root.glob("memory/learning-candidates/*/error.json"))
    assert {json.loads(report.read_text())["session"] for report in reports} == {
        transcript.id for transcript in transcripts
    }
    assert machine.run_cli("restore").stdout.count("At row") == 3
    assert not list_candidate_ids(machine)

    configure_with_api_key(machine)
    host.reset_server().queue_draft(make_answer(make_draft()))
    assert machine.run_cli("learn", check=False).returncode == 1
    assert not host.draft_requests
    assert [job["state"] for job in machine.run_json("learn", "--retry")] == ["done"] * 3
    assert get_standings(machine) == {RULE: "ready"}
    assert not any(report.exists() for report in reports)


def test_long_session_resumes_at_next_part_after_daily_limit(machine, claude, initialized):
    transcript = Transcript(
        machine,
        make_user_turn(USER_MESSAGE),
        *(make_user_turn(f"Step {index}: " + "so far so good. " * 2000) for index in range(11)),
    )
    claude.queue_draft(make_answer(make_draft()))
    configure_with_api_key(machine, limits={"day_drafts": 2})
    assert [job["state"] for job in run_learn(machine, transcript)] == ["waiting"]
    assert f"[waiting rule] {RULE}" in claude.get_sent_text(1)

    configure_with_api_key(machine)
    claude.queue_draft(make_answer(make_draft("Use pnpm.", "Always use pnpm here.")))
    assert [job["state"] for job in run_learn(machine, transcript.add(make_user_turn("Always use pnpm here.")))] == [
        "done"
    ]
    assert len(claude.draft_requests) == 3
    assert 'part="3 of 3"' in claude.get_sent_text(2)
    assert all(claude.get_sent_text().count(f"Step {index}: ") == 1 for index in range(11))
    assert get_standings(machine) == {RULE: "ready", "Use pnpm.": "ready"}
