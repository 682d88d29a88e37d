"""`verify` tests an approved rule or skill on the real hosts, and reports only what it observed."""

import pytest
from learning_helpers import RULE, create_approved_candidate, create_candidate, initialize_project

SKILL_STEPS = "1. Read every code column as text."
PROBE = "Load customers.csv into the database."


def snapshot_memory_and_transcripts(machine):
    paths = [
        *machine.root.glob("memory/**/*"),
        *machine.home.glob(".claude/projects/**/*"),
        *machine.home.glob(".codex/sessions/**/*"),
    ]
    return {path: path.read_bytes() for path in paths if path.is_file() and ".local" not in path.parts}


def create_approved_skill(machine):
    return create_approved_candidate(machine, SKILL_STEPS, "skill", name="import-csv", probe=PROBE)


def test_rule_is_probed_in_a_scratch_copy_without_side_effects(machine, host):
    initialize_project(machine, host.name)
    machine.run_cli("remember", "The warehouse closes on Fridays")
    rule_id = create_approved_candidate(machine, probe=PROBE, check="The zeros are kept.")
    original_files = snapshot_memory_and_transcripts(machine)
    original_status = machine.run_git("status", "--porcelain")
    host.queue_command("touch made-by-probe").queue_text("I loaded 00042.")

    stdout = machine.run_cli("verify", rule_id).stdout
    machine.wait_for_worker()

    assert RULE in host.get_sent_text(0)
    assert PROBE in host.get_sent_text(0)
    assert "warehouse" not in host.get_sent_text()
    assert "I loaded 00042.\nCheck: The zeros are kept.\n" in stdout
    assert "does not judge" in stdout
    assert snapshot_memory_and_transcripts(machine) == original_files
    assert machine.run_git("status", "--porcelain") == original_status
    assert not host.draft_requests
    assert machine.run_json("rules")[0]["verified"]["host"] == host.name


@pytest.mark.parametrize("is_picked", [True, False])
def test_skill_is_invoked_by_name_and_then_probed_without_its_name(machine, host, is_picked):
    initialize_project(machine, host.name)
    skill_id = create_approved_skill(machine)
    if is_picked and host.name == "claude":
        host.queue_step(tool=("Skill", {"skill": "import-csv"}), when=PROBE)
    elif is_picked:
        host.queue_command("cat .agents/skills/import-csv/SKILL.md", when=PROBE)

    result = machine.run_json("verify", skill_id)

    trials = [(trial["trial"], trial["picked"]) for trial in result["trials"]]
    assert trials == [("by name", True), ("by probe", is_picked)]
    assert SKILL_STEPS in host.get_sent_text(0)
    assert (SKILL_STEPS in host.get_sent_text(-1)) == is_picked
    failure_cause = "its description needs work" if host.name == "claude" else "only the name of a skill"
    expected_finding = "picked it" if is_picked else failure_cause
    assert expected_finding in result["finding"]


def test_codex_trial_includes_the_description_if_the_project_config_enables_it(machine, codex):
    initialize_project(machine, "codex")
    machine.write_file(".codex/config.toml", "[features]\nomit_skill_descriptions = false\n")
    codex.trust_project()
    result = machine.run_json("verify", create_approved_skill(machine))
    assert "Use it to import a CSV file." in codex.get_sent_text(-1)
    assert "its description needs work" in result["finding"]


def test_failed_trial_is_reported_as_not_verified(machine, claude):
    initialize_project(machine)
    skill_id = create_approved_skill(machine)
    claude.queue_error(401)
    process = machine.run_cli("verify", skill_id, check=False)
    assert process.returncode == 1
    assert "Not verified: the session ended as auth." in process.stdout


def test_invalid_request_is_refused_before_any_model_call(machine, claude):
    initialize_project(machine)
    rule_id = create_approved_candidate(machine)
    skill_id = create_approved_candidate(machine, SKILL_STEPS, "skill", name="import-csv")
    arguments_by_error = {
        "approve it first": [create_candidate(machine, "Use pnpm.")],
        "has no probe": [rule_id],
        "Codex is not set up": [rule_id, "--agent", "codex"],
        "The probe names import-csv": [skill_id, "--probe", "Use import-csv on this."],
    }
    for expected_error, arguments in arguments_by_error.items():
        assert expected_error in machine.run_cli("verify", *arguments, check=False).stderr
    assert not claude.requests


def test_skill_with_a_japanese_name_loads_by_name(host, machine):
    initialize_project(machine, host.name)
    skill_id = create_approved_candidate(machine, SKILL_STEPS, "skill", name="顧客の取り込み")
    machine.run_cli("verify", skill_id, "--probe", "Import this file.")
    assert (machine.root / host.skills / "顧客の取り込み/SKILL.md").exists()
    assert SKILL_STEPS in host.get_sent_text(0)
