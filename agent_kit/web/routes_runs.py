"""The route for runs: a daily timeline of start times, outcomes, and usage against the budget."""

from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from typing import NamedTuple

from agent_kit.project import Project, budget
from agent_kit.project.config import LimitsConfig, load_config_with_fallback
from agent_kit.project.pause import get_pause_reason
from agent_kit.runs.run_store import Run
from agent_kit.runs.summaries import iter_all_runs
from agent_kit.util import clock
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, TemplateResponse

_TIMELINE_DAY_COUNT = 14
_PAGE_SIZE = 25


class _TimedRun(NamedTuple):
    run: Run
    start_time: datetime  # local


class _TimelineDay(NamedTuple):
    date: date
    runs: list[_TimedRun]
    usage: budget.DailyUsage
    budget_fraction: float


def show_runs(project: Project, params: Params) -> TemplateResponse:
    """List the runs, optionally filtered by `outcome` and `day`."""
    config = load_config_with_fallback(project)
    all_runs = [
        _TimedRun(run, start_time)
        for run in iter_all_runs(project)
        if (start_time := clock.parse_timestamp(run.started))
    ]
    selected_runs = all_runs
    if "outcome" in params:
        selected_runs = [timed_run for timed_run in all_runs if timed_run.run.outcome == params["outcome"]]
    runs_by_day = defaultdict(list)
    for timed_run in selected_runs:
        runs_by_day[timed_run.start_time.date().isoformat()].append(timed_run)
    page = paginate_rows(runs_by_day[params["day"]] if "day" in params else selected_runs, params, _PAGE_SIZE)

    # Runs are listed by local date, as on every page. The budget's day follows `schedule.timezone`, and may be later.
    today = max(clock.now().astimezone().date(), date.fromisoformat(budget.get_budget_day(config)))
    newest_listed_day = page.rows[0].start_time.date() if page.rows else today
    timeline = []
    for day in _list_timeline_days(today, newest_listed_day):
        usage = budget.get_daily_usage(project, day.isoformat())
        budget_fraction = _compute_budget_fraction(usage, config.limits)
        timeline.append(_TimelineDay(day, runs_by_day[day.isoformat()], usage, budget_fraction))

    context = {
        "timeline": timeline,
        "page": page,
        "outcome_counts": Counter(timed_run.run.outcome for timed_run in all_runs).most_common(),
        "limits": config.limits,
        "pause_reason": get_pause_reason(project),
    }
    return TemplateResponse("runs.html", context)


def _list_timeline_days(today: date, included_day: date) -> list[date]:
    """Return the period that contains `included_day`, newest first. Periods are counted back from `today`."""
    period_index = max((today - included_day).days, 0) // _TIMELINE_DAY_COUNT
    last_day = today - timedelta(days=period_index * _TIMELINE_DAY_COUNT)
    return [last_day - timedelta(days=offset) for offset in range(_TIMELINE_DAY_COUNT)]


def _compute_budget_fraction(usage: budget.DailyUsage, limits: LimitsConfig) -> float:
    """Return the used fraction of whichever daily limit is closest to exhaustion. Any usage exhausts a limit of 0."""
    amounts_and_limits = ((usage.usd, limits.day_usd), (usage.tokens, limits.day_tokens))
    return max(amount / limit if limit else float(amount > 0) for amount, limit in amounts_and_limits)
