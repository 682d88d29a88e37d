"""Writes under concurrency, crashes and write errors."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import AGENT_KIT
from memory_helpers import format_experience_lines, read_memory_json, read_memory_text

from agent_kit.memory import layout, reader, segments
from agent_kit.services import memory_commands

KILLED_WRITERS_SCRIPT = """
import itertools, os, random, signal, sys, time
from agent_kit.memory import layout, wrap  # loaded before the fork, so that each writer starts at once
from agent_kit.project import find_project
from agent_kit.services import memory_commands
from agent_kit.sync import commit, transaction
layout.MAX_HEAD_BYTES = 400  # so that most commits seal
project = find_project()
if sys.argv[1] == "deferred":  # each writer commits after every third write, so that commits are killed too
    transaction.start_committer = lambda _: None
    transaction.defer_commits(project)
generator = random.Random(1)
for writer_index in range(200):
    read_fd, write_fd = os.pipe()
    writer_pid = os.fork()
    if not writer_pid:
        for step in itertools.count():
            text = f"entry {writer_index}-{step}."
            if (writer_index + step) % 2:
                memory_commands.wrap_session(project, {"diary": text})
            else:
                memory_commands.remember_entry(project, text)
            os.write(1, text.encode() + b"\\n")
            os.write(write_fd, b".")
            if project.defers_commits and step % 3 == 2:
                transaction.repair_files(project)
    os.close(write_fd)
    if writer_index % 25 == 0:  # on a slow machine, every other writer is killed before its first acknowledgement
        os.read(read_fd, 1)
    time.sleep(generator.random() * 0.12)
    os.kill(writer_pid, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(writer_pid, 0)[1]) == -signal.SIGKILL, "the writer exited by itself"
    os.close(read_fd)
memory_commands.remember_entry(project, "survivor")
print("survivor")
"""


@pytest.mark.usefixtures("project")
def test_write_to_a_newer_format_is_refused(machine):
    machine.write_file("memory/format.json", '{"format": 3}')
    assert "Upgrade agent-kit" in machine.run_cli("remember", "x", check=False).stderr
    assert read_memory_json(machine, "experiences.jsonl") == []


@pytest.mark.usefixtures("sample_entries", "small_segments")
@pytest.mark.slow
def test_lines_appended_during_commits_are_kept(machine):
    script = """for n in $(seq 150); do echo '{"text": "raced '$n'."}' >> memory/experiences.jsonl; sleep .01; done"""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(machine.run_command, "sh", "-c", script)
        while not future.done():
            memory_commands.sync_memory(machine.project)
    memory_commands.sync_memory(machine.project)
    log_text = reader.read_with_segments(machine.project, layout.EXPERIENCES_FILE).decode()
    assert [log_text.count(f"raced {n}.") for n in range(1, 151)] == [1] * 150
    assert segments.list_segment_paths(machine.project)


@pytest.mark.slow
@pytest.mark.usefixtures("sample_entries")
@pytest.mark.parametrize("arguments", [["remember"], ["wrap", "--diary"]])
def test_failed_write_leaves_the_files_unchanged(machine, arguments):
    before = [read_memory_text(machine, name) for name in ("diary.json", "experiences.jsonl")]
    result = machine.run_command(
        "sh", "-c", 'ulimit -f 8; exec "$@"', "-", AGENT_KIT, *arguments, "long " * 5000, check=False
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert [read_memory_text(machine, name) for name in ("diary.json", "experiences.jsonl")] == before


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_concurrent_writers_lose_no_entry(machine):
    nearly_full_head = format_experience_lines([0], padding=" " * (layout.MAX_HEAD_BYTES - 1500))
    with (machine.root / "memory" / layout.EXPERIENCES_FILE).open("a") as file:
        file.write(nearly_full_head)

    def run_wrap(number):
        machine.run_cli(
            "wrap", "--diary", f"page {number}.", "--experience", f"event {number}.", "--goal", f"goal {number}."
        )

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(run_wrap, range(20)))
    committed = machine.run_git("-C", "memory", "grep", "-h", ".", "HEAD")
    assert all(committed.count(f"{kind} {n}.") == 1 for n in range(20) for kind in ("page", "event", "goal"))
    assert segments.list_segment_paths(machine.project)


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
@pytest.mark.parametrize("commit_mode", ["immediate", "deferred"])
def test_sigkill_loses_no_acknowledged_entry(machine, commit_mode):
    process = machine.run_command(sys.executable, "-c", KILLED_WRITERS_SCRIPT, commit_mode, timeout=300)
    acknowledged = process.stdout.splitlines()
    machine.run_cli("sync")
    committed = machine.run_git("-C", "memory", "grep", "-h", ".", "HEAD")
    assert len(acknowledged) > 8
    assert all(committed.count(f'"{name}"') == 1 for name in acknowledged)
    assert machine.run_git("-C", "memory", "status", "--porcelain") == ""
    machine.run_git("-C", "memory", "fsck", "--no-dangling")
