"""A month of memory, and what the real Claude Code CLI then sends to the model."""

from datetime import timedelta
from unittest import mock

import pytest
from learning_helpers import configure_with_api_key, initialize_project

from agent_kit.memory import goals, wrap, writer
from agent_kit.services import goal_commands, memory_commands, question_commands
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock

DAY_COUNT = 30
FACTS_PER_DAY = 5
BRANCHES = ("main", "ranker", "検索")
TOP_GOAL = "Pass the March audit"
PINNED_FACTS = (
    "src/parser.ts is frozen until the audit ends",
    "Releases are cut on Tuesdays only",
    "本番のデータベースには書き込まない",
)
FILLER = "with the details that a real entry has, 実際の記録と同じくらいの長さで"


def write_day(project, day):
    """Store what one day adds: a wrap on one branch, an idle run's wrap, five facts, and a goal of the agent."""
    document = {
        "summary": f"State after day {day}, {FILLER}. " * 8,
        "next": [f"Resume step {day:02}"],
        "diary": {"title": f"Day {day}", "content": f"{FILLER} " * 15},
        "experiences": [f"Lesson {day}.{index} {FILLER}" for index in range(20)],
        "knowledge": {f"area{day % 12}": [f"Fact {day}.{index} {FILLER}" for index in range(FACTS_PER_DAY)]},
    }
    origin = writer.WriteOrigin("agent", f"session-{day}")
    wrap.save_wrap(project, wrap.validate_wrap_input(document), origin, BRANCHES[day % len(BRANCHES)])
    goals.add_goal(project, origin, f"Tidy module {day} {FILLER}", priority="high")
    run_origin = writer.WriteOrigin("agent", f"run-{day}", scheduled=True)
    wrap.save_wrap(project, wrap.Wrap(summary="Nothing to do."), run_origin, "agent-kit/default")


def write_month(project):
    start_time = clock.now() - timedelta(days=DAY_COUNT)
    with mock.patch.object(clock, "now", return_value=start_time) as get_time:
        goal_commands.add_goal(project, TOP_GOAL)
        for text in PINNED_FACTS:
            memory_commands.remember_entry(project, text, pin=True)
        with open_transaction(project, "A month"):
            for day in range(DAY_COUNT):
                get_time.return_value = start_time + timedelta(days=day)
                write_day(project, day)


@pytest.mark.slow
def test_each_request_holds_the_last_written_handoff_the_pinned_facts_and_the_top_goal(machine, claude, tmp_path):
    initialize_project(machine, learning=True)
    configure_with_api_key(machine, learning={"auto": False})
    project = machine.project
    checkouts = {"main": machine.root}
    for branch in BRANCHES[1:]:
        checkouts[branch] = tmp_path / branch
        machine.run_git("worktree", "add", "-q", "-b", branch, checkouts[branch])
    write_month(project)
    next_steps = {BRANCHES[day % len(BRANCHES)]: f"Resume step {day:02}" for day in range(DAY_COUNT)}

    def assert_requests_are_briefed(branch, *extra_texts):
        machine.wait_for_worker()
        assert claude.requests
        for index in range(len(claude.requests)):
            sent_text = claude.get_sent_text(index)
            for expected_text in (*PINNED_FACTS, TOP_GOAL, *extra_texts):
                assert expected_text in sent_text
            assert [name for name, step in next_steps.items() if step in sent_text] == [branch]
        claude.reset_server()

    # The agent wraps up in a linked worktree.
    claude.queue_command("agent-kit wrap --summary 'Ranked' --next 'Finish the ranker' --question 'Ship on Friday?'")
    claude.run_session("Wrap up", "--allowedTools", "Bash", cwd=checkouts["ranker"])
    assert_requests_are_briefed("ranker")
    next_steps["ranker"] = "Finish the ranker"

    # Scripted calls edit files there and do not wrap up.
    for index in range(3):
        claude.queue_file_write(checkouts["ranker"] / f"generated{index}.txt", "text")
        claude.run_session("Generate", "--permission-mode", "acceptEdits", cwd=checkouts["ranker"])
        assert_requests_are_briefed("ranker")

    (question,) = machine.run_json("status")["questions"]
    question_commands.answer_question(project, question["id"], "No, on Tuesday")
    for _ in range(2):
        machine.run_cli("run")
        assert_requests_are_briefed(
            "main", "Ship on Friday?", "No, on Tuesday", "branch agent-kit/default)\n  Nothing to do."
        )

    for branch, checkout in checkouts.items():
        claude.run_session("Hello", cwd=checkout)
        assert ("generated2.txt" in claude.get_sent_text()) == (branch == "ranker")
        assert_requests_are_briefed(branch)
