"""The runs page, over HTTP."""

from datetime import timedelta

import pytest

from agent_kit.project import budget
from agent_kit.runs import run_store
from agent_kit.util import clock

pytestmark = pytest.mark.slow


def test_runs_are_shown_by_outcome_with_usage_against_the_limit(project, client):
    for age_in_days, outcome in ((0, "ok"), (0, "timeout"), (20, "failed")):
        start_time = clock.now() - timedelta(days=age_in_days)
        run_store.save_run(project, run_store.create_run(start_time, outcome=outcome, text=f"Ended {outcome}."))
    reservation = budget.BudgetReservation(clock.format_iso_timestamp()[:10], "call", 0, 0)
    budget.record_usage(project, reservation, 2.5, 0)

    page = client.get("runs").text
    assert "$2.50" in page
    assert "25% of the limit" in page
    assert 'class="run-marker" data-outcome="timeout"' in page
    assert "Stopped by <code>run.timeout</code>" in page
    assert "Ended timeout." not in page

    filtered_page = client.get("runs", outcome="failed").text
    assert "Ended failed." in filtered_page
    assert 'class="run-marker" data-outcome="failed"' in filtered_page
    assert "Ended ok." not in filtered_page
