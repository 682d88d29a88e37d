"""A remote branch holds the memory of one project."""

import json

import pytest

from agent_kit.services import memory_commands
from agent_kit.setup import install
from agent_kit.sync import project_identity
from agent_kit.util.errors import KitError


@pytest.fixture
def remote_url(machine, tmp_path):
    machine.run_git("init", "-q", "--bare", tmp_path / "remote.git")
    return str(tmp_path / "remote.git")


def create_project(machine, name, *, commit_message=None):
    directory = machine.root.parent / name
    machine.run_git("init", "-q", directory)
    if commit_message:
        machine.run_git("commit", "-q", "--allow-empty", "-m", commit_message, cwd=directory)
    return directory


def join_remote(directory, remote_url):
    """Run `init --remote`, and return its sync error, if any."""
    return install.init_project(directory, install.InitOptions(remote=remote_url, learning=False)).error


def read_remote_roots(machine, remote_url):
    marker = json.loads(machine.run_git("--git-dir", remote_url, "show", "agent-memory:format.json"))
    assert marker["format"] == 2
    return set(marker.get(project_identity.ROOT_COMMITS_KEY, ()))


@pytest.mark.slow
def test_another_project_is_refused_until_it_chooses_a_branch_or_merges(machine, remote_url):
    join_remote(machine.root, remote_url)
    machine.run_cli("remember", "Belongs to the first project")
    memory_commands.sync_memory(machine.project)
    remote_tip = machine.run_git("--git-dir", remote_url, "rev-parse", "agent-memory")
    other = create_project(machine, "other", commit_message="Another project")
    experiences = other / "memory/experiences.jsonl"

    error = join_remote(other, remote_url)
    assert "--branch" in error
    assert "--merge-unrelated" in error
    assert machine.run_git("--git-dir", remote_url, "rev-parse", "agent-memory") == remote_tip
    machine.run_cli("sync", "--branch", "other-memory", cwd=other)
    assert experiences.read_text() == ""

    assert "another project" in machine.run_cli("sync", "--branch", "agent-memory", cwd=other, check=False).stderr
    assert (
        machine.run_cli("sync", "--merge-unrelated", cwd=other, env={"AGENT_KIT_RUN": "r-1"}, check=False).returncode
        == 1
    )
    machine.run_cli("sync", "--merge-unrelated", cwd=other)
    assert "Belongs to the first project" in experiences.read_text()
    assert memory_commands.sync_memory(machine.project).news == []
    assert read_remote_roots(machine, remote_url) == {
        machine.run_git("rev-parse", "HEAD", cwd=path) for path in (machine.root, other)
    }
    assert not (other / "memory/set-aside").exists()


@pytest.mark.slow
def test_full_and_shallow_clones_and_a_repository_without_commits_merge(machine, remote_url):
    root_commit = machine.run_git("rev-parse", "HEAD")
    machine.run_git("commit", "-q", "--allow-empty", "-m", "Second")
    full = machine.root.parent / "full"
    machine.run_git("clone", "-q", machine.root, full)
    shallow = machine.root.parent / "shallow"
    machine.run_git("clone", "-q", "--depth=1", machine.root.as_uri(), shallow)
    for directory in (machine.root, full, shallow, create_project(machine, "empty")):
        assert join_remote(directory, remote_url) is None
    assert read_remote_roots(machine, remote_url) == {root_commit}


@pytest.mark.slow
@pytest.mark.parametrize("is_shallow_first", [False, True])
def test_shallow_clone_merges_only_with_its_own_project(machine, remote_url, is_shallow_first):
    machine.run_git("commit", "-q", "--allow-empty", "-m", "Second")
    shallow = machine.root.parent / "shallow"
    machine.run_git("clone", "-q", "--depth=1", machine.root.as_uri(), shallow)
    other = create_project(machine, "other", commit_message="Another project")
    first, second = (shallow, other) if is_shallow_first else (other, shallow)
    assert join_remote(first, remote_url) is None
    assert "another project" in join_remote(second, remote_url)
    assert (join_remote(machine.root, remote_url) is None) == is_shallow_first


@pytest.mark.slow
def test_first_commit_is_recorded_by_the_next_sync(machine, remote_url):
    first = create_project(machine, "first")
    join_remote(first, remote_url)
    assert read_remote_roots(machine, remote_url) == set()
    machine.run_git("commit", "-q", "--allow-empty", "-m", "A late first commit", cwd=first)
    machine.run_cli("sync", cwd=first)
    assert "another project" in join_remote(machine.root, remote_url)


@pytest.mark.slow
def test_rewritten_history_keeps_syncing_and_its_clones_merge(machine, remote_url):
    join_remote(machine.root, remote_url)
    machine.run_git("commit", "-q", "--amend", "--allow-empty", "-m", "A new root commit")
    memory_commands.sync_memory(machine.project)
    clone = machine.root.parent / "clone"
    machine.run_git("clone", "-q", machine.root, clone)
    assert join_remote(clone, remote_url) is None


@pytest.mark.parametrize("marker", [b"{", b"[]", b'{"format": 1}', b'{"project_root_commits": 7}'])
def test_format_file_without_readable_root_commits_refuses_nothing_and_erases_nothing(bare_project, marker):
    project_identity.require_same_project(bare_project, marker)
    merged = project_identity.merge_format_files(b'{"format": 1, "project_root_commits": ["a"]}', marker)
    assert json.loads(merged)[project_identity.ROOT_COMMITS_KEY] == ["a"]
    with pytest.raises(KitError, match="another project"):
        project_identity.require_same_project(bare_project, merged)
