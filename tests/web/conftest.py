"""Fixtures for the tests of the web UI."""

import pytest
from web_helpers import WebClient, init_project, run_web_server


@pytest.fixture
def project(machine):
    return init_project(machine)


@pytest.fixture
def client(machine, project):
    """A client that is logged in to a running `agent-kit ui`."""
    with run_web_server(machine) as login_url:
        yield WebClient(login_url)
