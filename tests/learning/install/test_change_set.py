"""Approved rules and skills are written where the hosts load them, and retiring them restores the files."""

import pytest
from instruction_helpers import SKILL_STEPS, capture_context, format_skill_prompt, snapshot_markdown_files
from learning_helpers import configure_with_api_key, create_approved_candidate, create_candidate, initialize_project

from agent_kit.learning.candidates.store import load_candidates
from agent_kit.learning.install.decisions import plan_retirement
from agent_kit.learning.install.rules_block import BEGIN_MARKER, END_MARKER, format_rule

# A content of None makes the file a symlink to AGENTS.md.
LAYOUTS = {
    "two files, CRLF and BOM": {"CLAUDE.md": "\ufeff# Us\r\nBe brief.\r\n", "AGENTS.md": "\ufeffBe brief.\r\n"},
    "import, no final newline": {"CLAUDE.md": "@AGENTS.md", "AGENTS.md": "Be brief."},
    "symlink": {"CLAUDE.md": None, "AGENTS.md": "Be brief.\n"},
    "only AGENTS.md": {"AGENTS.md": "Be brief.\n"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_approved_rules_reach_both_hosts_once_and_retiring_restores_every_byte(machine, claude, codex, layout):
    for name, content in LAYOUTS[layout].items():
        if content is None:
            (machine.root / name).symlink_to("AGENTS.md")
        else:
            machine.write_file(name, content)
    initialize_project(machine, "both")
    machine.run_git("add", ".")
    machine.run_git("commit", "-qm", "Add instructions")
    original_files = snapshot_markdown_files(machine)

    local_id = create_candidate(machine, "Call me Pat.")
    machine.run_cli("approve", local_id, "--local")
    assert machine.run_git("status", "--porcelain") == ""
    shared_id = create_approved_candidate(machine, "Install `@types/node` first.")
    diff = machine.run_git("diff")
    assert "@types/node" in diff
    assert "Call me Pat" not in diff
    for host in (claude, codex):
        context = capture_context(host)
        assert context.count("Be brief.") == 1
        assert context.count("Call me Pat.") == 1
        assert context.count("Install `@types/node` first.") == 1

    for candidate_id in (shared_id, local_id):
        plan_retirement(machine.project, load_candidates(machine.project)[candidate_id]).apply()
    assert snapshot_markdown_files(machine) == original_files
    assert machine.run_git("status", "--porcelain") == ""


def test_skill_is_installed_locally_then_shared_then_removed_and_its_use_is_counted(machine, host):
    initialize_project(machine, host.name)
    configure_with_api_key(machine, learning={"drafter": "offline"})
    skill_id = create_candidate(machine, SKILL_STEPS, "skill", name="import-csv")
    machine.run_cli("approve", skill_id, "--local")
    assert "import-csv" not in machine.run_git("status", "--porcelain", "-uall")
    assert "Unused" in machine.run_cli_at("2099-01-01T00:00:00Z", "rules").stdout
    host.run_session(format_skill_prompt(host, "import-csv"))
    machine.wait_for_worker()
    assert SKILL_STEPS in host.get_sent_text()
    assert machine.run_json("rules")[0]["uses"] == 1

    machine.run_cli("approve", skill_id)
    assert f"{host.skills}/import-csv/SKILL.md" in machine.run_git("status", "--porcelain", "-uall")
    machine.run_cli("retire", skill_id)
    assert not (machine.root / host.skills / "import-csv").exists()


@pytest.mark.slow
def test_existing_skill_with_the_same_name_is_not_overwritten(machine):
    initialize_project(machine, "both")
    machine.write_file(".agents/skills/import-csv/SKILL.md", "Mine.")
    original_files = snapshot_markdown_files(machine)
    skill_id = create_candidate(machine, SKILL_STEPS, "skill", name="import-csv")
    assert "another skill" in machine.run_cli("approve", skill_id, check=False).stderr
    assert snapshot_markdown_files(machine) == original_files


@pytest.mark.slow
def test_approval_warns_about_an_oversized_file_and_block(machine):
    rules = "".join(format_rule(f"r-{index:08}", "A rule.") for index in range(40))
    machine.write_file("AGENTS.md", "word " * 7000 + f"\n{BEGIN_MARKER}\n{rules}{END_MARKER}\n")
    initialize_project(machine, "codex")
    stdout = machine.run_cli("approve", create_candidate(machine)).stdout
    assert "Codex reads the first 32,768 bytes" in stdout
    assert "holds 41 approved rules" in stdout


@pytest.mark.slow
def test_approval_warns_that_codex_omits_skill_descriptions(machine):
    initialize_project(machine, "codex")
    skill_id = create_candidate(machine, SKILL_STEPS, "skill", name="csv")
    assert "only the name of a skill" in machine.run_cli("approve", skill_id).stdout
