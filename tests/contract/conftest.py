"""Scratch projects that the contract tests share."""

import pytest
from format_1 import restore_project
from harness import Machine, create_home


@pytest.fixture(scope="module")
def shared_machine(tmp_path_factory):
    directory = tmp_path_factory.mktemp("contract")
    machine = Machine(directory / "project", create_home(directory / "home"))
    yield machine
    machine.wait_for_worker()


@pytest.fixture(scope="module")
def shared_format_1_machine(shared_machine):
    """The format 1 project, for tests that change no record."""
    return restore_project(shared_machine)


@pytest.fixture
def format_1_machine(machine):
    return restore_project(machine)
