"""Only a session's active history is archived, and only once, after rewinds, forks and compression."""

import json
import subprocess
import uuid
from compression import zstd
from contextlib import contextmanager

import pytest
from learning_helpers import USER_MESSAGE, Transcript, initialize_project, make_agent_turn, make_user_turn, run_learn

from agent_kit.hosts import registry
from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.learning.candidates import store
from agent_kit.learning.ingest import transcript_archive


def list_prompts(turns):
    return [turn.text for turn in turns if turn.speaker in ("human", "scheduler")]


def read_archived_prompts(machine):
    paths = machine.project.sessions_directory.glob("*.jsonl")
    return sorted(list_prompts(transcript_archive.read_archived_turns(machine.project, path.stem)) for path in paths)


def initialize_offline_project(machine, host_name):
    initialize_project(machine, host_name)
    machine.write_config(learning={"drafter": "offline"})


class CodexClient:
    def __init__(self, process):
        self.process = process

    def send_request(self, method, **params):
        print(json.dumps({"id": method, "method": method, "params": params}), file=self.process.stdin, flush=True)
        return next(reply for reply in map(json.loads, self.process.stdout) if reply.get("id") == method)["result"]

    def run_turn(self, thread_id, text):
        turn = self.send_request("turn/start", threadId=thread_id, input=[{"type": "text", "text": text}])["turn"]
        next(event for event in map(json.loads, self.process.stdout) if event.get("method") == "turn/completed")
        return turn["id"]


@contextmanager
def start_codex_server(machine):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["codex", "app-server"], cwd=machine.root, env=machine.env, text=True, **pipes) as process:
        client = CodexClient(process)
        client.send_request("initialize", clientInfo={"name": "tests", "version": "0"})
        yield client


@pytest.mark.slow
def test_rewind_after_drafting_retracts_turns_evidence_and_handoff(machine):
    initialize_offline_project(machine, "claude")

    def link_turn(turn, name, parent):
        return [{**turn[0], "uuid": name, "parentUuid": parent}]

    session = Transcript(
        machine,
        link_turn(make_user_turn("Import the file"), "a", None),
        link_turn(make_agent_turn("Imported."), "b", "a"),
    )
    session.add(
        link_turn(make_user_turn(USER_MESSAGE), "c", "b"), link_turn(make_agent_turn("Codes are text now."), "d", "c")
    )
    run_learn(machine, session)
    [candidate] = store.load_candidates(machine.project).values()
    assert candidate.standing == "ready"

    session.add(link_turn(make_user_turn("Export it"), "e", "b"), link_turn(make_agent_turn("Exported."), "f", "e"))
    run_learn(machine, session)
    [candidate] = store.load_candidates(machine.project).values()
    assert candidate.evidence == []
    assert candidate.standing == "watching"
    assert read_archived_prompts(machine) == [["Import the file", "Export it"]]
    assert "customer codes" not in (machine.project.memory_directory / "working_memory.md").read_text()


def test_real_claude_rewind_and_fork_are_archived_once(machine, claude):
    initialize_offline_project(machine, "claude")
    session = str(uuid.uuid4())
    claude.run_session("Kept", "--session-id", session)
    path = registry.get_host("claude").find_transcript(machine.project, session)
    [reply] = [record for record in map(json.loads, path.read_bytes().splitlines()) if record["type"] == "assistant"]
    claude.run_session("Abandoned", "--resume", session)
    machine.wait_for_worker()
    claude.run_session("Replacement", "--resume", session, "--resume-session-at", reply["uuid"])
    machine.wait_for_worker()
    claude.run_session("Forked", "--resume", session, "--fork-session")
    machine.wait_for_worker()
    assert read_archived_prompts(machine) == [["Forked"], ["Kept", "Replacement"]]


def test_real_codex_reverts_and_fork_are_archived_once(machine, codex):
    initialize_offline_project(machine, "codex")
    with start_codex_server(machine) as client:
        thread_id = client.send_request("thread/start", cwd=str(machine.root))["thread"]["id"]
        client.run_turn(thread_id, "Kept")
        for text in ("Abandoned", "Abandoned too"):
            turn_id = client.run_turn(thread_id, text)
            machine.run_cli("learn", registry.get_host("codex").find_transcript(machine.project, thread_id))
            client.send_request("thread/revert", threadId=thread_id, beforeTurnId=turn_id)
        client.run_turn(thread_id, "Replacement")
        client.run_turn(client.send_request("thread/fork", threadId=thread_id)["thread"]["id"], "Forked")
    paths = list(registry.get_host("codex").list_transcripts(machine.project))
    assert len(paths) == 2
    machine.run_cli("learn", *paths)
    assert read_archived_prompts(machine) == [["Forked"], ["Kept", "Replacement"]]
    for segment in machine.home.glob(f".codex/sessions/**/*{thread_id}*"):
        assert list_prompts(read_transcript(segment).turns) == ["Kept", "Replacement"]


def test_learn_history_reads_compressed_rollouts(machine, codex):
    codex.run_session("Compressed", trust=False)
    [path] = machine.home.glob(".codex/sessions/**/*.jsonl")
    path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()
    initialize_offline_project(machine, "codex")
    machine.run_cli("learn", "--history", "--yes")
    assert read_archived_prompts(machine) == [["Compressed"]]
