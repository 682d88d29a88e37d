"""Entry point of the `agent-kit` command."""

import atexit
import gc
import io
import os
import sys

lazy from agent_kit.cli.dispatch import run_command
lazy from agent_kit.cli.error_handling import exit_on_error

# Servers, and commands that wait for a model or for the user. They keep the default garbage collection threshold.
_LONG_RUNNING_COMMANDS = ("demo", "learn", "logs", "mcp", "review", "run", "schedule", "ui", "verify")
# In a short command, collecting while modules load and JSON is parsed only costs time.
_SHORT_COMMAND_GC_THRESHOLD = 100_000


def _restart_in_utf8_mode() -> None:
    """Re-execute in UTF-8 mode, because the hosts decode paths as UTF-8 in any locale. stdout keeps its encoding."""
    arguments = [
        os.fsencode(argument) if os.path.exists(argument) else argument.encode(errors="surrogateescape")
        for argument in sys.argv[1:]
    ]
    os.environ.setdefault("PYTHONIOENCODING", sys.stdout.encoding)
    os.execv(sys.executable, [os.fsencode(sys.executable), b"-P", b"-Xutf8", b"-m", b"agent_kit", *arguments])


def _exit_without_finalization() -> None:
    """Exit with status 0. Unloading the modules would take a sixth of the time of `recall`."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        _restart_in_utf8_mode()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    command_name = next((argument for argument in arguments if argument != "--verbose"), None)
    is_short = command_name not in _LONG_RUNNING_COMMANDS
    if is_short:
        gc.set_threshold(_SHORT_COMMAND_GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collection at interpreter shutdown
    with exit_on_error():
        run_command(command_name, arguments)
        if is_short:
            _exit_without_finalization()


if __name__ == "__main__":
    main()
