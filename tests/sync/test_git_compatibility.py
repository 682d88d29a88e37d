"""Git settings that differ between users. A Git version ignores the settings that it predates."""

import pytest

from agent_kit.services import memory_commands
from agent_kit.util import git
from agent_kit.util.errors import KitError


@pytest.mark.parametrize(
    "variables",
    [{}, {"GIT_DEFAULT_REF_FORMAT": "reftable"}, {"GIT_DEFAULT_HASH": "sha256"}],
    ids=["default", "reftable", "sha256"],
)
@pytest.mark.slow
def test_two_machines_merge_whatever_the_default_repository_format(machine, tmp_path, variables):
    machine.env.update(variables)
    machine.run_git("config", "--global", "safe.bareRepository", "explicit")
    remote_url = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", "--object-format=sha1", remote_url)
    first = tmp_path / "first"
    machine.run_git("init", "-q", first)
    machine.run_git("commit", "-q", "--allow-empty", "-m", "Start", cwd=first)
    second = tmp_path / "second"
    machine.run_git("clone", "-q", first, second)
    for directory in (first, second):
        machine.run_cli("init", cwd=directory)
        machine.run_cli("remember", f"Written in {directory.name}", cwd=directory)
    for directory in (first, second, first):
        machine.run_cli("sync", "--remote", remote_url, cwd=directory)
    for directory in (first, second):
        committed = machine.run_git("show", "HEAD:experiences.jsonl", cwd=directory / "memory")
        assert "Written in first" in committed
        assert "Written in second" in committed


@pytest.mark.slow
def test_memory_repository_created_with_reftable_commits(machine):
    machine.run_git("config", "--global", "init.defaultRefFormat", "reftable")
    machine.run_git("init", "-q", "--bare", "--object-format=sha1", "-b", "agent-memory", ".git/agent-kit/memory.git")
    machine.run_cli("init")
    machine.run_cli("remember", "Committed")
    assert "Committed" in machine.run_git("-C", "memory", "show", "HEAD:experiences.jsonl")


@pytest.mark.slow
def test_sha256_remote_is_refused_with_the_command_that_creates_a_usable_one(machine, tmp_path):
    machine.run_git("init", "-q", "--bare", "--object-format=sha256", tmp_path / "remote.git")
    assert "--object-format=sha1" in machine.run_cli("init", "--remote", tmp_path / "remote.git", check=False).stderr


@pytest.mark.slow
def test_policy_rejection_is_reported_whole_and_not_retried(machine, tmp_path):
    policy_lines = [f"Rule {number}: 100% of commits must be signed" for number in range(8)]
    remote_url = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", remote_url)
    script = "".join(f"echo '{line}'\n" for line in policy_lines)
    machine.write_file(remote_url / "hooks/pre-receive", f"#!/bin/sh\necho push >> attempts\n{script}exit 1\n").chmod(
        0o755
    )
    machine.run_cli("init")
    with pytest.raises(KitError) as failure:
        memory_commands.sync_memory(machine.project, str(remote_url))
    assert all(line in str(failure.value) for line in policy_lines)
    assert "Counting objects" not in str(failure.value)
    assert (remote_url / "attempts").read_text() == "push\n"


def test_long_git_error_keeps_its_start_and_end(machine):
    with pytest.raises(git.GitError, match=r"START.* … .*END$") as failure:
        git.run_git(machine.root, "-c", f"alias.fail=!echo START{'x' * 50_000}END >&2; exit 1", "fail")
    assert len(str(failure.value)) < git.MAX_ERROR_LENGTH + 100
