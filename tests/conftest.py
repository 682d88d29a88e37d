"""Every test runs on a scratch machine: see harness.py."""

import os
from contextlib import closing
from unittest import mock

import pytest
from fake_servers.server import FakeModelServer
from harness import HOST_BIN_DIRECTORY, Claude, Codex, Machine, create_home

from agent_kit.project import Project
from agent_kit.project.installation import Installation
from agent_kit.util import files, log
from agent_kit.util.log_reader import LogReader

IN_CI = bool(os.environ.get("CI"))


def pytest_itemcollected(item):
    if {"claude", "codex", "host"}.intersection(item.fixturenames):
        item.add_marker("host")


def read_logged_crashes(*directories):
    """Return the unexpected exceptions in every log under `directories`."""
    records = []
    for path in (path for directory in directories for path in directory.rglob(log.FILE_NAME)):
        if path.is_file(follow_symlinks=False):
            with closing(LogReader(path)) as reader:
                records.extend(reader.read_records())
    return [record.format_text() for record in records if record.level == "ERROR" and record.traceback]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    """A temporary HOME, and an environment that holds nothing of the developer's."""
    directory = tmp_path_factory.mktemp("home")
    with mock.patch.dict(os.environ, create_home(directory), clear=True):
        yield directory


@pytest.fixture
def machine(home, tmp_path, request):
    """Its `env` is `os.environ` itself, so calls in this process see the same machine as commands do."""
    first = Machine(tmp_path / "project", os.environ)
    yield first
    for machine in (first, *first.clones):
        machine.wait_for_worker()
    # Hooks and the worker suppress exceptions, and a command that crashes exits 1 like one that refuses its input.
    if not request.node.get_closest_marker("expects_crash") and (crashes := read_logged_crashes(tmp_path, home)):
        pytest.fail("\n".join(["agent-kit logged an unexpected exception:", *crashes]), pytrace=False)


@pytest.fixture
def bare_project(machine):
    """A project with memory and stub scripts but no settings, for tests of the parts below `init`."""
    installation = Installation(machine_id="test", host_names=["claude", "codex"])
    project = Project(machine.root / ".git" / "agent-kit", installation)
    project.save_installation()
    project.memory_directory.mkdir()
    files.write_atomic(project.launcher_path, '#!/bin/sh\necho "launcher ran $1 in run $AGENT_KIT_RUN"\n', 0o700)
    files.write_atomic(project.hook_script_path, '#!/bin/sh\necho "hook ran $1 for $2"\n', 0o700)
    return project


def _serve_host(host_class, machine):
    if not (HOST_BIN_DIRECTORY / host_class.name).exists():
        pytest.skip(f"{host_class.name} is not installed in .hosts; `make test` installs it where Node.js is present")
    with FakeModelServer(host_class.api) as server:
        yield host_class(machine, server)
        server.closing.set()
        for each_machine in (machine, *machine.clones):
            each_machine.wait_for_worker()


@pytest.fixture
def claude(machine):
    yield from _serve_host(Claude, machine)


@pytest.fixture
def codex(machine):
    yield from _serve_host(Codex, machine)


@pytest.fixture(params=["claude", "codex"])
def host(request):
    return request.getfixturevalue(request.param)
