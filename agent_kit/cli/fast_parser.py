"""Parse the usual forms of commands from their signatures. Loading Typer takes longer than most of them run.

Any other form is left to Typer, which therefore prints all help and every usage error.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
lazy from typing import Any

from agent_kit.cli.command_table import GROUPS_BY_COMMAND, CommandFunction, Subcommands, load_command
from agent_kit.cli.output import print_version
from agent_kit.cli.parameters import Argument, Option

_SUPPORTED_SETTINGS = {"help", "metavar", "min", "max"}


class _UnusualFormError(Exception):
    """The arguments are invalid, or use a feature that only Typer implements."""


def _require_usual_form(condition: object) -> None:
    if not condition:
        raise _UnusualFormError


class _Parameter:
    """One parameter of a command function."""

    def __init__(self, name: str, annotation: tuple[Any, Argument | Option]) -> None:
        value_type, declaration = annotation
        if isinstance(value_type, UnionType):
            (value_type,) = set(value_type.__args__) - {NoneType}
        self.name = name
        self.is_repeatable = isinstance(value_type, GenericAlias)  # only of `list`
        self.value_type = value_type.__args__[0] if self.is_repeatable else value_type
        self.settings = declaration.settings
        self.choices = getattr(self.value_type, "__args__", ())  # only of a `Literal`
        self.option_names: tuple[str, ...] = ()
        if isinstance(declaration, Option):
            self.choices = self.choices or declaration.choices
            self.option_names = declaration.names or (f"--{name.replace('_', '-')}",)

    def _convert_text(self, text: str) -> object:
        _require_usual_form(self.settings.keys() <= _SUPPORTED_SETTINGS)
        if self.value_type is int:
            _require_usual_form(text.isascii() and text.isdecimal() and len(text) < 20)
            number = int(text)
            _require_usual_form(self.settings.get("min", number) <= number <= self.settings.get("max", number))
            return number
        if self.value_type is Path:
            _require_usual_form(text == "-" or os.access(text, os.R_OK))
            return Path(text)
        _require_usual_form(text in self.choices if self.choices else self.value_type is str)
        return text

    def store_value(self, values: dict[str, Any], text: str) -> None:
        """Convert `text`, and store it in `values` under this parameter's name."""
        value = self._convert_text(text)
        if self.is_repeatable:
            values.setdefault(self.name, []).append(value)
        else:
            values[self.name] = value


def _parse_option(options: dict[str, _Parameter], argument: str, rest: Iterator[str], values: dict[str, Any]) -> None:
    name, separator, attached_text = argument.partition("=")
    _require_usual_form(name in options and (name.startswith("--") or not separator))
    option = options[name]
    if option.value_type is bool:
        _require_usual_form(not separator)
        values[option.name] = True
        return
    text = attached_text if separator else next(rest, None)
    if text is None:
        raise _UnusualFormError
    option.store_value(values, text)


def _parse_values(function: CommandFunction, arguments: list[str]) -> dict[str, Any]:
    """Return the keyword arguments for `function`."""
    parameters = [_Parameter(*item) for item in function.__annotations__.items() if item[0] != "return"]
    options = {name: parameter for parameter in parameters for name in parameter.option_names}
    positionals = [parameter for parameter in parameters if not parameter.option_names]
    values: dict[str, Any] = {}
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        if argument.startswith("-"):
            _parse_option(options, argument, remaining_arguments, values)
        else:
            _require_usual_form(positionals)
            positional = positionals[0] if positionals[0].is_repeatable else positionals.pop(0)
            positional.store_value(values, argument)
    required_count = len(parameters) - len(function.__defaults__ or ())
    _require_usual_form(all(parameter.name in values for parameter in parameters[:required_count]))
    return values


def _select_subcommand(subcommands: Subcommands, arguments: list[str]) -> tuple[CommandFunction, list[str]]:
    """Return the function that `arguments` select, and the remaining arguments."""
    if arguments and arguments[0] in subcommands.functions_by_name:
        return subcommands.functions_by_name[arguments[0]], arguments[1:]
    _require_usual_form(subcommands.default_function)
    return subcommands.default_function, arguments


def parse_command(arguments: list[str]) -> tuple[Callable[..., None], dict[str, Any]] | None:
    """Return the function and its keyword arguments for the command line `arguments`, or None to leave it to Typer."""
    if arguments == ["--version"]:
        return print_version, {}
    try:
        _require_usual_form(arguments and arguments[0] in GROUPS_BY_COMMAND)
        command_name, *arguments = arguments
        command = load_command(command_name)
        if isinstance(command, Subcommands):
            command, arguments = _select_subcommand(command, arguments)
        return command, _parse_values(command, arguments)
    except _UnusualFormError:
        return None
