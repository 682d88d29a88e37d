"""Run a command line, without Typer if `fast_parser` accepts it."""

import sys

lazy import typer

from agent_kit.cli.fast_parser import parse_command
from agent_kit.util.errors import KitError
lazy from agent_kit.cli.app import build_app, report_usage_error
lazy from agent_kit.project.log_handler import enable_logging

# Importing `logging` would slow these down. They log only a failure.
_AGENT_COMMANDS = ("restore", "remember", "pin", "unpin", "wrap", "answer", "goal", "recall", "show", "propose")
_COMMANDS_WITHOUT_LOGGING = (*_AGENT_COMMANDS, "--version", "demo")  # `demo` must not use this project's log
_INTERRUPTED_EXIT_CODE = 130  # as Typer's


def run_command(command_name: str | None, arguments: list[str]) -> None:
    if command_name not in _COMMANDS_WITHOUT_LOGGING:
        enable_logging()
    parsed_command = parse_command(arguments)
    if parsed_command is None:
        build_app(command_name)(prog_name="agent-kit")
        return
    function, values = parsed_command
    try:
        function(**values)
    except KitError, SystemExit:  # before the last clauses, which import Typer
        raise
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except typer.Abort:  # at a confirmation prompt
        sys.exit("Aborted.")
    except typer.BadParameter as error:
        report_usage_error(arguments[0], error)
