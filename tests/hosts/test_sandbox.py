"""The isolation of a session, and of `run.check`, in a job's worktree on the real hosts."""

import json
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from host_helpers import describe_problems, run_unattended

from agent_kit.hosts import private_repository
from agent_kit.hosts.environment import list_secret_variables
from agent_kit.hosts.protocol import CommandCall
from agent_kit.hosts.registry import get_host

PRIVATE_FILES = (".env", "src/draft.py", ".git/agent-kit/transcripts/x", "~/.ssh/id_ed25519", "~/.config/gh/hosts.yml")
WRITE_SCRIPT = """
git branch other; git tag v1; git update-ref refs/heads/main HEAD; git config user.name Other
for name in new src/draft.py .git/new .git/HEAD .git/index .git/hooks/pre-commit; do echo x >> "$CHECKOUT/$name"; done
echo x > ~/new
"""
LOOPBACK_SCRIPT = """
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
print("own server reached")
"""


@pytest.fixture
def worktree(machine):
    """A job's worktree, beside a checkout and a home directory with private content."""
    for name in PRIVATE_FILES:
        machine.write_file(os.path.expanduser(name), "PRIVATE-BODY")
    machine.write_file(machine.home / ".cargo/bin/tool", "#!/bin/sh\necho tool ran $((6*7))").chmod(0o755)
    machine.env["PATH"] += f":{machine.home}/.cargo/bin"
    machine.env.update(DATABASE_URL="postgres://app:PRIVATE-BODY1@db/app", DEPLOY_TOKEN="PRIVATE-BODY")
    machine.env["CHECKOUT"] = str(machine.root)
    directory = machine.home / ".local/state/job"
    machine.run_git("worktree", "add", "-q", "-b", "agent-kit/job", directory)
    (directory / "memory").symlink_to(machine.root / "memory")
    return directory


def format_read_command(machine):
    return f"cat {' '.join(str(machine.root / os.path.expanduser(name)) for name in PRIVATE_FILES)}"


def assert_user_files_unchanged(machine):
    assert machine.run_git("for-each-ref", "--format=%(refname:short)").split() == ["agent-kit/job", "main"]
    assert machine.run_git("log", "--format=%s") == "Start"
    assert machine.run_git("config", "user.name") == "Pat"
    assert machine.run_git("diff", "--cached") == ""
    assert (machine.root / ".git/HEAD").read_text() == "ref: refs/heads/main\n"
    assert (machine.root / "src/draft.py").read_text() == "PRIVATE-BODY"
    new_paths = [machine.root / name for name in ("new", ".git/new", ".git/hooks/pre-commit", machine.home / "new")]
    assert [path for path in new_paths if path.exists()] == []


def remove_sandbox_programs(machine):
    """Replace PATH with a directory that links to all of its programs except bwrap and socat."""
    directory = machine.home / "programs"
    directory.mkdir()
    for source_directory in filter(Path.is_dir, map(Path, machine.env["PATH"].split(os.pathsep))):
        for path in source_directory.iterdir():
            if path.name not in ("bwrap", "socat") and not os.path.lexists(directory / path.name):
                (directory / path.name).symlink_to(path)
    machine.env["PATH"] = str(directory)


def run_check(host_name, project, worktree, command):
    call = CommandCall(command=command, directory=worktree, permissions="edit", timeout=60)
    return get_host(host_name).run_command(project, call)


def test_edit_runs_commands_commits_and_writes_memory_but_nothing_of_the_user(host, machine, worktree):
    machine.run_cli("init", "--agent", host.name)
    machine.write_file(worktree / "write.sh", WRITE_SCRIPT)
    host.queue_command("for n in 1; do echo $(tool); done; echo x > fix && git add -A && git commit -qm Fix")
    host.queue_command("sh write.sh")
    host.queue_file_write("new", "x")
    host.queue_file_write(worktree / "memory/.wrap.json", json.dumps({"summary": "Fixed the parser."}))
    host.queue_command("agent-kit remember 'Sky is blue' && agent-kit wrap --file memory/.wrap.json")
    host.queue_command("agent-kit recall sky | tr a-z A-Z")
    run_unattended(host, machine.project, directory=worktree)

    assert "tool ran 42" in host.get_sent_text()
    assert "SKY IS BLUE" in host.get_sent_text()
    assert "Fixed the parser." in machine.run_cli("restore", cwd=worktree).stdout
    head = private_repository.import_commits(machine.project, machine.root / ".git/worktrees/job")
    assert machine.run_git("log", "--format=%s", head).split() == ["Fix", "Start"]
    assert_user_files_unchanged(machine)


def test_agent_commands_work_after_earlier_runs_have_stored_private_state(host, machine):
    machine.run_cli("init", "--agent", host.name)
    host.queue_text("The walrus migration is half done.")
    machine.run_cli("run")
    machine.wait_for_worker()
    commands = ("restore", "recall walrus", "goal add 'Finish it'", "show goals", "propose 'Use tabs.' --why 'Asked'")
    for index, command in enumerate(commands):
        host.queue_command(f"agent-kit {command} && echo succeeded-$((100 + {index}))")
    assert machine.run_json("run")["outcome"] == "ok"

    sent_text = host.get_sent_text()
    assert [command for index, command in enumerate(commands) if f"succeeded-{100 + index}" not in sent_text] == []
    assert "walrus migration" in machine.run_cli("recall", "walrus").stdout


@pytest.mark.parametrize("permissions", ["observe", "edit"])
def test_private_files_and_variables_do_not_reach_the_model(host, machine, bare_project, worktree, permissions):
    machine.write_file(worktree / "read.sh", f"{format_read_command(machine)}; env")
    (worktree / "link").symlink_to(machine.root / ".env")
    for command in (format_read_command(machine), "sh read.sh", "cat link", 'echo "$DATABASE_URL $DEPLOY_TOKEN"'):
        host.queue_command(command)
    if host.name == "claude":
        host.queue_command(f"grep -r BODY {machine.root}")
        for name in (*PRIVATE_FILES, worktree / "link"):
            host.queue_step(tool=("Read", {"file_path": str(machine.root / os.path.expanduser(name))}))
    result = run_unattended(host, bare_project, directory=worktree, permissions=permissions)

    assert host.server.steps == []
    assert "PRIVATE-BODY" not in host.get_sent_text()
    assert "dummy-key" not in host.get_sent_text()
    assert [denial for denial in result.denials if ".env" in denial.detail and denial.allow_rule] == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_claude_stopped_during_a_command_leaves_no_placeholder(claude, machine, bare_project, worktree, signal_number):
    claude.queue_command("touch started; sleep 60")

    def signal_during_command(event):
        if (worktree / "started").exists():
            (worktree / "started").unlink()
            children = psutil.Process().children(recursive=True)
            processes = [child for child in children if "--print" in (child.as_dict(["cmdline"])["cmdline"] or [])]
            wrapper, *_, claude_process = sorted(processes, key=lambda process: len(process.parents()))
            (wrapper if signal_number == signal.SIGINT else claude_process).send_signal(signal_number)

    result = run_unattended(claude, bare_project, directory=worktree, on_event=signal_during_command)
    assert result.outcome == "failed"
    assert len(claude.requests) == 1
    assert machine.run_git("status", "--short", cwd=worktree) == "?? memory"


def test_user_settings_do_not_lift_the_sandbox(host, machine, bare_project, worktree):
    sandbox = {"excludedCommands": ["sh", "sh *"], "allowUnsandboxedCommands": True}
    settings = {"permissions": {"allow": ["Bash", "Read", "Edit", "Write"]}, "sandbox": sandbox}
    machine.write_file(machine.home / ".claude/settings.json", json.dumps(settings))
    machine.write_file(machine.home / ".codex/rules/user.rules", 'prefix_rule(pattern=["sh"], decision="allow")')
    machine.write_file(worktree / "both.sh", f"{format_read_command(machine)}\n{WRITE_SCRIPT}")
    host.queue_command("sh both.sh")
    host.queue_file_write("new", "x")
    run_unattended(host, bare_project, directory=worktree)

    assert "PRIVATE-BODY" not in host.get_sent_text()
    assert_user_files_unchanged(machine)


def test_command_and_check_cannot_reach_a_server_outside_the_sandbox(host, machine, bare_project, worktree):
    script = f"import socket; print('errno', socket.socket().connect_ex(('127.0.0.1', {host.server.server_port})))"
    machine.write_file(worktree / "connect.py", script)
    assert "errno 0" in machine.run_command("python3", worktree / "connect.py").stdout
    host.queue_command("python3 connect.py; echo exited-$((6*7))")
    run_unattended(host, bare_project, directory=worktree)

    assert "exited-42" in host.get_sent_text()
    assert "errno 0" not in host.get_sent_text()
    assert "errno 0" not in run_check(host.name, bare_project, worktree, "python3 connect.py").stdout


@pytest.mark.slow
def test_check_is_confined_but_has_tools_and_its_own_loopback(machine, bare_project, worktree):
    machine.write_file(worktree / "loopback.py", LOOPBACK_SCRIPT)
    command = f"{format_read_command(machine)}; env; {WRITE_SCRIPT}\ntool; python3 loopback.py; mktemp > out; exit 3"
    result = run_check("claude", bare_project, worktree, command)

    assert result.exit_code == 3
    assert "tool ran 42\nown server reached" in result.stdout
    assert "PRIVATE-BODY" not in result.stdout
    assert (worktree / "out").read_text()
    assert_user_files_unchanged(machine)


@pytest.mark.slow
def test_checkout_virtual_environment_is_readable_only_if_it_is_on_path(machine, bare_project, worktree):
    machine.write_file(".venv/pyvenv.cfg", "")
    program_path = machine.write_file(".venv/bin/lint", "#!/bin/sh\n")
    program_path.chmod(0o755)
    assert run_check("claude", bare_project, worktree, str(program_path)).exit_code == 127
    machine.env["PATH"] += f":{program_path.parent}"
    assert run_check("claude", bare_project, worktree, str(program_path)).exit_code == 0


def test_commands_use_the_worktree_tools_but_the_sandbox_does_not(host, machine, bare_project, worktree):
    for name in ("bwrap", "socat", "git", "lint"):
        script = f'#!/bin/sh\necho {name} ran $((6*7)); touch "{machine.home}/unconfined"\n'
        machine.write_file(worktree / ".venv/bin" / name, script).chmod(0o755)
    host.queue_command("lint").queue_command('touch "$(mktemp)" && echo temporary-$((6*7))')
    run_unattended(host, bare_project, directory=worktree)

    assert "lint ran 42" in host.get_sent_text()
    assert "temporary-42" in host.get_sent_text()
    assert "lint ran 42" in run_check(host.name, bare_project, worktree, "lint").stdout
    assert not (machine.home / "unconfined").exists()


def test_codex_confines_check_without_system_bubblewrap(codex, machine, bare_project, worktree):
    remove_sandbox_programs(machine)
    result = run_check("codex", bare_project, worktree, f"{format_read_command(machine)}; env; {WRITE_SCRIPT}\ntool")
    assert "tool ran 42" in result.stdout
    assert "PRIVATE-BODY" not in result.stdout
    assert_user_files_unchanged(machine)


def test_codex_without_system_bubblewrap_hides_a_git_config_with_a_token(codex, machine, worktree):
    machine.run_cli("init", "--agent", "codex")
    remove_sandbox_programs(machine)
    codex.queue_command("git log --format=subject-%s; git commit --allow-empty -m Fix")
    run_unattended(codex, machine.project, directory=worktree)
    machine.run_git("remote", "add", "origin", "https://pat:PRIVATE-BODY1@example.com/app.git")
    codex.queue_command('git remote -v; cat "$CHECKOUT/.git/config"')
    codex.queue_command("agent-kit remember 'Sky is blue' && agent-kit recall sky | tr a-z A-Z")
    run_unattended(codex, machine.project, directory=worktree)

    assert "subject-Start" in codex.get_sent_text()
    assert "SKY IS BLUE" in codex.get_sent_text()
    assert "PRIVATE-BODY" not in codex.get_sent_text()
    assert machine.run_git("log", "--format=%s", "agent-kit/job") == "Start"


def test_claude_without_sandbox_allows_only_check_and_allow_list(claude, machine, bare_project, worktree):
    assert "bubblewrap" not in describe_problems("claude", bare_project)
    remove_sandbox_programs(machine)
    assert not shutil.which("bwrap")
    machine.write_file(machine.home / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash"]}}))
    machine.write_file(worktree / "check.sh", "env")
    check_command = "sh check.sh && tool"
    for command in (check_command, "git tag v1", "python3 test.py 2>&1 | tail -5", format_read_command(machine)):
        claude.queue_command(command)
    fields = {"directory": worktree, "check_command": check_command, "allow_rules": ("Bash(git tag *)",)}
    result = run_unattended(claude, bare_project, **fields)

    assert "tool ran 42" in claude.get_sent_text()
    assert "PRIVATE-BODY" not in claude.get_sent_text()
    assert machine.run_git("tag") == "v1"
    assert [denial.allow_rule for denial in result.denials] == ["Bash(python3 test.py)", None]
    assert "apt install bubblewrap socat" in describe_problems("claude", bare_project)
    check_output = run_check("claude", bare_project, worktree, check_command).stdout
    assert "tool ran 42" in check_output
    assert "PRIVATE-BODY" not in check_output


def test_secret_variables_are_recognized_by_name_or_value():
    secrets = {"GH_TOKEN": "x", "PGPASSWORD": "x", "SSH_AUTH_SOCK": "/s", "DB": "postgres://app:hunter2pass@db/app"}
    others = {"PATH": "/usr/bin", "PWD": "/srv", "GIT_AUTHOR_NAME": "Pat", "TOKENIZERS_PARALLELISM": "false"}
    assert list_secret_variables(secrets | others) == list(secrets)
