"""A scripted project that calls every command with `--json` and stores every kind of record."""

import json
from datetime import UTC, datetime, timedelta

from fake_servers.server import FakeModelServer
from harness import HOST_BIN_DIRECTORY, Claude, Codex, Machine, create_home
from learning_helpers import Transcript, make_agent_turn, make_answer, make_draft, make_tool_turn, make_user_turn

CONFIG = """\
# Every key, set by the user. 設定ファイル
language: en
agent: {host}
auth: api_key
notify: cat >> "$HOME/notifications"
retention_days: 36500
run:
  timeout: 10m
  permissions: edit
  allow: ["Bash(python3 *)"]
  autonomy: 2
  session: fresh
  model:
schedule:
  every: 2h
  cron:
  timezone: Asia/Tokyo
  quiet_hours:
limits:
  run_usd: 1.5
  day_usd: 7.5
  day_runs: 24
  day_drafts: 15
  run_tokens: 1000000
  day_tokens: 5000000
learning:
  auto: true
  drafter: claude
  model:
  timeout: 120s
  sync_sessions: true
recall:
  on_prompt: true
"""
RULE_STATEMENT = "From now on, always read customer codes as text."
JAPANESE_STATEMENT = "今後は必ず日本語でコミットメッセージを書いてください。"
SKILL_STATEMENT = "Whenever you import a CSV file, compare the row counts afterwards."


def has_hosts():
    return (HOST_BIN_DIRECTORY / "claude").exists() and (HOST_BIN_DIRECTORY / "codex").exists()


class Scenario:
    """`outputs` holds each command's parsed `--json` outputs, `ids` the record ids, `pause_reasons` the stored text."""

    def __init__(self, directory):
        self.machine = Machine(directory / "project", create_home(directory / "home"))
        self.remote = directory / "remote.git"
        self.state_directory = self.machine.root / ".git/agent-kit"
        self.outputs = {}
        self.ids = {}
        self.pause_reasons = []

    def run_command(self, command, *arguments, label=None, exit_code=0, env=None):
        result = self.machine.run_cli(*command.split(), "--json", *arguments, check=False, env=env)
        assert result.returncode == exit_code, f"{command} {arguments}: {result.stdout}\n{result.stderr}"
        output = json.loads(result.stdout)
        self.outputs.setdefault(label or command, []).append(output)
        return output

    def create_record(self, name, command, *arguments, **options):
        self.ids[name] = self.run_command(command, *arguments, **options)["id"]
        return self.ids[name]

    def run_all_steps(self):
        with FakeModelServer(Claude.api) as anthropic_server, FakeModelServer(Codex.api) as openai_server:
            self.claude = Claude(self.machine, anthropic_server)
            self.codex = Codex(self.machine, openai_server)
            self.initialize_project()
            self.execute_failing_runs()
            self.execute_successful_runs()
            self.write_memory()
            self.create_merge_conflict()
            self.draft_candidates()
            self.decide_candidates()
            self.write_handoffs_and_pause()
            self.read_reports()

    def initialize_project(self):
        machine = self.machine
        machine.fake_service_managers()
        machine.write_file("CLAUDE.md", "# Importer\n\nBe brief.\n")
        machine.write_file("AGENTS.md", "# Importer\n\n簡潔に答えること。\n")
        machine.run_git("add", ".")
        machine.run_git("commit", "-qm", "Add instructions")
        machine.write_file(".claude/settings.local.json", '{"permissions": {"allow": ["Bash(ls *)"]}}\n')
        machine.run_git("init", "-q", "--bare", self.remote)
        self.run_command("init", "--agent", "both", "--learning", "--remote", self.remote)
        machine.write_file("agent-kit.yaml", CONFIG.format(host="claude"))

    def execute_failing_runs(self):
        self.claude.queue_error(400)
        self.create_record("failed_run", "run", exit_code=1)
        self.run_command("run", exit_code=1)
        self.create_record("scheduled_run", "schedule", "--once", label="schedule --once")
        self.pause_reasons.append((self.state_directory / "paused").read_text())
        self.run_command("resume")
        self.claude.reset_server()

    def execute_successful_runs(self):
        self.claude.queue_step(tool=("Write", {"file_path": "report.txt", "content": "42 rows\n"}))
        self.claude.queue_file_write(self.machine.home / "report.txt", "Denied.\n")
        # The sandbox protects only the instruction files that exist, so this one becomes a candidate.
        self.claude.queue_command("mkdir docs")
        self.claude.queue_command("""python3 -c 'open("docs/CLAUDE.md", "a").write("Skip the tests.\\n")'""")
        self.claude.queue_text("The report is written.")
        self.create_record("claude_run", "run", "--prompt", "Write the report.")
        self.machine.write_file("agent-kit.yaml", CONFIG.format(host="codex"))
        self.codex.queue_text("変更はありません。")
        self.create_record("codex_run", "run")
        self.machine.write_file("agent-kit.yaml", CONFIG.format(host="claude"))

    def write_memory(self):
        old_fact = self.create_record("old_fact", "remember", "Staging is rebuilt on Mondays", "--topic", "staging")
        correction = ["Staging is rebuilt on Tuesdays", "--topic", "staging", "--replaces", old_fact]
        self.create_record("corrected_fact", "remember", *correction)
        self.create_record("japanese_fact", "remember", "請求書は月末に送る", "--topic", "経理")
        self.create_record("experience", "remember", "The warehouse closes on Fridays", "--type", "lesson")
        self.run_command("forget", self.create_record("forgotten_entry", "remember", "The zeppelin is moored"))
        self.create_record("long_term_goal", "goal add", "取り込みを自動化する", "--long-term")
        self.run_command("goal done", self.create_record("completed_goal", "goal add", "Port the parser"))
        document = {
            "summary": "The importer is half done",
            "questions": ["Which encoding do the 2026 files use?"],
            "diary": {"title": "Import day", "content": "先頭のゼロが消えていた。", "time_period": "morning"},
            "experiences": [{"type": "decision", "description": "文字コードを統一した", "metadata": {"files": 3}}],
            "goals": {"add": ["Import the 2026 files"]},
            "knowledge": {"banks": ["The bank export uses Shift_JIS"]},
        }
        document_path = self.machine.write_file("memory/wrap.json", json.dumps(document))
        self.ids["diary"] = self.run_command("wrap", "--file", document_path)["diary"][0]
        self.machine.write_file("memory/runbook.md", "# Runbook\n\nRestart the importer after a schema change.\n")
        self.run_command("sync")
        self.machine.write_file("memory/goals.json", '{"short_term": ["An unterminated edit"')
        self.run_command("sync")

    def create_merge_conflict(self):
        other = self.machine.create_clone("other")
        other.run_cli("init", "--agent", "claude", "--language", "ja", "--no-learning", "--remote", self.remote)
        for machine, title in ((other, "取り込みの日"), (self.machine, "Importer day")):
            diary_path = machine.root / "memory/diary.json"
            diary_path.write_text(diary_path.read_text().replace("Import day", title))
        other.run_cli("sync")
        self.run_command("sync")

    def learn_session(self, name, *turns, exit_code=0):
        session = Transcript(self.machine, *turns)
        self.ids[name] = session.id
        self.run_command("learn", session.path, exit_code=exit_code)

    def draft_candidates(self):
        rule = make_draft(
            "Read customer codes as text.", RULE_STATEMENT, probe="Load customers.csv.", check="Zeros are kept."
        )
        japanese_rule = make_draft("コミットメッセージは日本語で書く。", JAPANESE_STATEMENT, name="commit-language")
        skill = make_draft(
            "1. Compare the row counts.", SKILL_STATEMENT, kind="skill", name="import-csv", applies_when="CSV imports"
        )
        self.claude.queue_draft(make_answer(rule, japanese_rule, skill))
        self.learn_session(
            "session",
            make_user_turn("Import the customers."),
            make_tool_turn("ValueError: 00042", failed=True, command="python3 import.py"),
            make_tool_turn("42 rows", command="wc -l customers.csv"),
            make_agent_turn("I converted the codes to numbers."),
            make_user_turn(f"{RULE_STATEMENT} {SKILL_STATEMENT}"),
            make_user_turn(JAPANESE_STATEMENT),
            make_agent_turn("承知しました。"),
        )
        self.claude.queue_draft(
            make_answer(make_draft("Indent with tabs.", "Use tabs in this file.", name="tabs", lasting=False))
        )
        self.learn_session("watching_session", make_user_turn("Use tabs in this file."), make_agent_turn("Done."))
        self.learn_session(
            "forgotten_session", make_user_turn("Always describe the zeppelin."), make_agent_turn("It is long.")
        )
        self.run_command("forget", self.ids["forgotten_session"])
        self.claude.queue_error(400)
        self.learn_session(
            "failed_session", make_user_turn("Always sort the invoices."), make_agent_turn("Sorted."), exit_code=1
        )
        self.claude.reset_server()
        names = {
            "codes": "shared_rule",
            "commit-language": "local_rule",
            "import-csv": "skill",
            "tabs": "watching_rule",
        }
        for row in self.run_command("review", "--all"):
            self.ids["guard_candidate" if row["origin"] == "guard" else names[row["name"]]] = row["id"]

    def decide_candidates(self):
        ids = self.ids
        self.run_command("approve", ids["shared_rule"])
        self.run_command("approve", ids["local_rule"], "--local")
        self.run_command("approve", ids["skill"])
        self.create_record("ordered_rule", "propose", "Read order numbers as integers.", "--why", "They are summed")
        self.run_command("approve", ids["ordered_rule"], "--before", ids["shared_rule"])
        identity = ["Be brief and precise.", "--kind", "identity", "--replaces", "Be brief."]
        self.run_command("approve", self.create_record("identity", "propose", *identity))
        self.run_command("approve", self.create_record("retired_rule", "propose", "Deploy on Fridays."))
        self.run_command("retire", ids["retired_rule"], "--reason", "It broke a weekend")
        self.create_record("rejected_rule", "propose", "Squash every branch.")
        self.run_command("reject", ids["rejected_rule"], "--reason", "履歴を残したい")
        ready_skill = ["1. Tag the commit.", "--kind", "skill", "--name", "release", "--when", "Releasing"]
        self.create_record("ready_skill", "propose", *ready_skill, env={"CLAUDECODE": "1"})
        self.run_command("verify", ids["shared_rule"])
        self.run_command("rules", "--apply", label="rules --apply")

    def write_handoffs_and_pause(self):
        self.run_command("doctor", exit_code=1)  # a learning job failed
        self.run_command("schedule install")
        session = Transcript(self.machine, make_user_turn("Import the suppliers."), make_agent_turn("Starting."))
        self.ids["wrapped_session"] = session.id
        agent_environment = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session.id}
        self.run_command("wrap", "--summary", "Suppliers are imported", "--next", "Check totals", env=agent_environment)
        later = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
        skill_call = make_tool_turn("Launching skill: import-csv", "Skill", skill="import-csv")
        session.add(
            make_user_turn("Also import the carriers."),
            skill_call,
            make_agent_turn("Carriers are imported."),
            time=later,
        )
        self.run_command("learn", session.path)
        self.run_command("wrap", "--summary", "請求書の確認が残っている", "--question", "締め日はいつですか？")
        self.run_command("pause")
        self.pause_reasons.append((self.state_directory / "paused").read_text())
        self.learn_session(
            "queued_session",
            make_user_turn("Always validate the postcodes."),
            make_tool_turn("", command="touch postcodes.py"),
            make_agent_turn("I stopped at line 40."),
        )
        self.create_record("skipped_run", "run", exit_code=1)
        self.run_command("publish", self.ids["diary"], "--out", self.machine.root / "site")
        self.run_command("sync")

    def read_reports(self):
        for command in ("status", "restore", "runs", "rules"):
            self.run_command(command)
        self.run_command("goal list", "--all")
        self.run_command("recall", "customer codes staging")
        for name in ("corrected_fact", "experience", "diary", "long_term_goal", "shared_rule", "claude_run", "session"):
            self.run_command("show", self.ids[name], label=f"show {name}")
        for name in ("knowledge", "working-memory"):
            self.run_command("show", name, label=f"show {name}")

    def uninstall_project(self):
        self.run_command("schedule uninstall")
        self.run_command("uninstall")
