"""Imports point one way, lazy imports included."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "agent_kit"
LAYERS = [  # lowest first
    "util",
    "project",
    "memory",
    "search",
    "sync",
    "hosts",
    "learning.candidates",
    "learning.ingest",
    "learning.drafting",
    "learning.install",
    "learning.consolidation",
    "services",
    "runs",
    "reports",
    "setup",
    "mcp_server",
    "web",
    "hooks",
    "cli",
    "__main__",
]


def get_module_name(path):
    parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def iter_imports(path, module_names):
    """Yield the name of each module that the file at `path` imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule_name = f"{node.module}.{alias.name}"
                yield submodule_name if submodule_name in module_names else node.module


def find_layer_index(module_name):
    for index, layer in enumerate(LAYERS):
        if f"{module_name}.".startswith(f"agent_kit.{layer}."):
            return index
    return None


@pytest.fixture(scope="module")
def import_graph():
    paths = {get_module_name(path): path for path in PACKAGE_DIRECTORY.rglob("*.py")}
    return {name: set(iter_imports(path, paths)) for name, path in paths.items()}


def test_every_module_belongs_to_a_layer(import_graph):
    unassigned = {name for name in import_graph if find_layer_index(name) is None}
    assert unassigned == {"agent_kit", "agent_kit.learning"}


def test_no_module_imports_from_a_higher_layer(import_graph):
    violations = [
        f"{name} imports {imported_name}"
        for name, imported_names in import_graph.items()
        for imported_name in imported_names
        if (find_layer_index(imported_name) or 0) > (find_layer_index(name) or 0)
    ]
    assert violations == []


def test_imports_have_no_cycle(import_graph):
    import_order = list(TopologicalSorter(import_graph).static_order())  # raises CycleError, which names the cycle
    assert import_order.index("agent_kit.util.files") < import_order.index("agent_kit.__main__")


def test_only_the_cli_imports_typer_and_rich(import_graph):
    importer_packages = {
        name.split(".")[1]
        for name, imported_names in import_graph.items()
        if any(imported_name.partition(".")[0] in ("typer", "rich") for imported_name in imported_names)
    }
    assert importer_packages == {"cli"}
