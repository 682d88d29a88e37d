"""When and what memory syncs, and how a sync fails."""

import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import wait_until
from memory_helpers import read_memory_text, sync_machines

from agent_kit.services import memory_commands
from agent_kit.sync import remote
from agent_kit.util.errors import KitError


class PasswordPromptHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_hooks_sync_in_the_background(machines):
    machine, other = machines
    machine.run_cli("remember", "From the laptop")
    machine.run_command(machine.project.hook_script_path, "end", "claude", input='{"session_id": "s"}')
    machine.wait_for_worker()
    other.run_command(other.project.hook_script_path, "start", "claude", input="{}")
    wait_until(lambda: "From the laptop" in read_memory_text(other, "experiences.jsonl"))


@pytest.mark.slow
def test_sessions_are_synced_only_when_configured(machines):
    machine, other = machines
    machine.write_file("memory/sessions/talk.jsonl", '{"format": 1}\n')
    sync_machines(machine, other)
    assert not (other.root / "memory/sessions").exists()
    machine.write_file("agent-kit.yaml", "learning:\n  sync_sessions: true\n")
    sync_machines(machine, other)
    assert read_memory_text(other, "sessions/talk.jsonl")


@pytest.mark.parametrize("fault", ["offline", "password", "stalled", "rejected"])
@pytest.mark.slow
def test_failed_sync_does_not_block_and_a_later_sync_succeeds(machine, remote_path, fault, monkeypatch):
    machine.run_cli("init", "--remote", remote_path)
    machine.run_cli("remember", "Written meanwhile")
    monkeypatch.setattr(remote, "IDLE_TIMEOUT_SECONDS", 1 if fault == "stalled" else 20)
    machine.env["GIT_ASKPASS"] = "/bin/cat"
    with (
        HTTPServer(("127.0.0.1", 0), PasswordPromptHandler) as server,
        socket.create_server(("127.0.0.1", 0)) as silent_server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        hook = remote_path / "hooks" / "pre-receive"
        hook.write_text(f"#!/bin/sh\nexit {int(fault == 'rejected')}\n")
        hook.chmod(0o755)
        ports = {"password": server.server_port, "stalled": silent_server.getsockname()[1]}
        broken_url = {"offline": f"{remote_path}-gone", "rejected": str(remote_path)}.get(
            fault
        ) or f"http://127.0.0.1:{ports[fault]}/x"
        with pytest.raises(KitError, match="nothing is lost"):
            memory_commands.sync_memory(machine.project, broken_url)
        server.shutdown()
    assert "Could not sync" in machine.run_cli("status").stdout
    hook.unlink()
    machine.run_cli("sync", "--remote", remote_path)
    assert "Written meanwhile" in subprocess.getoutput(f"git -C {remote_path} show agent-memory:experiences.jsonl")
    assert "Could not sync" not in machine.run_cli("status").stdout
