"""The speed benchmark has a case for every command, MCP tool and page."""

from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

from agent_kit.cli.app import build_app
from agent_kit.mcp_server import TOOLS
from agent_kit.web.routing_table import GET_ROUTES, POST_ROUTES


@pytest.fixture(autouse=True)
def benchmark_import_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")


def list_operations(group):
    """Return the names of the group's cases, without their options and variants."""
    cases = import_module("speed.cases").CASES_BY_GROUP[group]
    return {case.name.partition(",")[0].partition(" --")[0] for case in cases}


def iter_command_names(group, prefix=""):
    for name, command in group.commands.items():
        has_subcommands = hasattr(command, "commands")
        if has_subcommands:
            yield from iter_command_names(command, f"{prefix}{name} ")
        if not has_subcommands or command.invoke_without_command:
            yield prefix + name


def test_every_command_has_a_case():
    assert set(iter_command_names(get_command(build_app(None)))) - list_operations("command") == set()


def test_every_mcp_tool_has_a_case():
    assert set(TOOLS) - list_operations("MCP tool") == set()


def test_every_route_has_a_case():
    routes = {f"GET /{route}" for route in GET_ROUTES} | {f"POST /{route}" for route in POST_ROUTES}
    assert routes - list_operations("page") == set()


def test_overlapping_host_processes_are_subtracted_once():
    assert import_module("speed.scenario").sum_intervals([(12, 15), (10, 13), (11, 12), (20, 21)]) == 6
