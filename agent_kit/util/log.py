"""The log: one redacted JSON object per line, appended by any number of processes.

Log IDs, counts, outcomes and durations. Never log the text of an entry, a prompt or a model's response: `forget` does
not rewrite the log. Hooks, `restore` and `recall` import this module only after a failure.
"""

import fcntl
import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_kit import __version__
from agent_kit.util import clock
from agent_kit.util.errors import KitError
from agent_kit.util.files import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE
from agent_kit.util.text import escape_control_characters, truncate_line
lazy from agent_kit.util.redact import redact

FILE_NAME = "agent-kit.log"
MAX_FILE_BYTES = 2_000_000
MAX_FIELD_LENGTH = 20_000
_MAX_EXCEPTION_LENGTH = 500
_STRING_LITERAL = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)""")
_IDENTIFIER_LITERAL = re.compile(r"""b?['"][\w./-]{0,60}['"]""", re.ASCII)

package_logger = logging.getLogger("agent_kit")
package_logger.propagate = False
package_logger.addHandler(logging.NullHandler())  # `project.log_handler` adds the handler that writes
package_logger.addHandler(logging.NullHandler())


class LogEntry(NamedTuple):
    """One line of the log file."""

    time: str
    level: str
    pid: int
    logger: str
    message: str
    traceback: str | None

    def format_text(self) -> str:
        """Return terminal-safe text. Continuation lines are indented, so a message cannot imitate a record."""
        text = f"{self.time} {self.level:<7} [{self.pid}] {self.logger}: {self.message}\n{self.traceback or ''}"
        return escape_control_characters(text.rstrip()).replace("\n", "\n    ")


def _describe_exception(error: BaseException) -> str:
    """Return the type and message of `error`, without the parts that can quote a user's text."""
    name = type(error).__name__
    if isinstance(error, KitError):  # the last frame's source line identifies the message
        return name
    first_line = redact(str(error)).partition("\n")[0]
    if not isinstance(error, OSError):  # which quotes only paths
        first_line = _STRING_LITERAL.sub(
            lambda match: match[0] if _IDENTIFIER_LITERAL.fullmatch(match[0]) else "'...'", first_line
        )
    return f"{name}: {truncate_line(first_line, _MAX_EXCEPTION_LENGTH)}".removesuffix(": ")


def _format_traceback(error: BaseException, visited_ids: set[int]) -> Iterator[str]:
    """Yield the traceback of `error`, after those of the exceptions that it chains or groups."""
    visited_ids.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for nested_error in (error.__cause__ or error.__context__, *members):
        if nested_error is not None and id(nested_error) not in visited_ids:
            yield from _format_traceback(nested_error, visited_ids)
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    yield f"{_describe_exception(error)}\n"


def convert_record(record: logging.LogRecord) -> LogEntry:
    """Redact `record`, and then truncate it: a truncated secret would no longer be recognised."""
    error = record.exc_info[1] if record.exc_info else None
    return LogEntry(
        time=clock.format_iso_timestamp(),
        level=record.levelname,
        pid=os.getpid(),
        logger=record.name.removeprefix("agent_kit."),
        message=redact(record.getMessage())[:MAX_FIELD_LENGTH],
        traceback=None if error is None else redact("".join(_format_traceback(error, set())))[-MAX_FIELD_LENGTH:],
    )


def get_user_log_path() -> Path:
    """Return the path of the log for errors that cannot be written to a project's log."""
    state_home = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state_home.is_absolute():
        state_home = Path.home() / ".local" / "state"
    return state_home / "agent-kit" / FILE_NAME


def get_backup_path(path: Path) -> Path:
    """Return the path that the log at `path` is rotated to."""
    return path.with_name(f"{path.name}.1")


def append_entry(path: Path, entry: LogEntry) -> None:
    """Append `entry` in one write, and rotate `path` once it exceeds MAX_FILE_BYTES. Never waits for a lock."""
    line = json.dumps(entry._asdict(), ensure_ascii=False).encode(errors="replace") + b"\n"
    path.parent.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)  # no parents: a deleted memory must stay deleted
    # A sandboxed agent can replace the file with a symlink or a FIFO.
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(path, flags, PRIVATE_FILE_MODE), "ab", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if os.pread(file.fileno(), 1, max(size - 1, 0)) not in (b"", b"\n"):  # a full disk truncated the last line
            line = b"\n" + line
        if file.write(line) != len(line):
            raise OSError(f"Short write to {path}")
        if size + len(line) > MAX_FILE_BYTES:
            with suppress(OSError):  # another process is rotating the file
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    path.replace(get_backup_path(path))


def get_logger(name: str) -> logging.Logger:
    """Return the logger of the module `name`. It discards records until an entry point calls `enable_logging`."""
    return logging.getLogger(name)


def describe_versions() -> str:
    """Return the versions and the platform, for the record of a failure."""
    return f"agent-kit {__version__}, Python {sys.version.split()[0]}, {sys.platform}"


def log_failure(logger: logging.Logger, operation: str, error: BaseException) -> None:
    """Log a handled `error` with its traceback: as a warning if it is a KitError or an OSError, else as an error."""
    level = logging.WARNING if isinstance(error, KitError | OSError) else logging.ERROR
    logger.log(level, "%s failed (%s)", operation, describe_versions(), exc_info=error)
