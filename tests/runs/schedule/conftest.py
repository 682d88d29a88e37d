"""Fixtures for scheduler tests."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from agent_kit.hosts.claude.host import ClaudeHost
from agent_kit.hosts.protocol import CallResult
from agent_kit.project.config import load_config
from agent_kit.runs.schedule import dispatch
from agent_kit.util import clock


@pytest.fixture
def run_tick_at(machine, monkeypatch):
    """Return a function that runs one tick `hours` after its `start_time`, and returns the last outcome or None."""

    def run_tick_at(hours):
        monkeypatch.setattr(clock, "now", lambda: run_tick_at.start_time + timedelta(hours=hours))
        runs = list(dispatch.run_tick(machine.project, load_config(machine.project)))
        return runs[-1].outcome if runs else None

    run_tick_at.start_time = datetime(2024, 3, 4, tzinfo=UTC)  # a Monday
    machine.run_cli("init")
    return run_tick_at


class FakeHost:
    """Replaces Claude Code's sessions. `actions` maps a job's prompt to a function of the call, for its result."""

    def __init__(self):
        self.calls = []
        self.actions = {}

    def run_session(self, project, call, on_event):
        self.calls.append(call)
        result = next((action(call) for prompt, action in self.actions.items() if prompt in call.prompt), None)
        return result or CallResult(outcome="ok", usd=0.1)


@pytest.fixture
def fake_host(monkeypatch):
    host = FakeHost()
    monkeypatch.setattr(ClaudeHost, "run_session", staticmethod(host.run_session))
    return host


@pytest.fixture
def run_jobs_at(machine, run_tick_at, monkeypatch):
    """Like `run_tick_at`, but return the outcome of each job, in the order in which the jobs ran."""

    def run_jobs_at(hours):
        project = machine.project
        offsets = (timedelta(hours=hours, microseconds=index) for index in count())  # run IDs must differ
        monkeypatch.setattr(clock, "now", lambda: run_tick_at.start_time + next(offsets))
        return {run.job: run.outcome for run in dispatch.run_tick(project, load_config(project))}

    return run_jobs_at
