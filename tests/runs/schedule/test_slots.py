"""Slot computation: cron semantics, daylight saving time and quiet hours."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_kit.project import config
from agent_kit.runs.schedule import slots
from agent_kit.util.errors import KitError

MONDAY = datetime(2024, 3, 4, tzinfo=UTC)


def parse_epoch_seconds(text):
    return datetime.fromisoformat(text).timestamp()


def collect_due_slots(schedule, ticks):
    """Return the slots that a scheduler started at `ticks[0]` would consume."""
    schedule_config = config.ScheduleConfig(**schedule)
    due_slots = [ticks[0]]
    for now in ticks:
        if slot := slots.find_due_slot(schedule_config, due_slots[-1], now):
            due_slots.append(slot)
    return due_slots[1:]


@pytest.mark.parametrize(
    ("cron", "days"),
    [("0 9 * * 1-5", [4, 5, 6, 7, 8]), ("0 9 * * 7", [10]), ("0 9 5 * 6", [5, 9]), ("@weekly", [10])],
)
def test_cron_expression_has_standard_cron_semantics(cron, days):
    ticks = [MONDAY.timestamp() + hour * 3600 for hour in range(7 * 24)]
    assert [
        datetime.fromtimestamp(slot, UTC).day for slot in collect_due_slots({"cron": cron, "timezone": "UTC"}, ticks)
    ] == days


@pytest.mark.parametrize("cron", ["30 1 * * *", "30 2 * * *"])
@pytest.mark.parametrize("first", ["2024-03-09T00:00-05:00", "2024-11-02T00:00-04:00"])
def test_daily_cron_runs_once_a_day_across_daylight_saving_transitions(cron, first):
    ticks = [parse_epoch_seconds(first) + step * 300 for step in range(12 * 60)]
    assert len(collect_due_slots({"cron": cron, "timezone": "America/New_York"}, ticks)) == 3


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.sampled_from([{"every": "30m"}, {"every": "7h"}, {"cron": "*/20 * * * *"}, {"cron": "30 1,2,12 * * *"}]),
    st.sampled_from(["2024-03-30T20:00Z", "2024-10-26T20:00Z"]),
    st.lists(st.integers(-3600, 6 * 3600), min_size=1, max_size=40),
)
def test_clock_jumps_never_repeat_a_slot_or_violate_quiet_hours(schedule, first, offsets):
    schedule = {**schedule, "timezone": "Europe/Berlin", "quiet_hours": "04:00-07:10"}
    schedule_config = config.ScheduleConfig(**schedule)
    now = parse_epoch_seconds(first)
    last_slot = now
    for offset in offsets:
        now += offset
        if slot := slots.find_due_slot(schedule_config, last_slot, now):
            assert last_slot < slot <= now
            assert not slots.is_in_quiet_hours(schedule_config, now)
            assert slots.find_due_slot(schedule_config, slot, now) is None
            last_slot = slot


def test_quiet_hours_delay_a_daily_interval_and_drop_a_cron_slot():
    ticks = [parse_epoch_seconds("2024-01-01T12:00Z") + hour * 3600 for hour in range(48)]
    quiet_hours = {"quiet_hours": "23:00-07:00"}
    assert len(collect_due_slots({"every": "24h", "timezone": "UTC", **quiet_hours}, ticks)) == 2
    assert len(collect_due_slots({"cron": "0 3,9 * * *", "timezone": "UTC", **quiet_hours}, ticks)) == 2


@pytest.mark.parametrize("settings", ["schedule: {cron: '0 9 * * * *'}", "jobs: {a: {cron: '0 0 9 * * 1-5'}}"])
def test_cron_expression_with_six_fields_is_refused(settings):
    with pytest.raises(KitError, match="must have five fields"):
        slots.validate_schedules(config.parse_config(settings.encode()))
