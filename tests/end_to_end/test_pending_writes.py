"""A write from a real host's session is committed under its own message, and reaches the next session."""

import pytest


@pytest.mark.slow
def test_write_in_a_session_is_committed_and_briefed(machine, host):
    machine.run_cli("init", "--agent", host.name, "--no-learning")
    command_name = "agent-kit" if host.name == "claude" else machine.project.launcher_path
    sandbox_options = ["--sandbox", "workspace-write"] if host.name == "codex" else []
    host.queue_command(f"{command_name} remember 'Walruses have tusks'")

    host.run_session("Take a note", *sandbox_options)
    machine.wait_for_worker()

    assert "Remember: Walruses have tusks" in machine.run_git("-C", "memory", "log", "--format=%s").splitlines()
    host.reset_server().run_session("Hello")
    assert "Walruses have tusks" in host.get_sent_text(0)
