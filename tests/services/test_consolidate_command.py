"""`consolidate`: merges as candidates with undo, facts that name missing files, and the suggestion in `status`."""

import json

import pytest
from instruction_helpers import read_file
from learning_helpers import create_approved_candidate, create_candidate, initialize_project

from agent_kit.learning.consolidation import merges
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.fact_changes import list_current_facts
from agent_kit.memory.layout import REPLACEMENTS_FILE
from agent_kit.memory.reader import read_json_rows
from agent_kit.search import search_memory
from agent_kit.services.consolidate_command import consolidate_memory
from agent_kit.services.deletion import plan_deletion
from agent_kit.services.memory_commands import remember_entry
from agent_kit.util.errors import KitError

pytestmark = pytest.mark.slow


def remember_facts(machine, *texts):
    return [remember_entry(machine.project, text, topic="build") for text in texts]


def list_fact_texts(machine):
    return [fact.text for fact in list_current_facts(machine.project)]


def make_proposal(ids, text, action="merge"):
    return {"action": action, "ids": ids, "text": text, "reason": "They overlap."}


def approve_candidate(machine, candidate_id, **options):
    candidates = load_checkout_candidates(machine.project)
    decisions.plan_approval(machine.project, candidates, candidates[candidate_id], **options).apply()


def test_facts_and_rules_are_merged_after_approval_and_restored_by_retire(host, machine):
    initialize_project(machine, host.name)
    fact_texts = ["The port is 80.", "The port is now 8080. See @notes."]
    fact_ids = remember_facts(machine, *fact_texts)
    rule_texts = ("Use pnpm.\nDeny command: npm install", "Install with pnpm.")
    rule_ids = [create_approved_candidate(machine, text) for text in rule_texts]
    proposals = [
        make_proposal(fact_ids, "The port is 8080.", "replace"),
        make_proposal(rule_ids, "Install only by pnpm."),
    ]
    host.queue_draft({"proposals": proposals})
    fact_change, rule_change = machine.run_json("consolidate")["candidates"]
    assert len(host.draft_requests) == machine.run_json("status")["today"]["drafts"] == 1
    assert list_fact_texts(machine) == fact_texts

    assert "-The port is 80." in machine.run_cli("approve", fact_change["id"]).stdout
    assert list_fact_texts(machine) == ["The port is 8080."]
    machine.run_cli("approve", rule_change["id"])
    (rule,) = machine.run_json("rules")
    assert (rule["text"], rule["deny_commands"]) == ("Install only by pnpm.", ["npm install"])

    machine.run_cli("retire", fact_change["id"])
    machine.run_cli("retire", rule_change["id"])
    assert list_fact_texts(machine) == fact_texts
    assert read_json_rows(machine.project, REPLACEMENTS_FILE) == []
    assert {rule["id"]: rule["flags"] for rule in machine.run_json("rules")} == {rule_id: [] for rule_id in rule_ids}
    assert "only by" not in read_file(machine, host.instructions)
    approve_candidate(machine, fact_change["id"])
    assert list_fact_texts(machine) == ["The port is 8080."]


def test_invalid_overlapping_and_rejected_proposals_are_dropped(claude, machine):
    initialize_project(machine)
    first_id, second_id, third_id = remember_facts(machine, "A", "B", "C")
    shared_id = create_approved_candidate(machine, "Use tabs.")
    local_id = create_candidate(machine, "Use tabs on my laptop.")
    approve_candidate(machine, local_id, local=True)
    id_lists = [[first_id], [first_id, "unknown"], [first_id, shared_id], [shared_id, local_id]]
    id_lists += [[first_id, second_id], [second_id, third_id]]
    claude.queue_draft({"proposals": [make_proposal(ids, "Merged.") for ids in id_lists]})
    (candidate,) = consolidate_memory(machine.project).candidates
    assert candidate.metadata.supersedes == [first_id, second_id]

    decisions.plan_rejection(machine.project, candidate).apply()
    claude.queue_draft({"proposals": [make_proposal([second_id, first_id], "Reworded.")]})
    assert consolidate_memory(machine.project).candidates == []

    remember_entry(machine.project, "A2", replaces=first_id)
    with pytest.raises(KitError, match="corrected or forgotten since"):
        approve_candidate(machine, candidate.id)


def test_forgetting_a_fact_deletes_the_candidate_that_repeats_it(claude, machine):
    initialize_project(machine)
    fact_ids = remember_facts(machine, "Kim is on leave.", "Kim is away.")
    claude.queue_draft({"proposals": [make_proposal(fact_ids, "Kim is away on leave.")]})
    assert consolidate_memory(machine.project).candidates
    plan_deletion(machine.project, fact_ids[0]).apply()
    assert load_checkout_candidates(machine.project) == {}


def test_missing_files_are_listed_even_if_the_model_cannot_be_called(machine):
    initialize_project(machine)
    for name in ("src/app/main.py", "build.sh", "old/job.py", "docs/設計.md"):
        machine.write_file(name, "x")
    machine.run_git("add", "src", "build.sh", "old", "docs")
    machine.run_git("commit", "-qm", "Add files")
    machine.run_git("rm", "-qr", "build.sh", "old", "docs")
    machine.run_git("commit", "-qm", "Delete files")
    remember_facts(
        machine,
        "Start at app/main.py:12, or ./src/app/main.py. We use Node.js, React/Next.js and/or TCP/IP 1/2.5.",
        "See https://example.com/a/b.html, github.com/a/b.git, ~/x/y.conf, /etc/a.conf and tests/*.py.",
        "ビルドはbuild.shで行う。`docs/設計.md` を参照。",
        "Jobs are in old/ and lib/jobs.py.",
    )
    result = machine.run_cli("consolidate", "--json", check=False)
    assert [fact["missing"] for fact in json.loads(result.stdout)["stale"]] == [
        ["build.sh", "docs/設計.md"],
        ["old/", "lib/jobs.py"],
    ]
    assert "not on PATH" in result.stdout + result.stderr


def test_status_suggests_it_until_it_has_run(machine):
    initialize_project(machine)
    assert "consolidate" not in machine.run_cli("status").stdout
    machine.write_file("memory/knowledge.json", json.dumps({"build": [f"Fact {index}" for index in range(30)]}))
    assert "agent-kit consolidate" in machine.run_cli("status").stdout
    machine.run_cli("consolidate", "--drafter", "offline")
    assert "consolidate" not in machine.run_cli("status").stdout


@pytest.mark.parametrize(("action", "expected_count"), [("merge", 0), ("replace", 1)])
def test_only_a_replacement_makes_the_source_facts_outdated(machine, action, expected_count):
    initialize_project(machine)
    fact_ids = remember_facts(machine, "Releases need the Jenkins pipeline", "Releases need the CI pipeline")
    machine.write_file("memory/notes.md", "The Jenkins pipeline is slow.")
    sources = merges.list_sources(list_current_facts(machine.project), {})
    proposal = merges.Proposal(action, fact_ids, "Releases need the CI pipeline")
    (candidate,) = merges.save_proposals(machine.project, {}, sources, [proposal])
    approve_candidate(machine, candidate.id)
    assert len([hit for hit in search_memory(machine.project, "jenkins") if hit.outdated]) == expected_count
