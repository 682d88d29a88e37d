"""Help pages and usage errors."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from agent_kit.cli.app import build_app


def iter_commands(command, names=()):
    yield names, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, (*names, name))


@pytest.mark.slow
def test_no_help_page_has_a_python_type_or_doubled_brackets():
    app = build_app()
    for names, _ in iter_commands(get_command(app)):
        page = CliRunner().invoke(app, [*names, "--help"]).output
        assert "Usage:" in page
        assert not re.search(r"<[a-z]+[ >[]|\[\[|\{\w+\}|\.{4}", page), page


def test_every_parameter_has_a_description():
    commands = iter_commands(get_command(build_app()))
    assert [(names, param.name) for names, command in commands for param in command.params if not param.help] == []


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("schedule stat", ": 'stat' is not one of"),
        ("schedule status --once", "cannot be combined with status"),
        ("runs --limit x", "'--limit': it must be a whole number."),
        ("recall x --limit 0", "'--limit': it must be greater than or equal to 1."),
        ("remember two words", "in quotes"),
    ],
)
def test_usage_error_says_what_is_expected(arguments, expected_text, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(build_app(arguments.split()[0]), arguments)

    assert result.exit_code == 2
    assert expected_text in result.output
