"""Stage the hosts' deny rules for the commands that approved rules forbid."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from agent_kit.hosts.registry import list_hosts
from agent_kit.learning.candidates.deny_commands import validate_commands
from agent_kit.learning.install.staged_files import StagedFiles
from agent_kit.project import Project
from agent_kit.project.installation import read_installation
from agent_kit.util.errors import KitError

type _CommandsById = dict[str, list[str]]


class DeniedCommands:
    """The commands that are denied on this machine, by the id of their rule.

    The installation record holds them, so that `init` writes the same deny rules and `uninstall` removes them.
    """

    def __init__(self, project: Project, staged_files: StagedFiles) -> None:
        self._project = project
        self._staged_files = staged_files
        self._staged_commands: _CommandsById | None = None

    def _reload_project(self) -> Project:
        """Return a copy of the project, whose installation record may be modified."""
        state_directory = self._project.state_directory
        return Project(state_directory, read_installation(state_directory), self._project.checkout)

    @cached_property
    def _installed_commands(self) -> _CommandsById:
        return self._reload_project().installation.denied_commands

    @cached_property
    def _are_files_current(self) -> bool:
        contents = _build_files(self._reload_project())
        return all(self._staged_files.read_file(path) == text for path, text in contents.items())

    def is_installed(self, candidate_id: str, commands: list[str]) -> bool:
        """Return whether the hosts deny exactly `commands` on behalf of `candidate_id`."""
        if self._installed_commands.get(candidate_id, []) != commands:
            return False
        return not commands or self._are_files_current

    def stage_commands(self, candidate_id: str, commands: list[str]) -> None:
        """Make `commands` the ones that `candidate_id` denies."""
        commands_by_id = dict(self._installed_commands if self._staged_commands is None else self._staged_commands)
        if not commands_by_id.pop(candidate_id, None) and not commands:
            return
        if commands:
            commands_by_id[candidate_id] = validate_commands(commands)
        project = self._reload_project()
        project.installation.denied_commands = commands_by_id
        for path, text in _build_files(project).items():
            if self._staged_files.read_file(path) is None and text is not None:
                self._staged_files.stage_git_ignore([path], is_ignored=True)
            self._staged_files.stage_file(path, text)
        self._staged_commands = commands_by_id

    def remove_unknown_rules(self, known_ids: Collection[str]) -> None:
        """Stage the removal of the commands whose rule is not in `known_ids`, because it was forgotten."""
        for candidate_id in self._installed_commands:
            if candidate_id not in known_ids:
                self.stage_commands(candidate_id, [])

    @contextmanager
    def record_installation(self) -> Iterator[None]:
        """Record which deny rules are agent-kit's, once the `with` block has written the staged files."""
        if self._staged_commands is None:
            yield
            return
        project = self._reload_project()
        if project.installation.denied_commands != self._installed_commands:
            raise KitError("Another decision changed the denied commands meanwhile. Nothing was written; try again.")
        project.installation.denied_commands = self._staged_commands
        _build_files(project)  # updates the installation record from the files as they still are
        yield
        project.save_installation()
        self._project.installation = project.installation


def _build_files(project: Project) -> dict[Path, str | None]:
    contents = {**host.build_deny_files(project) for host in list_hosts(project)}
    run_worktrees = project.get_worktree_directory("")  # each run starts with a copy of the checkout's files
    return {
        path: None if content is None else content.decode()
        for path, content in contents.items()
        if not path.is_relative_to(run_worktrees)
    }
