"""Repairing invalid and deleted files before a commit."""

import json

import pytest
from memory_helpers import read_memory_text


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.parametrize(
    "invalid_data",
    [b'[{"content": "half', b'{"entries": [], "entries": ["half"]}', '["half 日本"]'.encode("shift_jis"), b"[" * 999],
)
def test_invalid_file_is_quarantined_and_restored(machine, invalid_data):
    machine.write_file("memory/diary.json", invalid_data)
    briefing = machine.run_cli("restore").stdout
    assert "first" in briefing
    assert "moved to set-aside/" in briefing
    (quarantined_path,) = (machine.root / "memory/set-aside").iterdir()
    assert quarantined_path.read_bytes() == invalid_data
    assert "first" in read_memory_text(machine, "diary.json")
    assert machine.run_git("-C", "memory", "status", "--porcelain") == ""
    assert (
        quarantined_path.name in machine.run_git("-C", "memory", "ls-files")
    ) == invalid_data.isascii()  # the rest may hide a secret


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_stash_in_a_project_that_tracks_memory_loses_nothing(machine):
    machine.run_git("update-index", "--add", "memory/working_memory.md")
    machine.run_git("commit", "-qm", "Track it")
    machine.run_cli("wrap", "--summary", "Since then")
    machine.run_git("stash")
    machine.run_cli("sync")
    assert "Since then" in read_memory_text(machine, "working_memory.md")
    assert "git rm -r --cached" in machine.run_cli("status").stdout


@pytest.mark.slow
@pytest.mark.usefixtures("sample_entries")
def test_truncated_line_is_quarantined_before_the_next_append(machine):
    machine.write_file(
        "memory/experiences.jsonl", read_memory_text(machine, "experiences.jsonl") + '{"description": "tor'
    )
    machine.run_cli("remember", "three")
    assert [
        json.loads(line)["description"] for line in read_memory_text(machine, "experiences.jsonl").splitlines()
    ] == [
        "one",
        "two",
        "three",
    ]
    assert next((machine.root / "memory/set-aside").iterdir()).read_text() == '{"description": "tor'


@pytest.mark.slow
@pytest.mark.usefixtures("sample_entries")
@pytest.mark.parametrize(
    "command",
    [
        "rm memory/*.*",
        ": > memory/experiences.jsonl; : > memory/diary.json",
        "git -C memory reset -q --hard HEAD~",
        "cd memory && git rm -q diary.json && git commit -qm gone",
        "echo junk > .git/agent-kit/memory.git/index; rm memory/d*",
    ],
)
def test_deleted_content_is_restored(machine, command):
    before = [read_memory_text(machine, name) for name in ("diary.json", "experiences.jsonl", "goals.json")]
    machine.run_command("sh", "-c", command)
    assert "restored from history" in machine.run_cli("sync").stdout
    assert [read_memory_text(machine, name) for name in ("diary.json", "experiences.jsonl", "goals.json")] == before


@pytest.mark.slow
@pytest.mark.usefixtures("sample_entries")
def test_extra_file_can_be_deleted(machine):
    path = machine.write_file("memory/todo.md", "x\n")
    machine.run_cli("sync")
    path.unlink()
    machine.run_cli("sync")
    assert not path.exists()
    assert "todo.md" not in machine.run_git("-C", "memory", "ls-files")
