"""Jobs: the named tasks of agent-kit.yaml, each with its effective run settings and schedule."""

import msgspec

from agent_kit.project import Project
from agent_kit.project.config import Config, JobConfig, RunConfig, ScheduleConfig
from agent_kit.project.config_values import normalize_job_name, parse_duration
from agent_kit.project.paths import CONFIG_FILE_NAME, JobPaths
from agent_kit.util.errors import KitError

DEFAULT_JOB_NAME = "default"


class Job(msgspec.Struct, frozen=True):
    """A task for unattended runs. `name` is valid in a branch name and in a file name."""

    name: str = DEFAULT_JOB_NAME
    prompt: str = ""
    run: RunConfig = RunConfig()
    schedule: ScheduleConfig | None = None  # None if only `agent-kit run` starts the job
    when: str | None = None  # a shell command that must exit with 0 before the model is called


def list_jobs(config: Config) -> list[Job]:
    """Return the configured jobs. Without a `jobs` key, that is the default job on the `schedule` section."""
    if config.jobs is None:
        return [Job(run=config.run, schedule=config.schedule)]
    return [_build_job(name, job_config, config.schedule) for name, job_config in config.jobs.items()]


def list_scheduled_jobs(config: Config) -> list[tuple[Job, ScheduleConfig]]:
    """Return each job that has a schedule, with that schedule."""
    return [(job, job.schedule) for job in list_jobs(config) if job.schedule]


def get_job(config: Config, name: str | None = None) -> Job:
    """Return the job `name`, or raise KitError. The default job always exists, so that `run --prompt` needs no job."""
    name = normalize_job_name(name or DEFAULT_JOB_NAME)
    jobs_by_name = {DEFAULT_JOB_NAME: Job(run=config.run)} | {job.name: job for job in list_jobs(config)}
    if name not in jobs_by_name:
        raise KitError(f"{CONFIG_FILE_NAME} has no job {name!r}. Its jobs are: {', '.join(jobs_by_name)}.")
    return jobs_by_name[name]


def get_job_paths(project: Project, name: str) -> JobPaths:
    """Return the state files of the job `name`. Those of the default job are in the project's state directory."""
    return JobPaths(project.state_directory if name == DEFAULT_JOB_NAME else project.job_state_directory / name)


def get_max_run_seconds(job: Job) -> float:
    """Return the longest duration of a run of `job`: the session and each of its commands have the same timeout."""
    commands = [command for command in (job.run.setup, job.when, job.run.check) if command]
    return parse_duration(job.run.timeout) * (1 + len(commands))


def _build_job(name: str, job_config: JobConfig, shared_schedule: ScheduleConfig) -> Job:
    run_config = RunConfig(**{key: getattr(job_config, key) for key in RunConfig.__struct_fields__})
    schedule = None
    if job_config.cron:
        schedule = msgspec.structs.replace(shared_schedule, cron=job_config.cron)
    elif job_config.every:
        schedule = msgspec.structs.replace(shared_schedule, every=job_config.every, cron=None)
    return Job(name, job_config.prompt, run_config, schedule, job_config.when)
