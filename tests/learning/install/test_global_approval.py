"""`approve --global` installs a rule or skill in each host's user-level files, and `retire` removes it."""

import json

import pytest
from learning_helpers import create_approved_candidate, create_candidate, initialize_project

from agent_kit.learning.candidates import store
from agent_kit.project.paths import get_user_scope_directory
from agent_kit.util import files

RULE = "Answer in French."
OWN_TEXT = "# Mine\n\nBe brief.\n"


def test_rule_reaches_host_in_another_directory_until_retired(machine, host, tmp_path):
    initialize_project(machine, host.name)
    path = machine.home / {"claude": ".claude/CLAUDE.md", "codex": ".codex/AGENTS.md"}[host.name]
    files.write_atomic(path, OWN_TEXT)
    rule_id = create_candidate(machine, RULE)
    assert str(path) in machine.run_json("approve", rule_id, "--global")["diff"]
    assert RULE not in (machine.root / host.instructions).read_text()
    assert machine.run_json("review", "--all") == []
    assert [(rule["id"], rule["global"]) for rule in machine.run_json("rules")] == [(rule_id, True)]

    directory = tmp_path / "elsewhere"
    machine.run_git("init", directory)
    host.run_session("Hello.", cwd=directory)
    assert host.get_sent_text().count(RULE) == 1
    machine.run_cli("retire", rule_id, cwd=directory)
    assert path.read_text() == OWN_TEXT


@pytest.mark.slow
def test_project_rule_moves_and_syncs_without_installing(machine, tmp_path):
    initialize_project(machine, "claude")
    rule_id = create_approved_candidate(machine, RULE)
    machine.run_cli("approve", rule_id, "--global")
    assert RULE not in (machine.root / "CLAUDE.md").read_text()
    assert store.load_candidates(machine.project)[rule_id].state == "retired"
    assert "CLAUDE.md" not in [path.name for path in get_user_scope_directory().iterdir()]
    machine.run_git("init", "--bare", tmp_path / "remote.git")
    machine.run_cli("sync", "--global", "--remote", tmp_path / "remote.git")

    other = machine.create_clone("other")
    assert "rules --apply" in other.run_cli("sync", "--global", "--remote", tmp_path / "remote.git").stdout
    assert not (other.home / ".claude/CLAUDE.md").exists()
    other.run_cli("rules", "--apply")
    assert RULE in (other.home / ".claude/CLAUDE.md").read_text()


@pytest.mark.slow
def test_skill_and_denied_command_go_to_user_level(machine):
    initialize_project(machine, "both")
    skill_id = machine.run_json("propose", "Run ruff.", "--kind=skill", "--name=lint", "--when=Before a commit")["id"]
    rule_id = machine.run_json("propose", "Use pnpm.", "--deny-command", "npm install")["id"]
    for candidate_id in (skill_id, rule_id):
        machine.run_cli("approve", candidate_id, "--global")
    settings_path = machine.home / ".claude/settings.json"
    paths = [
        machine.home / name
        for name in (
            ".claude/skills/lint/SKILL.md",
            ".agents/skills/lint/SKILL.md",
            ".codex/rules/agent-kit-deny.rules",
        )
    ]
    assert all(path.exists() for path in paths)
    assert json.loads(settings_path.read_bytes()) == {"permissions": {"deny": ["Bash(npm install *)"]}}
    for candidate_id in (skill_id, rule_id):
        machine.run_cli("retire", candidate_id)
    assert not any(path.exists() for path in paths)
    assert "npm" not in settings_path.read_text()
