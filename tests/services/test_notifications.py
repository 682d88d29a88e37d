"""Which alerts and candidates reach the `notify` command, and how often."""

from datetime import datetime, timedelta

import pytest

from agent_kit.project import alerts, pause
from agent_kit.services import notifications
from agent_kit.util import clock


@pytest.fixture
def notify_after(machine, monkeypatch):
    """Return a function that sets or clears an alert `hours` from now, notifies, and counts all notifications."""
    machine.run_cli("init")
    machine.write_config(notify=True)
    start_time = datetime.now().astimezone()

    def notify_after(hours, alert_text):
        monkeypatch.setattr(clock, "now", lambda: start_time + timedelta(hours=hours))
        alerts.set_or_clear_alert(machine.project, "sync", alert_text)
        notifications.try_send_notifications(machine.project)
        return len(machine.notifications)

    return notify_after


@pytest.mark.slow
def test_flapping_alert_is_sent_once_until_clear_for_a_day(notify_after):
    assert [notify_after(hour, "Offline." if hour % 2 else None) for hour in range(0, 72, 9)] == [
        0,
        1,
        1,
        1,
        1,
        1,
        1,
        1,
    ]
    assert [notify_after(72, None), notify_after(100, "Offline.")] == [1, 2]


@pytest.mark.slow
def test_pause_is_sent_unless_its_first_failure_was_sent(machine, notify_after):
    for hour, alert_text in enumerate(["Failed.", None, "Failed again."]):
        alerts.set_or_clear_alert(machine.project, "run-failed", alert_text)
        assert notify_after(hour, None) == 1
    pause.pause_project(machine.project, pause.PAUSED_BY_FAILURES)
    assert notify_after(4, None) == notify_after(5, None) == 2
    assert "paused" in machine.notifications[1]


@pytest.mark.slow
def test_failing_notify_command_is_reported_and_message_is_retried(machine, notify_after):
    machine.write_config(notify="echo no mail server >&2; exit 3")
    notify_after(0, "Offline.")
    assert "no mail server" in machine.run_cli("status").stdout
    assert "no mail server" in machine.run_cli("doctor", check=False).stdout
    machine.write_config(notify=True)
    assert notify_after(1, "Offline.") == 1
    assert "no mail server" not in machine.run_cli("status").stdout


@pytest.mark.slow
def test_each_ready_candidate_is_sent_once(machine, notify_after):
    for candidate_count, text in enumerate(["Write tests first.", "Keep commits small."], 1):
        machine.run_cli("propose", text)
        assert notify_after(0, None) == notify_after(48, None) == candidate_count
        assert f"{candidate_count} candidate" in machine.notifications[-1]
