"""Suggest `run.setup` and `run.check` from the files in a project's root. No file is executed."""

import json
import re
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_MAX_FILE_BYTES = 1_000_000
_NPM_PLACEHOLDER_TEST = "no test specified"  # in the script that `npm init` writes


class ProjectCommands(NamedTuple):
    """The commands that install a project's dependencies and run its tests."""

    setup: str | None = None
    check: str | None = None


# The first file that exists selects the commands, so lock files precede manifests.
_NODE_COMMANDS_BY_FILE = {
    "pnpm-lock.yaml": ProjectCommands("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ProjectCommands("yarn install", "yarn test"),
    "bun.lock": ProjectCommands("bun install --frozen-lockfile", "bun run test"),
    "bun.lockb": ProjectCommands("bun install --frozen-lockfile", "bun run test"),
    "package-lock.json": ProjectCommands("npm ci", "npm test"),
    "package.json": ProjectCommands("npm install --no-package-lock", "npm test"),
}
_UV_SETUP = "uv sync --frozen"
_VENV_SETUP = "python3 -m venv .venv && .venv/bin/pip install"
_VENV_CHECK = ".venv/bin/python -m pytest"
_TEST_GROUP_NAMES = ("test", "tests", "testing", "dev")
_COMMANDS_BY_FILE = {
    "uv.lock": ProjectCommands(_UV_SETUP, _VENV_CHECK),  # `uv run` writes to a cache outside the sandbox
    "poetry.lock": ProjectCommands("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", _VENV_CHECK),
    "Cargo.toml": ProjectCommands("cargo fetch", "cargo test --offline"),
    "go.mod": ProjectCommands("go mod download", "go test ./..."),
    **dict.fromkeys(("requirements.txt", "pyproject.toml", "setup.py"), ProjectCommands(_VENV_SETUP, _VENV_CHECK)),
    "pytest.ini": ProjectCommands(check="python3 -m pytest"),
    "Gemfile": ProjectCommands("bundle install", "bundle exec rake test"),
    "composer.json": ProjectCommands("composer install", "vendor/bin/phpunit"),
    "mix.exs": ProjectCommands("mix deps.get", "mix test"),
    "pom.xml": ProjectCommands("mvn dependency:go-offline", "mvn --offline test"),
    "gradlew": ProjectCommands("./gradlew testClasses", "./gradlew --offline test"),
}


def suggest_commands(root: Path) -> ProjectCommands:
    """Return the commands that the project in `root` probably uses. A Makefile's test target takes precedence."""
    node_commands = _find_commands(root, _NODE_COMMANDS_BY_FILE)
    if node_commands and _has_npm_test_script(root):
        commands = node_commands
    else:
        commands = _find_commands(root, _COMMANDS_BY_FILE) or ProjectCommands(node_commands and node_commands.setup)
    if commands.setup == _VENV_SETUP:
        commands = commands._replace(setup=_build_pip_command(root))
    if commands.setup == _UV_SETUP:
        extras = _select_test_groups(_get_table(_read_pyproject(root), "project", "optional-dependencies"))
        commands = commands._replace(setup=" --extra ".join([_UV_SETUP, *extras]))
    if commands.check == _COMMANDS_BY_FILE["Gemfile"].check and (root / "spec").is_dir():
        commands = commands._replace(check="bundle exec rspec")
    if re.search(r"^test\s*:(?!=)", _read_text(root / "Makefile"), re.MULTILINE):
        commands = commands._replace(check="make test")
    return commands


def insert_suggestions(config_text: str, root: Path) -> str:
    """Return the config template with the suggested commands in its commented-out `setup` and `check` lines."""
    for key, command in suggest_commands(root)._asdict().items():
        if command:
            config_text = config_text.replace(f"# {key}: COMMAND", f"# {key}: {command}")
    return config_text


def _find_commands(root: Path, commands_by_file: dict[str, ProjectCommands]) -> ProjectCommands | None:
    return next((commands for name, commands in commands_by_file.items() if (root / name).is_file()), None)


def _build_pip_command(root: Path) -> str:
    """Return the command that installs the package in `root`, if it is one, with its test dependencies."""
    pyproject = _read_pyproject(root)
    file_names = ["requirements.txt"]
    for name in _TEST_GROUP_NAMES:
        file_names += [f"requirements-{name}.txt", f"requirements_{name}.txt", f"{name}-requirements.txt"]
    arguments = [*("-r", name) for name in file_names if (root / name).is_file()]
    # An application lists its dependencies in requirements.txt, and often cannot be built.
    is_package = "build-system" in pyproject or (root / "setup.py").is_file()
    if is_package or ("project" in pyproject and "requirements.txt" not in arguments):
        extras = _select_test_groups(_get_table(pyproject, "project", "optional-dependencies"))
        arguments += ["-e", f".[{','.join(extras)}]" if extras else "."]
    groups = _select_test_groups(_get_table(pyproject, "dependency-groups"))
    arguments += [*("--group", name) for name in groups]
    prefix = f"{_VENV_SETUP} --upgrade pip && .venv/bin/pip install" if groups else _VENV_SETUP  # pip 25.1 has --group
    return f"{prefix} {shlex.join([*arguments, 'pytest'])}"


def _read_pyproject(root: Path) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(_read_text(root / "pyproject.toml"))
    return {}


def _get_table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        value = document.get(key)
        document = value if isinstance(value, dict) else {}
    return document


def _select_test_groups(table: dict[str, Any]) -> list[str]:
    return [name for name in _TEST_GROUP_NAMES if name in table]


def _has_npm_test_script(root: Path) -> bool:
    with suppress(ValueError, RecursionError):
        match json.loads(_read_text(root / "package.json")):
            case {"scripts": {"test": str(script)}}:
                return _NPM_PLACEHOLDER_TEST not in script
    return False


def _read_text(path: Path) -> str:
    """Return the start of the file `path`, or an empty string if it cannot be read."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_FILE_BYTES)
    return ""
