"""Symlinks in the memory directory are never followed."""

import pytest
from memory_helpers import initialize_project, list_files_containing, read_entry_text, sync_projects

from agent_kit.services import briefing, memory_commands
from agent_kit.util.errors import KitError


@pytest.mark.parametrize("target_exists", [False, True])
@pytest.mark.parametrize(
    "name", ["experiences.jsonl", "knowledge.json", "working_memory.md", "forgotten.jsonl", "learning-candidates"]
)
def test_symlink_at_a_managed_path_is_refused_before_any_write(project, tmp_path, name, target_exists):
    target = tmp_path / "target"
    if target_exists:
        target.write_text('{"outside": "data"}\n')
    path = project.memory_directory / name
    path.unlink(missing_ok=True)
    path.symlink_to(target)
    with pytest.raises(KitError, match=f"{name} is a symlink"):
        memory_commands.wrap_session(
            project, {"summary": "zebra", "experiences": ["zebra"], "knowledge": {"pets": ["zebra"]}}
        )
    with pytest.raises(KitError, match=f"{name} is a symlink"):
        memory_commands.sync_memory(project)
    assert path.is_symlink()
    assert list_files_containing(project, "zebra") == []
    assert target.read_text() == '{"outside": "data"}\n' if target_exists else not target.exists()
    path.unlink()
    assert read_entry_text(project, memory_commands.remember_entry(project, "Works again")) == "Works again"


def test_other_symlinks_are_reported_and_their_targets_are_not_committed(machine, project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file.md").write_text("zebra")
    targets = {"dangling": "absent", "directory": "outside", "file.md": "outside/file.md"}
    for name, target in targets.items():
        (project.memory_directory / name).symlink_to(tmp_path / target)
    assert "not committed or synced: dangling, directory, file.md." in memory_commands.sync_memory(project).news[0]
    assert "not committed or synced" in briefing.build_briefing(project).text
    assert "zebra" not in machine.run_git("-C", "memory", "log", "-p")
    (project.memory_directory / ".gitignore").write_text("\n".join(targets))
    assert memory_commands.sync_memory(project).news == []
    assert "not committed or synced" not in briefing.build_briefing(project).text


@pytest.mark.slow
def test_remote_deletion_does_not_follow_a_symlink(projects, tmp_path):
    local, other = projects
    (local.memory_directory / "daily").mkdir()
    (local.memory_directory / "daily/monday.md").write_text("Keep\n")
    sync_projects(local, other)
    (local.memory_directory / "daily").rename(tmp_path / "daily")
    (local.memory_directory / "daily").symlink_to(tmp_path / "daily")
    (other.memory_directory / "daily/monday.md").unlink()
    sync_projects(other, local)
    assert (tmp_path / "daily/monday.md").read_text() == "Keep\n"


@pytest.mark.slow
def test_remote_change_behind_a_symlink_is_not_reverted(projects, tmp_path):
    local, other = projects
    (tmp_path / "outside").mkdir()
    (local.memory_directory / "daily").symlink_to(tmp_path / "outside")
    (other.memory_directory / "daily").mkdir()
    for text in ("First\n", "Second\n"):
        (other.memory_directory / "daily/monday.md").write_text(text)
        memory_commands.remember_entry(local, text)
        sync_projects(other, local)
        assert (other.memory_directory / "daily/monday.md").read_text() == text
    assert list((tmp_path / "outside").iterdir()) == []


def test_memory_directory_may_be_a_symlink_and_a_dangling_one_is_reported(machine):
    target = machine.root / "docs/notes"
    target.mkdir(parents=True)
    (machine.root / "memory").symlink_to("docs/notes")
    project = initialize_project(machine)
    assert read_entry_text(project, memory_commands.remember_entry(project, "A zebra")) == "A zebra"
    assert machine.run_git("status", "--porcelain") == "?? CLAUDE.md"
    target.rename(machine.root / "docs/moved")
    with pytest.raises(OSError, match="target docs/notes is not a directory"):
        memory_commands.remember_entry(project, "Lost")
    assert "dangling symlink" in briefing.build_briefing(project).text
    assert not target.exists()
