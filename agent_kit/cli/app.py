"""Build the Typer application, importing only the module of the invoked command."""

import inspect
from types import FunctionType, GenericAlias
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from agent_kit.cli.command_table import GROUPS, GROUPS_BY_COMMAND, CommandGroup, Subcommands, load_command
from agent_kit.cli.help_format import Command, Group
from agent_kit.cli.output import print_version
from agent_kit.cli.parameters import Argument, Option
lazy from agent_kit.project.log_handler import enable_logging

_EXAMPLES = """Examples:

agent-kit init                  set up memory in this repository

agent-kit status                show what requires your action

agent-kit review                decide on runs, questions and drafted rules

agent-kit run --timeout 10m     start one unattended run"""


def _handle_version_option(is_requested: bool) -> None:
    if is_requested:
        print_version()
        raise typer.Exit


def _enable_verbose_logging(verbose: bool) -> None:
    if verbose:
        enable_logging(verbose=True)


class _RootGroup(Group):
    """Adds its --verbose option to every subcommand, so that it is accepted on either side of the command name."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        verbose_option = next(parameter for parameter in self.params if parameter.name == "verbose")
        pending_commands = list(self.commands.values())
        while pending_commands:
            command = pending_commands.pop()
            command.params.append(verbose_option)
            if isinstance(command, TyperGroup):
                pending_commands.extend(command.commands.values())


def _handle_global_options(
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose", callback=_enable_verbose_logging, expose_value=False, help="Also print the log on stderr."
        ),
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_handle_version_option, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Declare the options. Their callbacks handle them."""


def _build_choices_type(choices: tuple[str, ...]) -> Any:
    literal: Any = Literal  # type checkers accept only constants in it
    return GenericAlias(list, literal[choices]) | None


def _convert_annotation(annotation: Any) -> Any:
    match annotation:
        case (_, Option() as option) if option.choices:
            return _convert_annotation((_build_choices_type(option.choices), Option(*option.names, **option.settings)))
        case (value_type, Option() as option):
            return Annotated[value_type, typer.Option(*option.names, **option.settings)]
        case (value_type, Argument() as argument):
            return Annotated[value_type, typer.Argument(**argument.settings)]
        case _:
            return annotation


def _convert_function(function: Any) -> FunctionType:
    """Return a copy of the command `function` that declares its parameters with Typer's classes."""
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__annotations__ = {name: _convert_annotation(value) for name, value in function.__annotations__.items()}
    return copy


def _build_group_callback(default_function: FunctionType) -> Any:
    """Return a callback with the options of `default_function`, which it calls unless a subcommand follows."""

    def call_default(context: typer.Context, **values: object) -> None:
        if not context.invoked_subcommand:
            default_function(**values)

    callback: Any = call_default
    context_parameter = inspect.signature(callback).parameters["context"]
    parameters = inspect.signature(default_function).parameters.values()
    callback.__signature__ = inspect.Signature([context_parameter, *parameters])
    callback.__annotations__ = {"context": typer.Context, **default_function.__annotations__}
    return callback


def _build_group(subcommands: Subcommands) -> typer.Typer:
    default_function = subcommands.default_function
    app = typer.Typer(cls=Group, no_args_is_help=not default_function, help=subcommands.help)
    if default_function:
        app.callback(invoke_without_command=True)(_build_group_callback(_convert_function(default_function)))
    for name, function in subcommands.functions_by_name.items():
        app.command(name, cls=Command)(_convert_function(function))
    return app


def _register_command(app: typer.Typer, group: CommandGroup, command_name: str) -> None:
    command = load_command(command_name)
    if isinstance(command, Subcommands):
        app.add_typer(_build_group(command), name=command_name, rich_help_panel=group.title)
    else:
        app.command(command_name, cls=Command, rich_help_panel=group.title)(_convert_function(command))


def build_app(invoked_command: str | None = None) -> typer.Typer:
    """Return an application with only `invoked_command`, or with every command if that is not a command name."""
    is_known_command = invoked_command in GROUPS_BY_COMMAND
    app = typer.Typer(
        cls=_RootGroup,
        help="Memory, unattended runs and reviewed learning for Claude Code and Codex.",
        no_args_is_help=True,
        add_completion=not is_known_command,
        pretty_exceptions_enable=False,
        epilog=_EXAMPLES,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_handle_global_options)
    for group in GROUPS:
        for command_name in group.attributes_by_command:
            if command_name == invoked_command or not is_known_command:
                _register_command(app, group, command_name)
    return app


def report_usage_error(command_name: str, error: typer.BadParameter) -> None:
    """Print `error` as Typer does and exit with status 2. The command has raised it outside Typer."""

    def raise_error(**_values: object) -> None:
        raise error

    root_group: Any = typer.main.get_command(build_app(command_name))
    root_group.commands[command_name].callback = raise_error
    root_group(prog_name="agent-kit")
