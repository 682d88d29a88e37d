"""The host session of a run: building the call, following its events and storing its result in the run's record."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from agent_kit.hosts import registry
from agent_kit.hosts.model_calls import log_model_call
from agent_kit.hosts.protocol import CallResult, PermissionDenial, SessionCall, StreamEvent
from agent_kit.project import Project, pause
from agent_kit.project.budget import BudgetReservation, UsageMeter
from agent_kit.project.config import Config
from agent_kit.project.config_values import parse_duration
from agent_kit.project.unattended import RUN_VARIABLE
from agent_kit.runs import changes, check, control, outcome, review, run_log, run_store, state, workspace
from agent_kit.runs.isolation import checkout_audit
from agent_kit.runs.prompt import PromptContext, build_run_prompt
from agent_kit.runs.run_store import DeniedToolCall, Run
from agent_kit.runs.session_resume import find_session_to_resume
from agent_kit.services import briefing
from agent_kit.sync import remote
from agent_kit.util import log
from agent_kit.util.errors import KitError
from agent_kit.util.processes import CrashRecoveryCommand
from agent_kit.util.text import truncate_line

_logger = log.get_logger(__name__)

# Limits on the size of a run's record.
_MAX_TEXT_LENGTH = 4000
_MAX_DENIALS = 50
_MAX_DENIAL_DETAIL_LENGTH = 1000

_PROGRESS_SAVE_INTERVAL_SECONDS = 1


class RunSession:
    """Executes the host session of `run`, and updates `run` as it progresses."""

    def __init__(
        self,
        project: Project,
        config: Config,
        run: Run,
        task: str,
        on_event: Callable[[StreamEvent], None],
        when_output: str = "",
    ) -> None:
        self.run = run
        self.was_interrupted = False
        self.has_final_record = False
        self._project = project
        self._config = config
        self._task = task
        self._on_event = on_event
        self._host = registry.get_host(run.host)
        self._when_output = when_output
        self._start_time = time.monotonic()
        self._call: SessionCall | None = None
        self._initial_fingerprints: changes.Fingerprints | None = None

    def execute_session(self, meter: UsageMeter) -> None:
        """Call the host, then report usage and save the final record. An exception becomes the outcome `failed`."""
        run = self.run
        result = CallResult(outcome="failed", text="The run was interrupted.")
        try:
            state.write_state(self._project.active_run_path, state.ActiveRun(run.id, meter.reservation))
            run_store.save_run(self._project, run)
            self._report_progress(f"Started {run.id} for job {run.job}.")
            result = self._call_host(meter.reservation)
            self._apply_result(result)
        except Exception as error:
            log.log_failure(_logger, f"Run {run.id}", error)
            result.text = str(error) if isinstance(error, KitError) else f"{type(error).__name__}: {error}"
        except KeyboardInterrupt:
            self.was_interrupted = True
            raise
        finally:
            meter.report_usage(run.cost_usd, run.tokens)
            run.outcome = result.outcome
            run.text = result.text[-_MAX_TEXT_LENGTH:]
            if control.is_stop_requested(self._project):
                self.was_interrupted = True
                run.outcome = "stopped"
                run.text = control.STOPPED_MESSAGE
            run.seconds = self._get_elapsed_seconds()
            outcome.save_final_record(self._project, run, self._list_changed_memory_files())
            self.has_final_record = True
            error_text = "" if run.outcome in ("ok", "denied") else run.text
            self._report_progress(f"The session ended as {run.outcome}. {error_text}")

    def check_and_apply(self) -> None:
        """Execute `run.check` on the committed work, then apply that work if `run.auto_apply` allows it."""
        run = self.run
        settings = self._config.run
        if self._call is None or self.was_interrupted:
            return
        if not (run.review or run.outcome in ("ok", "denied")):
            return
        if settings.check:
            self._report_progress(f"Running the check: {settings.check}")
            check.execute_check(self._project, run, self._call, settings.check)
            if control.is_stop_requested(self._project):  # an incomplete check has no result
                run.check = None
                run.check_output = ""
                run_store.save_run(self._project, run)
                return
            self._report_progress(f"The check {run.check}.")
        if settings.auto_apply and run.review == "pending" and run.check != "failed":
            review.apply_automatically(self._project, run)

    def _report_progress(self, text: str) -> None:
        """Add one of agent-kit's own steps to the run's log and live progress."""
        self._publish_event(StreamEvent("text", text))

    def _publish_event(self, event: StreamEvent) -> None:
        run_log.append_event(self._project, self.run.id, event)
        self._on_event(event)

    def _get_elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._start_time, 1)

    def _call_host(self, reservation: BudgetReservation) -> CallResult:
        project = self._project
        with suppress(remote.SyncError):
            remote.sync_memory(project)
        worktree = workspace.start_run(project, self._config, self.run)
        call = self._build_call(reservation, worktree.directory)
        self._call = call
        self._initial_fingerprints = changes.fingerprint_memory(project)
        if call.permissions == "full":
            checkout_audit.record_baseline(project)
        if control.is_stop_requested(project):
            return CallResult(outcome="failed")
        label = f"Call to {self.run.host} for {self.run.id}"
        return log_model_call(label, call, lambda: self._host.run_session(project, call, self._handle_event))

    def _build_call(self, reservation: BudgetReservation, directory: Path) -> SessionCall:
        project = self._project
        config = self._config
        recovery_command = [str(project.launcher_path), "runs"]  # `runs` first recovers a killed run
        run_briefing = briefing.build_briefing(project, self.run.host, self.run.id, self.run.branch or "")
        call = SessionCall(
            prompt="",
            timeout=parse_duration(config.run.timeout),
            max_usd=reservation.usd,
            max_tokens=reservation.tokens,
            model=config.run.model,
            use_api_key=config.auth == "api_key",
            crash_recovery=CrashRecoveryCommand(project.host_lock_path, recovery_command),
            directory=directory,
            permissions=config.run.permissions,
            allow_rules=config.run.allow,
            check_command=config.run.check,
            briefing=run_briefing.text,
            resume_session_id=find_session_to_resume(project, config, self.run),
            env={RUN_VARIABLE: self.run.id, **_build_git_variables()},
        )
        context = PromptContext(self.run, call, self._task, self._when_output, run_briefing.entry_ids)
        return msgspec.structs.replace(call, prompt=build_run_prompt(project, config, context))

    def _handle_event(self, event: StreamEvent) -> None:
        """Update the record that `show` and crash recovery read: at once for each step, and otherwise periodically."""
        run = self.run
        if event.kind == "tool":
            run.tool_call_count += 1
        elif event.kind == "session":
            run.session_id = event.text
        elif event.kind == "usage":
            self._set_usage(event.usd, event.tokens)
        elapsed_seconds = self._get_elapsed_seconds()
        if (
            event.kind in ("tool", "session", "usage")
            or elapsed_seconds >= run.seconds + _PROGRESS_SAVE_INTERVAL_SECONDS
        ):
            run.seconds = elapsed_seconds
            run_store.save_run(self._project, run)
        self._publish_event(event)

    def _set_usage(self, usd: float, tokens: int) -> None:
        self.run.cost_usd = usd if self._host.reports_cost else None
        self.run.tokens = tokens

    def _apply_result(self, result: CallResult) -> None:
        self._set_usage(result.usd or 0.0, result.tokens)
        self.run.refused = [_convert_denial(denial, self._config) for denial in result.denials[:_MAX_DENIALS]]
        if result.outcome == "rate_limited":
            pause.set_rate_limit_reset(self._project, result.resets_at)

    def _list_changed_memory_files(self) -> list[str]:
        if self._initial_fingerprints is None:
            return []
        return changes.list_changed_memory_files(self._project, self._initial_fingerprints)


def _build_git_variables() -> dict[str, str]:
    """Return the variables that turn off commit signing, which has no key or terminal in a run."""
    inherited_parameters = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    return {"GIT_CONFIG_PARAMETERS": f"{inherited_parameters} 'commit.gpgsign=false'".lstrip()}


def _convert_denial(denial: PermissionDenial, config: Config) -> DeniedToolCall:
    """Return the record of `denial`, with the config line that would allow the call."""
    if denial.allow_rule and denial.allow_rule not in config.run.allow:
        allow_rules = [*config.run.allow, denial.allow_rule]
        config_line = f"allow: {json.dumps(allow_rules, ensure_ascii=False)}"
    elif denial.required_level:
        config_line = f"permissions: {denial.required_level}"
    else:
        config_line = None
    return DeniedToolCall(denial.tool, truncate_line(denial.detail, _MAX_DENIAL_DETAIL_LENGTH), config_line)
