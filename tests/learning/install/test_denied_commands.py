"""Rules that deny commands: the hosts' deny rules follow approval, retirement, sync and uninstallation."""

import json

import pytest
from instruction_helpers import read_file
from learning_helpers import (
    configure_with_api_key,
    create_approved_candidate,
    create_second_machine,
    initialize_project,
    sync_machines,
)

from agent_kit.learning.candidates import deny_commands
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.setup import install
from agent_kit.util.errors import KitError

SETTINGS_PATH = ".claude/settings.local.json"
CODEX_RULES_PATH = ".codex/rules/agent-kit-deny.rules"
PNPM_RULE = "Use pnpm.\nDeny command: npm install"


def list_claude_denials(machine):
    return json.loads(read_file(machine, SETTINGS_PATH))["permissions"].get("deny", [])


def retire_rule(machine, rule_id):
    decisions.plan_retirement(machine.project, load_checkout_candidates(machine.project)[rule_id]).apply()


@pytest.mark.parametrize(
    "command",
    ["", " ", "*", "rm *", 'x"], decision="allow") #', "a), Bash(b", "a\nb", "a; b", "a\\", "\u202e", "x" * 201],
)
def test_command_that_is_not_plain_words_is_refused(command):
    with pytest.raises(KitError, match="Cannot deny"):
        deny_commands.validate_commands([command])
    assert deny_commands.format_lines([command, " git  push "]) == "\nDeny command: git push"


def test_approved_command_is_refused_until_the_rule_is_retired(host, machine):
    initialize_project(machine, host.name)
    arguments = ["--allowedTools=Bash"] if host.name == "claude" else ["--sandbox=workspace-write"]
    commands = ("--deny-command", "touch denied", "--deny-command", "触る a,b:c@d=%")
    rule_id = machine.run_json("propose", "Do not create that file.", *commands)["id"]
    assert "denied" in machine.run_json("approve", rule_id)["diff"]

    host.queue_command("touch denied").queue_command("true && touch denied x").queue_command("touch denied-not")
    host.run_session("Hello.", *arguments, env={"AGENT_LEARNING_WORKER": "1"})
    assert [path.name for path in machine.root.glob("denied*")] == ["denied-not"]

    machine.run_cli("retire", rule_id)
    host.reset_server().queue_command("touch denied")
    host.run_session("Hello.", *arguments, env={"AGENT_LEARNING_WORKER": "1"})
    assert (machine.root / "denied").exists()


@pytest.mark.slow
def test_retirement_restores_the_settings_and_keeps_the_users_own_rules(machine):
    machine.write_file(SETTINGS_PATH, json.dumps({"permissions": {"deny": ["Bash(yarn *)"]}}))
    initialize_project(machine, "both")
    settings_text = read_file(machine, SETTINGS_PATH)
    first_id = create_approved_candidate(machine, f"{PNPM_RULE}\nDeny command: yarn")
    second_id = create_approved_candidate(machine, "Keep the lock file.\nDeny command: npm install")
    assert ".codex" not in machine.run_git("status", "--porcelain", "-uall")

    retire_rule(machine, first_id)
    assert list_claude_denials(machine) == ["Bash(yarn *)", "Bash(npm install *)"]
    assert "yarn" not in read_file(machine, CODEX_RULES_PATH)
    retire_rule(machine, second_id)
    assert read_file(machine, SETTINGS_PATH) == settings_text
    assert not (machine.root / CODEX_RULES_PATH).exists()


@pytest.mark.slow
def test_uninstall_removes_the_deny_rules_and_init_restores_them(machine):
    initialize_project(machine, "both")
    rule_id = create_approved_candidate(machine, PNPM_RULE)
    install.uninstall_project(machine.project)
    assert not (machine.root / SETTINGS_PATH).exists()
    assert not (machine.root / CODEX_RULES_PATH).exists()

    initialize_project(machine, "both")
    assert list_claude_denials(machine) == ["Bash(npm install *)"]
    assert '["npm", "install"]' in read_file(machine, CODEX_RULES_PATH)
    retire_rule(machine, rule_id)
    assert list_claude_denials(machine) == []


@pytest.mark.slow
def test_other_machine_changes_its_deny_rules_only_with_rules_apply(machine):
    other_machine = create_second_machine(machine)
    rule_id = create_approved_candidate(machine, PNPM_RULE)
    sync_machines(machine, other_machine)
    assert list_claude_denials(other_machine) == []
    other_machine.run_cli("rules", "--apply")
    assert list_claude_denials(other_machine) == ["Bash(npm install *)"]

    retire_rule(machine, rule_id)
    sync_machines(machine, other_machine)
    other_machine.run_cli("rules", "--apply")
    assert list_claude_denials(other_machine) == []


@pytest.mark.slow
def test_proposal_that_adds_a_command_replaces_the_unenforced_rule(machine):
    initialize_project(machine)
    create_approved_candidate(machine, "Use pnpm.")
    rule_id = machine.run_json("propose", "Use pnpm.", "--deny-command", "npm install")["id"]
    assert "Denies: npm install" in machine.run_cli("review").stdout
    machine.run_cli("approve", rule_id)
    assert [(rule["text"], rule["deny_commands"]) for rule in machine.run_json("rules")] == [
        ("Use pnpm.", ["npm install"])
    ]
    assert read_file(machine, "CLAUDE.md").count("Use pnpm.") == 1


@pytest.mark.slow
def test_rules_apply_removes_the_commands_of_a_forgotten_rule(machine):
    initialize_project(machine)
    original_text = read_file(machine, "CLAUDE.md")
    create_approved_candidate(machine, PNPM_RULE)
    machine.write_file("CLAUDE.md", original_text)
    decisions.plan_checkout_update(machine.project, {}).apply()
    assert list_claude_denials(machine) == []


@pytest.mark.parametrize("permissions", ["edit", "full"])
def test_approved_command_is_refused_in_a_run(host, machine, permissions):
    initialize_project(machine, host.name)
    configure_with_api_key(machine, run={"permissions": permissions})
    if host.name == "codex":
        host.trust_project()
    rule_id = create_approved_candidate(machine, "Do not create that file.\nDeny command: touch denied")
    host.queue_command("touch denied").queue_command("touch allowed")
    assert machine.run_json("run", check=False)["changed"] == ["allowed"]

    retire_rule(machine, rule_id)
    host.reset_server().queue_command("touch denied")
    assert "denied" in machine.run_json("run", check=False)["changed"]


def test_run_does_not_start_where_codex_would_ignore_the_denied_commands(codex, machine):
    initialize_project(machine, "codex")
    rule_id = create_approved_candidate(machine, PNPM_RULE)
    run = machine.run_json("run", check=False)
    assert run["outcome"] == "failed"
    assert f"denied by {rule_id}" in run["text"]
    assert codex.requests == []


@pytest.mark.slow
@pytest.mark.parametrize("text", ["Use pnpm.", "- Use pnpm.\n- Commit its lock file.\nCheck: It is pnpm-lock.yaml."])
def test_teammate_without_the_memory_gets_the_commands_from_the_instruction_file(machine, text):
    initialize_project(machine, "claude")
    rule_id = create_approved_candidate(machine, f"{text}\nDeny command: npm i @scope/a")
    assert "\n  Deny command: npm i \\@scope/a\n" in read_file(machine, "CLAUDE.md")
    teammate = machine.create_clone("teammate")
    teammate.write_file("CLAUDE.md", read_file(machine, "CLAUDE.md"))
    initialize_project(teammate, "claude")
    assert "rules --apply" in teammate.run_cli("status").stdout
    teammate.run_cli("rules", "--apply")
    assert list_claude_denials(teammate) == list_claude_denials(machine) != []
    assert read_file(teammate, "CLAUDE.md") == read_file(machine, "CLAUDE.md")

    retire_rule(machine, rule_id)
    teammate.write_file("CLAUDE.md", read_file(machine, "CLAUDE.md") or "")
    assert "rules --apply" in teammate.run_cli("status").stdout
    teammate.run_cli("rules", "--apply")
    assert "npm" not in read_file(teammate, SETTINGS_PATH)
    assert "rules --apply" not in teammate.run_cli("status").stdout


@pytest.mark.slow
def test_command_that_is_edited_in_the_instruction_file_is_denied_after_rules_apply(machine):
    initialize_project(machine, "claude")
    create_approved_candidate(machine, PNPM_RULE)
    machine.write_file("CLAUDE.md", read_file(machine, "CLAUDE.md").replace("npm install", "npm ci"))
    assert "Bash(npm install *)" in list_claude_denials(machine)
    machine.run_cli("rules", "--apply")
    assert [entry for entry in list_claude_denials(machine) if "npm" in entry] == ["Bash(npm ci *)"]
    assert machine.run_json("rules")[0]["flags"] == []
