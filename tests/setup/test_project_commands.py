"""The `run.setup` and `run.check` that `init` suggests."""

import pytest

from agent_kit.project import config
from agent_kit.setup.project_commands import suggest_commands

PACKAGE_JSON = '{"scripts": {"test": "node --test"}}'
PIP = "python3 -m venv .venv && .venv/bin/pip install"
PYTEST = ".venv/bin/python -m pytest"


@pytest.mark.parametrize(
    ("contents_by_file", "expected"),
    [
        ({}, (None, None)),
        ({"package.json": PACKAGE_JSON, "package-lock.json": ""}, ("npm ci", "npm test")),
        ({"package.json": "\ufeff" + PACKAGE_JSON, "yarn.lock": ""}, ("yarn install", "yarn test")),
        (
            {"package.json": PACKAGE_JSON.replace("node --test", "no test specified"), "yarn.lock": ""},
            ("yarn install", None),
        ),
        ({"package.json": "{", "package-lock.json": ""}, ("npm ci", None)),
        ({"package.json": "[]", "go.mod": ""}, ("go mod download", "go test ./...")),
        ({"pyproject.toml": "", "uv.lock": ""}, ("uv sync --frozen", ".venv/bin/python -m pytest")),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntest = []\ndocs = []", "uv.lock": ""},
            ("uv sync --frozen --extra test", PYTEST),
        ),
        ({"pyproject.toml": "[project.optional-dependencies]\ndev = []"}, (f"{PIP} -e '.[dev]' pytest", PYTEST)),
        (
            {"pyproject.toml": "[dependency-groups]\ntest = []"},
            (f"{PIP} --upgrade pip && .venv/bin/pip install --group test pytest", PYTEST),
        ),
        (
            {"pyproject.toml": "[tool.ruff]", "requirements.txt": "", "requirements-dev.txt": ""},
            (f"{PIP} -r requirements.txt -r requirements-dev.txt pytest", PYTEST),
        ),
        ({"setup.py": "", "requirements.txt": ""}, (f"{PIP} -r requirements.txt -e . pytest", PYTEST)),
        ({"pyproject.toml": "project = ["}, (f"{PIP} pytest", PYTEST)),
        ({"Cargo.toml": "", "Makefile": "all:\r\ntest: all\r\n"}, ("cargo fetch", "make test")),
        ({"Makefile": "test := 1\n"}, (None, None)),
    ],
)
def test_commands_are_suggested_from_project_files(tmp_path, contents_by_file, expected):
    for name, content in contents_by_file.items():
        (tmp_path / name).write_text(content)
    assert suggest_commands(tmp_path) == expected


@pytest.mark.slow
def test_init_writes_suggestions_that_take_effect_only_when_uncommented(machine):
    machine.write_file("requirements.txt", "")
    machine.run_cli("init")
    text = machine.project.config_path.read_text()
    assert config.parse_config(text.encode()) == config.Config()
    run_config = config.parse_config(text.replace("# setup:", "setup:").replace("# check:", "check:").encode()).run
    assert (run_config.setup, run_config.check) == suggest_commands(machine.root)
