"""The cases for hooks."""

import json
from functools import partial

from agent_kit.project import alerts
from speed.command_cases import time_wrap
from speed.measurement import Case
from speed.scenario import QUERY

_SESSION_ID = "0b1c2d3e-1111-4222-8333-444455556666"


def _time_hook(scenario, event, directory=None, **fields):
    directory = directory or scenario.machine.root
    payload = {"session_id": _SESSION_ID, "cwd": str(directory), "source": "startup", **fields}
    command = [scenario.project.hook_script_path, event, "claude"]
    return scenario.timer.time_command(command, cwd=directory, stdin=json.dumps(payload))


def _time_start(scenario, directory=None):
    """Time a session start that follows a complete session in `directory`."""
    _time_hook(scenario, "start", directory)
    _time_hook(scenario, "end", directory)
    return _time_hook(scenario, "start", directory)


def _time_start_without_remote(scenario):
    project = scenario.project
    remote_url = project.remote_url
    project.installation.remote_url = None
    project.save_installation()
    measurement = _time_start(scenario)
    project.installation.remote_url = remote_url
    project.save_installation()
    return measurement


def _time_start_after_write(scenario):
    time_wrap(scenario)
    return _time_hook(scenario, "start")


def _time_start_with_alert(scenario):
    alerts.post_alert(scenario.project, "benchmark", "A run failed.", expiry_days=1)
    measurement = _time_start(scenario)
    alerts.clear_alert(scenario.project, "benchmark")
    return measurement


def _time_start_in_subdirectory(scenario):
    directory = scenario.machine.root / "source"
    directory.mkdir(exist_ok=True)
    return _time_start(scenario, directory)


def _time_start_in_worktree(scenario):
    directory = scenario.machine.root.with_name("worktree")
    if not directory.exists():
        scenario.machine.run_git("worktree", "add", "--quiet", directory)
    return _time_start(scenario, directory)


def _time_prompt(scenario):
    """Time the first prompt of a session, to which no entry has been shown yet."""
    _time_hook(scenario, "start")
    return _time_hook(scenario, "prompt", prompt=f"Please fix the {QUERY} before the release")


CASES = [
    Case("start", _time_start),
    Case("start, no remote", _time_start_without_remote),
    Case("start, after a write", _time_start_after_write),
    Case("start, with an alert", _time_start_with_alert),
    Case("start, in a subdirectory", _time_start_in_subdirectory),
    Case("start, in a worktree", _time_start_in_worktree),
    Case("start, after compaction", partial(_time_hook, event="start", source="compact")),
    Case("prompt", _time_prompt),
    Case("tool", partial(_time_hook, event="tool", tool_input={"command": "make test"})),
    Case("tool, on a protected file", partial(_time_hook, event="tool", tool_input={"command": "echo > CLAUDE.md"})),
    Case("end", partial(_time_hook, event="end")),
]
