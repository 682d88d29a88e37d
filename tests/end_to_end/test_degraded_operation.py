"""An invalid config blocks only model calls, and a full disk does not prevent the briefing."""

import json

import pytest

from agent_kit.project import alerts, budget, config
from agent_kit.project.installation import InstalledService
from agent_kit.runs.schedule import service
from agent_kit.services import worker
from agent_kit.services.hook_config import load_hook_config
from agent_kit.setup.status import get_status
from agent_kit.web import routes_runs

pytestmark = pytest.mark.slow

INVALID_CONFIG = "limits:\n  day_usd: $10\n"


def test_invalid_config_blocks_only_model_calls_and_its_alerts_clear(machine, tmp_path):
    remote_url = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", remote_url)
    machine.run_cli("init", "--remote", remote_url, "--language", "ja")
    valid_config = (machine.root / "agent-kit.yaml").read_bytes()
    machine.write_file("agent-kit.yaml", INVALID_CONFIG)
    machine.run_cli("remember", "Written meanwhile")
    assert machine.run_json("sync")["pushed"]
    assert routes_runs.show_runs(machine.project, {})
    hook_config = load_hook_config(machine.project)
    assert hook_config.language == "ja"
    assert hook_config.on_prompt is True
    assert "limits.day_usd" in machine.run_cli("run", check=False).stderr
    machine.run_cli("schedule", "--once", check=False)
    worker.run_worker(machine.project)
    assert {alert.key for alert in alerts.list_alerts(machine.project)} == {"scheduler-config", "worker-drafting"}
    machine.write_file("agent-kit.yaml", valid_config)
    assert alerts.list_alerts(machine.project) == []


def test_status_reports_usage_and_last_valid_limits_while_config_is_invalid(machine, bare_project):
    machine.write_config(limits={"day_usd": 7})
    budget.reserve_budget(bare_project, config.load_config(bare_project), "run")
    machine.write_file("agent-kit.yaml", INVALID_CONFIG)
    status = get_status(bare_project)
    assert status.daily_usage.runs == 1
    assert status.limits.day_usd == 7


def test_invalid_config_never_syncs_sessions(machine, bare_project):
    machine.write_config(learning={"sync_sessions": True})
    assert config.load_config_with_fallback(bare_project).learning.sync_sessions
    machine.write_file("agent-kit.yaml", f"learning:\n  sync_sessions: false\n{INVALID_CONFIG}")
    assert not config.load_config_with_fallback(bare_project).learning.sync_sessions


@pytest.mark.parametrize("cache_state", ["current", "stale", "missing"])
def test_start_hook_prints_the_briefing_when_no_file_can_grow(machine, cache_state):
    machine.run_cli("init", "--no-learning")
    machine.run_cli("wrap", "--summary", "Half way", "--diary", "Dear diary", "--goal", "Finish the ranker")
    if cache_state == "stale":
        machine.write_file("memory/goals.json", (machine.root / "memory/goals.json").read_text() + "\n")
    if cache_state == "missing":
        machine.run_command("rm", "-r", machine.project.local_directory)
    command = ("sh", "-c", 'ulimit -f 0; exec "$@"', "sh", machine.project.hook_script_path, "start", "claude")
    payload = json.dumps({"session_id": "s1", "source": "startup"})
    stdout = machine.run_command(*command, input=payload, env={"CLAUDE_ENV_FILE": machine.home / "env"}).stdout
    assert all(text in stdout for text in ("Half way", "Dear diary", "Finish the ranker"))


def test_uninstalling_the_scheduler_clears_its_alerts(machine, bare_project):
    machine.fake_service_managers()
    bare_project.installation.service = InstalledService("cron", bare_project.cron_script_path, {})
    bare_project.save_installation()
    alerts.post_alert(bare_project, "lease", "Scheduled runs wait.")
    assert service.uninstall_service(bare_project)
    assert alerts.list_alerts(bare_project) == []
