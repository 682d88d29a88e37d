"""Fixtures for the tests of sync/."""

import pytest
from memory_helpers import create_remote, initialize_project

from agent_kit.memory import layout
from agent_kit.services import memory_commands


@pytest.fixture
def project(machine):
    return initialize_project(machine)


@pytest.fixture
def sample_entries(project):
    """One diary entry, two experiences and one goal."""
    memory_commands.wrap_session(project, {"diary": "first", "experiences": ["one", "two"], "goals": {"add": ["Ship"]}})


@pytest.fixture
def remote_path(machine):
    return create_remote(machine)


@pytest.fixture
def projects(machine, project, remote_path):
    """The projects of two machines that share a remote, with learning off."""
    pair = (project, initialize_project(machine.create_clone("other")))
    for member in pair:
        memory_commands.sync_memory(member, str(remote_path))
    return pair


@pytest.fixture
def machines(machine, remote_path):
    """Two machines that were set up with `init --remote`."""
    pair = (machine, machine.create_clone("other"))
    for member in pair:
        member.run_cli("init", "--remote", remote_path)
    return pair


@pytest.fixture
def small_segments(monkeypatch):
    """Seal after about ten short experiences. This applies to the test's own process only."""
    monkeypatch.setattr(layout, "MAX_HEAD_BYTES", 1000)
