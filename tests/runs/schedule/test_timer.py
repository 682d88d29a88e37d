"""The APScheduler trigger and timer."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from agent_kit.project.config import ScheduleConfig, parse_config
from agent_kit.runs.schedule import timer


def test_trigger_fires_once_after_missed_slots_and_outside_quiet_hours():
    trigger = timer.SlotTrigger(ScheduleConfig(every="1h", timezone="UTC", quiet_hours="23:00-06:30"))
    previous_fire_time = datetime(2024, 3, 1, 12, tzinfo=UTC)
    next_fire_time = trigger.get_next_fire_time(previous_fire_time, datetime(2024, 3, 4, 22, 10, tzinfo=UTC))
    assert next_fire_time == datetime(2024, 3, 5, 6, 30, tzinfo=UTC)


@pytest.mark.slow
def test_timer_wakes_the_loop_at_a_job_slot(monkeypatch):
    monkeypatch.setattr(timer, "_RETRY_INTERVAL_SECONDS", 3600)
    with closing(timer.TickTimer(lambda: "")) as tick_timer:
        tick_timer.set_jobs(parse_config(b"jobs: {a: {every: 1s}}"))
        assert tick_timer._tick_event.wait(30)
