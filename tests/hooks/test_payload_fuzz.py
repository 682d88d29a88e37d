"""Mutated payloads fail neither a hook nor the worker that reads the end hook's."""

import io
import json
import sys

import pytest
from memory_helpers import initialize_project
from mutation import iter_generators, mutate_content

from agent_kit import hooks
from agent_kit.learning.ingest import ingestion, spool
from agent_kit.learning.ingest.job_queue import open_job_queue
from agent_kit.services import memory_commands


@pytest.mark.slow
def test_mutated_payload_raises_nothing(machine, monkeypatch):
    project = initialize_project(machine)
    memory_commands.remember_entry(project, "The hangar door needs two operators")
    monkeypatch.setattr(hooks, "start_worker", lambda _: None)
    monkeypatch.chdir(machine.root)
    payload = {
        "session_id": "0199a213-81c0-7800-8aa1-bbab2a035a53",
        "transcript_path": str(machine.home / "transcript.jsonl"),
        "cwd": str(machine.root),
        "source": "startup",
        "prompt": "How many operators does the hangar door need?",
        "tool_input": {"command": "echo x >> CLAUDE.md"},
    }
    for generator in iter_generators(200):
        data = mutate_content(generator, json.dumps(payload).encode())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        event = generator.choice(["start", "prompt", "tool", "end"])
        hooks._handle_event(str(project.state_directory), event, generator.choice(["claude", "codex"]))
        if event == "end":
            with open_job_queue(project) as queue:
                ingestion.drain_spool(project, queue, is_opted_in=True)
            assert spool.list_spooled_payloads(project) == []
