"""Reserving budget and recording usage."""

from types import SimpleNamespace

import pytest

from agent_kit.project import Project, budget
from agent_kit.project.budget import CallRefusedError, DailyUsage
from agent_kit.project.config import Config, LimitsConfig
from agent_kit.project.installation import Installation

CONFIG = Config(limits=LimitsConfig(run_usd=2, day_usd=3, run_tokens=200, day_tokens=300))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / ".git" / "agent-kit", Installation(machine_id="test"))


def get_usage(project):
    return budget.get_daily_usage(project, budget.get_budget_day(CONFIG))


def test_reported_usage_replaces_the_reservation(project):
    with budget.meter_call(project, CONFIG, "run", reports_cost=True) as meter:
        assert get_usage(project).usd == 2
        meter.report_usage(0.25, 0)
    assert get_usage(project) == DailyUsage(usd=0.25, tokens=0, runs=1, drafts=0)


def test_reported_usage_is_recorded_after_an_exception(project):
    with pytest.raises(KeyboardInterrupt), budget.meter_call(project, CONFIG, "run", reports_cost=False) as meter:
        meter.report_usage(None, 50)
        raise KeyboardInterrupt
    assert get_usage(project) == DailyUsage(usd=0, tokens=50, runs=1, drafts=0)


def test_reservation_stays_charged_if_no_usage_is_reported(project):
    with pytest.raises(KeyboardInterrupt), budget.meter_call(project, CONFIG, "draft", reports_cost=True):
        raise KeyboardInterrupt
    assert get_usage(project) == DailyUsage(usd=budget.MAX_DRAFT_USD, tokens=0, runs=0, drafts=1)


@pytest.mark.parametrize(("outcome", "expected_count"), [("failed", 1), ("auth", 0), ("rate_limited", 0)])
def test_only_a_call_that_reached_a_model_is_counted(project, outcome, expected_count):
    with budget.meter_call(project, CONFIG, "draft", reports_cost=True) as meter:
        meter.report_result(SimpleNamespace(outcome=outcome, usd=0.0, tokens=0))
    assert get_usage(project).drafts == expected_count


@pytest.mark.parametrize(
    ("reports_cost", "expected_remainder", "limit_name"), [(True, (1, 0), "day_usd"), (False, (0, 100), "day_tokens")]
)
def test_reservations_never_exceed_the_daily_limit(project, reports_cost, expected_remainder, limit_name):
    budget.reserve_budget(project, CONFIG, "run", reports_cost=reports_cost)
    reservation = budget.reserve_budget(project, CONFIG, "run", reports_cost=reports_cost)
    assert (reservation.usd, reservation.tokens) == expected_remainder
    with pytest.raises(CallRefusedError, match=limit_name):
        budget.reserve_budget(project, CONFIG, "run", reports_cost=reports_cost)


def test_ledger_corrupted_during_a_call_refuses_only_the_next_call(project):
    with budget.meter_call(project, CONFIG, "run", reports_cost=True) as meter:
        project.get_ledger_path(meter.reservation.day).write_text("{")
        meter.report_usage(0.25, 0)
    with pytest.raises(CallRefusedError, match="is corrupt"):
        budget.reserve_budget(project, CONFIG, "run", reports_cost=True)


@pytest.mark.parametrize(("reports_cost", "expected_run_total"), [(True, 9), (False, 9_000_000)])
def test_runs_leave_a_share_of_the_daily_cap_for_drafting(project, reports_cost, expected_run_total):
    project.opt_in_path.touch()
    reservations = [budget.reserve_budget(project, Config(), "run", reports_cost=reports_cost) for _ in range(5)]
    assert sum(reservation.usd + reservation.tokens for reservation in reservations) == expected_run_total
    with pytest.raises(CallRefusedError, match="kept for drafting"):
        budget.reserve_budget(project, Config(), "run", reports_cost=reports_cost)
    reservation = budget.reserve_budget(project, Config(), "draft", reports_cost=reports_cost)
    assert reservation.usd + reservation.tokens == expected_run_total / 9


def test_run_does_not_start_with_too_little_budget_for_a_response(project):
    with budget.meter_call(project, CONFIG, "run", reports_cost=True) as meter:
        meter.report_usage(2.9, 0)
    with pytest.raises(CallRefusedError, match="too little is left"):
        budget.reserve_budget(project, CONFIG, "run", reports_cost=True)
