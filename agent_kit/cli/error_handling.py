"""Turn an exception that ends a command into a one-line message and exit status 1."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from agent_kit.util.errors import KitError
from agent_kit.util.text import escape_control_characters
lazy from agent_kit.project.log_handler import enable_logging, report_crash
lazy from agent_kit.util.log import get_logger, log_failure


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        os._exit(1)  # a normal exit would flush stdout, and fail again
    except KitError as error:
        sys.exit(f"Error: {escape_control_characters(str(error))}")
    except OSError as error:
        enable_logging()
        log_failure(get_logger(__name__), "Command", error)
        sys.exit(f"Error: {escape_control_characters(_describe_os_error(error))}")
    except Exception as error:
        sys.exit(f"Error: {report_crash('Command', error)}")


def _describe_os_error(error: OSError) -> str:
    path_prefix = f"{error.filename}: " if error.filename else ""
    if error.errno == errno.EROFS and "/.git/" in path_prefix:
        advice = "A sandbox makes .git read-only: run the command outside it."
    elif error.errno == errno.EROFS:
        advice = "In Codex's sandbox, memory must be writable: start `codex` with `--add-dir` and memory's path."
    else:
        advice = "Fix the cause, then run the command again."
    return f"{path_prefix}{error.strerror or error}. {advice}"
