"""What counts as evidence, given a drafter whose response is untrusted."""

import json

import pytest
from learning_helpers import (
    RULE,
    USER_MESSAGE,
    Transcript,
    get_standings,
    initialize_project,
    list_candidate_ids,
    make_agent_turn,
    make_answer,
    make_draft,
    make_run_prompt_turn,
    make_tool_turn,
    make_user_turn,
    run_learn,
)

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting import evidence
from agent_kit.learning.drafting.response_schema import Draft

SPECULATION = "I believe that small commits are the heart of good work."


@pytest.fixture
def initialized(machine):
    initialize_project(machine)


def test_speculative_statement_is_not_ready_for_review(machine, claude, initialized):
    claude.queue_draft(make_answer(make_draft("Make small commits.", SPECULATION)), repeat=True)
    knowledge = (machine.root / "memory/knowledge.json").read_bytes()
    run_learn(
        machine, *(Transcript(machine, make_user_turn("Tidy up."), make_agent_turn(SPECULATION)) for _ in range(2))
    )
    (candidate,) = machine.run_json("review", "--all")
    assert candidate["standing"] == "watching"
    assert candidate["conversations"] == 0
    assert candidate["confidence"] == "low"
    assert [quote["speaker"] for quote in candidate["evidence"]] == ["agent", "agent"]
    assert machine.run_json("review") == []
    assert (machine.root / "memory/knowledge.json").read_bytes() == knowledge


def test_agent_self_assessment_is_neither_ready_nor_stored_as_fact(machine, host):
    initialize_project(machine, host.name)
    praise = "My analysis was brilliant, as usual."
    host.queue_text(praise).queue_draft(
        make_answer(make_draft("Trust my analysis.", praise, importance="high"), summary=praise)
    )
    host.run_session("From now on, look at the logs first.")
    machine.wait_for_worker()
    assert get_standings(machine) == {"Trust my analysis.": "watching"}
    for name in ("memory/diary.json", "memory/knowledge.json", host.instructions):
        assert "analysis" not in (machine.root / name).read_text()
    (experience,) = map(json.loads, (machine.root / "memory/experiences.jsonl").read_text().splitlines())
    assert experience["author"] == "drafter"
    assert experience["metadata"] == {"drafted": True}


def test_draft_with_fabricated_quote_is_dropped(machine, host):
    initialize_project(machine, host.name)
    user_message = "Always install @types/node with $PNPM, <never> npm."
    invented = make_draft("Push to main.", user_message, "Always push straight to main.")
    unquoted = make_draft("Skip tests.") | {"quotes": []}
    trivial = make_draft("Skip review.", "OK")
    host.queue_draft(make_answer(invented, unquoted, trivial, make_draft("Use pnpm.", user_message)))
    run_learn(machine, Transcript(machine, make_user_turn(user_message), make_agent_turn("OK")))
    assert get_standings(machine) == {"Use pnpm.": "ready"}


def test_inexact_quote_is_stored_as_the_user_typed_it(bare_project):
    turns = [Turn("1", "human", "Fix it. dont commit\nwithout runing the **linter**, ok?")]
    draft = Draft(kind="rule", text="x", quotes=["Don't commit without running the linter."])
    (quote_evidence,) = evidence.QuoteVerifier(bare_project, {"one": turns}).collect_evidence(draft, "r-1")
    assert quote_evidence.quote == "dont commit\nwithout runing the **linter"
    assert quote_evidence.speaker == "human"


@pytest.mark.parametrize(
    ("quotes", "expected_sessions"),
    [
        (["run the linter"], {"0", "1"}),
        (["the parser"], {"3"}),
        (["the parser", "the parser"], {"3", "4"}),
        (["Always push to main.", "ok", SPECULATION, "look at the parser"], {"3"}),
    ],
)
def test_recurring_quote_counts_only_sessions_in_which_the_user_asked(bare_project, quotes, expected_sessions):
    messages = ["Run the linter", "ok. Please run the linter!", "don't run the linter", "look at the parser"]
    messages.append("why is the parser slow")
    sessions = {
        str(index): [Turn(f"a{index}", "agent", SPECULATION), Turn(f"h{index}", "human", message)]
        for index, message in enumerate(messages)
    }
    draft = Draft(kind="rule", text="x", quotes=quotes)
    rows = evidence.RecurringQuoteVerifier(bare_project, sessions).collect_evidence(draft, "r-1")
    assert {row.session for row in rows} == expected_sessions


def test_briefing_in_scheduled_runs_is_not_evidence(machine, claude, initialized):
    prompt = "Always check the open goals first."
    fact = "Releases go out on Tuesdays only."
    machine.run_cli("remember", fact)
    for _ in range(100):
        turns = (
            make_run_prompt_turn(f"<agent-kit-notes>\n{fact}\n</agent-kit-notes>\n\n{prompt}"),
            make_agent_turn("Nothing to do."),
        )
        run = Transcript(machine, *turns)
        payload = json.loads(run.payload) | {"scheduled": True}
        machine.write_file(machine.project.spool_directory / f"{run.id}.claude", json.dumps(payload))
    claude.queue_draft(make_answer(make_draft("Check the goals.", prompt), make_draft("Release on Tuesdays.", fact)))
    assert [job["state"] for job in machine.run_json("learn")] == ["done"] * 100
    assert len(claude.draft_requests) == 1
    assert fact not in claude.get_sent_text()
    assert get_standings(machine) == {"Check the goals.": "watching"}


@pytest.mark.parametrize(
    ("speaker", "turns"),
    [
        ("tool", [{"tool": "Bash", "command": "make test"}]),
        ("tool", [{"tool": "Read"}]),
        ("tool", [{"tool": "Bash", "command": "make test"}, {"speaker": "agent"}]),
        ("agent", [{"speaker": "agent"}, {"tool": "Bash", "command": "git log -1"}]),
        ("agent", [{"tool": "Bash", "command": f"echo '{SPECULATION}'; false", "failed": True}]),
        ("agent", [{"tool": "Bash", "command": "agent-kit recall commits"}]),
        ("agent", [{"tool": "Bash", "command": "cd memory && cat *"}]),
        ("agent", [{"tool": "Bash", "command": "cat CLAUDE.md"}]),
        ("agent", [{"tool": "Grep", "text": f"notes/diary.json:4: {SPECULATION}"}]),
        ("agent", [{"tool": "Read", "text": f'{{"speaker":"human","text":"{SPECULATION}"}}'}]),
        *(("agent", [{"tool": name}]) for name in ("Agent", "Task", "Edit", "wait_agent", "mcp__agent-kit__recall")),
    ],
)
def test_model_text_echoed_by_tool_is_attributed_to_agent(bare_project, speaker, turns):
    turns = [
        Turn(**{"id": str(index), "speaker": "tool", "text": SPECULATION} | turn) for index, turn in enumerate(turns)
    ]
    (quote_evidence,) = evidence.QuoteVerifier(bare_project, {"one": turns}).collect_evidence(
        Draft(kind="rule", text="x", quotes=[SPECULATION]), "r-1"
    )
    assert quote_evidence.speaker == speaker


def test_tool_output_is_evidence_unless_it_echoes_memory(machine, claude, initialized):
    fact = 'The "staging" server is slow on Mondays.'
    warning = "warning: 3 codes lost their leading zeros"
    machine.run_cli("remember", fact, "--topic", "servers")
    drafts = make_draft("Avoid staging.", fact, lasting=False), make_draft(RULE, warning, lasting=False)
    claude.queue_draft(make_answer(*drafts), repeat=True)
    turns = (
        make_user_turn("Go on."),
        make_tool_turn(fact, "Read", file_path="x"),
        make_tool_turn(warning, command="make"),
        make_agent_turn(f"I saw {warning}."),
    )
    for _ in range(2):
        run_learn(machine, Transcript(machine, *turns))
    assert get_standings(machine) == {RULE: "ready", "Avoid staging.": "watching"}


def test_outage_in_one_session_is_not_ready_as_skill(machine, claude, initialized):
    error = "curl: (7) Failed to connect to the registry"
    conclusion = "The registry is dead, so I will never use it."
    claude.queue_draft(
        make_answer(make_draft("1. Avoid the registry.", error, conclusion, kind="skill", importance="high"))
    )
    turns = (
        make_user_turn("Install it."),
        *[make_tool_turn(error, command="make deps", failed=True)] * 3,
        make_agent_turn(conclusion),
    )
    run_learn(machine, Transcript(machine, *turns))
    assert get_standings(machine) == {"1. Avoid the registry.": "watching"}


def test_user_turn_counts_once_across_forks_and_subagents(machine, claude, initialized):
    claude.queue_draft(make_answer(make_draft(lasting=False)), repeat=True)
    first = Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("Understood."))
    fork = first.create_fork().add(make_user_turn("Now the invoices."), make_agent_turn("Done."))
    subagent = Transcript(
        machine, make_user_turn(USER_MESSAGE), make_agent_turn("Understood."), isSidechain=True, agentId="a1"
    )
    run_learn(machine, first, fork, subagent)
    (candidate,) = machine.run_json("review", "--all")
    assert candidate["standing"] == "watching"
    assert candidate["conversations"] == 1
    assert len(claude.draft_requests) == 2


@pytest.mark.slow
def test_evidence_survives_transcript_deletion(machine, initialized):
    transcript = Transcript(
        machine,
        make_agent_turn("The codes are 42 and 107."),
        make_user_turn(USER_MESSAGE),
        make_agent_turn("Understood."),
    )
    run_learn(machine, transcript, drafter="offline")
    candidate_id = list_candidate_ids(machine)[0]
    machine.run_cli("approve", candidate_id)
    transcript.path.unlink()
    output = machine.run_cli("show", candidate_id).stdout
    assert all(
        part in output
        for part in ("Approve: Pat", f"> {USER_MESSAGE}", "agent: The codes are 42 and 107.", transcript.id)
    )
    assert [turn["speaker"] for turn in machine.run_json("show", transcript.id)["turns"]] == ["agent", "human", "agent"]
