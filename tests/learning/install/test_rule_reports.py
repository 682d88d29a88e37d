"""The reports behind `review` and `rules`."""

import cProfile
import pstats

import msgspec
import pytest
from learning_helpers import initialize_project

from agent_kit.learning.candidates.models import CandidateFile, CandidateMetadata, Decision
from agent_kit.learning.candidates.reports import build_candidate_report, list_inbox
from agent_kit.learning.candidates.store import load_candidates
from agent_kit.learning.install.rule_reports import build_rule_reports
from agent_kit.learning.install.rules_block import format_rule
from agent_kit.util import files


def write_candidates(machine, count):
    """Write `count` rules, of which every second one is approved and installed."""
    candidates_directory = machine.project.candidates_directory
    installed_rules = []
    for index in range(count):
        text = f"Rule {index}."
        metadata = CandidateMetadata(id=f"r-{index:08}", kind="rule", file="rule-01.md", origin="agent")
        decisions = []
        if index % 2:
            decisions.append(
                Decision(f"c-{index}", metadata.id, "2026-01-01", action="approve", number=0, by="Pat", text=text)
            )
            installed_rules.append(format_rule(metadata.id, text))
        candidate_file = CandidateFile(items=[metadata], decisions=decisions)
        directory = candidates_directory / str(index)
        files.write_atomic(directory / "candidate.json", msgspec.json.encode(candidate_file), durable=False)
        files.write_atomic(directory / metadata.file, text, durable=False)
    machine.write_file("CLAUDE.md", "".join(installed_rules))


def count_function_calls(machine, candidate_count):
    write_candidates(machine, candidate_count)
    with cProfile.Profile() as profile:
        candidates = load_candidates(machine.project)
        inbox_reports = [build_candidate_report(candidate, candidates) for candidate in list_inbox(candidates)]
        rule_reports = build_rule_reports(machine.project, candidates)
    assert len(inbox_reports) == candidate_count / 2
    assert sum(report.in_checkout for report in rule_reports) == candidate_count / 2
    return pstats.Stats(profile).total_calls


@pytest.mark.slow
def test_reports_scale_linearly_to_1000_candidates(machine):
    initialize_project(machine)

    assert count_function_calls(machine, 250) * 4.4 > count_function_calls(machine, 1000)
    assert len(machine.run_json("review")) == 500
    assert len(machine.run_json("rules")) == 500
