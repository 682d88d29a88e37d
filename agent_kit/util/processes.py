"""Running a program under a timeout, so that no process that it starts outlives the call."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from agent_kit.util import files
from agent_kit.util.errors import KitError
lazy from agent_kit.util import log
lazy from agent_kit.util.supervisor import Job, Report

_MAX_STDERR_BYTES = 20_000
_POLL_INTERVAL_SECONDS = 0.05
_stop_condition: ContextVar[Callable[[], bool]] = ContextVar("stop_condition", default=lambda: False)


class ProcessStartError(KitError):
    """The program could not be started."""


class ProcessResult(NamedTuple):
    """How a program ended, and what it printed."""

    exit_code: int  # negative for a signal
    timed_out: bool
    stdout: str  # empty if `on_line` consumed it
    stderr: str  # the last _MAX_STDERR_BYTES


class CrashRecoveryCommand(NamedTuple):
    """Command that the supervisor executes if the parent process dies."""

    lock_path: Path  # locked until the program and its descendants have exited; its mtime is when they last ran
    command: list[str]  # executed after the lock is released


class LineTailer:
    """Reads each complete line of a growing file once."""

    def __init__(self, offset: int = 0) -> None:
        self.offset = offset
        self._partial_line = b""

    def read_new_lines(self, file: IO[bytes]) -> list[str]:
        """Return the lines of `file` that were completed since the previous call, without their newlines."""
        data = _read_from(file, self.offset)
        self.offset += len(data)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        return [line.decode(errors="replace") for line in lines]


def _read_from(file: IO[bytes], offset: int) -> bytes:
    """Read from `offset` to the end, without moving the file position, which the writer shares."""
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), max(0, size - offset), offset)


def _read_last_bytes(file: IO[bytes], byte_count: int) -> bytes:
    size = os.fstat(file.fileno()).st_size
    return _read_from(file, max(0, size - byte_count))


def _terminate_last_line(file: IO[bytes]) -> None:
    if _read_last_bytes(file, 1) not in (b"", b"\n"):
        os.write(file.fileno(), b"\n")


@contextmanager
def _open_stdin(data: bytes, *, keep_open: bool) -> Iterator[int]:
    """Yield a file descriptor that reads `data`, and then reaches end of file unless `keep_open`."""
    if keep_open:
        read_fd, write_fd = os.pipe()
        with open(read_fd, "rb"), open(write_fd, "wb") as writer:
            writer.write(data)
            writer.flush()
            yield read_fd
    else:
        with TemporaryFile() as file:
            file.write(data)
            file.seek(0)
            yield file.fileno()


def _run_supervisor(job: Job, poll: Callable[[], bool]) -> Report:
    """Run `job` under a supervisor process. Call `poll` periodically, and stop the program if it returns True."""
    job_fds = (job["stdin_fd"], job["stdout_fd"], job["stderr_fd"], job["lock_fd"])
    supervisor = subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=job["stderr_fd"],
        pass_fds=[fd for fd in job_fds if fd is not None],
        start_new_session=True,
    )
    assert supervisor.stdin
    assert supervisor.stdout
    try:
        supervisor.stdin.write(json.dumps(job).encode() + b"\n")
        supervisor.stdin.flush()
        while not select.select([supervisor.stdout], [], [], _POLL_INTERVAL_SECONDS)[0]:
            if poll():
                supervisor.stdin.close()
    finally:
        with suppress(BrokenPipeError):
            supervisor.stdin.close()
        with supervisor:
            report: Report = json.loads(supervisor.stdout.read() or "{}")
    report.setdefault("exit_code", supervisor.returncode)
    return report


@contextmanager
def stop_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Make `run_process` stop each program that this block starts, as soon as `condition` returns True."""
    with _stop_condition.set(condition):
        yield


def run_process(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    keep_stdin_open: bool = False,
    on_line: Callable[[str], bool | None] | None = None,
    on_tick: Callable[[], bool | None] | None = None,
    grace_period: float = 4,
    crash_recovery: CrashRecoveryCommand | None = None,
) -> ProcessResult:
    """Run `command` for at most `timeout` seconds. Raise ProcessStartError if it cannot be started.

    With `keep_stdin_open`, `stdin` must fit in a pipe's buffer. `on_line` receives each line of stdout, and `on_tick`
    is called 20 times a second; either stops the program by returning True. A supervisor process stops it with SIGINT,
    SIGTERM and SIGKILL, `grace_period` seconds apart, and also does so if this process is killed.
    """
    with TemporaryFile() as stdout_file, TemporaryFile() as stderr_file, ExitStack() as stack:
        stdin_fd = stack.enter_context(_open_stdin(stdin, keep_open=keep_stdin_open))
        lock_fd = stack.enter_context(files.acquire_file_lock(crash_recovery.lock_path)) if crash_recovery else None
        job: Job = {
            "command": list(command),
            "cwd": str(cwd) if cwd else None,
            "env": dict(os.environ if env is None else env),
            "stdin_fd": stdin_fd,
            "stdout_fd": stdout_file.fileno(),
            "stderr_fd": stderr_file.fileno(),
            "timeout": timeout,
            "grace_period": grace_period,
            "lock_fd": lock_fd,
            "recovery_command": crash_recovery.command if crash_recovery else None,
        }
        tailer = LineTailer()

        def run_callbacks() -> bool:
            stop_requests = [on_line(line) for line in tailer.read_new_lines(stdout_file)] if on_line else []
            if on_tick:
                stop_requests.append(on_tick())
            return any(stop_requests) or _stop_condition.get()()

        try:
            report = _run_supervisor(job, run_callbacks)
        finally:
            if on_line:
                _terminate_last_line(stdout_file)
            run_callbacks()  # also after Ctrl-C: a host's last line reports its usage
        stdout = "" if on_line else _read_from(stdout_file, 0).decode(errors="replace")
        stderr = _read_last_bytes(stderr_file, _MAX_STDERR_BYTES).decode(errors="replace")
    if "start_error" in report:
        raise ProcessStartError(
            f"Could not start {command[0]}: {report['start_error']}. Check that it is installed and on PATH."
        )
    log.get_logger(__name__).debug("Process %s ended: %s", command[0], report)
    return ProcessResult(report["exit_code"], report.get("timed_out", False), stdout, stderr)
