"""An approved rule reaches Claude Code in every layout of instruction files, or `doctor` reports why not."""

import json
from itertools import combinations

import pytest
from learning_helpers import create_approved_candidate, create_candidate, initialize_project

from agent_kit.hosts import registry
from agent_kit.learning.candidates import store
from agent_kit.learning.install import decisions
from agent_kit.setup import rule_check

FILE_NAMES = [f"{parent}{name}" for parent in ("", "../") for name in ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")]
LAYOUTS = [layout for size in range(len(FILE_NAMES) + 1) for layout in combinations(FILE_NAMES, size)]
SHARED_RULE = "Indent with tabs."
LOCAL_RULE = "Answer in French."


def approve_rules(machine):
    create_approved_candidate(machine, SHARED_RULE)
    rule_id = create_candidate(machine, LOCAL_RULE)
    candidates = store.load_candidates(machine.project)
    decisions.plan_approval(machine.project, candidates, candidates[rule_id], local=True).apply()


def capture_context(claude):
    claude.reset_server().run_session("Hello.", "--settings", '{"disableAllHooks": true}')
    return claude.get_sent_text()


def list_problems(machine):
    return list(rule_check.check_rules_are_loaded(machine.project))


@pytest.fixture
def write_file(machine):
    """Write below `machine.root` or in its parent, which belongs to this test alone."""
    return lambda name, text=None: machine.write_file(name, f"Marker of [{name}].\n" if text is None else text)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: "+".join(layout) or "none")
def test_approved_rules_reach_model_in_every_layout(machine, bare_project, claude, write_file, layout):
    bare_project.installation.host_names = ["claude"]
    bare_project.save_installation()
    for name in layout:
        write_file(name)
    approve_rules(machine)
    context = capture_context(claude)
    assert context.count(SHARED_RULE) == 1
    assert context.count(LOCAL_RULE) == 1
    expected_names = [name for name in layout if "CLAUDE" in name] or layout
    assert [name for name in expected_names if f"[{name}]" not in context] == []
    assert list_problems(machine) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("CLAUDE.md", ""),
        ("../CLAUDE.md", " \n\n"),
        ("../CLAUDE.md", "<!-- a comment -->\n"),
        ("../.claude/CLAUDE.md", "Text.\n"),
        (".claude/AGENTS.md", "Text.\n"),
    ],
)
def test_agents_file_is_reported_loaded_only_if_it_reaches_model(machine, claude, write_file, name, text):
    agents_file = write_file("AGENTS.md")
    write_file(name, text)
    assert (agents_file in registry.get_host("claude").list_loaded_files(machine.root)) == (
        "[AGENTS.md]" in capture_context(claude)
    )


@pytest.mark.parametrize("agent", ["claude", "both"])
def test_init_imports_agents_file_that_parent_overrides(machine, claude, write_file, agent):
    write_file("AGENTS.md")
    write_file("../CLAUDE.md")
    initialize_project(machine, agent)
    approve_rules(machine)
    context = capture_context(claude)
    assert "[AGENTS.md]" in context
    assert context.count(SHARED_RULE) == 1
    assert list_problems(machine) == []


@pytest.mark.parametrize("name", ["../CLAUDE.md", "CLAUDE.local.md"])
def test_doctor_reports_rule_that_later_file_overrides(machine, claude, write_file, name):
    write_file("AGENTS.md")
    initialize_project(machine)
    rule_id = create_approved_candidate(machine, SHARED_RULE)
    write_file(name)
    assert SHARED_RULE not in capture_context(claude)
    report = machine.run_cli("doctor", check=False)
    assert report.returncode == 1
    assert rule_id in report.stdout
    assert "agent-kit rules --apply" in report.stdout
    machine.run_cli("rules", "--apply", "--yes")
    assert SHARED_RULE in capture_context(claude)
    assert list_problems(machine) == []


def test_doctor_reports_rule_in_excluded_file(machine, claude, write_file):
    initialize_project(machine)
    create_approved_candidate(machine, SHARED_RULE)
    write_file(".claude/settings.json", json.dumps({"claudeMdExcludes": ["**/CLAUDE.md"]}))
    assert SHARED_RULE not in capture_context(claude)
    [problem] = list_problems(machine)
    assert "claudeMdExcludes" in problem.fix
