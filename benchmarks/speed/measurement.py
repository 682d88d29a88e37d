"""Timing a command or a request, and the detached processes that it starts. Linux only."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_KILOBYTES_PER_MEGABYTE = 1024
# Runs in a small process of its own, because a child's peak memory starts from its parent's.
_MEASURE_PROGRAM = """
import os, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start_time, usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=sys.stderr)
"""


class Measurement(NamedTuple):
    seconds: float
    background_cpu_seconds: float
    peak_megabytes: float | None = None
    remote_growth_bytes: int | None = None


class Case(NamedTuple):
    """One row of the results. `name` starts with the command, hook, tool or route; any variant follows a comma."""

    name: str
    measure: Callable[..., Measurement]  # prepares the Scenario that it is given, and times one operation
    is_repeatable: bool = True


def become_subreaper():
    """Make this process the parent of every descendant that detaches itself."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants():
    """Kill and reap the processes that a failed or interrupted case left."""
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants)


class Timer:
    """Times operations one at a time. It requires `become_subreaper`."""

    def __init__(self):
        self.server_pids = set()  # the children that are not waited for

    def wait_for_background_processes(self):
        """Wait until every detached process has exited, and return their total CPU time."""
        cpu_seconds = 0
        while pids := {child.pid for child in psutil.Process().children()} - self.server_pids:
            _, _, usage = os.wait4(pids.pop(), 0)
            cpu_seconds += usage.ru_utime + usage.ru_stime
        return cpu_seconds

    def time_command(self, command, *, cwd, stdin="", allowed_exit_codes=(0,)):
        self.wait_for_background_processes()
        launcher = [sys.executable, "-S", "-c", _MEASURE_PROGRAM]
        result = subprocess.run([*launcher, *command], cwd=cwd, input=stdin, capture_output=True, text=True, check=True)
        seconds, peak_kilobytes, exit_code = result.stderr.split()[-3:]
        if int(exit_code) not in allowed_exit_codes:
            raise RuntimeError(f"{command} exited with code {exit_code}:\n{result.stdout}{result.stderr}")
        peak_megabytes = int(peak_kilobytes) / _KILOBYTES_PER_MEGABYTE
        return Measurement(float(seconds), self.wait_for_background_processes(), peak_megabytes)

    def time_call(self, function, *arguments):
        self.wait_for_background_processes()
        start_time = time.perf_counter()
        function(*arguments)
        seconds = time.perf_counter() - start_time
        return Measurement(seconds, self.wait_for_background_processes())
