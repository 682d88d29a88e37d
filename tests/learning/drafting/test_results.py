"""Saving drafts as candidates: ordering, conflicts and duplicates."""

import pytest
from learning_helpers import (
    RULE,
    USER_MESSAGE,
    Transcript,
    create_second_machine,
    initialize_project,
    list_candidate_ids,
    make_agent_turn,
    make_answer,
    make_draft,
    make_user_turn,
    run_learn,
    sync_machines,
)


@pytest.fixture
def initialized(machine):
    initialize_project(machine)


def set_remote_url(machine, url):
    project = machine.project
    project.installation.remote_url = url
    project.save_installation()


def test_one_off_instruction_is_not_ready_and_its_negation_conflicts(machine, claude, initialized):
    transcript = Transcript(machine, make_user_turn("Use tabs in this file."), make_agent_turn("Done."))
    claude.queue_draft(make_answer(make_draft("Always use tabs.", "Use tabs in this file.", lasting=False)))
    run_learn(machine, transcript)
    (tabs,) = machine.run_json("review", "--all")
    assert tabs["standing"] == "watching"
    machine.run_cli("approve", tabs["id"])

    claude.queue_draft(make_answer(make_draft("Never use tabs.", "Never use tabs again.", same_as=tabs["id"])))
    run_learn(machine, Transcript(machine, make_user_turn("Never use tabs again."), make_agent_turn("Understood.")))
    (opposite,) = machine.run_json("review")
    assert opposite["conflicts_with"] == [tabs["id"]]
    result = machine.run_cli("approve", opposite["id"], check=False)
    assert result.returncode == 1
    assert f"--replace {tabs['id']}" in result.stderr
    assert "Never use tabs" not in (machine.root / "CLAUDE.md").read_text()


def test_three_most_important_drafts_are_kept_in_order(machine, claude, initialized):
    levels = {"Say colour.": "low", "Use pnpm.": "medium", "Say grey.": "low", "Back up first.": "high"}
    claude.queue_draft(make_answer(*(make_draft(text, text, importance=level) for text, level in levels.items())))
    run_learn(machine, Transcript(machine, make_user_turn(" ".join(levels)), make_agent_turn("OK.")))
    assert [candidate["text"] for candidate in machine.run_json("review")] == [
        "Back up first.",
        "Use pnpm.",
        "Say colour.",
    ]


@pytest.mark.slow
def test_correction_in_50_sessions_is_one_announced_candidate(machine, initialized):
    days = [f"2026-{month:02}-{day:02}T12:00:00Z" for month in (3, 4) for day in range(1, 26)]
    messages = USER_MESSAGE, "Always read customer codes as text!"
    transcripts = [
        Transcript(machine, make_user_turn(messages[index % 2]), make_agent_turn("OK."), time=day)
        for index, day in enumerate(days)
    ]
    run_learn(machine, *transcripts, drafter="offline")
    (candidate,) = machine.run_json("review", "--all")
    assert {quote["session"] for quote in candidate["evidence"]} == {transcript.id for transcript in transcripts}
    assert "you asked for this in 50 sessions · 2026-03-01 to 2026-04-25" in machine.run_cli("review").stdout
    assert "1 candidate waiting for review" in machine.run_cli("restore").stdout


def test_rejected_candidate_is_not_drafted_again(machine, claude, initialized):
    claude.queue_draft(make_answer(make_draft()))
    run_learn(machine, Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK.")))
    candidate_id = list_candidate_ids(machine)[0]
    machine.run_cli("reject", candidate_id, "--reason", "Only that one file")
    claude.queue_draft(
        make_answer(make_draft("Treat codes as strings.", same_as=candidate_id), make_draft(f"Please {RULE.upper()}"))
    )
    run_learn(machine, Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK.")))
    assert f"{candidate_id} [rejected rule] {RULE} (reason: Only that one file)" in claude.get_sent_text(-1)
    assert machine.run_json("review", "--all") == []
    assert machine.run_json("show", candidate_id)["conversations"] == 2


def test_correction_after_approval_counts_against_rule(machine, claude, initialized):
    claude.queue_draft(make_answer(make_draft()))
    run_learn(machine, Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK.")))
    candidate_id = list_candidate_ids(machine)[0]
    machine.run_cli("approve", candidate_id)
    for user_message, corrected in (("The zeros are gone again!", True), ("Codes stay text, as you know.", False)):
        claude.queue_draft(
            make_answer(make_draft(RULE, user_message, same_as=candidate_id, corrected=corrected)), when=user_message
        )
        Transcript(machine, make_user_turn(user_message), make_agent_turn("OK.")).write_spool_payload()
    run_learn(machine)
    (rule,) = machine.run_json("rules")
    assert rule["corrections_before"] == 1
    assert rule["corrections_after"] == 1
    assert "Ignored: corrected in 1 session since" in machine.run_cli("rules").stdout


@pytest.mark.slow
def test_same_candidate_from_two_machines_merges_and_keeps_edited_draft(machine):
    other_machine = create_second_machine(machine)
    machines = machine, other_machine
    for each_machine in machines:
        set_remote_url(each_machine, None)
        run_learn(
            each_machine,
            Transcript(each_machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK.")),
            drafter="offline",
        )
    drafts = [next(each_machine.project.candidates_directory.glob("*/rule-01.md")) for each_machine in machines]
    max(drafts, key=lambda path: path.parent.name).write_text("Codes are text.\n")
    for each_machine in machines:
        set_remote_url(each_machine, str(machine.root.parent / "remote.git"))
    sync_machines(*machines)
    for each_machine in machines:
        assert [(candidate["text"], candidate["conversations"]) for candidate in each_machine.run_json("review")] == [
            ("Codes are text.", 2)
        ]


def test_reworded_duplicate_on_another_machine_adds_evidence(machine, claude):
    other_machine = create_second_machine(machine)
    claude.queue_draft(make_answer(make_draft(lasting=False)))
    run_learn(machine, Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK.")))
    (candidate,) = machine.run_json("review", "--all")
    user_message = "The zeros matter in these codes."
    claude.queue_draft(
        make_answer(make_draft("Keep the zeros.", user_message, same_as=candidate["id"], lasting=False)),
        when=candidate["id"],
    )
    run_learn(other_machine, Transcript(other_machine, make_user_turn(user_message), make_agent_turn("OK.")))
    sync_machines(machine)
    assert [(listed["id"], listed["conversations"]) for listed in machine.run_json("review")] == [(candidate["id"], 2)]


def test_agent_proposal_becomes_candidate_with_agent_origin(machine, host):
    initialize_project(machine, host.name)
    original_content = (machine.root / host.instructions).read_bytes()
    command = "agent-kit" if host.name == "claude" else machine.project.launcher_path  # as each briefing names it
    host.queue_command(f"{command} propose 'Lint before each commit.' --why 'CI failed twice'")
    sandbox_arguments = ["--sandbox=workspace-write"] if host.name == "codex" else []
    host.run_session("Go on", *sandbox_arguments)
    machine.wait_for_worker()
    (candidate,) = machine.run_json("review")
    assert candidate["origin"] == "agent"
    assert candidate["conversations"] == 0
    assert candidate["evidence"][0]["speaker"] == "agent"
    assert "proposed by the agent" in machine.run_cli("review").stdout
    assert (machine.root / host.instructions).read_bytes() == original_content
