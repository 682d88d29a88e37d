"""Running a program under the supervisor."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from harness import wait_until

from agent_kit.util.errors import KitError
from agent_kit.util.processes import ProcessResult, run_process

CHILD_SOURCE = """
import os, signal, sys, time
if "setsid" in sys.argv:
    os.setsid()
if "daemonize" in sys.argv and os.fork():
    os._exit(0)
if "ignore-signals" in sys.argv:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open("pids", "a") as file:
    print(os.getpid(), file=file)
time.sleep(120)
"""
CALLER_SOURCE = """
import sys
from agent_kit.util.processes import run_process
run_process(sys.argv[1:], timeout=120, grace_period=0.2)
"""


class ProcessTree:
    """A shell command whose children start new sessions, daemonize and ignore signals."""

    def __init__(self, directory):
        self.directory = directory
        self._pids_path = directory / "pids"
        (directory / "child.py").write_text(CHILD_SOURCE)
        child_command = f"'{sys.executable}' -IS child.py"
        modes = ("", "ignore-signals", "setsid", "setsid daemonize ignore-signals")
        self._start_commands = [f"{child_command} {mode} &" for mode in modes]
        if sys.platform == "linux":  # only a subreaper can find a daemon with an empty environment
            self._start_commands.append(f"env -i {child_command} setsid daemonize ignore-signals &")

    def build_command(self, last_command):
        wait_command = f"until [ $(cat pids | wc -l) -eq {len(self._start_commands)} ]; do sleep 0.05; done"
        return ["sh", "-c", "\n".join([*self._start_commands, wait_command, "echo ready", last_command])]

    def run_supervised(self, last_command, on_line):
        command = self.build_command(last_command)
        return run_process(command, cwd=self.directory, timeout=60, grace_period=0.2, on_line=on_line)

    def has_started(self):
        return self._pids_path.exists() and len(self._pids_path.read_text().split()) == len(self._start_commands)

    def list_running_pids(self):
        assert self.has_started()
        return [pid for pid in self._pids_path.read_text().split() if psutil.pid_exists(int(pid))]


@pytest.fixture
def process_tree(tmp_path):
    return ProcessTree(tmp_path)


def reset_sigint_handler():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_stdin_stdout_stderr_and_exit_code_pass_through():
    text = "日本語\u2028" * 100_000
    result = run_process(["sh", "-c", "cat; echo bad >&2; exit 3"], stdin=text.encode(), timeout=60)
    assert result == ProcessResult(exit_code=3, timed_out=False, stdout=text, stderr="bad\n")


def test_on_line_receives_complete_lines_and_an_unterminated_last_line():
    lines = []
    run_process(["sh", "-c", r"printf 'a\nb'; sleep 0.2; printf 'c\nd'"], timeout=60, on_line=lines.append)
    assert lines == ["a", "bc", "d"]


def test_missing_program_raises_an_error_that_names_it():
    with pytest.raises(KitError, match=r"no-such-program.*on PATH"):
        run_process(["no-such-program"], timeout=60)


@pytest.mark.slow
def test_timeout_sends_sigint_then_sigterm_then_sigkill():
    script = "trap 'echo INT' INT; trap 'echo TERM' TERM; while :; do sleep 0.02; done"
    result = run_process(["sh", "-c", script], timeout=0.5, grace_period=0.5)
    assert result.stdout == "INT\nTERM\n"
    assert result.exit_code == -signal.SIGKILL
    assert result.timed_out


@pytest.mark.slow
@pytest.mark.parametrize(("last_command", "should_stop"), [("exit 0", False), ("sleep 120", True)])
def test_no_descendant_outlives_the_call(process_tree, last_command, should_stop):
    result = process_tree.run_supervised(last_command, on_line=lambda _: should_stop)
    assert not result.timed_out
    assert process_tree.list_running_pids() == []


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_descendant_outlives_the_caller(process_tree, signal_number):
    command = [sys.executable, "-c", CALLER_SOURCE, *process_tree.build_command("sleep 120")]
    with subprocess.Popen(
        command, cwd=process_tree.directory, start_new_session=True, preexec_fn=reset_sigint_handler
    ) as caller:
        wait_until(process_tree.has_started)
        os.killpg(caller.pid, signal_number)
    wait_until(lambda: not process_tree.list_running_pids(), timeout=15)


@pytest.mark.slow
def test_exception_in_a_callback_stops_the_program(process_tree):
    with pytest.raises(ZeroDivisionError):
        process_tree.run_supervised("sleep 120", on_line=lambda _: 1 / 0)
    assert process_tree.list_running_pids() == []


def test_other_children_of_the_caller_are_neither_killed_nor_reaped():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as running_child, subprocess.Popen(["false"]) as exited_child:
        run_process(["sleep", "60"], timeout=0.1)
        assert running_child.poll() is None
        assert exited_child.wait() == 1
