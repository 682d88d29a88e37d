"""Three clones converge under random writes, hand edits, stale overwrites, forgets, syncs and injected faults.

OPERATIONS=10000 makes a long run.
"""

import json
import os
import random
import re
from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest
from memory_helpers import SimulatedCrash, forget_id

from agent_kit.memory import json_lists, layout, reader, segments
from agent_kit.services import goal_commands, memory_commands
from agent_kit.sync import remote_url, transaction
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

OPERATION_COUNT = int(os.environ.get("OPERATIONS", "200"))
FILE_NAMES = list(layout.ENTRY_KINDS)


class Simulation:
    """Each entry has a token `wN`. Each hand edit writes a token `xN`, to a new field or over an earlier edit."""

    def __init__(self, projects, seed):
        self.projects = projects
        self.random = random.Random(seed)
        self.entry_tokens = []
        self.forgotten_tokens = set()
        self.edited_entries = {}  # the entry token for each edit token, or None once the edit is overwritten
        self.backups = []

    def create_entry_token(self):
        self.entry_tokens.append(f"w{len(self.entry_tokens)}")
        return self.entry_tokens[-1]

    def write_entry(self, project):
        token = self.create_entry_token()
        match self.random.choice(["experience", "experience", "fact", "diary", "goal"]):
            case "experience":
                memory_commands.remember_entry(project, token)
            case "fact":
                memory_commands.remember_entry(project, token, topic="topic")
            case "diary":
                memory_commands.wrap_session(project, {"diary": token})
            case "goal":
                memory_commands.wrap_session(project, {"goals": {"add": [token]}})

    def choose_file(self, project):
        """Choose a memory file, and for the experiences sometimes one of the newest segments."""
        file_name = self.random.choice(FILE_NAMES)
        if file_name == layout.EXPERIENCES_FILE:
            return self.random.choice([file_name, file_name, *segments.list_segment_paths(project)[-2:]])
        return file_name

    def edit_random_file(self, project, edit_rows):
        file_name = self.choose_file(project)
        path = project.memory_directory / file_name
        if file_name.endswith(".jsonl"):
            rows = [json.loads(line) for line in path.read_text().splitlines()]
            edit_rows(file_name, rows)
            path.write_text("\n".join(map(json.dumps, rows)))
        else:
            tree = json.loads(path.read_text())
            list_name = "short_term" if file_name == layout.GOALS_FILE else "topic"
            edit_rows(file_name, tree if file_name == layout.DIARY_FILE else tree.setdefault(list_name, []))
            path.write_text(json.dumps(tree))
        transaction.repair_files(project)

    def add_entry_by_hand(self, project):
        def append_row(file_name, rows):
            is_string = file_name in (layout.GOALS_FILE, layout.KNOWLEDGE_FILE) and self.random.random() < 0.5
            token = self.create_entry_token()
            rows.append(token if is_string else {"text": token, "timestamp": "2027-01-01T00:00:00"})

        self.edit_random_file(project, append_row)

    def edit_entry_by_hand(self, project):
        def set_field(file_name, rows):
            recent_objects = [row for row in rows if isinstance(row, dict)][-3:]
            if not recent_objects:
                return
            row = self.random.choice(recent_objects)
            key = self.random.choice("ab")
            edit_token = f"x{len(self.edited_entries)}"
            if key in row:
                self.edited_entries[row[key]] = None
            self.edited_entries[edit_token] = reader.get_entry_text(row)
            row[key] = edit_token

        self.edit_random_file(project, set_field)

    def complete_goal(self, project):
        if goals := [goal for goal in reader.read_entries(project, layout.GOALS_FILE) if reader.is_open_goal(goal)]:
            goal_commands.complete_goal(project, self.random.choice(goals).id)

    def back_up_file(self, project):
        file_name = self.random.choice(FILE_NAMES)
        is_whole_log = self.random.random() < 0.5  # as the file was before it had segments
        self.backups.append((file_name, reader.read_with_segments(project, file_name, None if is_whole_log else 0)))

    def overwrite_file(self, project):
        """Delete a file, or replace it with all or half of a backup from any machine."""
        file_name, data = self.random.choice(self.backups) if self.backups else (layout.DIARY_FILE, b"")
        path = project.memory_directory / file_name
        if self.random.random() < 0.2:
            path.unlink()
        else:
            path.write_bytes(data if self.random.random() < 0.8 else data[: len(data) // 2])
        transaction.repair_files(project)

    def forget_entry(self, project):
        if entries := reader.read_entries(project, self.random.choice(FILE_NAMES)):
            entry = self.random.choice(entries)
            forget_id(project, entry.id)
            self.forgotten_tokens.add(entry.text)

    def sync_with_fault(self, project):
        """Crash or fail at a random Git call or file write, or let another machine push just before this one."""
        calls_until_fault = self.random.randrange(30)
        fault = self.random.choice(["crash", "error", "race"])
        has_raced = False

        def inject_fault(function):
            def wrapper(*arguments, **options):
                nonlocal calls_until_fault, has_raced
                calls_until_fault -= 1
                if fault == "race" and "push" in arguments and not has_raced:
                    has_raced = True
                    other = self.random.choice([other for other in self.projects if other is not project])
                    self.write_entry(other)
                    memory_commands.sync_memory(other)
                elif fault != "race" and calls_until_fault == 0:
                    raise SimulatedCrash if fault == "crash" else OSError("No space left on device")
                return function(*arguments, **options)

            return wrapper

        with (
            mock.patch.object(git, "run_git", inject_fault(git.run_git)),
            mock.patch.object(files, "open_atomic", inject_fault(files.open_atomic)),
            suppress(SimulatedCrash, OSError, KitError),
        ):
            memory_commands.sync_memory(project)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
@pytest.mark.slow
def test_three_clones_converge_with_nothing_lost_duplicated_or_undeleted(machine, remote_path, monkeypatch, seed):
    monkeypatch.setattr(layout, "MAX_HEAD_BYTES", 500)
    monkeypatch.setattr(json_lists, "BLOCK_BYTES", 300)
    machines = [machine, machine.create_clone("two"), machine.create_clone("three")]
    for member in machines:
        member.run_cli("init")
        remote_url.set_remote(member.project, str(remote_path), branch=None)
    simulation = Simulation([member.project for member in machines], seed)
    weights = {
        simulation.write_entry: 4,
        simulation.add_entry_by_hand: 3,
        simulation.edit_entry_by_hand: 5,
        simulation.complete_goal: 1,
        simulation.back_up_file: 2,
        simulation.overwrite_file: 2,
        simulation.forget_entry: 1,
        memory_commands.sync_memory: 3,
        simulation.sync_with_fault: 3,
    }
    for operation in simulation.random.choices(list(weights), list(weights.values()), k=OPERATION_COUNT):
        operation(simulation.random.choice(simulation.projects))
    for project in simulation.projects * 2:
        memory_commands.sync_memory(project)

    assert len({member.run_git("-C", "memory", "rev-parse", "HEAD") for member in machines}) == 1
    expected_entries = set(simulation.entry_tokens) - simulation.forgotten_tokens
    expected_edits = {
        edit_token
        for edit_token, entry_token in simulation.edited_entries.items()
        if entry_token and entry_token not in simulation.forgotten_tokens
    }
    for project in simulation.projects:
        assert segments.list_segment_paths(project)
        text = b"".join(reader.read_with_segments(project, file_name) for file_name in FILE_NAMES).decode()
        assert Counter(re.findall(r'"(w\d+)"', text)) == Counter(expected_entries)
        assert expected_edits <= set(re.findall(r'"(x\d+)"', text))
