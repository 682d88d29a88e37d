"""Detecting that memory's remote is also a remote of the project."""

import pytest

from agent_kit.sync.remote_url import get_exposure_warning


@pytest.mark.slow
@pytest.mark.parametrize("command", ["init", "sync"])
def test_remote_of_the_project_is_refused_without_confirmation(machine, project, remote_path, command):
    machine.run_git("remote", "add", "origin", remote_path)
    result = machine.run_cli(command, "--remote", remote_path, check=False)
    assert result.returncode == 1
    assert "--yes" in result.stderr
    assert machine.run_json("sync")["remote"] is None
    assert machine.run_git("-C", remote_path, "for-each-ref") == ""

    assert "everyone who can read the project" in machine.run_cli(command, "--remote", remote_path, "--yes").stderr
    assert machine.run_git("-C", remote_path, "for-each-ref", "--format=%(refname)") == "refs/heads/agent-memory"


@pytest.mark.parametrize(
    ("origin_url", "memory_url", "is_same_repository"),
    [
        ("git@git.invalid:pat/app.git", "ssh://git@git.invalid:22/pat/app.git", True),
        ("https://git.invalid:8443/Pat/App/", "git+ssh://git.invalid/pat/app.git", True),
        ("git@git.invalid:/pat/app.git", "ssh://git@ssh.git.invalid:443/pat/app", True),
        ("work:pat/app", "https://pat@git.invalid/pat/app.git", True),
        ("https://git.invalid/pat/app", "work:pat/app.git", True),
        ("https://mirror.invalid/pat/app", "git@git.invalid:pat/app", True),
        ("work:pat/app", "work:pat/app-memory", False),
        ("git@git.invalid:22/app", "ssh://git@git.invalid:22/app", False),
    ],
)
def test_remote_of_the_project_is_recognized_in_any_spelling(machine, origin_url, memory_url, is_same_repository):
    machine.run_git("config", "--global", "url.git@git.invalid:.insteadOf", "work:")
    machine.run_git("config", "--global", "url.ssh://git.invalid/.pushInsteadOf", "https://mirror.invalid/")
    machine.run_git("remote", "add", "origin", origin_url)
    assert bool(get_exposure_warning(machine.root, memory_url)) == is_same_repository
