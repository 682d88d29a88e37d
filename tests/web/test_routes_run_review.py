"""A run's page, with Apply and Discard, over HTTP."""

import json

import pytest
from run_helpers import run_script

from agent_kit.hosts.protocol import StreamEvent
from agent_kit.runs import run_log, run_store

pytestmark = pytest.mark.slow


def test_page_shows_the_diff_check_output_and_log(machine, project, client):
    run = run_script(machine, "seq 1500 > numbers.txt")
    run.check = "failed"
    run.check_output = "2 tests failed"
    run_store.save_run(project, run)
    run_log.append_event(project, run.id, StreamEvent("text", "Counting."))
    page = client.get("run", id=run.id).text
    for text in ("numbers.txt", "<span>999</span>", "Show 501 more lines", "2 tests failed", "Counting."):
        assert text in page
    assert "<span>1500</span>" in client.get("run", id=run.id, file="numbers.txt").text


def test_discard_is_refused_after_a_later_run_and_apply_takes_only_the_shown_diff(machine, project, client):
    run = run_script(machine, "echo first > a.txt")
    form = client.find_form("Discard", "run", id=run.id)
    later_run = run_script(machine, "echo second > b.txt")
    assert client.post(form, "discard").status == 409
    assert client.post(form, "apply").status == 200
    assert (machine.root / "a.txt").exists()
    assert not (machine.root / "b.txt").exists()
    assert run_store.find_run(project, later_run.id).review == "pending"


def test_apply_is_refused_after_a_commit_was_added_to_the_branch(machine, client):
    run = run_script(machine, "echo first > a.txt")
    form = client.find_form("Apply", "run", id=run.id)
    commit = machine.run_git("commit-tree", f"{run.head}^{{tree}}", "-p", run.head, "-m", "Unseen")
    machine.run_git("update-ref", f"refs/heads/{run.branch}", commit)
    assert "changed after it was shown" in client.post(form, "apply").text
    assert client.post({"id": run.id}, "apply").status == 409
    assert not (machine.root / "a.txt").exists()


def test_discarded_run_can_be_applied(machine, client):
    run = run_script(machine, "echo first > a.txt")
    assert "Nothing is waiting" in client.post(client.find_form("Discard", "run", id=run.id), "discard").text
    client.post(client.find_form("Apply", "run", id=run.id), "apply")
    assert (machine.root / "a.txt").read_text() == "first\n"


def test_run_of_another_machine_is_shown_from_its_summary(machine, client):
    run = run_store.create_run(job="docs", outcome="ok", review="pending", changed=["docs/import.md"])
    machine.write_file("memory/runs/7c1e90ab.json", json.dumps([run_store.serialize_run(run)]))
    for route in ("", "runs", "run"):
        page = client.get(route, id=run.id).text
        assert "docs/import.md" in page
        assert "7c1e90ab" in page
    assert client.find_form("Apply", "run", id=run.id) is None
