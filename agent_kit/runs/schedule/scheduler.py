"""The scheduler process: its lock, its loop, and the config that each tick uses."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress

from agent_kit import __version__
from agent_kit.hosts.protocol import EventHandler
from agent_kit.project import Project, alerts, load_project
from agent_kit.project.config import Config, load_config
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.project.unattended import require_user
from agent_kit.runs import alert_keys
from agent_kit.runs.run_store import Run
from agent_kit.runs.schedule import dispatch, slots
from agent_kit.services import notifications
from agent_kit.util import files, log
from agent_kit.util.errors import KitError
lazy from agent_kit.runs.schedule.timer import TickTimer

_logger = log.get_logger(__name__)

_CONFIG_DEBOUNCE_SECONDS = 0.2


def run_scheduler(
    project: Project, report: Callable[[Run | str], None], on_event: EventHandler, *, once: bool = False
) -> bool:
    """Run ticks until interrupted, or one tick if `once`. Return False if that one tick failed.

    `report` receives each run's record and each new error message, and `on_event` the progress of each run.
    Raise KitError if the project disappears.
    """
    require_user("start the scheduler")
    with files.acquire_file_lock(project.scheduler_lock_path, wait=False) as lock_fd:
        if once:
            project.last_tick_path.touch(files.PRIVATE_FILE_MODE)
            return lock_fd is None or _TickExecutor(project, report, on_event, lock_fd).execute_tick()
        if lock_fd is None:
            raise KitError("A scheduler is already running for this project. `agent-kit status` shows its next run.")
        with suppress(OSError):  # on a full disk; `init` then restarts the service unnecessarily
            project.scheduler_lock_path.write_text(__version__)
        _tick_while_installed(project, _TickExecutor(project, report, on_event, lock_fd))
    raise KitError(f"{project.root} was moved, deleted or uninstalled, so its scheduler stopped.")


def _tick_while_installed(project: Project, executor: _TickExecutor) -> None:
    watched_paths = (project.config_path, project.installation_path, project.launcher_path, project.pause_path)
    _logger.info("Scheduler started")
    try:
        with closing(TickTimer(lambda: files.get_stat_fingerprint(*watched_paths))) as timer:
            while project.launcher_path.exists():
                executor.execute_tick(on_config_load=timer.set_jobs)
                timer.wait_for_tick()
    finally:
        _logger.info("Scheduler stopped")


class _TickExecutor:
    """Runs ticks with the current config, and reports each distinct error once."""

    def __init__(
        self, project: Project, report: Callable[[Run | str], None], on_event: EventHandler, lock_fd: int
    ) -> None:
        self._project = project
        self._report = report
        self._on_event = on_event
        self._lock_fd = lock_fd  # its modification time is the heartbeat that `is_scheduler_alive` reads
        self._config = Config()
        self._config_fingerprint = ""
        self._last_error: str | None = None

    def execute_tick(self, on_config_load: Callable[[Config], None] = lambda config: None) -> bool:
        """Run one tick, and return whether it succeeded.

        An unexpected exception propagates, so that the service manager restarts the process.
        """
        os.utime(self._lock_fd)
        alert_key = alert_keys.SCHEDULER_CONFIG
        try:
            if self._get_config_fingerprint() != self._config_fingerprint:
                self._reload_config()
                on_config_load(self._config)
            alert_key = alert_keys.SCHEDULER
            self._execute_due_jobs()
            self._last_error = None
        except (KitError, OSError) as error:
            if str(error) != self._last_error:
                _logger.warning("Scheduler tick failed: %s", error)
                self._report_error(alert_key, str(error))
        except Exception as error:  # for example after an upgrade replaced modules; the entry point logs it
            self._report_error(alert_key, f"{type(error).__name__}: {error}")
            raise
        return self._last_error is None

    def _execute_due_jobs(self) -> None:
        for run in dispatch.run_tick(self._project, self._config, self._on_event):
            os.utime(self._lock_fd)
            alerts.clear_alert(self._project, alert_keys.SCHEDULER)
            self._report(run)
            if self._get_config_fingerprint() != self._config_fingerprint:
                break  # the next tick runs the remaining jobs with the new config

    def _get_config_fingerprint(self) -> str:
        return files.get_stat_fingerprint(self._project.config_path, self._project.installation_path)

    def _reload_config(self) -> None:
        fingerprint = self._get_config_fingerprint()
        time.sleep(_CONFIG_DEBOUNCE_SECONDS)  # an editor may have truncated the file, which would load as the defaults
        self._project = load_project(self._project.state_directory, self._project.checkout)
        self._config = load_config(self._project)
        slots.validate_schedules(self._config)
        self._config_fingerprint = fingerprint
        _logger.debug("Loaded %s", CONFIG_FILE_NAME)
        alerts.clear_alert(self._project, alert_keys.SCHEDULER_CONFIG)

    def _report_error(self, alert_key: str, message: str) -> None:
        self._last_error = message
        alerts.post_alert(self._project, alert_key, f"The scheduler cannot run: {message}")
        notifications.try_send_notifications(self._project)
        with suppress(OSError):
            self._report(message)
