"""The settings in agent-kit.yaml, and the ALLOW_LEARNING opt-in. Both apply to this machine only."""

from contextlib import suppress
from datetime import tzinfo
from typing import Annotated, Literal
lazy from zoneinfo import ZoneInfo

import msgspec

from agent_kit.project import Project
from agent_kit.project.config_parser import NamedSections, parse_yaml_struct
from agent_kit.project.paths import CONFIG_FILE_NAME, OPT_IN_FILE_NAME
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

Permissions = Literal["observe", "edit", "full"]
_UsdAmount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class RunConfig(msgspec.Struct, frozen=True):
    """The `run` section: how an unattended run is executed."""

    timeout: str = "25m"
    permissions: Permissions = "edit"
    allow: tuple[str, ...] = ()
    autonomy: Literal[1, 2, 3, 4] = 3
    session: Literal["fresh", "continue"] = "fresh"
    model: str | None = None
    setup: str | None = None  # a shell command that prepares the worktree
    check: str | None = None  # a shell command that tests the run's work
    auto_apply: bool = False


class JobConfig(RunConfig, frozen=True):
    """One entry of the `jobs` section. The keys of `run` that it omits have their values from that section."""

    prompt: str = ""
    every: str | None = None
    cron: str | None = None  # replaces `every`
    when: str | None = None


class ScheduleConfig(msgspec.Struct, frozen=True):
    """The `schedule` section: when runs start."""

    every: str = "30m"
    cron: str | None = None  # replaces `every`
    timezone: str | None = None
    quiet_hours: str | None = None


class LimitsConfig(msgspec.Struct, frozen=True):
    """The `limits` section: the budget for one call and for one day."""

    run_usd: _UsdAmount = 2.0
    day_usd: _UsdAmount = 10.0
    day_runs: _Count = 48
    day_drafts: _Count = 20
    run_tokens: _Count = 2_000_000  # for Codex, which reports no cost
    day_tokens: _Count = 10_000_000
    draft_percent: _Percent = 10  # of the daily cap, which runs leave for drafting
    usage_percent: _Percent = 80  # scheduled calls wait while a subscription's usage window is above this
    extra_usage: bool = False  # whether scheduled calls continue on a subscription's paid extra usage


class LearningConfig(msgspec.Struct, frozen=True):
    """The `learning` section: how candidates are drafted."""

    auto: bool = True
    drafter: Literal["claude", "codex", "offline"] | None = None
    model: str | None = None
    timeout: str = "180s"
    sync_sessions: bool = False


class RecallConfig(msgspec.Struct, frozen=True):
    """The `recall` section."""

    on_prompt: bool = True


class Config(msgspec.Struct, frozen=True):
    """The content of agent-kit.yaml. Field names are its keys."""

    language: Literal["en", "ja"] = "en"
    agent: Literal["claude", "codex"] | None = None
    auth: Literal["login", "api_key"] = "login"
    notify: str | None = None
    retention_days: Annotated[int, msgspec.Meta(ge=1)] = 30
    run: RunConfig = RunConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    limits: LimitsConfig = LimitsConfig()
    learning: LearningConfig = LearningConfig()
    recall: RecallConfig = RecallConfig()
    jobs: Annotated[dict[str, JobConfig] | None, NamedSections(JobConfig, defaults_key="run")] = None

    def get_host_name(self, project: Project) -> str:
        """Return the host for runs and drafting: `agent`, or else the first installed host in alphabetical order."""
        return self.agent or min(project.host_names, default="claude")


def parse_config(data: bytes) -> Config:
    """Parse the content of agent-kit.yaml. Raise KitError, naming the line and the key, if it is invalid."""
    return parse_yaml_struct(data, Config)


def require_untracked_config(project: Project) -> None:
    """Raise KitError if Git tracks the config or the opt-in file."""
    if names := git.list_tracked_files(project.root, CONFIG_FILE_NAME, OPT_IN_FILE_NAME):
        raise KitError(
            f"{' and '.join(names)} must not be tracked by Git, or a pull could change what this machine allows. "
            f"Read it, then run `git rm --cached {' '.join(names)}`."
        )


def load_config(project: Project) -> Config:
    """Load the config and update its backup, which is used if the file is missing, as it is after `git clean`."""
    require_untracked_config(project)
    data = files.read_if_exists(project.config_path)
    backup_data = files.read_if_exists(project.config_backup_path)
    if data is None:
        return parse_config(backup_data or b"")
    config = parse_config(data)
    if data and data != backup_data:  # an empty file may be an editor's incomplete write
        with suppress(OSError):  # the backup is read-only in Codex's sandbox
            files.write_atomic(project.config_backup_path, data)
    return config


def load_config_with_fallback(project: Project) -> Config:
    """Load the config for work that makes no model call. While the file is invalid, return the last valid one.

    The fallback never syncs sessions, because the invalid file may be the edit that turns `sync_sessions` off.
    """
    try:
        return load_config(project)
    except KitError:
        config = parse_config(files.read_if_exists(project.config_backup_path) or b"")
        learning = msgspec.structs.replace(config.learning, sync_sessions=False)
        return msgspec.structs.replace(config, learning=learning)


def get_timezone(config: Config) -> tzinfo | None:
    """Return the configured time zone, or None for this machine's."""
    return ZoneInfo(config.schedule.timezone) if config.schedule.timezone else None


def get_opt_in_time(project: Project) -> float | None:
    """Return when this machine opted in to learning, in epoch seconds, or None if it has not.

    Call `load_config` first: it rejects a tracked opt-in file.
    """
    path = project.opt_in_path
    return path.stat().st_mtime if path.is_file() else None
