"""The repository that a run sees in place of the user's, and what comes back from it."""

import pytest
from run_helpers import commit_files, open_run

from agent_kit.hosts.protocol import CommandCall
from agent_kit.hosts.registry import get_host
from agent_kit.setup import install

pytestmark = pytest.mark.slow

READ_SCRIPT = "git config --list; git stash show -p; git cat-file --batch-all-objects --batch | tr -cd '[:print:]'"


@pytest.fixture(autouse=True)
def project(machine):
    commit_files(machine, {"app.py": "COMMITTED-BODY"}, "Add the app")
    install.init_project(machine.root, install.InitOptions(agent="both"))
    return machine.project


def add_private_content(machine):
    machine.run_git("remote", "add", "origin", "https://pat:PRIVATE-URL@example.com/app.git")
    machine.run_git("config", "http.extraHeader", "PRIVATE-HEADER")
    machine.run_git("config", "--global", "github.token", "PRIVATE-TOKEN")
    machine.write_file("app.py", "PRIVATE-STASH")
    machine.run_git("stash")
    machine.run_git("gc", "--quiet")
    machine.write_file("staged.py", "PRIVATE-INDEX")
    machine.run_git("add", "staged.py")


def run_sandboxed(machine, script):
    """Return the record and the output of a run whose agent executes `script` in the sandbox."""
    with open_run(machine) as (run, directory):
        call = CommandCall(command=script, directory=directory, permissions="edit", timeout=60)
        output = get_host("claude").run_command(machine.project, call).stdout
    return run, output


def test_run_commits_but_cannot_read_or_damage_the_users_repository(host, machine):
    add_private_content(machine)
    machine.run_git("branch", "agent-kit/other")
    machine.write_config(agent=host.name, run={"check": f"{READ_SCRIPT}; exit 1"})
    host.queue_command(READ_SCRIPT)
    host.queue_command("echo x > fix; git add fix; git commit -m Fix; git branch --force agent-kit/other HEAD")
    run = machine.run_json("run")

    assert "COMMITTED-BODY" in host.get_sent_text()
    assert "https://example.com/app.git" in run["check_output"]
    assert "PRIVATE-" not in host.get_sent_text() + run["check_output"]
    assert machine.run_git("log", "-1", "--format=%s %an", "agent-kit/default") == "Fix Pat"
    assert machine.run_git("rev-parse", "agent-kit/other") == machine.run_git("rev-parse", "main")


def test_deleted_objects_are_not_the_users_and_the_files_are_still_delivered(machine):
    script = 'echo x > fix; git add fix; git commit -qm Fix; rm -rf "$(git rev-parse --git-common-dir)"/objects/??'
    run, _ = run_sandboxed(machine, script)
    assert run.changed == ["fix"]
    machine.run_git("fsck", "--full")


def test_git_can_lock_packed_refs_as_a_commit_does(machine):
    _, output = run_sandboxed(machine, "git update-ref -d AUTO_MERGE && git log -1 --format=%s main")
    assert output == "Add the app\n"


def test_history_follows_new_rewritten_and_pruned_commits(machine):
    run_sandboxed(machine, "true")
    commit_files(machine, {"new.py": ""}, "Second")
    assert run_sandboxed(machine, "git log --format=%s")[1] == "Second\nAdd the app\nStart\n"
    machine.run_git("commit", "--amend", "-qm", "Amended")
    machine.run_git("tag", "-a", "v1", "-m", "Release")
    assert run_sandboxed(machine, "git log -1 --format=%s; git describe; git fsck --no-dangling")[1] == "Amended\nv1\n"


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_run_commits_in_an_incomplete_clone(machine, option):
    commit_files(machine, {"app.py": "Second version"})
    machine.run_git("config", "uploadpack.allowFilter", "true")
    machine.run_git("clone", option, machine.root.as_uri(), "../clone")
    machine.root = machine.root.parent / "clone"
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    run, _ = run_sandboxed(machine, "git log > log.txt && git add log.txt && git commit -qm Log")
    assert machine.run_git("log", "-1", "--format=%s", run.head) == "Log"


def test_uninstall_deletes_the_copied_history(machine, project):
    run_sandboxed(machine, "true")
    assert project.private_repository_directory.exists()
    machine.run_cli("uninstall")
    assert not project.private_repository_directory.exists()
