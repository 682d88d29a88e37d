"""Scratch machines, and the real hosts on a scripted model."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from fake_servers import anthropic_api, openai_api
from fake_servers.server import Step, join_strings

from agent_kit import project
from agent_kit.project.discovery import find_repository
from agent_kit.util import files

AGENT_KIT = Path(sys.executable).with_name("agent-kit")
HOST_BIN_DIRECTORY = Path(__file__).parents[1] / ".hosts" / "node_modules" / ".bin"
_TOOL_PATHS = {"git": shutil.which("git"), "node": shutil.which("node"), "python3": os.path.realpath(sys.executable)}
_INHERITED_VARIABLES = {name: os.environ[name] for name in ("TMPDIR",) if name in os.environ}
_PATH_DIRECTORIES = [
    directory
    for directory in ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
    if not any(Path(directory, name).exists() for name in ("claude", "codex", "agent-kit"))
]


def create_home(home):
    """Create the `home` directory and return its environment, with no host and no agent-kit on PATH."""
    (home / "bin").mkdir(parents=True)
    for name, target in _TOOL_PATHS.items():
        if target:
            (home / "bin" / name).symlink_to(target)
    (home / ".gitconfig").write_text("[user]\nname = Pat\nemail = pat@example.com\n[init]\ndefaultBranch = main\n")
    path = os.pathsep.join([str(home / "bin"), *_PATH_DIRECTORIES])
    return {
        **_INHERITED_VARIABLES,
        "HOME": str(home),
        "PATH": path,
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "COLUMNS": "200",
    }


def wait_until(condition, timeout=60):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)
    return value


def _try_shared_lock(lock_file):
    try:
        fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


_RUN_AT_SOURCE = """
import sys, time
from datetime import datetime, timedelta
from agent_kit import __main__
from agent_kit.util import clock
timestamp = datetime.fromisoformat(sys.argv.pop(1))
start_time = time.monotonic()
clock.now = lambda: timestamp + timedelta(seconds=time.monotonic() - start_time)
__main__.main()
"""


class BackgroundProcess(subprocess.Popen):
    def __exit__(self, *error):
        self.kill()
        self.wait()


class Machine:
    """One machine: a home directory, an environment, and a Git repository with one commit."""

    def __init__(self, root, env):
        self.root = root
        self.env = env
        self.home = Path(env["HOME"])
        self.clones = []
        self.hosts = []
        root.mkdir(parents=True)
        self.run_git("init", "-q")
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
        self.run_git("commit", "-q", "--allow-empty", "-m", "Start", env=dates)  # one root commit, as in real clones

    def run_command(self, *command, input=None, cwd=None, env=None, check=True, timeout=120, wait_for_commit=True):
        """Run a program on this machine. `env` adds to its environment; None as a value removes a variable.

        With `wait_for_commit`, also wait for the background commit of what the program wrote to memory.
        """
        process = subprocess.run(
            [str(part) for part in command],
            input=input or "",
            cwd=cwd or self.root,
            env={name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
        if wait_for_commit:
            self.wait_for_commit(cwd)
        if check:
            assert process.returncode == 0, f"{command} exited {process.returncode}\n{process.stdout}\n{process.stderr}"
        return process

    def run_git(self, *arguments, **options):
        """Run Git and return its stdout, stripped."""
        return self.run_command("git", *arguments, **options).stdout.strip()

    def run_cli(self, *arguments, **options):
        return self.run_command(AGENT_KIT, *arguments, **options)

    def run_cli_at(self, timestamp, *arguments, **options):
        """Run agent-kit with its clock set to the ISO 8601 `timestamp`."""
        return self.run_command(sys.executable, "-c", _RUN_AT_SOURCE, timestamp, *arguments, **options)

    def start_cli(self, *arguments):
        """Start agent-kit in the background, with its output in $HOME/output. Leaving the `with` block kills it."""
        with (self.home / "output").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return BackgroundProcess(
                [AGENT_KIT, *arguments], cwd=self.root, env=self.env, start_new_session=True, **streams
            )

    def write_config(self, **settings):
        """Replace agent-kit.yaml atomically. `notify=True` collects the messages in `self.notifications`."""
        if settings.get("notify") is True:
            settings["notify"] = 'cat >> "$HOME/told"'
        files.write_atomic(self.root / "agent-kit.yaml", json.dumps(settings))

    def fake_service_managers(self):
        """Shadow the service managers with scripts. Return a function that lists their invocations."""
        table = '[ "$1" = -l ] || exec cat > "$HOME/crontab"\ncat "$HOME/crontab" 2>/dev/null\n'
        for name, rest in {"systemctl": "", "launchctl": "", "crontab": table}.items():
            files.write_atomic(self.home / "bin" / name, f'#!/bin/sh\necho {name} "$@" >> "$HOME/calls"\n{rest}', 0o700)
        return lambda: (self.home / "calls").read_text().splitlines()

    @property
    def notifications(self):
        return (files.read_if_exists(self.home / "told") or b"").decode().split("agent-kit in ")[1:]

    def run_json(self, *arguments, **options):
        return json.loads(self.run_cli(*arguments, "--json", **options).stdout)

    def write_file(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def create_clone(self, name):
        """Create an independent machine with the same root commit, hosts and fake model server."""
        directory = self.root.parent / name
        other = Machine(directory / "project", create_home(directory / "home"))
        self.clones.append(other)
        for host in self.hosts:
            host.install_on(other)
        return other

    @property
    def project(self):
        return project.find_project(self.root)

    def wait_for_commit(self, directory=None):
        """Wait until no background commit is queued or running in the project of `directory` (default: the root)."""
        location = find_repository(directory or self.root)
        if location is None:
            return
        state_directory, _ = location
        for lock_name in ("commit.next", "commit.stage"):
            with suppress(OSError), (state_directory / lock_name).open() as lock_file:
                wait_until(partial(_try_shared_lock, lock_file))

    def wait_for_worker(self, timeout=60):
        """Wait until the background worker has emptied the spool and released its lock."""
        state = self.root / ".git" / "agent-kit"

        def is_idle():
            if any(state.glob("spool/[!.]*")):
                return False
            if not (state / "worker.lock").exists():
                return True
            with files.acquire_file_lock(state / "worker.lock", wait=False) as lock_fd:
                return lock_fd is not None

        wait_until(is_idle, timeout)
        self.wait_for_commit()


class Host:
    """A real host CLI on a scripted model. Each scripting method queues one reply and takes `Step`'s options.

    Unscripted, the model says "OK" in a session, and drafts no candidate.
    """

    def __init__(self, machine, server):
        self.machine = machine
        self.server = server
        self.requests = server.requests
        self.install_on(machine)

    def install_on(self, machine):
        machine.hosts.append(self)
        (machine.home / "bin" / self.name).symlink_to(HOST_BIN_DIRECTORY / self.name)

    def queue_step(self, **step):
        self.server.steps.append(Step(**step))
        return self

    def queue_text(self, text, **options):
        return self.queue_step(text=text, **options)

    def queue_command(self, command, **options):
        return self.queue_step(shell=command, **options)

    def queue_draft(self, answer, **options):
        """Answer the next drafting call with this object."""
        return self.queue_step(answer=answer, drafting=True, **options)

    def queue_error(self, status, **options):
        """Refuse every request, retries included, until `reset_server`."""
        return self.queue_step(**{"status": status, "repeat": True, "drafting": None, **options})

    def queue_timeout(self, **options):
        return self.queue_step(**{"text": "Too late.", "delay": 3600, "drafting": None, **options})

    def reset_server(self):
        """Clear the queued steps and the recorded requests."""
        self.server.steps.clear()
        self.requests.clear()
        return self

    @property
    def draft_requests(self):
        """The requests of drafting calls."""
        return [request for request in self.requests if self.api.is_drafting(request)]

    def get_sent_text(self, index=None, *, drafting=None):
        """Return the text of request `index`, or of all. `drafting` selects drafting calls or sessions only."""
        requests = [request for request in self.requests if drafting in (None, self.api.is_drafting(request))]
        return join_strings(requests if index is None else requests[index])


class Claude(Host):
    name = "claude"
    api = anthropic_api
    instructions = "CLAUDE.md"
    skills = ".claude/skills"

    def install_on(self, machine):
        super().install_on(machine)
        machine.env.update(
            ANTHROPIC_BASE_URL=self.server.url,
            ANTHROPIC_API_KEY="dummy-key",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            CLAUDE_CODE_MAX_RETRIES="0",
        )

    def queue_file_write(self, path, text, **options):
        """Have the model create a file with the host's own tool."""
        return self.queue_step(tool=("Write", {"file_path": str(self.machine.root / path), "content": text}), **options)

    def run_session(self, prompt, *arguments, machine=None, **options):
        """Run a user's headless session, with the project's hooks and permission rules. Stdout is the last answer."""
        return (machine or self.machine).run_command("claude", "--print", *arguments, input=prompt, **options)

    def run_user_session(self, prompt):
        """Run a session whose prompt is recorded as typed by the user, as an editor extension submits it."""
        message = {"type": "user", "origin": {"kind": "human"}, "message": {"role": "user", "content": prompt}}
        self.run_session(json.dumps(message), "--input-format=stream-json", "--output-format=stream-json", "--verbose")


class Codex(Host):
    name = "codex"
    api = openai_api
    instructions = "AGENTS.md"
    skills = ".agents/skills"

    def install_on(self, machine):
        super().install_on(machine)
        machine.env["STANDIN_KEY"] = "dummy-key"
        files.write_atomic(machine.home / ".codex" / "config.toml", self.render_config())

    def render_config(self):
        """Return config.toml. Scratch projects are in the temporary directory, so the sandbox must not write to it."""
        return (
            'model_provider = "standin"\ncheck_for_update_on_startup = false\nallow_login_shell = false\n'
            "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\nshell_snapshot = false\n"
            "[sandbox_workspace_write]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true\n"
            f'[model_providers.standin]\nname = "standin"\nbase_url = "{self.server.url}/v1"\n'
            'env_key = "STANDIN_KEY"\nrequest_max_retries = 0\nstream_max_retries = 0\n'
        )

    def queue_file_write(self, path, text, **options):
        """Have the model create a file with the host's own tool."""
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {self.machine.root / path}\n{lines}*** End Patch"
        return self.queue_step(tool=("apply_patch", patch), **options)

    @contextmanager
    def start_app_server(self, machine):
        """Yield a function that sends a request to `codex app-server`, and an iterator over its other messages."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(["codex", "app-server"], cwd=machine.root, env=machine.env, text=True, **pipes) as server:
            messages = map(json.loads, server.stdout)

            def send_request(method, **params):
                print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
                return next(reply for reply in messages if reply.get("id") == method)["result"]

            send_request("initialize", clientInfo={"name": "tests", "version": "0"})
            yield send_request, messages
            server.communicate(timeout=60)

    def run_user_session(self, prompt):
        """Run a session whose prompt is recorded as typed by the user, as an editor extension submits it."""
        self.trust_project()
        with self.start_app_server(self.machine) as (send_request, messages):
            thread_id = send_request("thread/start", cwd=str(self.machine.root))["thread"]["id"]
            send_request("turn/start", threadId=thread_id, input=[{"type": "text", "text": prompt}])
            next(message for message in messages if message.get("method") == "turn/completed")

    def trust_project(self, machine=None):
        """Trust the project and its hooks, as a user does in Codex's start-up dialogs."""
        machine = machine or self.machine
        config = machine.home / ".codex" / "config.toml"
        if (table := f"[projects.{json.dumps(str(machine.root), ensure_ascii=False)}]") not in config.read_text():
            config.write_text(f'{config.read_text()}{table}\ntrust_level = "trusted"\n')
        with self.start_app_server(machine) as (send_request, _):
            hooks = send_request("hooks/list", cwds=[str(machine.root)])["data"][0]["hooks"]
            state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
            send_request("config/value/write", keyPath="hooks.state", value=state, mergeStrategy="upsert")

    def run_session(self, prompt, *arguments, machine=None, trust=True, **options):
        """Run a user's headless session, with the project's hooks trusted. Stdout is the last answer."""
        machine = machine or self.machine
        hooks = (machine.root, files.read_if_exists(machine.root / ".codex" / "hooks.json"))
        if trust and hooks != getattr(self, "trusted", None):
            self.trust_project(machine)
            self.trusted = hooks
        return machine.run_command("codex", "exec", *arguments, "-", input=prompt, **options)
