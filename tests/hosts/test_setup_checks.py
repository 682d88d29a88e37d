"""The problems that `Host.check_setup` reports."""

import json

import pytest
from host_helpers import describe_problems, write_settings

from agent_kit.hosts.registry import HOST_NAMES
from agent_kit.util import files


@pytest.fixture(params=HOST_NAMES)
def host_name(request, bare_project):
    """The name of a host whose settings are installed, but whose executable is not on PATH."""
    write_settings(request.param, bare_project)
    return request.param


def install_outdated_executable(machine, host_name):
    files.write_atomic(machine.home / "bin" / host_name, "#!/bin/sh\necho 0.9.1\n", 0o700)


def test_missing_executable_is_reported(host_name, bare_project):
    assert "not on PATH" in describe_problems(host_name, bare_project, thorough=False)


def test_executable_is_looked_up_in_given_environment(host_name, machine, bare_project):
    install_outdated_executable(machine, host_name)
    assert "not on PATH" in describe_problems(host_name, bare_project, env={"PATH": "/nonexistent"})


@pytest.mark.slow
def test_only_thorough_check_reports_outdated_executable(host_name, machine, bare_project):
    install_outdated_executable(machine, host_name)
    assert describe_problems(host_name, bare_project, thorough=False) == ""
    assert "version 0.9.1" in describe_problems(host_name, bare_project)


def test_failing_launcher_is_reported_with_stderr(host_name, bare_project):
    files.write_atomic(bare_project.launcher_path, "#!/bin/sh\necho no Python >&2; exit 1\n", 0o700)
    assert "no Python" in describe_problems(host_name, bare_project)


def test_missing_hook_script_is_reported(host_name, bare_project):
    bare_project.hook_script_path.unlink()
    assert "hooks do nothing" in describe_problems(host_name, bare_project, thorough=False)


def test_ineffective_claude_settings_and_missing_login_are_reported(claude, machine, bare_project):
    write_settings("claude", bare_project)
    user_settings = {"allow": [], "disableAllHooks": True, "permissions": {"deny": ["Write(/x)"]}, "model": 3}
    machine.write_file(".claude/settings.json", json.dumps(user_settings))
    del machine.env["ANTHROPIC_API_KEY"]
    description = describe_problems("claude", bare_project)
    for expected_text in ("top-level `allow`", "hooks off", "Edit(/x)", "model", "auth login"):
        assert expected_text in description


def test_untrusted_or_modified_codex_hooks_are_reported(codex, bare_project):
    hooks_path = write_settings("codex", bare_project)
    assert "/hooks" in describe_problems("codex", bare_project)

    codex.trust_project()
    write_settings("codex", bare_project)
    assert describe_problems("codex", bare_project) == ""

    hooks_path.write_text(hooks_path.read_text().replace('"timeout": 30', '"timeout": 31'))
    assert "/hooks" in describe_problems("codex", bare_project)


def test_missing_codex_provider_key_is_reported(codex, machine, bare_project):
    del machine.env["STANDIN_KEY"]
    assert "STANDIN_KEY" in describe_problems("codex", bare_project)


def test_missing_codex_login_is_reported(codex, machine, bare_project):
    config = codex.render_config().replace('env_key = "STANDIN_KEY"', "requires_openai_auth = true")
    machine.write_file(machine.home / ".codex/config.toml", config)
    assert "codex login" in describe_problems("codex", bare_project)
