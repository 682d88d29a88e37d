"""The process between `processes.run_process` and its program. It is run by path, and reads one `Job` from stdin.

It stops the program at the timeout, or when stdin is closed, as happens when the parent dies. All of its descendants
belong to the job, so it can kill them without affecting the parent's other children.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import TypedDict

lazy import psutil

_JOB_ID_VARIABLE = "AGENT_KIT_JOB"
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_HEARTBEAT_INTERVAL_SECONDS = 0.5
_EXIT_POLL_INTERVAL_SECONDS = 0.02
_MAX_DESCENDANT_GRACE_SECONDS = 1
_KILL_TIMEOUT_SECONDS = 10  # a process in uninterruptible sleep survives SIGKILL


class Job(TypedDict):
    """The request: one line of JSON on stdin. The file descriptors are inherited."""

    command: list[str]
    cwd: str | None
    env: dict[str, str]
    stdin_fd: int
    stdout_fd: int
    stderr_fd: int
    timeout: float
    grace_period: float
    lock_fd: int | None
    recovery_command: list[str] | None


class Report(TypedDict, total=False):
    """The response on stdout: either `start_error`, or the other keys."""

    exit_code: int
    timed_out: bool
    start_error: str


def _call_prctl(option: int, value: int) -> bool:
    """Call Linux's prctl(2). Return False if it fails, and on other systems."""
    return sys.platform == "linux" and bool(ctypes.CDLL(None).prctl(option, value, 0, 0, 0) == 0)


class ProcessTree:
    """The job's processes.

    On Linux, orphans are reparented to this process. Elsewhere they are found by polling, and by _JOB_ID_VARIABLE.
    """

    def __init__(self) -> None:
        self.is_subreaper = _call_prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self.job_id = os.urandom(8).hex()
        self._processes: set[psutil.Process] = set()

    def refresh_processes(self) -> set[psutil.Process]:
        """Add new descendants, drop the processes that have exited, and return the running ones."""
        candidates = self._processes | set(psutil.Process().children(recursive=True))
        self._processes = set()
        for process in candidates:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    self._processes.add(process)
        return self._processes

    def _add_processes_by_job_id(self) -> None:
        for process in psutil.process_iter(["environ"]):
            env = process.info["environ"] or {}
            if env.get(_JOB_ID_VARIABLE) == self.job_id:
                self._processes.add(process)

    def terminate_all(self, grace_period: float) -> None:
        """Send each process SIGTERM once, and SIGKILL after `grace_period` seconds."""
        if not self.is_subreaper:
            self._add_processes_by_job_id()
        elif not _reap_children():  # a subreaper without children has no descendants
            return
        kill_time = time.monotonic() + grace_period
        signalled: set[psutil.Process] = set()
        while (running := self.refresh_processes()) and time.monotonic() < kill_time + _KILL_TIMEOUT_SECONDS:
            for process in running:
                with suppress(psutil.Error):
                    if time.monotonic() > kill_time:
                        process.kill()
                    elif process not in signalled:
                        process.terminate()
            signalled |= running
            time.sleep(_EXIT_POLL_INTERVAL_SECONDS)


class _StopListener:
    """Waits for a request to stop: SIGINT, SIGTERM, SIGHUP or the end of stdin."""

    def __init__(self) -> None:
        self.is_stop_requested = False
        self._wakeup_fd, write_fd = os.pipe()
        os.set_blocking(write_fd, False)
        signal.set_wakeup_fd(write_fd)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # only a signal with a handler is written to the wakeup pipe
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, self._request_stop)

    def _request_stop(self, *_: object) -> None:
        self.is_stop_requested = True

    def wait_for_event(self, timeout: float) -> None:
        """Return after a request to stop, a child's exit or `timeout` seconds."""
        stdin_fd = sys.stdin.fileno()
        readable_fds, _, _ = select.select([stdin_fd, self._wakeup_fd], [], [], timeout)
        if stdin_fd in readable_fds:
            self._request_stop()
        elif readable_fds:
            os.read(self._wakeup_fd, select.PIPE_BUF)


def _touch_lock(job: Job) -> None:
    if job["lock_fd"] is not None:
        os.utime(job["lock_fd"])


def _start_program(job: Job, job_id: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        job["command"],
        cwd=job["cwd"],
        env={**job["env"], _JOB_ID_VARIABLE: job_id},
        stdin=job["stdin_fd"],
        stdout=job["stdout_fd"],
        stderr=job["stderr_fd"],
        start_new_session=True,
        preexec_fn=lambda: _call_prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    )


def _stop_program(program: subprocess.Popen[bytes], grace_period: float) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        program.send_signal(signal_number)  # does nothing once the program has exited
        with suppress(subprocess.TimeoutExpired):
            program.wait(grace_period)


def _reap_children() -> bool:
    """Reap the children that have exited, and return whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def supervise_job(job: Job) -> Report:
    """Run the job's program until it exits, times out or is stopped, and then terminate its descendants."""
    process_tree = ProcessTree()
    listener = _StopListener()
    try:
        program = _start_program(job, process_tree.job_id)
    except (OSError, ValueError) as error:
        return {"start_error": str(error)}
    deadline = time.monotonic() + job["timeout"]
    timed_out = False
    while program.poll() is None and not listener.is_stop_requested:
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0:
            timed_out = True
            break
        listener.wait_for_event(min(remaining_seconds, _HEARTBEAT_INTERVAL_SECONDS))
        if not process_tree.is_subreaper:
            process_tree.refresh_processes()
        _touch_lock(job)
    _stop_program(program, job["grace_period"])
    process_tree.terminate_all(min(job["grace_period"], _MAX_DESCENDANT_GRACE_SECONDS))
    _reap_children()
    _touch_lock(job)
    return {"exit_code": program.wait(), "timed_out": timed_out}


def main() -> None:
    """Supervise the job on stdin and report on stdout. If the parent has died, execute the recovery command."""
    job: Job = json.loads(sys.stdin.readline())
    report = supervise_job(job)
    try:
        os.write(sys.stdout.fileno(), json.dumps(report).encode())
    except BrokenPipeError:
        if job["lock_fd"] is not None:
            os.close(job["lock_fd"])
        if command := job["recovery_command"]:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            os.execv(command[0], command)


if __name__ == "__main__":
    main()
    os._exit(0)  # the parent waits for this process, which has nothing to finalize
