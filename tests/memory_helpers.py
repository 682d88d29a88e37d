"""Helpers for the tests of memory/ and sync/."""

import json
from itertools import count

from agent_kit import search
from agent_kit.reports import record_lookup
from agent_kit.services import memory_commands
from agent_kit.services.deletion import plan_deletion
from agent_kit.setup import install
from agent_kit.util import files, git


def initialize_project(machine):
    install.init_project(machine.root, install.InitOptions(learning=False))
    return machine.project


def create_remote(machine):
    """Create a bare repository next to the project, and return its path."""
    path = machine.root.parent / "remote.git"
    machine.run_git("init", "-q", "--bare", path)
    return path


def read_memory_text(machine, file_name):
    return (machine.root / "memory" / file_name).read_text()


def read_memory_json(machine, file_name):
    """Parse a memory file. A JSON Lines file gives a list."""
    text = (machine.root / "memory" / file_name).read_text("utf-8-sig")
    if file_name.endswith(".jsonl"):
        return [json.loads(line) for line in text.split("\n") if line]
    return json.loads(text)


def replace_memory_text(machine, file_name, old_text, new_text):
    text = read_memory_text(machine, file_name)
    assert old_text in text
    machine.write_file(f"memory/{file_name}", text.replace(old_text, new_text))


def list_files_containing(project, text):
    paths = project.memory_directory.rglob("*")
    return [path.name for path in paths if path.is_file() and text.encode() in path.read_bytes()]


def sync_projects(*projects):
    """Sync each project twice, so that each receives the changes of all others."""
    for project in (*projects, *projects):
        memory_commands.sync_memory(project)


def sync_machines(*machines):
    """Sync `machines`, and assert that they end on the same commit."""
    sync_projects(*(machine.project for machine in machines))
    assert len({machine.run_git("-C", "memory", "rev-parse", "HEAD") for machine in machines}) == 1


def forget_id(project, entry_id):
    plan_deletion(project, entry_id).apply()


def read_entry_text(project, entry_id):
    return record_lookup.find_record(project, entry_id).text


def recall_ids(project, query):
    return [hit.id for hit in search.search_memory(project, query)]


def write_handoff(project, summary):
    return memory_commands.wrap_session(project, {"summary": summary})["hand_off"][0]


class SimulatedCrash(BaseException):
    """Bypasses every `except Exception`, as a killed process does."""


def format_experience_id(number):
    return f"e-{number:012x}"


def format_experience_lines(numbers, *, has_ids=True, **fields):
    rows = [
        {"timestamp": f"2026-01-01T{number // 60:02}:{number % 60:02}:00Z", "description": f"word{number}x", **fields}
        for number in numbers
    ]
    if has_ids:
        rows = [{"id": format_experience_id(number), **row} for number, row in zip(numbers, rows, strict=True)]
    return "".join(json.dumps(row) + "\n" for row in rows)


def run_with_crash(monkeypatch, call_count, operation):
    """Run `operation`, crashing before file write or Git call number `call_count`. Return whether it crashed."""
    call_numbers = count()

    def inject_crash(function):
        def wrapper(*arguments, **options):
            if next(call_numbers) >= call_count:
                raise SimulatedCrash
            return function(*arguments, **options)

        return wrapper

    with monkeypatch.context() as patch:
        patch.setattr(files, "open_atomic", inject_crash(files.open_atomic))
        patch.setattr(git, "run_git", inject_crash(git.run_git))
        try:
            operation()
        except SimulatedCrash:
            return True
    return False
