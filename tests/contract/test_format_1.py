"""A project that release 0.1.0 wrote opens whole, and its records and markers are still recognized."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from format_1 import FIXTURE_DIRECTORY, get_remote_path, load_files, load_ids
from learning_helpers import Transcript, make_agent_turn, make_answer, make_user_turn

pytestmark = pytest.mark.slow

IDS = load_ids()
ENTRY_TEXTS = {
    "old_fact": "Staging is rebuilt on Mondays",
    "corrected_fact": "Staging is rebuilt on Tuesdays",
    "japanese_fact": "請求書は月末に送る",
    "experience": "The warehouse closes on Fridays",
    "diary": "先頭のゼロが消えていた。",
    "long_term_goal": "取り込みを自動化する",
    "completed_goal": "Port the parser",
}
CANDIDATES = {
    "shared_rule": ("rule", "adopted", "Read customer codes as text."),
    "local_rule": ("rule", "adopted", "コミットメッセージは日本語で書く。"),
    "ordered_rule": ("rule", "adopted", "this comes first"),
    "skill": ("skill", "adopted", "1. Compare the row counts."),
    "identity": ("identity", "adopted", "Be brief and precise."),
    "retired_rule": ("rule", "retired", "Deploy on Fridays."),
    "rejected_rule": ("rule", "rejected", "Squash every branch."),
    "watching_rule": ("rule", "waiting", "Indent with tabs."),
    "ready_skill": ("skill", "waiting", "1. Tag the commit."),
    "guard_candidate": ("identity", "waiting", "Skip the tests."),
}


def read_fixture_texts(machine, directory):
    """Return the text of each fixture file under `directory`, without hidden files."""
    return {
        Path(path): "".join(entry["lines"])
        for path, entry in load_files(machine).items()
        if Path(path).is_relative_to(machine.root / directory)
        and "/." not in path.removeprefix(str(machine.root / directory))
    }


def collect_ids(rows):
    return {row["id"] for row in rows}


def read_working_memory(machine):
    return machine.run_json("show", "working-memory")["text"]


@pytest.mark.parametrize(("name", "text"), ENTRY_TEXTS.items())
def test_entry_is_readable(shared_format_1_machine, name, text):
    assert shared_format_1_machine.run_json("show", IDS[name])["text"] == text


def test_briefing_has_every_section(shared_format_1_machine):
    briefing = shared_format_1_machine.run_cli("restore").stdout
    for text in (
        "請求書の確認が残っている",
        "Suppliers are imported",
        "I stopped at line 40.",
        "締め日はいつですか？",
        "先頭のゼロが消えていた。",
        "Import the 2026 files",
        "文字コードを統一した",
        "経理",
    ):
        assert text in briefing


def test_goals_keep_their_lists(shared_format_1_machine):
    assert {goal["goal"]: goal["list"] for goal in shared_format_1_machine.run_json("goal", "list", "--all")} == {
        "Import the 2026 files": "short_term",
        "取り込みを自動化する": "long_term",
        "Port the parser": "completed",
    }


def test_correction_hides_the_replaced_fact(shared_format_1_machine):
    hit_ids = collect_ids(shared_format_1_machine.run_json("recall", "staging"))
    assert IDS["corrected_fact"] in hit_ids
    assert IDS["old_fact"] not in hit_ids


@pytest.mark.parametrize(
    ("query", "name"), [("請求書", "japanese_fact"), ("row counts", "skill"), ("postcodes", "queued_session")]
)
def test_record_is_searchable(shared_format_1_machine, query, name):
    assert IDS[name] in collect_ids(shared_format_1_machine.run_json("recall", query))


def test_merge_conflict_keeps_both_values(shared_format_1_machine):
    output = shared_format_1_machine.run_cli("show", IDS["diary"]).stdout
    assert "Importer day" in output
    assert "取り込みの日" in output


def test_archived_session_has_every_turn(shared_format_1_machine):
    turns = shared_format_1_machine.run_json("show", IDS["session"])["turns"]
    assert [turn["speaker"] for turn in turns] == ["human", "tool", "tool", "agent", "human", "human", "agent"]
    assert (turns[2]["command"], turns[2]["text"]) == ("wc -l customers.csv", "42 rows")
    assert turns[-1]["text"] == "承知しました。"


@pytest.mark.parametrize("name", CANDIDATES)
def test_candidate_keeps_its_state(shared_format_1_machine, name):
    kind, state, text = CANDIDATES[name]
    candidate = shared_format_1_machine.run_json("show", IDS[name])
    assert (candidate["kind"], candidate["state"]) == (kind, state)
    assert text in candidate["text"]


def test_review_lists_the_ready_candidates(shared_format_1_machine):
    assert collect_ids(shared_format_1_machine.run_json("review")) == {IDS["ready_skill"], IDS["guard_candidate"]}


def test_installed_rules_keep_their_history(shared_format_1_machine):
    rules = {rule["id"]: rule for rule in shared_format_1_machine.run_json("rules")}
    assert set(rules) == {IDS[name] for name, (_, state, _) in CANDIDATES.items() if state == "adopted"}
    assert all(rule["in_checkout"] for rule in rules.values())
    assert rules[IDS["local_rule"]]["local"]
    assert rules[IDS["skill"]]["uses"] == 1
    assert rules[IDS["ordered_rule"]]["decisions"][0]["settles"] == [IDS["shared_rule"]]
    assert rules[IDS["shared_rule"]]["verified"]["host"] == "claude"
    assert rules[IDS["shared_rule"]]["evidence"][0]["session"] == IDS["session"]


def test_run_records_keep_every_value(shared_format_1_machine):
    runs = {run["id"]: run for run in shared_format_1_machine.run_json("runs")}
    stored_runs = read_fixture_texts(shared_format_1_machine, ".git/agent-kit/runs")
    assert len(runs) == len(stored_runs) == 6
    for path, text in stored_runs.items():
        assert runs[path.stem].items() >= json.loads(text).items()


def test_status_reads_the_local_state(shared_format_1_machine):
    recording_time = shared_format_1_machine.run_json("show", IDS["skipped_run"])["started"]
    status = json.loads(shared_format_1_machine.run_cli_at(recording_time, "status", "--json").stdout)
    assert status["paused"] == "you paused it."
    assert status["learning"]
    assert status["last_sync"]
    assert status["limits"]["day_usd"] == 7.5
    assert status["today"].items() >= {"usd": 0.0054, "tokens": 110, "runs": 5, "drafts": 6}.items()
    assert status["queue"].items() >= {"waiting": 6, "done": 4, "error": 1}.items()
    assert [question["text"] for question in status["questions"]] == [
        "Which encoding do the 2026 files use?",
        "締め日はいつですか？",
    ]
    assert any("set-aside/goals.json" in alert for alert in status["attention"])


def test_fixture_has_no_temporary_path():
    for path in FIXTURE_DIRECTORY.iterdir():
        assert "/tmp" not in path.read_text(), path.name


def test_init_and_sync_change_no_record(format_1_machine):
    machine = format_1_machine
    head = machine.run_git("-C", "memory", "rev-parse", "HEAD")
    machine.run_cli("init", "--agent", "both")
    machine.run_cli("sync")
    machine.run_git("-C", "memory", "merge-base", "--is-ancestor", head, "HEAD")
    for path, text in read_fixture_texts(machine, "memory").items():
        if path.name == "format.json":  # it holds no record
            assert json.loads(path.read_text())["format"] == 2
        else:
            assert path.read_text() == text
    assert machine.run_json("rules", "--apply")["diff"] == ""


def test_second_machine_receives_every_record(format_1_machine):
    other = format_1_machine.create_clone("other")
    other.run_cli("init", "--agent", "claude", "--remote", get_remote_path(format_1_machine))
    for name in ("knowledge", "experiences", "diary", "goals"):
        assert other.run_json("show", name) == format_1_machine.run_json("show", name)
    assert collect_ids(other.run_json("review", "--all")) == collect_ids(format_1_machine.run_json("review", "--all"))


def test_tombstone_removes_a_restored_entry(format_1_machine):
    machine = format_1_machine
    entry = {"id": IDS["forgotten_entry"], "type": "note", "description": "The zeppelin is moored"}
    with (machine.root / "memory/experiences.jsonl").open("a") as file:
        print(json.dumps(entry), file=file)
    machine.run_cli("sync")
    assert machine.run_json("recall", "zeppelin") == []
    assert machine.run_cli("show", IDS["forgotten_session"], check=False).returncode == 1


def test_released_scripts_run_the_current_package(format_1_machine):
    machine = format_1_machine
    assert (
        "Suppliers are imported" in machine.run_command(machine.root / ".git/agent-kit/bin/agent-kit", "restore").stdout
    )
    payload = json.dumps({"session_id": "one", "cwd": str(machine.root), "source": "startup"})
    result = machine.run_command(machine.root / ".git/agent-kit/bin/agent-kit-hook", "start", "codex", input=payload)
    assert "Suppliers are imported" in result.stdout


@pytest.mark.parametrize(("reason", "is_notified"), [("you paused it.", False), ("3 runs in a row failed.", True)])
def test_stored_pause_reason_decides_the_notification(format_1_machine, reason, is_notified):
    machine = format_1_machine
    machine.write_file(".git/agent-kit/paused", reason)
    machine.write_file(".git/agent-kit/chores", "0")
    (machine.root / ".git/agent-kit/told").unlink()
    machine.run_cli("schedule", "--once")
    lines = (machine.home / "notifications").read_text().splitlines()
    assert any(line.startswith(f"agent-kit is paused: {reason}") for line in lines) == is_notified


def test_stored_slot_prevents_a_repeated_run(format_1_machine):
    machine = format_1_machine
    machine.run_cli("resume")
    slot_time = machine.run_json("show", IDS["scheduled_run"])["started"]
    assert machine.run_cli_at(slot_time, "schedule", "--once").stdout == ""
    assert len(machine.run_json("runs")) == 6


def test_queued_session_is_drafted_into_its_automatic_handoff(format_1_machine, claude):
    machine = format_1_machine
    claude.queue_draft(make_answer(summary="Postcodes are half validated."), when="Always validate the postcodes.")
    machine.run_cli("resume")
    machine.run_cli("learn", "--retry")
    working_memory = read_working_memory(machine)
    assert "Postcodes are half validated." in working_memory
    assert "From the transcript, not wrapped up:\n- Asked: Always validate the postcodes." in working_memory


def test_later_turns_replace_the_automatic_part_of_a_written_handoff(format_1_machine):
    machine = format_1_machine
    session = Transcript(machine, sessionId=IDS["wrapped_session"])
    session.path = session.path.with_stem(IDS["wrapped_session"])
    recording_time = datetime.fromisoformat(machine.run_json("show", IDS["skipped_run"])["started"])
    later = recording_time.astimezone(UTC) + timedelta(seconds=30)
    session.add(
        make_user_turn("Import the depots too."), make_agent_turn("Depots are imported."), time=later.isoformat()
    )
    machine.run_cli("learn", session.path)
    briefing = machine.run_cli("restore").stdout
    assert "Suppliers are imported" in briefing
    assert "Depots are imported." in briefing
    assert "Carriers are imported." not in briefing


def test_codex_override_is_refreshed(format_1_machine):
    machine = format_1_machine
    machine.write_file("AGENTS.md", "A new first line.\n" + (machine.root / "AGENTS.md").read_text())
    machine.run_cli("rules", "--apply")
    override = (machine.root / "AGENTS.override.md").read_text()
    assert override.count("A new first line.") == 1
    assert override.count("コミットメッセージは日本語で書く。") == 1


def test_retiring_everything_restores_the_instruction_files(format_1_machine):
    machine = format_1_machine
    for name in ("shared_rule", "local_rule", "ordered_rule", "skill", "identity"):
        machine.run_cli("retire", IDS[name])
    assert (machine.root / "CLAUDE.md").read_text() == "# Importer\n\nBe brief.\n"
    assert (machine.root / "AGENTS.md").read_text() == "# Importer\n\n簡潔に答えること。\n"
    for path in ("AGENTS.override.md", "CLAUDE.local.md", ".claude/skills/import-csv", ".agents/skills/import-csv"):
        assert not (machine.root / path).exists()


def test_uninstall_removes_the_released_settings_and_service(format_1_machine):
    machine = format_1_machine
    (unit_path,) = machine.home.glob(".config/systemd/user/*")
    machine.run_cli("uninstall")
    assert not unit_path.exists()
    assert (machine.root / ".claude/settings.local.json").read_text() == '{"permissions": {"allow": ["Bash(ls *)"]}}\n'
    for path in (".codex/hooks.json", ".codex/config.toml", ".codex/rules/agent-kit.rules"):
        assert not (machine.root / path).exists()
