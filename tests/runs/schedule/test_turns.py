"""No job starves, whatever the limits are and however much each run uses."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from agent_kit.project import budget
from agent_kit.project.config import Config, JobConfig, LimitsConfig, ScheduleConfig
from agent_kit.runs.schedule import turns
from agent_kit.util import clock

START_TIME = datetime(2024, 3, 4, tzinfo=UTC)
TICK_HOURS = (1, 9, 17)
CRON_EXPRESSIONS = ("0 1,9,17 * * *", "0 1 * * *", "0 9 * * *", "0 17 * * *")


def iter_started_jobs(project, config):
    """Yield the name of each due job that gets a budget. Each run uses all of its reservation."""
    turns.initialize_slots(project, config)
    for job, schedule in turns.list_jobs_by_turn(project, config):
        if due_job := turns.find_due_job(project, job, schedule, clock.now().timestamp()):
            turns.consume_slot(project, due_job, is_turn=False)
            with suppress(budget.CallRefusedError):
                budget.reserve_budget(project, turns.share_budget(project, config, job), "run", reports_cost=True)
                turns.consume_slot(project, due_job)
                yield job.name


@pytest.mark.parametrize("seed", range(12))
def test_each_of_three_jobs_runs_within_any_three_days(bare_project, monkeypatch, seed):
    generator = random.Random(seed)
    bare_project.opt_in_path.touch()  # drafting gets its reserve
    limits = LimitsConfig(
        run_usd=generator.choice([0.2, 2, 20]),
        day_usd=generator.choice([0.3, 1, 2.5, 10]),
        day_runs=generator.choice([1, 2, 48]),
    )
    jobs = {name: JobConfig(cron=generator.choice(CRON_EXPRESSIONS)) for name in "abc"}
    config = Config(jobs=jobs, limits=limits, schedule=ScheduleConfig(timezone="UTC"))
    names_by_day = [set() for _ in range(7)]
    for day, names in enumerate(names_by_day):
        for hour in TICK_HOURS:
            monkeypatch.setattr(clock, "now", lambda now=START_TIME + timedelta(days=day, hours=hour): now)
            names.update(iter_started_jobs(bare_project, config))
    for day in range(1, 5):
        assert set().union(*names_by_day[day : day + 3]) == set(jobs)
