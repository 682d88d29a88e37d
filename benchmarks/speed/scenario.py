"""The project that the cases run on, and the records that they need."""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from unittest import mock

from fake_servers.server import FakeModelServer
from harness import AGENT_KIT, HOST_BIN_DIRECTORY, Claude, Machine, create_home
from learning_helpers import configure_with_api_key
from run_helpers import run_script
from web_helpers import create_rule_candidate

from agent_kit.search import database
from agent_kit.services import goal_commands, memory_commands
from agent_kit.util import files
from speed import corpus
from speed.measurement import Timer

QUERY = " ".join(corpus.WORDS[rank] for rank in (3, 40, 700, 5000))
OLD_EXPERIENCE_ID = corpus.format_experience_id(50)
_FIRST_UNUSED_EXPERIENCE_INDEX = 100
# The EXIT trap also runs when agent-kit terminates the host.
_HOST_WRAPPER = """\
#!/bin/bash
start_time=$EPOCHREALTIME
trap 'echo $start_time $EPOCHREALTIME >> {log_path}' EXIT
{executable} "$@"
"""


class Scenario:
    """A project of `size` experiences, with a remote and the real Claude Code on a fake model server."""

    def __init__(self, directory, size, exit_stack):
        self.timer = Timer()
        self.remote_directory = directory / "remote.git"
        self.machine = Machine(directory / "project", os.environ)
        self.machine.fake_service_managers()
        self.host = Claude(self.machine, exit_stack.enter_context(FakeModelServer(Claude.api)))
        self._exit_stack = exit_stack
        self._host_log_path = directory / "host-times"
        self._experience_indexes = count(_FIRST_UNUSED_EXPERIENCE_INDEX)
        self._wrap_host_executable()
        self.machine.run_git("init", "--quiet", "--bare", self.remote_directory)
        self.machine.run_cli("init", "--agent", "claude")
        configure_with_api_key(self.machine)
        corpus.populate_project(self.project, size)
        # These are too slow to repeat for their cases.
        self.first_sync_measurement = self.time_cli("sync", "--remote", self.remote_directory)
        database.delete_index(self.project)
        self.index_build_measurement = self.time_cli("recall", QUERY)

    def _wrap_host_executable(self):
        paths = {"log_path": self._host_log_path, "executable": HOST_BIN_DIRECTORY / self.host.name}
        script = _HOST_WRAPPER.format_map({name: shlex.quote(str(path)) for name, path in paths.items()})
        wrapper_path = self.machine.home / "bin" / self.host.name
        wrapper_path.unlink()
        files.write_atomic(wrapper_path, script, 0o700)

    @contextmanager
    def use_unwrapped_host(self):
        """Execute the host directly in the block, because the wrapper does not forward signals to it."""
        with mock.patch.dict(os.environ, PATH=f"{HOST_BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"):
            yield

    @property
    def project(self):
        return self.machine.project

    @cached_property
    def peer(self):
        """A second machine that syncs with the same remote. Copying is much faster than receiving all of memory."""
        peer = self.machine.create_clone("peer")
        for directory in (self.project.memory_directory, self.project.state_directory):
            copy_path = peer.root / directory.relative_to(self.machine.root)
            shutil.copytree(directory, copy_path, symlinks=True, ignore=shutil.ignore_patterns("*.db"))
        project = peer.project
        project.installation.machine_id = "peer"
        project.save_installation()
        return peer

    def time_cli(self, *arguments, **options):
        return self.timer.time_command([AGENT_KIT, *arguments], cwd=self.machine.root, **options)

    def time_cli_without_host(self, *arguments, **options):
        """Time a command that executes the host, less the time during which a host process was running."""
        self._host_log_path.write_text("")
        measurement = self.time_cli(*arguments, **options)
        intervals = [tuple(map(float, line.split())) for line in self._host_log_path.read_text().splitlines()]
        if not intervals:
            raise RuntimeError(f"{arguments} did not execute {self.host.name}")
        return measurement._replace(seconds=measurement.seconds - sum_intervals(intervals), peak_megabytes=None)

    @contextmanager
    def start_server(self, *arguments):
        """Run agent-kit with pipes for stdin and stdout until the block ends."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([AGENT_KIT, *arguments], cwd=self.machine.root, text=True, **pipes) as server:
            self.timer.server_pids.add(server.pid)
            try:
                yield server
            finally:
                server.terminate()
                self.timer.server_pids.remove(server.pid)

    def start_shared_server(self, *arguments):
        """Run agent-kit as `start_server` does, until the scenario ends."""
        return self._exit_stack.enter_context(self.start_server(*arguments))

    def take_old_experience(self):
        """Return the id of a generated experience that no case has changed."""
        return corpus.format_experience_id(next(self._experience_indexes))

    def create_fact(self, *, pin=False):
        return memory_commands.remember_entry(self.project, generate_text(), topic="benchmark", pin=pin)

    def create_goal(self):
        return goal_commands.add_goal(self.project, generate_text())

    def create_question(self):
        document = {"summary": generate_text(), "questions": [generate_text()]}
        return memory_commands.wrap_session(self.project, document)["questions"][0]

    def create_candidate(self, *, approve=False):
        return create_rule_candidate(self.project, generate_text(), approve=approve)

    def create_run(self):
        """Return the id of a finished run that added one file."""
        return run_script(self.machine, f"echo work > {os.urandom(4).hex()}.txt", job="benchmark").id


def generate_text():
    return corpus.generate_sentence(10)


def sum_intervals(intervals):
    """Return the length of the union of `intervals`, each a start time and an end time."""
    total_seconds = 0
    covered_until = 0
    for start_time, end_time in sorted(intervals):
        total_seconds += max(0, end_time - max(start_time, covered_until))
        covered_until = max(covered_until, end_time)
    return total_seconds


@contextmanager
def create_scenario(directory, size):
    """Yield a Scenario. In the block, this process has the environment of its machine."""
    with mock.patch.dict(os.environ, create_home(directory / "home"), clear=True), ExitStack() as exit_stack:
        scenario = Scenario(directory, size, exit_stack)
        yield scenario
        scenario.timer.wait_for_background_processes()
