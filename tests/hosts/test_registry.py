"""Host lookup, and the host methods that hooks call."""

import sys
from pathlib import Path

import pytest

from agent_kit.hosts.registry import get_host, get_strictest_host
from agent_kit.util.errors import KitError


def test_unknown_host_error_lists_supported_hosts():
    with pytest.raises(KitError, match=r"'other'.*claude or codex"):
        get_host("other")


def test_get_host_imports_only_host_modules(machine):
    source = (
        "import sys; from agent_kit.hosts.registry import get_host; "
        "get_host('claude'); get_host('codex'); print(*sys.modules)"
    )
    module_names = machine.run_command(sys.executable, "-c", source).stdout.split()
    assert {name.removeprefix("agent_kit.") for name in module_names if name.startswith("agent_kit.")} == {
        "hosts",
        "hosts.registry",
        "hosts.claude",
        "hosts.claude.host",
        "hosts.codex",
        "hosts.codex.host",
    }


@pytest.mark.parametrize(
    ("host_names", "expected_name"), [([], "claude"), (["claude"], "claude"), (["claude", "codex"], "codex")]
)
def test_strictest_host_is_codex_if_installed(bare_project, host_names, expected_name):
    bare_project.installation.host_names = host_names
    assert get_strictest_host(bare_project).name == expected_name


@pytest.mark.parametrize(("host_name", "expected_length"), [("claude", 4), ("codex", 8)])
def test_hook_output_is_measured_in_unit_of_host(host_name, expected_length):
    assert get_host(host_name).measure_hook_output("aあ😀") == expected_length


def test_claude_appends_directory_to_session_path(machine):
    env_file = machine.write_file("env.sh", "PATH=/usr/bin\n")
    machine.env["CLAUDE_ENV_FILE"] = str(env_file)
    get_host("claude").extend_session_path(Path("/it's $here"))
    process = machine.run_command("sh", "-c", '. ./env.sh; echo "$PATH"')
    assert process.stdout == "/usr/bin:/it's $here\n"


def test_codex_ignores_inherited_claude_variables(machine):
    env_file = machine.root / "env.sh"
    machine.env.update(CLAUDE_ENV_FILE=str(env_file), CLAUDE_PROJECT_DIR=str(machine.root))
    codex_host = get_host("codex")
    codex_host.extend_session_path(machine.root)
    assert not env_file.exists()
    assert codex_host.get_launch_directory() is None
