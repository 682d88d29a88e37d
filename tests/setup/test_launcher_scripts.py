"""The launcher and hook scripts that `init` writes."""

import pytest


@pytest.mark.slow
def test_hook_of_removed_installation_is_silent_and_status_reports_it(machine):
    machine.run_cli("init")
    for script in (machine.project.hook_script_path, machine.project.launcher_path):
        script.write_text(script.read_text().replace("/bin/python", "/gone/python"))
    assert machine.run_command(machine.project.hook_script_path, "start", "claude", input="{}").stdout == ""
    assert "no longer installed" in machine.run_cli("status").stdout
