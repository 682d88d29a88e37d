"""The `Host` interface, and the values that its methods accept and return."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from agent_kit.project import Project
from agent_kit.project.config import Permissions
lazy from agent_kit.hosts.json_values import JsonObject
lazy from agent_kit.hosts.provider import Provider
lazy from agent_kit.util.processes import CrashRecoveryCommand, ProcessResult

Outcome = Literal["ok", "denied", "timeout", "budget", "rate_limited", "auth", "failed", "skipped"]


class Problem(NamedTuple):
    """A setup problem and the step that resolves it. The field names are keys of `doctor --json`."""

    what: str
    fix: str


class AuthenticationProblem(Problem):
    """The host has neither a login nor the key of its model provider."""


class ModelCall(msgspec.Struct, frozen=True, kw_only=True):
    """The prompt and the limits of a model call."""

    prompt: str
    timeout: float  # seconds
    max_usd: float  # applies if `Host.reports_cost` is true
    max_tokens: int  # applies if `Host.reports_cost` is false
    model: str | None = None
    use_api_key: bool = False  # if false, a login takes precedence over an inherited key, except at a gateway
    source_session_id: str | None = None  # for drafting: the session whose provider the call must use
    crash_recovery: CrashRecoveryCommand | None = None


class SessionCall(ModelCall, frozen=True, kw_only=True):
    """A model call that runs an unattended session with tools."""

    directory: Path  # below `full`, every other checkout of the project is inaccessible
    permissions: Permissions
    allow_rules: tuple[str, ...] = ()  # the user's `run.allow`
    check_command: str | None = None  # the user's `run.check`, which is allowed even without a sandbox
    briefing: str = ""  # reaches the model even if hooks are not installed or not trusted
    resume_session_id: str | None = None
    persist: bool = True  # if false, the session writes no transcript and has no access to memory
    env: dict[str, str] = {}


class CommandCall(msgspec.Struct, frozen=True, kw_only=True):
    """A shell command that executes code which the agent wrote in `directory`."""

    command: str
    directory: Path
    permissions: Permissions
    timeout: float  # seconds
    env: dict[str, str] = {}
    crash_recovery: CrashRecoveryCommand | None = None


class StreamEvent(msgspec.Struct, frozen=True):
    """A progress event of a running session. `tick` is emitted periodically."""

    kind: Literal["session", "text", "tool", "usage", "tick"]
    text: str = ""  # the session id, the agent's message, or the tool name
    detail: str = ""  # for `tool`: the complete input, as text
    usd: float = 0.0  # for `usage`: the running total of this model call
    tokens: int = 0


type EventHandler = Callable[[StreamEvent], None]


class PermissionDenial(msgspec.Struct, frozen=True):
    """A tool call that the host's permission rules or sandbox denied."""

    tool: str
    detail: str
    allow_rule: str | None  # the `run.allow` entry that would permit the call, if any
    required_level: Permissions | None = None  # for a host without allow rules: the level that would permit it


class UsageWindow(NamedTuple):
    """One of a subscription's rolling usage limits."""

    name: str  # for messages, such as `five-hour`
    percent: float
    resets_at: float | None  # epoch seconds


class SubscriptionUsage(NamedTuple):
    """The state of a subscription's limits, as the provider last reported it."""

    windows: list[UsageWindow]
    is_extra_usage: bool = False  # whether requests are billed on top of the subscription
    resets_at: float | None = None  # when extra usage ends, in epoch seconds


class CallResult(msgspec.Struct, kw_only=True):
    """The outcome and the usage of a model call."""

    outcome: Outcome
    session_id: str | None = None
    text: str = ""  # the last message, or the error
    structured_output: Any = None  # the JSON response of a drafting call, not yet validated
    usd: float | None = None  # of this call only, even if killed or resumed; None unless `Host.reports_cost`
    tokens: int = 0  # 0 if `Host.reports_cost`, because the token limits do not apply then
    denials: list[PermissionDenial] = []
    loaded_skills: list[str] = []
    resets_at: float | None = None  # when the rate limit ends, in epoch seconds
    subscription: SubscriptionUsage | None = None


class Host(Protocol):
    """An agent CLI. No module outside this package depends on which one it has."""

    name: str  # also the name of the executable
    title: str  # the product name, for messages
    reports_cost: bool  # if true, calls are limited in USD; otherwise in tokens
    hook_can_extend_path: bool  # whether `extend_session_path` has an effect
    local_file_hides_shared_file: bool  # whether the untracked instruction file is loaded instead of the tracked one
    loads_auto_memory: bool  # whether interactive sessions load `memory/auto/` themselves, once it is redirected

    # Setup

    def build_settings_files(self, project: Project, *, install: bool) -> dict[Path, bytes | None]:
        """Return the content of the host's settings files with agent-kit's entries added, or else removed.

        None means that the file is to be deleted. No file is written. The data needed to uninstall is stored in the
        installation record of `project`, which the caller must save.
        """

    def build_deny_files(self, project: Project) -> dict[Path, bytes | None]:
        """Return the files that deny the commands in the installation record, as `build_settings_files` does."""

    def import_auto_memory(self, project: Project) -> list[str]:
        """Copy the host's own memory of `project` to `memory/auto/`, if it is redirected. Return messages."""

    def export_auto_memory(self, project: Project) -> list[str]:
        """Copy `memory/auto/` to the host's default location. Return the directories that changed."""

    def get_next_steps(self) -> list[str]:
        """Return the steps that the user must take after `init`."""

    def check_setup(self, project: Project, *, thorough: bool, env: dict[str, str] | None = None) -> list[Problem]:
        """Return the setup problems. With `thorough`, start the host under `env` to check options, login and trust."""

    def has_user_data(self) -> bool:
        """Return whether the host has a login or a session on this machine, in any project."""

    def get_provider(self, project: Project, env: Mapping[str, str]) -> Provider:
        """Return the provider that a session in `project` would use under `env`, without starting the host."""

    # Hooks

    def measure_hook_output(self, text: str) -> int:
        """Return the length of `text` in the unit in which the host limits a hook's output."""

    def get_launch_directory(self) -> str | None:
        """Return the directory in which the session started, if the host passes it in a hook's environment."""

    def extend_session_path(self, directory: Path | str) -> None:
        """Append `directory` to the PATH of the session whose start hook is running, if the host supports that."""

    # Instruction files and skills

    def select_instruction_file(self, checkout: Path, *, local: bool = False) -> Path:
        """Return the file that the host loads, or would load if it existed. With `local`, return an untracked one."""

    def list_loaded_files(self, checkout: Path) -> set[Path]:
        """Return the resolved paths of the instruction files loaded in the root of `checkout`, including imports."""

    def list_load_warnings(
        self, checkout: Path, path: Path, content: bytes, *, includes_shared_file: bool = False
    ) -> list[str]:
        """Return the reasons why writing `content` to an instruction file or SKILL.md would not take full effect.

        `includes_shared_file` is true if `content` has a copy of the shared instruction file that `path` hides.
        """

    def get_skills_directory(self, checkout: Path) -> Path:
        """Return the directory from which the host loads the skills of `checkout`."""

    def format_skill_prompt(self, name: str) -> str:
        """Return the prompt that invokes the skill `name`."""

    # Transcripts

    def list_transcripts(self, project: Project, since: float = 0) -> Iterator[Path]:
        """Yield the top-level transcripts modified after `since`, from any directory or worktree of `project`."""

    def find_transcript(self, project: Project, session_id: str) -> Path | None:
        """Return the transcript of `session_id`, or None if it does not exist."""

    # Sandbox

    def has_sandbox(self) -> bool:
        """Return whether a session at `edit` can run any command, because the host can sandbox it on this machine."""

    def run_command(self, project: Project, call: CommandCall) -> ProcessResult:
        """Run `call` with the access that a session's commands have. Its stderr is merged into stdout."""

    # Model calls

    def run_session(self, project: Project, call: SessionCall, on_event: EventHandler) -> CallResult:
        """Run a session until it ends or reaches a limit. No descendant process outlives it, even if interrupted."""

    def recover_session(self, project: Project, directory: Path) -> None:
        """Finish the cleanup of the session or command in `directory`, after agent-kit was killed during it."""

    def run_draft(self, project: Project, call: ModelCall, system_prompt: str, schema: JsonObject) -> CallResult:
        """Request a response that matches `schema` from the provider of `project`.

        The call has AGENT_LEARNING_WORKER=1, and no tools, hooks, project context or transcript.
        """
