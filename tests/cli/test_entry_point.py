"""What the entry point imports, and how it configures garbage collection."""

import json
import sys

import pytest
from learning_helpers import initialize_project

from agent_kit.services.memory_commands import remember_entry

INSPECTION_SCRIPT = """
import contextlib, gc, json, os, sys
from agent_kit.__main__ import main
os._exit = sys.exit
default_threshold = gc.get_threshold()
with contextlib.suppress(SystemExit):
    main()
print(json.dumps({"changed_threshold": gc.get_threshold() != default_threshold, "modules": list(sys.modules)}))
"""


def inspect_command(machine, *arguments):
    result = machine.run_command(sys.executable, "-c", INSPECTION_SCRIPT, *arguments)
    assert not result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize(("command_name", "is_short"), [("remember", True), ("ui", False), ("schedule", False)])
def test_only_short_commands_raise_gc_threshold(machine, command_name, is_short):
    assert inspect_command(machine, "--verbose", command_name, "--help")["changed_threshold"] == is_short


@pytest.mark.slow
@pytest.mark.parametrize(
    "command_line",
    [
        "restore --json",
        "recall walrus --limit 3 --kind diary --since 2027-01-01 --json",
        "remember walrus --topic animals --json",
        "remember walrus --global",
        "show goals --limit=3",
        "wrap --summary walrus --next tusks --next whiskers",
        "goal add walrus --priority high",
        "goal list --all",
        "propose walrus --why tusks",
        "sync",
        "status --json",
        "review",
        "runs --limit 3",
        "runs diff",
    ],
)
def test_usual_forms_do_not_import_typer(machine, command_line):
    initialize_project(machine)

    assert "typer" not in inspect_command(machine, *command_line.split())["modules"]


@pytest.mark.slow
def test_usage_error_of_a_running_command_is_printed_by_typer(machine):
    initialize_project(machine)
    arguments = ("wrap", "--file", "-", "--summary", "twice")

    result = machine.run_cli(*arguments, input='{"summary": "once"}', check=False)

    assert result.returncode == 2
    assert result.stderr.startswith("Usage: agent-kit wrap")
    assert "summary is given both" in result.stderr


@pytest.mark.slow
def test_recall_with_a_current_index_does_not_import_typing(machine):
    initialize_project(machine)
    remember_entry(machine.project, "Walruses have tusks")
    machine.run_cli("recall", "walrus")

    assert "typing" not in inspect_command(machine, "recall", "walrus", "--kind", "experience")["modules"]


def test_showing_an_entry_does_not_import_msgspec(machine):
    initialize_project(machine)
    entry_id = remember_entry(machine.project, "Walruses have tusks")

    assert "msgspec" not in inspect_command(machine, "show", entry_id)["modules"]
