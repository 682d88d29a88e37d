"""Factories for transcripts, drafter responses and candidates, shared by the tests of learning."""

import json
import os
import uuid
from datetime import UTC, datetime

from agent_kit.learning.candidates import draft_format, models, store
from agent_kit.learning.ingest import job_queue
from agent_kit.learning.install import decisions
from agent_kit.services import memory_commands
from agent_kit.setup import install
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import files

USER_MESSAGE = "From now on, always read customer codes as text."
RULE = "Read customer codes as text, never as numbers."


def initialize_project(machine, agent="claude", **options):
    """Run `init` in this process, which is faster than the CLI."""
    install.init_project(machine.root, install.InitOptions(agent=agent, **options))
    configure_with_api_key(machine)


def configure_with_api_key(machine, **settings):
    """Write a config with `auth: api_key`, so that model calls skip the host's login check."""
    machine.write_config(auth="api_key", **settings)


def make_user_turn(text):
    return [{"type": "user", "origin": {"kind": "human"}, "message": {"role": "user", "content": text}}]


def make_run_prompt_turn(text):
    return [{"type": "user", "entrypoint": "sdk-cli", "promptSource": "sdk", "message": {"content": text}}]


def make_agent_turn(text):
    return [{"type": "assistant", "message": {"role": "assistant", "content": [{"type": "text", "text": text}]}}]


def make_tool_turn(output, name="Bash", *, failed=False, **arguments):
    call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output, "is_error": failed}
    return [{"type": "assistant", "message": {"content": [call]}}, {"type": "user", "message": {"content": [result]}}]


class Transcript:
    """A transcript file in Claude Code's format and directory. `record_fields` are added to every record."""

    def __init__(self, machine, *turns, time=None, **record_fields):
        self.machine = machine
        self.id = str(uuid.uuid4())
        self.record_fields = record_fields
        directory_name = "".join(character if character.isalnum() else "-" for character in str(machine.root))
        self.path = machine.home / ".claude/projects" / directory_name / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.add(*turns, time=time)

    def add(self, *turns, time=None):
        common_fields = {"sessionId": self.id, "cwd": str(self.machine.root), "version": "2.1.358", "entrypoint": "cli"}
        common_fields |= {"timestamp": time or datetime.now(UTC).isoformat(), **self.record_fields}
        with self.path.open("a") as file:
            for record in (record for turn in turns for record in turn):
                print(json.dumps({**common_fields, "uuid": str(uuid.uuid4()), **record}), file=file)
        return self

    def create_fork(self):
        other = Transcript(self.machine)
        other.path.write_text(self.path.read_text().replace(self.id, other.id))
        return other

    @property
    def payload(self):
        return json.dumps({"session_id": self.id, "transcript_path": str(self.path), "cwd": str(self.machine.root)})

    def end(self):
        """Fire the end hook."""
        self.machine.run_command(self.machine.project.hook_script_path, "end", "claude", input=self.payload)
        return self

    def write_spool_payload(self):
        """Write the payload as the end hook does, without starting a worker."""
        files.write_atomic(self.machine.project.spool_directory / f"{self.id}.claude", self.payload, durable=False)
        return self

    def make_idle(self):
        """Backdate the transcript by an hour, and the opt-in file to just before it."""
        timestamp = self.path.stat().st_mtime - 3600
        os.utime(self.path, (timestamp, timestamp))
        os.utime(self.machine.root / "ALLOW_LEARNING", (timestamp - 60, timestamp - 60))
        return self


def run_learn(machine, *transcripts, drafter=None, **options):
    paths = [transcript.path for transcript in transcripts]
    drafter_arguments = ["--drafter", drafter] if drafter else []
    return machine.run_json("learn", *paths, *drafter_arguments, **options)


def make_draft(text=RULE, *quotes, **fields):
    draft = {"kind": "rule", "name": "codes", "text": text, "quotes": list(quotes or [USER_MESSAGE]), "lasting": True}
    draft |= dict.fromkeys(("applies_when", "check", "probe", "same_as", "corrected", "deny_commands"))
    return draft | {"importance": "medium", "signal": "friction", "conflicts_with": []} | fields


def make_answer(*candidates, summary="Customers were imported."):
    return {"summary": {"title": "Import", "text": summary, "next": []}, "candidates": list(candidates)}


def create_candidate(machine, text=RULE, kind="rule", **fields):
    """Create a candidate that is ready for review, with `text` as its draft, and return its id."""
    metadata = models.CandidateMetadata(id=models.compute_candidate_id(kind, text), kind=kind, origin="agent", **fields)
    if kind == "skill" and not text.startswith("---"):
        text = draft_format.render_skill(metadata.id, metadata.name, "Use it to import a CSV file.", text)
    with open_transaction(machine.project, "Add a candidate"):
        store.create_candidate(
            machine.project, store.make_directory_name([metadata.id, machine.project.machine_id]), metadata, text
        )
    return metadata.id


def list_candidate_ids(machine):
    return list(store.load_candidates(machine.project))


def create_approved_candidate(machine, *arguments, **fields):
    candidate_id = create_candidate(machine, *arguments, **fields)
    candidates = store.load_candidates(machine.project)
    decisions.plan_approval(machine.project, candidates, candidates[candidate_id]).apply()
    return candidate_id


def create_second_machine(machine):
    """Initialize `machine` and a clone that syncs memory through the same remote, and return the clone."""
    remote = machine.root.parent / "remote.git"
    other = machine.create_clone("other")
    machine.run_git("init", "-q", "--bare", remote)
    for each_machine in (machine, other):
        initialize_project(each_machine, remote=str(remote))
    return other


def sync_machines(*machines):
    for machine in (*machines, *machines[:-1]):
        memory_commands.sync_memory(machine.project)


def create_transcript(machine, user_message="Hello"):
    return Transcript(machine, make_user_turn(user_message), make_agent_turn("OK."))


def count_jobs(machine):
    with job_queue.open_job_queue(machine.project) as queue:
        return {state: count for state, count in queue.count_jobs_by_state().items() if count}


def get_standings(machine):
    return {
        draft_format.get_draft_body(candidate.kind, candidate.text): candidate.standing
        for candidate in store.load_candidates(machine.project).values()
    }
