"""Running Git."""

from agent_kit.util import git


def test_reading_the_index_does_not_execute_the_configured_fsmonitor(machine):
    marker_path = machine.home / "executed"
    machine.write_file("app.py", "")
    machine.run_git("add", "app.py")
    machine.run_git("config", "core.fsmonitor", f"touch {marker_path}; false")
    assert git.list_tracked_files(machine.root, "app.py") == ["app.py"]
    assert not marker_path.exists()
