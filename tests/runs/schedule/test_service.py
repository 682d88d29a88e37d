"""`schedule install` and `uninstall`, with fakes of systemctl, launchctl and crontab that record their calls."""

import plistlib
import shutil
import sys

import pytest
from harness import wait_until

from agent_kit.runs.schedule import service
from agent_kit.util import files
from agent_kit.util.errors import KitError

NAME_WITH_SPECIAL_CHARACTERS = 'Pat\'s 100% $x [記憶] "q"'


@pytest.fixture
def get_manager_calls(machine):
    machine.root = machine.root.rename(machine.root.with_name(NAME_WITH_SPECIAL_CHARACTERS))
    machine.env.update(ANTHROPIC_API_KEY="dummy-secret", HTTPS_PROXY="http://me:dummy-secret@127.0.0.1:9")
    machine.env["PATH"] += ":relative"
    machine.run_cli("init")
    return machine.fake_service_managers()


@pytest.mark.slow
def test_systemd_unit_is_valid_contains_no_secret_and_is_removed(machine, get_manager_calls):
    assert "enable-linger" in machine.run_cli("schedule", "install").stdout
    machine.run_cli("schedule", "install")
    (unit,) = machine.home.glob(".config/systemd/user/*")
    text = unit.read_text()
    assert f"PATH={machine.home}/bin:" in text
    assert "dummy-secret" not in text
    assert ":relative" not in text
    assert get_manager_calls()[-2:] == ["systemctl --user daemon-reload", f"systemctl --user enable --now {unit.name}"]
    if shutil.which("systemd-analyze"):
        result = machine.run_command("systemd-analyze", "verify", "--man=no", "--generators=no", unit)
        assert unit.name not in result.stdout + result.stderr
    assert machine.run_json("schedule", "uninstall") == {"removed": True}
    assert not unit.exists()
    assert get_manager_calls()[-2] == f"systemctl --user disable --now {unit.name}"
    assert machine.run_json("schedule", "uninstall") == {"removed": False}


@pytest.mark.slow
def test_init_restarts_service_of_previous_version(machine, get_manager_calls):
    machine.run_cli("schedule", "install")
    (unit,) = machine.home.glob(".config/systemd/user/*")
    unit.write_text(edited_definition := f"{unit.read_text()}# edited\n")
    with files.acquire_file_lock(machine.project.scheduler_lock_path):  # 0.1.0 leaves this file empty
        assert "Restarted the scheduler's service" in machine.run_cli("init").stdout
    assert get_manager_calls()[-4] == f"systemctl --user disable --now {unit.name}"
    assert get_manager_calls()[-1] == f"systemctl --user enable --now {unit.name}"
    assert unit.read_text() == edited_definition


@pytest.mark.slow
def test_init_leaves_service_of_current_version_running(machine, get_manager_calls):
    machine.run_cli("pause")
    machine.run_cli("schedule", "install")
    calls = get_manager_calls()
    with machine.start_cli("schedule"):
        wait_until(lambda: files.read_if_exists(machine.project.scheduler_lock_path))
        machine.run_cli("init")
    assert get_manager_calls() == calls


@pytest.mark.slow
def test_launchd_plist_parses_and_its_command_runs(machine, get_manager_calls, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    service.install_service(machine.project)
    (path,) = machine.home.glob("Library/LaunchAgents/*")
    job = plistlib.loads(path.read_bytes())
    assert job["Label"] == path.stem
    assert job["KeepAlive"]
    assert b"dummy-secret" not in path.read_bytes()
    assert get_manager_calls()[-1].startswith("launchctl bootstrap gui/")
    variables = [f"{name}={value}" for name, value in job["EnvironmentVariables"].items()]
    machine.run_cli("pause")
    machine.run_command("env", "-i", *variables, *job["ProgramArguments"], "--once", cwd=job["WorkingDirectory"])
    machine.run_cli("uninstall")
    assert get_manager_calls()[-1].startswith("launchctl bootout gui/")
    assert not path.exists()


@pytest.mark.slow
def test_cron_fallback_adds_one_line_and_preserves_user_lines(machine, get_manager_calls):
    files.write_atomic(machine.home / "bin/systemctl", "#!/bin/sh\nexit 1\n", 0o700)
    crontab = machine.write_file(machine.home / "crontab", user_lines := b"# caf\xe9\n\n0 1 * * * backup\n")
    machine.run_cli("schedule", "install")
    machine.run_cli("schedule", "install")
    line = crontab.read_bytes().removeprefix(user_lines).decode()
    assert line.count("\n") == 1
    assert "%" not in line.replace(r"\%", "")
    assert "not running" in machine.run_json("status")["schedule"]
    machine.run_cli("pause")
    machine.run_command("env", "-i", "/bin/sh", "-c", line.removeprefix("* * * * * ").replace(r"\%", "%"), cwd="/")
    machine.run_cli("resume")
    assert machine.run_json("status")["next_run"]
    machine.run_cli("schedule", "uninstall")
    assert crontab.read_bytes() == user_lines


@pytest.mark.slow
def test_install_rejected_by_service_manager_is_rolled_back(machine, get_manager_calls):
    files.write_atomic(
        machine.home / "bin/systemctl", '#!/bin/sh\n[ "$2" != enable ] || { echo masked >&2; exit 1; }\n', 0o700
    )
    assert "masked" in machine.run_cli("schedule", "install", check=False).stderr
    assert list(machine.home.glob(".config/systemd/user/*")) == []
    assert not machine.project.installation.service


# Like launchd, this keeps the service loaded for a while after `bootout`, and rejects `bootstrap` until then.
SLOW_LAUNCHCTL_SCRIPT = """#!/bin/sh
case "$1" in
bootstrap) mkdir "$HOME/loaded" && test ! -e "$HOME/broken" || { echo "Bootstrap failed: 5" >&2; exit 5; } ;;
bootout) (sleep 1; rmdir "$HOME/loaded") >/dev/null 2>&1 & ;;
print) test -d "$HOME/loaded" && test ! -e "$HOME/broken" ;;
esac
"""


@pytest.mark.slow
def test_launchd_reinstall_waits_for_bootout_and_keeps_the_plist_on_failure(machine, get_manager_calls, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    files.write_atomic(machine.home / "bin/launchctl", SLOW_LAUNCHCTL_SCRIPT, 0o700)
    service.install_service(machine.project)
    service.install_service(machine.project)
    assert (machine.home / "loaded").exists()
    (machine.home / "broken").touch()
    with pytest.raises(KitError, match=r"Bootstrap failed: 5.*is kept"):
        service.install_service(machine.project)
    job = plistlib.loads(machine.project.installation.service.path.read_bytes())
    assert job["StandardErrorPath"] == str(machine.project.service_log_path)
