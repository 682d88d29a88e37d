"""Routing log records to the project's log file, or to the user's if the project has none."""

import logging
import sys
from contextlib import suppress
from pathlib import Path

from agent_kit.project import find_project, load_project
from agent_kit.util import files, log
from agent_kit.util.errors import KitError
from agent_kit.util.text import escape_control_characters, truncate_line
lazy from agent_kit.util.redact import redact

_MAX_CRASH_SUMMARY_LENGTH = 300


def get_project_log_path(state_directory: Path | None = None) -> Path | None:
    """Return the log path of `state_directory`'s project (default: the current one), or None if it cannot be loaded."""
    try:
        project = load_project(state_directory) if state_directory else find_project()
    except KitError, OSError:
        return None
    return project.log_path


class _LogFileHandler(logging.Handler):
    """Writes to the log file, and to stderr if verbose. `RotatingFileHandler` is unsafe with several processes."""

    def __init__(self) -> None:
        super().__init__()
        self.is_verbose = False
        self.state_directory: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.write_record(record)

    def write_record(self, record: logging.LogRecord) -> Path | None:
        """Return the path of the file that `record` was written to, or None if there is none. Never raises."""
        with suppress(Exception):
            entry = log.convert_record(record)
            if self.is_verbose:
                with suppress(OSError):
                    print(entry.format_text(), file=sys.stderr, flush=True)
            if path := get_project_log_path(self.state_directory):
                with suppress(OSError):
                    log.append_entry(path, entry)
                    return path
            if record.levelno >= logging.ERROR:
                path = log.get_user_log_path()
                files.make_private_directory(path.parent)
                log.append_entry(path, entry)
                return path
        return None


_handler = _LogFileHandler()


def enable_logging(state_directory: Path | None = None, *, verbose: bool = False) -> None:
    """Log to the project of `state_directory` (default: the current one). No I/O happens before the first record."""
    _handler.is_verbose |= verbose
    _handler.state_directory = state_directory
    log.package_logger.addHandler(_handler)
    log.package_logger.setLevel(logging.DEBUG if _handler.is_verbose else logging.INFO)


def report_crash(operation: str, error: BaseException) -> str:
    """Log the unexpected `error`. Return one terminal-safe line for the user that names the log's path."""
    record = logging.LogRecord(
        name="agent_kit.crash",
        level=logging.ERROR,
        pathname="",
        lineno=0,
        msg="%s failed (%s)",
        args=(operation, log.describe_versions()),
        exc_info=(type(error), error, error.__traceback__),
    )
    path = _handler.write_record(record)
    summary = truncate_line(redact(f"{type(error).__name__}: {error}"), _MAX_CRASH_SUMMARY_LENGTH).rstrip(".: ")
    location = f"Traceback in {path}" if path else "The log is not writable; --verbose prints the traceback."
    return escape_control_characters(f"Unexpected {summary}. {location}")
