"""The parser of the usual forms agrees with Typer."""

import inspect
import random

import pytest
import typer

from agent_kit.cli.app import build_app
from agent_kit.cli.command_table import GROUPS_BY_COMMAND, load_command
from agent_kit.cli.fast_parser import parse_command

COMMAND_PATHS = [[name] for name in GROUPS_BY_COMMAND if name not in ("goal", "runs")]
COMMAND_PATHS += [[group, name] for group in ("goal", "runs") for name in load_command(group).functions_by_name]
VALUES = [
    "text",
    "two words",
    "",
    "a=b",
    "日本語",
    "3",
    "0",
    "007",
    "10001",
    "-1",
    "３",
    "1_0",
    "high",
    "HIGH",
    "skill",
]
VALUES += ["diary", ".", "missing.json", "-", "--", "--json", "-h", "--verbose", "--js", "- item", "\udcff"]
CASE_COUNT = 300


def build_recording_command(command_path, monkeypatch):
    """Return Typer's root command, the options of `command_path`, and a list that receives the values of each call."""
    calls = []
    app = build_app(command_path[0])
    owner = app.registered_groups[0].typer_instance if len(command_path) > 1 else app
    info = next(info for info in owner.registered_commands if info.name == command_path[-1])

    def record_call(**values):
        calls.append(values)

    record_call.__signature__ = inspect.signature(info.callback)
    record_call.__annotations__ = info.callback.__annotations__
    monkeypatch.setattr(info, "callback", record_call)
    root = command = typer.main.get_command(app)
    for name in command_path:
        command = command.commands[name]
    return root, [name for parameter in command.params for name in parameter.opts if name.startswith("-")], calls


def generate_arguments(generator, option_names):
    arguments = []
    for _ in range(generator.randrange(4)):
        option_name = generator.choice(option_names)
        value = generator.choice(VALUES)
        arguments += generator.choice(
            [[value], [value], [option_name], [option_name, value], [f"{option_name}={value}"]]
        )
    return arguments


@pytest.mark.parametrize("command_path", COMMAND_PATHS, ids=" ".join)
def test_accepted_arguments_give_the_same_values_as_typer(command_path, monkeypatch):
    root, option_names, calls = build_recording_command(command_path, monkeypatch)
    generator = random.Random(" ".join(command_path))
    for _ in range(CASE_COUNT):
        arguments = [*command_path, *generate_arguments(generator, option_names)]
        if parsed_command := parse_command(arguments):
            function, values = parsed_command
            bound_arguments = inspect.signature(function).bind(**values)
            bound_arguments.apply_defaults()
            root.main(arguments, standalone_mode=False)
            assert calls[-1] == bound_arguments.arguments, arguments
    assert len(calls) > CASE_COUNT / 50


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["unknown"],
        ["runs", "unknown"],
        ["goal"],
        ["goal", "unknown"],
        ["recall"],
        ["logs", "-n=1"],
        ["wrap", "--help"],
    ],
)
def test_other_command_lines_are_left_to_typer(arguments):
    assert parse_command(arguments) is None
