"""Random interleavings on two machines: every acknowledged write can be read back until it is forgotten.

SEEDS=20 makes a longer run.
"""

import os
import random
from datetime import timedelta

import pytest

from agent_kit.learning.candidates import proposals
from agent_kit.memory import layout, reader, working_memory
from agent_kit.reports import record_lookup
from agent_kit.services import goal_commands, memory_commands, propose_command
from agent_kit.services.deletion import plan_deletion
from agent_kit.setup import install
from agent_kit.sync import transaction
from agent_kit.util import clock
from agent_kit.util.errors import KitError

OPERATION_COUNT = 60
TEXTS = ("alpha", "beta")  # Few texts, so that a forgotten one is often written again.


def is_readable(project, entry_id, text=""):
    try:
        return text in record_lookup.find_record(project, entry_id).text
    except KitError:
        return False


class Model:
    """The expected state: the acknowledged texts by id, and the ids that each machine has seen."""

    def __init__(self, projects, seed):
        self.projects = projects
        self.random = random.Random(seed)
        self.texts = {}
        self.sessions = {}
        self.corrections = {}
        self.forgotten_ids = set()
        self.visible_ids = {project: set() for project in projects}
        self.buffers = {}
        self.clock_offset = timedelta()

    def record_write(self, project, entry_id, text):
        assert is_readable(project, entry_id, text), f"{entry_id} was acknowledged but cannot be read"
        self.texts[entry_id] = text
        self.sessions[entry_id] = getattr(record_lookup.find_record(project, entry_id), "session_id", None)
        self.visible_ids[project].add(entry_id)

    def choose_id(self, project, prefixes):
        entry_ids = self.visible_ids[project] - self.forgotten_ids
        choices = [entry_id for entry_id in self.texts if entry_id in entry_ids and entry_id[0] in prefixes]
        return self.random.choice(choices[-4:]) if choices else None

    def remember_text(self, project):
        text = self.random.choice(TEXTS)
        old_id = self.choose_id(project, "ek") if self.random.random() < 0.6 else None
        new_id = memory_commands.remember_entry(
            project, text, topic=self.random.choice([None, "topic"]), replaces=old_id
        )
        self.record_write(project, new_id, text)
        self.corrections[new_id] = old_id

    def wrap_session(self, project):
        text = self.random.choice(TEXTS)
        saved = memory_commands.wrap_session(project, {"summary": text, "questions": [text], "diary": text})
        for (entry_id,) in saved.values():
            self.record_write(project, entry_id, text)
        assert working_memory.list_handoffs(working_memory.load_sections(project))[0].id == saved["hand_off"][0]

    def add_goal(self, project):
        text = self.random.choice(TEXTS)
        self.record_write(project, goal_commands.add_goal(project, text), text)

    def propose_rule(self, project):
        text = self.random.choice(TEXTS)
        candidate_id, _ = propose_command.propose_candidate(project, proposals.ProposalRequest(text))
        self.record_write(project, candidate_id, text)
        self.forgotten_ids.discard(candidate_id)

    def forget_entry(self, project):
        if entry_id := self.choose_id(project, "ekdghqr"):
            has_content_id = entry_id[0] in "qr"  # Both machines may have written it, or may write it again.
            if has_content_id:
                self.sync_machines(project)
            plan_deletion(project, entry_id).apply()
            assert not is_readable(project, entry_id)
            self.forgotten_ids.add(entry_id)
            if has_content_id or entry_id[0] == "g":
                self.sync_machines(project)

    def forget_session(self, project):
        if (entry_id := self.choose_id(project, "ekdgh")) and (session := self.sessions[entry_id]):
            self.sync_machines(project)
            plan_deletion(project, session).apply()
            self.sync_machines(project)
            self.forgotten_ids |= {key for key, value in self.sessions.items() if value == session}
            self.forgotten_ids |= {key for key in self.texts if key[0] == "r" and not is_readable(project, key)}

    def open_buffer(self, project):
        name = self.random.choice([layout.WORKING_MEMORY_FILE, self.random.choice(layout.MEMORY_FILES)])
        self.buffers[project] = (name, (project.memory_directory / name).read_bytes())

    def save_buffer(self, project):
        if project in self.buffers:
            name, data = self.buffers[project]
            (project.memory_directory / name).write_bytes(
                data + b"An edit.\n" if name == layout.WORKING_MEMORY_FILE else data
            )
            transaction.repair_files(project)

    def skew_clock(self, project):
        self.clock_offset = timedelta(minutes=self.random.randint(-30, 30))

    def sync_machines(self, project):
        (other,) = (member for member in self.projects if member is not project)
        for member in (project, other, project):
            memory_commands.sync_memory(member)
        self.visible_ids = {member: set(self.texts) for member in self.projects}

    def list_replaced_ids(self):
        replaced_ids = set()
        for new_id in self.corrections.keys() - self.forgotten_ids:
            old_id = new_id
            while old_id := self.corrections[old_id]:
                replaced_ids.add(old_id)
        return replaced_ids - self.forgotten_ids


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
@pytest.mark.slow
def test_every_acknowledged_write_can_be_read_back(machine, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(layout, "MAX_HEAD_BYTES", 500)
    machine.run_git("init", "-q", "--bare", tmp_path / "remote.git")
    machines = [machine, machine.create_clone("other")]
    for each_machine in machines:
        install.init_project(
            each_machine.root, install.InitOptions(remote=str(tmp_path / "remote.git"), learning=False)
        )
    model = Model([each_machine.project for each_machine in machines], seed)
    start_time = clock.now().replace(hour=12)
    monkeypatch.setattr(clock, "now", lambda: start_time + model.clock_offset)
    weights = {model.remember_text: 4, model.wrap_session: 6, model.add_goal: 1, model.propose_rule: 2}
    weights |= {model.forget_entry: 4, model.forget_session: 1, model.open_buffer: 3, model.save_buffer: 4}
    weights |= {model.skew_clock: 3, model.sync_machines: 1}
    for operation in model.random.choices(list(weights), list(weights.values()), k=OPERATION_COUNT):
        os.environ["CLAUDE_CODE_SESSION_ID"] = model.random.choice(["", "session-1", "session-2"])
        operation(model.random.choice(model.projects))
    model.sync_machines(model.projects[0])

    for project in model.projects:
        readable_ids = {entry_id for entry_id, text in model.texts.items() if is_readable(project, entry_id, text)}
        assert readable_ids == model.texts.keys() - model.forgotten_ids
        assert reader.read_replacements(project).keys() == model.list_replaced_ids()
