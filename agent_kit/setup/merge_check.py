"""Self-test for `doctor`: sync two scratch memories through a scratch remote, with this machine's Git."""

import tempfile
from pathlib import Path

from agent_kit.memory import layout, reader
from agent_kit.project import Project
from agent_kit.project.installation import Installation
from agent_kit.project.paths import STATE_DIRECTORY_NAME
from agent_kit.sync import remote
from agent_kit.sync.repository import MemoryRepository
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

_MACHINE_IDS = ("first", "second")


def _create_repository(directory: Path, *options: str) -> None:
    """Run `git init` without the user's global hooks and template."""
    git.run_git(directory.parent, *git.DISABLE_HOOKS, "init", "--quiet", "--template=", *options, directory.name)


def _create_project(directory: Path, remote_directory: Path) -> Project:
    """Create a project whose memory holds one experience, with the name of `directory` as its id."""
    _create_repository(directory)
    project = Project(directory / ".git" / STATE_DIRECTORY_NAME, Installation(machine_id=directory.name))
    project.installation.remote_url = str(remote_directory)
    project.save_installation()
    experience = {"id": directory.name, "description": f"Written on the {directory.name} machine"}
    files.write_atomic(project.memory_directory / layout.EXPERIENCES_FILE, files.encode_json(experience, indent=None))
    MemoryRepository(project).ensure_initialized()
    return project


def verify_merge() -> None:
    """Raise unless both memories end with the entries of both."""
    with tempfile.TemporaryDirectory(prefix="agent-kit-doctor-") as name:
        directory = Path(name).resolve()
        _create_repository(directory / "remote.git", "--bare", "--object-format=sha1")
        git.run_git(directory, "--git-dir=remote.git", "config", "core.hooksPath", "/dev/null")
        first, second = (_create_project(directory / machine, directory / "remote.git") for machine in _MACHINE_IDS)
        for project in (first, second, first):
            remote.sync_memory(project)
        for project in (first, second):
            entry_ids = sorted(entry.id for entry in reader.read_entries(project, layout.EXPERIENCES_FILE))
            if entry_ids != sorted(_MACHINE_IDS):
                raise KitError(f"Expected entries {sorted(_MACHINE_IDS)}, found {entry_ids}.")
