"""The `jobs` section of agent-kit.yaml."""

import pytest

from agent_kit.project import config, jobs
from agent_kit.util.errors import KitError

JOBS_TEXT = """
jobs:
  Triage:
    prompt: Fix one of the failing tests.
    every: 1h
    when: "! npm test"
    model: sonnet
    permissions:
  毎朝:
    cron: 0 9 * * 1-5
    check:
    auto-apply: no
  manual:
run: {check: npm test, auto_apply: true, permissions: observe}
schedule: {cron: 0 3 * * *, timezone: Asia/Tokyo}
"""


def test_job_overrides_run_section_and_inherits_its_other_settings():
    triage, morning, manual = jobs.list_jobs(config.parse_config(JOBS_TEXT.encode()))
    assert triage == jobs.Job(
        name="triage",
        prompt="Fix one of the failing tests.",
        run=config.RunConfig(check="npm test", auto_apply=True, permissions="observe", model="sonnet"),
        schedule=config.ScheduleConfig(every="1h", timezone="Asia/Tokyo"),
        when="! npm test",
    )
    assert morning.run == config.RunConfig(permissions="observe")
    assert morning.schedule == config.ScheduleConfig(cron="0 9 * * 1-5", timezone="Asia/Tokyo")
    assert manual.schedule is None


def test_config_without_jobs_has_the_default_job_on_the_schedule_section():
    project_config = config.parse_config(b"run: {timeout: 5m}\nschedule: {every: 2h}\n")
    assert jobs.list_jobs(project_config) == [jobs.Job("default", "", project_config.run, project_config.schedule)]


def test_commenting_out_the_last_job_schedules_nothing():
    assert jobs.list_jobs(config.parse_config(b"jobs:\n#  triage: {every: 1h}\n")) == []


def test_get_job_ignores_letter_case_and_always_finds_the_default_job():
    project_config = config.parse_config(JOBS_TEXT.encode())
    assert jobs.get_job(project_config, "TRIAGE").name == "triage"
    assert jobs.get_job(project_config) == jobs.Job(run=project_config.run)
    with pytest.raises(KitError, match=r"no job 'triag'\. Its jobs are: default, triage, 毎朝, manual"):
        jobs.get_job(project_config, "triag")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("jobs:\n  a:\n    when: ! npm test\n", "line 3, jobs.a.when: expected text; put it in quotes"),
        ("jobs:\n  a:\n    when: !grep x y\n", "line 3, jobs.a.when: expected text; put it in quotes"),
        ("jobs:\n  a:\n    when: [ -f x ]\n", "line 3, jobs.a.when: expected text; put it in quotes"),
        ("jobs:\n  a:\n    evry: 1h\n", "line 3, jobs.a.evry: unknown key; expected every"),
        ("jobs:\n  a:\n    every: 5\n", "line 3, jobs.a.every: '5' is not a duration"),
        ("jobs:\n  a:\n  A:\n", "line 3, jobs.a: appears twice"),
        ("jobs:\n  ../a:\n", "line 2, jobs: '../a' is not a job name"),
        ("jobs:\n  -a:\n", "line 2, jobs: '-a' is not a job name"),
        ("jobs:\n  - prompt: x\n", "line 2, jobs: expected `key: value` lines"),
        ("jobs:\n" + "".join(f"  j{index}:\n" for index in range(51)), "line 2, jobs: has 51 entries"),
    ],
)
def test_invalid_job_error_names_the_line_and_the_key(text, expected_message):
    with pytest.raises(KitError) as raised:
        config.parse_config(text.encode())
    assert expected_message in str(raised.value)
