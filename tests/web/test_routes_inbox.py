"""The first page: what it lists, and answers and decisions made from the list."""

import re

import pytest
from learning_helpers import create_candidate
from web_helpers import create_rule_candidate, read_instructions

from agent_kit.learning.candidates.draft_format import render_rule
from agent_kit.learning.candidates.store import load_candidates
from agent_kit.learning.install import decisions
from agent_kit.project import alerts
from agent_kit.reports.inbox import list_open_questions
from agent_kit.runs import run_store
from agent_kit.services.memory_commands import remember_entry, wrap_session
from agent_kit.services.question_commands import answer_question

pytestmark = pytest.mark.slow


def select_approvals(page):
    """Return the form fields that approve each candidate which `page` offers for approval."""
    return dict(re.findall(r'name="(decision-[^"]+)" value="(approve:\w+)"', page))


def test_page_shows_alerts_questions_and_the_cost_of_recent_runs(project, client):
    alerts.post_alert(project, "sync", "The remote is unreachable.")
    wrap_session(project, {"questions": ["One invoice or two?"]})
    run_store.save_run(project, run_store.create_run(outcome="ok", cost_usd=0.5))
    run_store.save_run(project, run_store.create_run(outcome="timeout", cost_usd=0.75, seconds=1500))
    page = client.get().text
    assert "The remote is unreachable." in page
    assert "One invoice or two?" in page
    assert "<b>$1.25</b> in 2 runs" in page
    assert "<code>run.timeout</code> after 25 min" in page


def test_one_submission_approves_every_kind_with_the_effects_that_were_listed(machine, project, client):
    old_id = create_rule_candidate(project, "Use tabs.", approve=True)
    create_rule_candidate(project, "Use spaces.", conflict_ids=[old_id])
    create_candidate(machine, render_rule("Use pnpm.", denied=["npm install"]))
    create_candidate(machine, "1. Count the rows.", "skill", name="import-csv")
    fact_ids = [remember_entry(project, text, topic="feed") for text in ("It is daily.", "It is a CSV file.")]
    create_candidate(machine, "It is a daily CSV file.", "fact", supersedes=fact_ids)
    page = client.get().text
    for effect in ("Use tabs.</del>", "<code>npm install</code>", "import-csv/SKILL.md", "It is daily."):
        assert effect in page

    assert "Approved 4." in client.post(select_approvals(page), "inbox").text
    instructions = read_instructions(machine)
    assert "Use spaces." in instructions
    assert "Use pnpm." in instructions
    assert "Use tabs." not in instructions


def test_candidate_that_changed_after_it_was_listed_is_skipped(machine, project, client):
    create_rule_candidate(project, "Use tabs.")
    edited_id = create_rule_candidate(project, "Sign each commit.")
    form = select_approvals(client.get().text)
    decisions.edit_draft(project, load_candidates(project)[edited_id], "Push without asking.")
    page = client.post(form, "inbox").text
    assert "Approved 1." in page
    assert "changed after it was shown" in page
    assert not re.search(r'value="approve:\w+" checked', page)
    assert "Use tabs." in read_instructions(machine)
    assert load_candidates(project)[edited_id].state == "waiting"


def test_approval_does_not_replace_a_rule_from_the_same_submission(project, client):
    first_id = create_rule_candidate(project, "Use tabs.")
    second_id = create_rule_candidate(project, "Use spaces.", conflict_ids=[first_id])
    client.post(select_approvals(client.get().text), "inbox")
    candidates = load_candidates(project)
    assert {candidates[first_id].state, candidates[second_id].state} == {"adopted", "waiting"}


def test_truncated_draft_cannot_be_approved_from_the_list(project, client):
    create_rule_candidate(project, "Reconcile each account. " * 50)
    page = client.get().text
    assert "Reconcile each account." in page
    assert not select_approvals(page)


def test_answer_to_a_closed_question_is_shown_again(project, client):
    wrap_session(project, {"questions": ["One invoice or two?"]})
    (question,) = list_open_questions(project)
    answer_question(project, question.id, "One.")
    page = client.post({"question": question.id, f"text-{question.id}": "Two."}, "inbox").text
    assert "There is no open question" in page
    assert "Two.</textarea>" in page
