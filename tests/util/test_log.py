"""Writing, rotating and reading the log file."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
from harness import wait_until

from agent_kit.project import log_handler
from agent_kit.util import log
from agent_kit.util.errors import KitError
from agent_kit.util.log_reader import LogReader

LOG_WRITER = """
import sys
from agent_kit.project import log_handler
from agent_kit.util import log
log.MAX_FILE_BYTES = int(sys.argv[1])
log_handler.enable_logging()
for message in sys.argv[2:]:
    log.get_logger("agent_kit.test").info("%s", message)
"""


@pytest.fixture
def log_path(machine, bare_project):
    return bare_project.log_path


def write_records(machine, *messages, max_bytes=log.MAX_FILE_BYTES):
    return machine.run_command(sys.executable, "-c", LOG_WRITER, max_bytes, *messages)


def read_messages(machine):
    return [record["message"] for record in machine.run_json("logs", "--limit", "10000")]


def log_traceback(error):
    log_handler.report_crash("Test", error)
    return json.loads(log.get_user_log_path().read_text().splitlines()[-1])["traceback"]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (KeyError("session"), "KeyError: 'session'"),
        (KeyError("Pat's salary is 90k"), "KeyError: '...'"),
        (KeyError("給料"), "KeyError: '...'"),
        (ValueError("can't parse 'my diary' as int\n  my diary"), "ValueError: can't parse '...' as int"),
        (KitError("The model said: my diary"), "KitError"),
        (OSError(2, "Not found", "/a b/c"), "FileNotFoundError: [Errno 2] Not found: '/a b/c'"),
    ],
)
@pytest.mark.expects_crash
def test_traceback_omits_quoted_user_text(machine, monkeypatch, error, expected):
    monkeypatch.chdir(machine.root)
    assert log_traceback(error).splitlines()[-1] == expected


@pytest.mark.expects_crash
def test_traceback_includes_chained_and_grouped_exceptions(machine, monkeypatch):
    monkeypatch.chdir(machine.root)
    member = ValueError("member")
    member.__cause__ = TypeError("cause")
    assert log_traceback(ExceptionGroup("group", [member])).splitlines()[1::2] == [
        "TypeError: cause",
        "ValueError: member",
        "ExceptionGroup: group (1 sub-exception)",
    ]


@pytest.mark.slow
def test_concurrent_writers_lose_no_record_across_a_rotation(machine, log_path):
    batches = [[f"{writer}-{index}" for index in range(150)] for writer in range(4)]
    command = [sys.executable, "-c", LOG_WRITER, "55000"]
    processes = [subprocess.Popen([*command, *batch], cwd=machine.root) for batch in batches]
    assert [process.wait() for process in processes] == [0] * 4
    assert log.get_backup_path(log_path).exists()
    assert sorted(read_messages(machine)) == sorted(message for batch in batches for message in batch)


@pytest.mark.slow
def test_rotation_limits_the_total_size(machine, log_path):
    write_records(machine, *range(200), max_bytes=1000)
    assert sum(path.stat().st_size for path in log_path.parent.iterdir()) < 2500
    assert read_messages(machine)[-1] == "199"


@pytest.mark.slow
def test_reader_returns_each_record_once_across_rotations(machine, log_path):
    messages = []
    with closing(LogReader(log_path)) as reader:
        for start in range(0, 24, 6):
            write_records(machine, *range(start, start + 6), max_bytes=700)
            messages.extend(record.message for record in reader.read_records())
    assert messages == [str(index) for index in range(24)]


@pytest.mark.slow
def test_follow_prints_new_records_until_interrupted(machine, log_path):
    write_records(machine, "old", "latest")

    output_path = machine.home / "output"
    with machine.start_cli("logs", "-f", "-n", "1", "--json"):
        wait_until(lambda: "latest" in output_path.read_text())
        write_records(machine, "new")
        wait_until(lambda: '"new"' in output_path.read_text())
    assert [json.loads(line)["message"] for line in output_path.read_text().splitlines()] == ["latest", "new"]


@pytest.mark.slow
def test_failed_write_is_silent_and_does_not_corrupt_later_records(machine, log_path):
    write_records(machine, "before")
    size_limit = log_path.stat().st_size + 20
    set_limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit}, {size_limit}))"
    process = machine.run_command(sys.executable, "-B", "-c", set_limit + LOG_WRITER, 10**6, "truncated", "dropped")
    assert process.stderr == ""
    assert log_path.stat().st_size == size_limit
    write_records(machine, "after")
    assert read_messages(machine) == ["before", "after"]


def test_log_does_not_follow_a_symlink_or_recreate_deleted_memory(machine, bare_project, log_path):
    bare_project.memory_directory.rmdir()
    write_records(machine, "message")
    assert not bare_project.memory_directory.exists()
    target = machine.write_file("target", "")
    log_path.parent.mkdir(parents=True)
    log_path.symlink_to(target)
    write_records(machine, "message")
    assert target.read_text() == ""


@pytest.mark.slow
def test_logs_skips_invalid_lines_and_escapes_control_characters(machine, log_path):
    write_records(machine, "日本語 \x1b[2J\x9b\nforged")
    with log_path.open("ab") as file:
        file.write(b'[]\n{"message": 3}\n\xff\n' + b"[" * 9999 + b"\n")
    assert machine.run_cli("logs").stdout.endswith("test: 日本語 \\x1b[2J\\x9b\n    forged\n")
    assert "\x9b" not in machine.run_cli("logs", "--json").stdout
    assert len(read_messages(machine)) == 1
