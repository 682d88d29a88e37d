"""The list of everything that waits for the user."""

import pytest
from learning_helpers import create_candidate, initialize_project
from run_helpers import run_script

from agent_kit.project import alerts
from agent_kit.reports.inbox import load_inbox
from agent_kit.runs import run_store


@pytest.fixture(autouse=True)
def initialized_project(machine):
    initialize_project(machine)


def test_new_project_has_an_empty_inbox(machine):
    inbox = load_inbox(machine.project)
    assert [*inbox.warnings, *inbox.work, *inbox.questions, *inbox.candidates] == []


@pytest.mark.slow
def test_inbox_lists_work_then_questions_then_candidates(machine):
    candidate_id = create_candidate(machine)
    machine.run_cli("wrap", "--question", "Which port?")
    run = run_script(machine, "echo new > a.txt")
    alerts.post_alert(machine.project, "sync", "The remote refused the push.")

    inbox = load_inbox(machine.project)

    work, question, candidate = inbox.iter_items()
    assert (work.latest_run.id, question.text, candidate.id) == (run.id, "Which port?", candidate_id)
    assert inbox.warnings == ["The remote refused the push."]


def test_cost_is_the_sum_over_recent_runs(machine):
    for fields in ({"cost_usd": 0.1}, {"cost_usd": 0.2}, {"cost_usd": None, "tokens": 7}):
        run_store.save_run(machine.project, run_store.create_run(outcome="ok", **fields))
    run_store.record_skipped_run(machine.project, "Paused.", job="default")

    recent_runs = load_inbox(machine.project).recent_runs

    assert (recent_runs.started_count, recent_runs.usd, recent_runs.tokens) == (3, 0.3, 7)
