"""Fixtures for the search tests."""

import pytest
from search_helpers import SearchProject


@pytest.fixture
def project(tmp_path):
    """A project whose path contains characters that are special in a SQLite URI."""
    return SearchProject(tmp_path / "a?b#c %41")
