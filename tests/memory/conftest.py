"""Fixtures for the tests of memory/."""

import pytest
from memory_helpers import initialize_project


@pytest.fixture
def project(machine):
    return initialize_project(machine)
