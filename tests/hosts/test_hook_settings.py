"""Installing agent-kit's entries in the hosts' settings files, and uninstalling them."""

import codecs
import json

import pytest
from host_helpers import SETTINGS_PATHS, describe_problems, write_settings

from agent_kit.hosts.registry import HOST_NAMES, get_host
from agent_kit.project import find_project
from agent_kit.util import files
from agent_kit.util.errors import KitError

USER_HOOK_GROUP = {"matcher": "", "hooks": [{"type": "command", "command": "echo agent-kit-hook 日本語"}]}
USER_SETTINGS = {
    "hooks": {"SessionStart": [USER_HOOK_GROUP], "Stop": []},
    "permissions": {"allow": ["Bash(agent-kit wrap *)"]},
}


@pytest.fixture(params=HOST_NAMES)
def host_name(request):
    return request.param


@pytest.mark.parametrize(
    "original_content",
    [
        pytest.param(None, id="missing"),
        pytest.param(b"", id="empty"),
        pytest.param(b"{ }", id="empty-object"),
        pytest.param(json.dumps(USER_SETTINGS).encode(), id="one-line"),
        pytest.param(codecs.BOM_UTF8 + json.dumps(USER_SETTINGS, indent="\t").encode(), id="bom-and-tabs"),
    ],
)
def test_install_is_idempotent_and_uninstall_restores_original_bytes(
    host_name, original_content, machine, bare_project
):
    if original_content is not None:
        machine.write_file(SETTINGS_PATHS[host_name], original_content)
    path = write_settings(host_name, bare_project)
    installed_content = path.read_bytes()
    write_settings(host_name, machine.project)
    assert path.read_bytes() == installed_content

    for _ in range(2):
        write_settings(host_name, machine.project, install=False)
        assert files.read_if_exists(path) == original_content
    assert not (machine.root / ".codex/rules/agent-kit.rules").exists()


def test_install_preserves_formatting(host_name, machine, bare_project):
    text = json.dumps(USER_SETTINGS, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    machine.write_file(SETTINGS_PATHS[host_name], text)
    installed_text = write_settings(host_name, bare_project).read_bytes().decode()
    assert '\r\n    "hooks"' in installed_text
    assert "日本語" in installed_text


def test_uninstall_preserves_user_entries_added_after_install(host_name, machine, bare_project):
    machine.write_file(SETTINGS_PATHS[host_name], json.dumps(USER_SETTINGS))
    path = write_settings(host_name, bare_project)
    document = json.loads(path.read_text())
    document["hooks"]["SessionStart"].append(USER_HOOK_GROUP)
    document["permissions"]["allow"].append("Bash(make *)")
    path.write_text(json.dumps(document))
    write_settings(host_name, bare_project)
    write_settings(host_name, bare_project, install=False)
    assert json.loads(path.read_text()) == {
        "hooks": {"SessionStart": [USER_HOOK_GROUP, USER_HOOK_GROUP], "Stop": []},
        "permissions": {"allow": ["Bash(agent-kit wrap *)", "Bash(make *)"]},
    }


def test_hooks_of_moved_project_are_updated_at_same_index(host_name, machine, bare_project):
    path = write_settings(host_name, bare_project)
    document = json.loads(path.read_text())
    document["hooks"]["SessionStart"].append(USER_HOOK_GROUP)
    path.write_text(json.dumps(document))
    moved_project = find_project(machine.root.rename(machine.root.with_name("moved")))
    assert "agent-kit init" in describe_problems(host_name, moved_project, thorough=False)

    text = write_settings(host_name, moved_project).read_text()
    assert str(machine.root) not in text
    assert json.loads(text)["hooks"]["SessionStart"][1:] == [USER_HOOK_GROUP]


def test_uninstall_works_without_recorded_changes(host_name, bare_project):
    path = write_settings(host_name, bare_project)
    bare_project.installation.settings_changes.clear()
    write_settings(host_name, bare_project, install=False)
    assert not path.exists()


@pytest.mark.parametrize(
    ("content", "expected_cause"),
    [('{\n"a": 1,\n}', "line 2"), ("[]", "top level"), ('{"hooks": {"Stop": {}}}', "hooks.Stop"), (b"\xff", "UTF-8")],
)
def test_invalid_settings_error_names_file_and_cause(host_name, content, expected_cause, machine, bare_project):
    machine.write_file(SETTINGS_PATHS[host_name], content)
    with pytest.raises(KitError, match=f"{SETTINGS_PATHS[host_name]}.*{expected_cause}"):
        get_host(host_name).build_settings_files(bare_project, install=True)
    assert expected_cause in describe_problems(host_name, bare_project, thorough=False)


def test_hooks_run_from_path_with_special_characters(host, machine, bare_project):
    machine.root = machine.root.rename(machine.root.with_name("Pat's [記憶] $x (1)"))
    machine.write_file(SETTINGS_PATHS[host.name], codecs.BOM_UTF8 + b"{}")
    files.write_atomic(machine.project.hook_script_path, '#!/bin/sh\necho "$1 $2" >> "$HOME/hook-calls"\n', 0o700)
    write_settings(host.name, machine.project)
    host.queue_file_write("memory/wrap.json", "{}")
    host.run_session("Hello.")

    hook_calls = (machine.home / "hook-calls").read_text().splitlines()
    assert hook_calls == [f"start {host.name}", f"prompt {host.name}", f"end {host.name}"]
    assert (machine.root / "memory/wrap.json").exists()
    assert describe_problems(host.name, machine.project) == ""
