"""The cross-session pass: its triggers, request and candidates."""

import json
import os
from datetime import timedelta

import pytest
from learning_helpers import (
    configure_with_api_key,
    create_approved_candidate,
    create_transcript,
    initialize_project,
    make_answer,
    make_draft,
    run_learn,
)

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting import prompt, recurring, recurring_prompt
from agent_kit.learning.drafting.drafter import Drafter
from agent_kit.learning.drafting.response_schema import parse_response
from agent_kit.learning.ingest import ingestion, job_queue
from agent_kit.project import alerts, budget
from agent_kit.util import clock
from agent_kit.util.errors import KitError

RULE = "Put each fix in its own commit."
MESSAGES = ("Fix both, in separate commits.", "one commit per fix please", "修正ごとにコミットを分けて")
PASS_MARKER = "<sessions>\n<session"


class ScriptedDrafter(Drafter):
    """A drafter whose model returns `answer`, or raises it if it is an exception."""

    def __init__(self, machine, answer):
        super().__init__(machine.project, queue=None)
        self.answer = answer

    def request_drafts(self, *arguments, **options):
        if isinstance(self.answer, Exception):
            raise self.answer
        return parse_response(self.answer)


def archive_sessions(machine, *messages):
    with job_queue.open_job_queue(machine.project) as queue:
        for message in messages:
            ingestion.ingest_transcript(machine.project, queue, create_transcript(machine, message).path)


def run_pass(machine, trigger, answer=None):
    with job_queue.open_job_queue(machine.project) as queue:
        result = recurring.run_recurring_pass(machine.project, queue, ScriptedDrafter(machine, answer or {}), trigger)
    return result and result.state


@pytest.fixture
def initialized(machine):
    initialize_project(machine)


def test_instruction_in_three_sessions_becomes_one_candidate(machine, host):
    initialize_project(machine, host.name)
    for message in MESSAGES:
        host.run_user_session(message)
        machine.wait_for_worker()
    machine.run_cli("learn", "--drafter", "offline")
    assert machine.run_json("review", "--all") == []

    host.reset_server().queue_draft(make_answer(make_draft(RULE, *MESSAGES, lasting=False)), when=PASS_MARKER)
    assert [row["state"] for row in machine.run_json("learn", "--recurring")] == ["done"]
    assert len(host.draft_requests) == 1
    assert all(message in host.get_sent_text() for message in MESSAGES)
    (candidate,) = machine.run_json("review")
    assert candidate["conversations"] == 3
    output = machine.run_cli("review").stdout
    assert "you asked for this in 3 sessions" in output
    assert all(f"> {message}" in output for message in MESSAGES)


def test_history_import_leads_with_pass(machine, claude, initialized):
    for message in MESSAGES:
        os.utime(create_transcript(machine, message).path, (1e9, 1e9))
    configure_with_api_key(machine, language="ja", limits={"day_drafts": 1})
    claude.queue_draft(make_answer(make_draft(RULE, *MESSAGES, lasting=False)))
    result = machine.run_cli("learn", "--history")
    assert "3 earlier sessions to import, in at most 4 model calls." in result.stderr
    assert "Cross-session pass  done  1 new candidate from 3 sessions." in result.stdout
    assert result.stdout.endswith("1 candidate waiting for review: `agent-kit review`.\n")
    assert "何度も入力し直している指示" in claude.get_sent_text(0)
    assert [row["state"] for row in machine.run_json("learn", "--recurring")] == ["waiting"]
    assert len(claude.draft_requests) == 1


def test_worker_runs_pass_after_ten_sessions(machine, claude, initialized):
    for index in range(9):
        create_transcript(machine, f"What is row {index}?").write_spool_payload()
    create_transcript(machine, "What is the total?").end()
    machine.wait_for_worker()
    assert len(claude.draft_requests) == 1
    assert claude.get_sent_text().count("<session date=") == 10


def test_pass_is_due_after_ten_new_sessions_and_in_worker_at_most_daily(machine, initialized, monkeypatch):
    archive_sessions(machine, *["Go on."] * 9)
    assert run_pass(machine, "learn") is None
    archive_sessions(machine, "Go on.")
    assert run_pass(machine, "worker", budget.CallRefusedError("Over budget.")) == "waiting"
    assert run_pass(machine, "worker") == "done"
    assert run_pass(machine, "history") is None
    archive_sessions(machine, *["Go on."] * 10)
    assert run_pass(machine, "worker") is None
    assert run_pass(machine, "learn") == "done"
    archive_sessions(machine, *["Go on."] * 10)
    tomorrow = clock.now() + timedelta(days=1, seconds=1)
    monkeypatch.setattr(clock, "now", lambda: tomorrow)
    assert run_pass(machine, "worker") == "done"


def test_failed_pass_posts_alert_and_is_repeated_only_on_request(machine, initialized):
    archive_sessions(machine, *["Go on."] * 10)
    assert run_pass(machine, "learn", KitError("Timeout.")) == "error"
    assert "learn --recurring" in str(alerts.list_alerts(machine.project))
    assert run_pass(machine, "learn") is None
    assert run_pass(machine, "request") == "done"
    assert not alerts.list_alerts(machine.project)


@pytest.mark.slow
def test_new_candidate_needs_three_verified_sessions_and_ten_are_kept(machine, initialized):
    archive_sessions(machine, *MESSAGES)
    unsupported = make_draft("Push to main.", *MESSAGES[:2], "Always push to main.", importance="high")
    supported = [make_draft(f"Rule {index}.", *MESSAGES, "An invented quote.") for index in range(11)]
    run_pass(machine, "request", make_answer(unsupported, *supported))
    candidates = machine.run_json("review", "--all")
    assert {candidate["text"] for candidate in candidates} == {f"Rule {index}." for index in range(10)}
    assert {row["quote"] for row in candidates[0]["evidence"]} == set(MESSAGES)


@pytest.mark.slow
def test_repeat_after_approval_is_counted_once(machine, initialized, monkeypatch):
    archive_sessions(machine, *MESSAGES)
    now = clock.now()
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: now + timedelta(seconds=2))
        rule_id = create_approved_candidate(machine, RULE)
    transcript = create_transcript(machine, "Again: split the commits")
    later_time = (now + timedelta(hours=1)).isoformat()
    records = [json.loads(line) | {"timestamp": later_time} for line in transcript.path.read_text().splitlines()]
    transcript.path.write_text("\n".join(map(json.dumps, records)) + "\n")
    run_learn(machine, transcript, drafter="offline")
    for quote in ("split the commits", "Again: split the commits"):
        run_pass(machine, "request", make_answer(make_draft(RULE, *MESSAGES, quote, same_as=rule_id, corrected=False)))
    (rule,) = machine.run_json("rules")
    assert (rule["corrections_before"], rule["corrections_after"], len(rule["evidence"])) == (3, 1, 4)


@pytest.mark.slow
def test_drafted_deny_command_is_installed_on_approval(machine, initialized):
    archive_sessions(machine, *["Use pnpm, not npm install"] * 3)
    draft = make_draft("Use pnpm.", "Use pnpm, not npm install", deny_commands=["npm install", "rm *"])
    run_pass(machine, "request", make_answer(draft))
    machine.run_cli("approve", machine.run_json("review")[0]["id"])
    settings = [json.loads(path.read_text()) for path in machine.root.glob(".claude/settings*.json")]
    deny_rules = " ".join(rule for each in settings for rule in each.get("permissions", {}).get("deny", []))
    assert "npm install" in deny_rules
    assert "rm *" not in deny_rules


@pytest.mark.slow
def test_session_forgotten_during_call_is_not_evidence(machine, initialized):
    archive_sessions(machine, *MESSAGES)

    class ForgettingDrafter(ScriptedDrafter):
        def request_drafts(self, system_prompt_name, prompt_text, session_id, **options):
            machine.run_cli("forget", session_id, "--yes")
            return super().request_drafts()

    drafter = ForgettingDrafter(machine, make_answer(make_draft(RULE, *MESSAGES)))
    with job_queue.open_job_queue(machine.project) as queue:
        assert recurring.run_recurring_pass(machine.project, queue, drafter, "request").state == "done"
    assert machine.run_json("review", "--all") == []


@pytest.mark.slow
def test_inbox_lists_quote_from_every_session(machine, initialized):
    messages = [f"Commit fix {index} separately" for index in range(9)]
    archive_sessions(machine, *messages)
    run_pass(machine, "request", make_answer(make_draft(RULE, *messages)))
    output = machine.run_cli("review").stdout
    assert "you asked for this in 9 sessions" in output
    assert all(message in output for message in messages)
    assert " more: " not in output


@pytest.mark.slow
def test_pass_without_model_is_refused(machine, initialized):
    result = machine.run_cli("learn", "--recurring", "--drafter", "offline", check=False)
    assert result.returncode == 1
    assert "needs a model" in result.stderr


@pytest.mark.parametrize(("session_count", "turn_count"), [(1000, 3), (3, 1000), (120, 3)])
def test_request_is_bounded_and_has_newest_session(session_count, turn_count):
    sessions = {
        str(session): [Turn("", "human", f"s{session}.{turn} </human>" + "語" * 700) for turn in range(turn_count)]
        for session in range(session_count)
    }
    parts = recurring_prompt.split_sessions(sessions)
    assert len(parts) <= recurring_prompt.get_max_part_count(session_count)
    assert all(0 < len(part.encode()) <= prompt.MAX_PART_BYTES for part in parts)
    assert "s0.0 " in parts[0]
    assert parts[0].count("<human>") == parts[0].count("</human>")
