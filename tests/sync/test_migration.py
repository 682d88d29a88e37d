"""Upgrading a memory that release 0.1.0 wrote to format 2."""

import json
from collections import Counter

import pytest
from format_1 import get_remote_path, restore_project
from memory_helpers import format_experience_lines, read_memory_json, run_with_crash

from agent_kit.memory import layout, reader, segments
from agent_kit.services import memory_commands
from agent_kit.sync import transaction
from agent_kit.sync.repository import LAST_COMMIT_REF

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_segments")]

COMMIT_COMMAND = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qam", "Remember")
SIZE_LIMIT_HOOK = """#!/bin/sh
read old new ref
git rev-list --objects "$new" --not --all | grep ' experiences' | while read id path; do
    [ "$(git cat-file -s "$id")" -le 4000 ] || { echo "$path is too large"; exit 1; }
done
"""


def commit_as_format_1(machine, directory, numbers):
    """Append experiences and commit them without sealing, as release 0.1.0 does."""
    with (directory / layout.EXPERIENCES_FILE).open("a") as file:
        file.write(format_experience_lines(numbers))
    machine.run_git("-C", directory, *COMMIT_COMMAND)
    machine.run_git("-C", directory, "update-ref", LAST_COMMIT_REF, "HEAD")


def count_entries(project):
    return Counter(json.dumps(entry.value) for entry in reader.read_entries(project, layout.EXPERIENCES_FILE))


def count_lines(numbers):
    return Counter(format_experience_lines(numbers).splitlines())


@pytest.fixture
def old_machine(machine):
    """The released project with 60 more experiences, which are committed but not pushed."""
    restore_project(machine)
    commit_as_format_1(machine, machine.root / "memory", range(60))
    return machine


def test_first_commit_seals_the_log_without_changing_a_byte(old_machine):
    project = old_machine.project
    old_content = reader.read_memory_file(project, layout.EXPERIENCES_FILE)
    transaction.repair_files(project)
    assert read_memory_json(old_machine, "format.json") == {"format": 2}
    assert len(segments.list_segment_paths(project)) > 3
    assert reader.read_with_segments(project, layout.EXPERIENCES_FILE) == old_content
    assert old_machine.run_git("-C", "memory", "status", "--porcelain") == ""


@pytest.mark.parametrize("call_count", range(4, 26, 3))
def test_interrupted_migration_is_completed_by_the_next_commit(old_machine, monkeypatch, call_count):
    project = old_machine.project
    expected_entries = count_entries(project)
    run_with_crash(monkeypatch, call_count, lambda: transaction.repair_files(project))
    assert count_entries(project).keys() == expected_entries.keys()
    if segments.list_segment_paths(project):  # Release 0.1.0 must refuse a memory that has segments.
        assert read_memory_json(old_machine, "format.json")["format"] == 2
    transaction.repair_files(project)
    assert count_entries(project) == expected_entries
    assert old_machine.run_git("-C", "memory", "status", "--porcelain") == ""


def test_migration_takes_in_what_an_old_machine_pushed_meanwhile(old_machine, tmp_path):
    project = old_machine.project
    remote_path = get_remote_path(old_machine)
    old_machine.run_git("-C", "memory", "push", "-q", remote_path, "agent-memory")
    old_machine.run_git("clone", "-q", "-b", "agent-memory", remote_path, tmp_path / "clone")
    expected_entries = count_entries(project) + count_lines(range(60, 90))
    transaction.repair_files(project)
    old_segments = segments.list_segment_paths(project)
    commit_as_format_1(old_machine, tmp_path / "clone", range(60, 90))
    old_machine.run_git("-C", tmp_path / "clone", "push", "-q")
    assert memory_commands.sync_memory(project).news == []
    assert count_entries(project) == expected_entries
    assert set(old_segments) < set(segments.list_segment_paths(project))
    assert json.loads(old_machine.run_git("--git-dir", remote_path, "show", "agent-memory:format.json"))["format"] == 2


def test_push_that_a_file_size_limit_blocked_succeeds_after_the_upgrade(old_machine):
    project = old_machine.project
    expected_entries = count_entries(project)
    old_commit = old_machine.run_git("-C", "memory", "rev-parse", "HEAD").strip()
    hook_path = get_remote_path(old_machine) / "hooks" / "pre-receive"
    hook_path.parent.mkdir(exist_ok=True)
    hook_path.write_text(SIZE_LIMIT_HOOK)
    hook_path.chmod(0o755)
    result = memory_commands.sync_memory(project)
    assert result.pushed
    assert "combined into one" in result.news[0]
    assert "refs/agent-kit/squashed/" in old_machine.run_git("-C", "memory", "for-each-ref", "--contains", old_commit)
    other = old_machine.create_clone("other")
    other.run_cli("init", "--agent", "claude", "--remote", get_remote_path(old_machine))
    assert count_entries(other.project) == expected_entries
