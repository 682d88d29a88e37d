"""Fixtures for the tests of runs."""

import pytest
from run_helpers import commit_files

from agent_kit.setup import install


@pytest.fixture
def project(machine):
    """An initialized project with two committed files."""
    commit_files(machine, {"app.py": "".join(f"line {index}\n" for index in range(20)), ".gitignore": ".env\nbuild/\n"})
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    return machine.project
