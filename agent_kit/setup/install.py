"""`init` and `uninstall`. `init` plans and validates everything before its first write."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts import instruction_files, registry, review_skill
from agent_kit.project import Project, find_root, git_exclude
from agent_kit.project.config import Config, load_config, parse_config
from agent_kit.project.installation import Installation, read_installation
from agent_kit.project.paths import get_installation_path
from agent_kit.project.unattended import require_user
from agent_kit.services import briefing
from agent_kit.setup import launcher_scripts, memory_directory, problems, project_files, repository_layout
from agent_kit.setup.project_files import FileChanges
from agent_kit.sync import commit, remote, remote_url
from agent_kit.sync.repository import MemoryRepository, acquire_memory_lock
from agent_kit.util import files, git
from agent_kit.util.errors import KitError
lazy from agent_kit.learning.ingest import transcript_archive
lazy from agent_kit.runs.schedule import service


class InitOptions(NamedTuple):
    """The options of `init`. None keeps the current setting, or selects the default."""

    agent: str | None = None  # a host name, or "both"
    memory_directory: str | None = None
    language: str | None = None
    remote: str | None = None
    branch: str | None = None
    adopt: bool = False
    learning: bool | None = None
    dry_run: bool = False


class InitReport(NamedTuple):
    """The result of `init`. Its field names are the keys of `init --json`."""

    root: str
    changed: list[str]
    notes: list[str]
    next: list[str]
    error: str | None = None  # why the sync failed; everything else is set up


class _InitPlan(NamedTuple):
    project: Project
    config: Config
    is_first_install: bool
    is_learning_enabled: bool
    local_files: FileChanges  # excluded from the user's repository
    identity_files: FileChanges
    identity_template: bytes
    was_auto_memory_redirected: bool


def init_project(start: Path, options: InitOptions) -> InitReport:
    """Set up or repair agent-kit in the repository that contains `start`, creating the repository if needed."""
    require_user("set up agent-kit")
    plan = _build_plan(start, options)
    project = plan.project
    file_changes = plan.local_files | plan.identity_files
    changed_paths = _list_missing_repositories(project)
    notes = []
    sync_error = None
    if options.dry_run:
        changed_paths += project_files.apply_file_changes(project, file_changes, dry_run=True)
    else:
        _write_installation(plan, options)
        changed_scripts = launcher_scripts.write_scripts(project)
        if not plan.is_first_install:
            changed_paths += [os.path.relpath(path, project.root) for path in changed_scripts]
        notes += memory_directory.initialize_memory(project, plan.config.language)
        if plan.was_auto_memory_redirected and not project.installation.auto_memory_setting:
            changed_paths += _export_auto_memory(project)
        changed_paths += project_files.apply_file_changes(project, file_changes)
        notes += _import_auto_memory(project)
        load_config(project)  # also saves the backup of the config
        sync_notes, sync_error = _sync_if_configured(project)
        notes += sync_notes
        transcript_archive.restore_abridged_copies(project)
        notes += _list_memory_notes(project, options)
        briefing.build_briefing(project)  # fills the caches for the first hook
        if not plan.is_first_install:
            notes += service.restart_outdated_scheduler(project)
    notes += _list_usage_notes(plan)
    return InitReport(str(project.root), changed_paths, notes, _list_next_steps(plan), sync_error)


def uninstall_project(project: Project) -> list[str]:
    """Remove what `init` added, except memory, its history and the identity files. Return what was changed."""
    require_user("uninstall agent-kit")
    was_auto_memory_redirected = bool(project.installation.auto_memory_setting)
    file_changes = _build_host_settings(project, install=False) | review_skill.build_skill_files(project, None)
    for path in (project.config_path, project.opt_in_path):
        if not git.list_tracked_files(project.root, path.name):
            file_changes[path] = None
    config_data = files.read_if_exists(project.config_path)
    if config_data and project.config_path in file_changes:
        files.write_atomic(project.config_backup_path, config_data)  # a later `init` restores it
    changed_items = _export_auto_memory(project) if was_auto_memory_redirected else []
    if service.uninstall_service(project):
        changed_items.append("the scheduler's service")
    changed_items += project_files.apply_file_changes(project, file_changes)
    # A settings file that keeps the user's own entries stays excluded, because it may hold the service's API key.
    deleted_paths = [path for path in file_changes if not path.exists()]
    git_exclude.update_git_exclude(project.state_directory, [], _list_paths_in_root(project, deleted_paths))
    shutil.rmtree(project.bin_directory, ignore_errors=True)
    project.installation.host_names = []
    project.save_installation()
    return changed_items


def _build_plan(start: Path, options: InitOptions) -> _InitPlan:
    """Compute what `init` will write, without writing anything. Raise KitError if it cannot proceed."""
    project = _resolve_project(start, options.memory_directory)
    is_first_install = not project.host_names
    was_auto_memory_redirected = bool(project.installation.auto_memory_setting)
    project.installation.host_names = _select_host_names(project, options.agent)
    memory_directory.validate_memory_directory(project, adopt=options.adopt)
    config_data = project_files.build_config_file(project, options.language)
    config = parse_config(config_data)
    is_learning_enabled = options.learning
    if is_learning_enabled is None:
        is_learning_enabled = is_first_install or project.opt_in_path.exists()
    local_files: FileChanges = {
        project.config_path: config_data,
        project.opt_in_path: project_files.build_opt_in_file(project) if is_learning_enabled else None,
    }
    local_files |= review_skill.build_skill_files(project, config.language)
    identity_template = project_files.read_identity_template(config.language)
    return _InitPlan(
        project=project,
        config=config,
        is_first_install=is_first_install,
        is_learning_enabled=is_learning_enabled,
        local_files=local_files | _build_host_settings(project, install=True),
        identity_files=project_files.build_identity_files(project, identity_template),
        identity_template=identity_template,
        was_auto_memory_redirected=was_auto_memory_redirected,
    )


def _resolve_project(start: Path, memory_option: str | None) -> Project:
    """Return the project with the root and memory directory that it will have. Its installation is not saved."""
    state_directory, checkout = repository_layout.locate_repository(start)
    has_installation = get_installation_path(state_directory).exists()
    root = None
    if has_installation:
        installation = read_installation(state_directory)
        root = find_root(state_directory, installation, checkout)
    else:
        installation = Installation(machine_id=os.urandom(4).hex())
    root = root or repository_layout.choose_root(state_directory, checkout)
    installation.root = os.path.relpath(root, state_directory)
    if checkout and checkout != root and repository_layout.is_main_checkout(state_directory, checkout):
        installation.main_checkout = os.path.relpath(checkout, state_directory)
    if memory_option is not None:
        old_path = installation.memory_path
        installation.memory_path = memory_directory.normalize_memory_path(root, memory_option)
        if has_installation and installation.memory_path != old_path and (root / old_path).exists():
            raise KitError(f"Memory is already in {old_path}/. To move it, rename that directory first.")
    return Project(state_directory, installation)


def _select_host_names(project: Project, agent_option: str | None) -> list[str]:
    """Add the hosts of `--agent` to the current ones. Without it, prefer current, then used, then installed hosts."""
    if agent_option:
        added_names = registry.HOST_NAMES if agent_option == "both" else [agent_option]
        return sorted({*project.host_names, *added_names})
    installed_names = [name for name in registry.HOST_NAMES if shutil.which(name)]
    used_names = [name for name in installed_names if registry.get_host(name).has_user_data()]
    return project.host_names or used_names or installed_names or [registry.DEFAULT_HOST_NAME]


def _build_host_settings(project: Project, *, install: bool) -> FileChanges:
    file_changes: FileChanges = {}
    for host in registry.list_hosts(project):
        file_changes |= host.build_settings_files(project, install=install)
    return file_changes


def _import_auto_memory(project: Project) -> list[str]:
    """Copy the hosts' own memories into memory, then redact and commit them. Return messages for the user."""
    with acquire_memory_lock(project) as lock_fd:
        notes = [*host.import_auto_memory(project) for host in registry.list_hosts(project)]
        if notes:
            notes += commit.commit_hand_edits(MemoryRepository(project, lock_fd))
    return notes


def _export_auto_memory(project: Project) -> list[str]:
    return [*host.export_auto_memory(project) for host in registry.list_hosts(project)]


def _list_missing_repositories(project: Project) -> list[str]:
    directories = []
    if not project.git_directory.exists():
        directories.append(".git/")
    if not project.memory_gitdir_path.exists():
        directories.append(f"{project.installation.memory_path}/")
    return directories


def _list_paths_in_root(project: Project, paths: Iterable[Path]) -> list[str]:
    """Return `paths` relative to the root, omitting others. Worktrees share Git's exclude file, so they are covered."""
    return [str(path.relative_to(project.root)) for path in paths if path.is_relative_to(project.root)]


def _write_installation(plan: _InitPlan, options: InitOptions) -> None:
    """Create the repository if needed, save the installation record, and exclude the private files from Git."""
    project = plan.project
    if not project.git_directory.exists():
        git.run_git(project.root, "init", "--quiet")
    project.save_installation()
    if options.remote is not None or options.branch is not None:
        remote_url.set_remote(project, options.remote, options.branch)
    memory_target = project.memory_directory.resolve()  # a symlink may point to another directory of the project
    private_paths = _list_paths_in_root(project, [memory_target, *plan.local_files])
    git_exclude.update_git_exclude(project.state_directory, [project.installation.memory_path, *private_paths])


def _sync_if_configured(project: Project) -> tuple[list[str], str | None]:
    """Return the messages of the sync, and its error if it failed."""
    if not project.remote_url:
        return [], None
    try:
        return remote.sync_memory(project).news, None
    except remote.SyncError as error:
        return [], str(error)


def _list_memory_notes(project: Project, options: InitOptions) -> list[str]:
    notes = []
    if project.remote_url or options.adopt:
        notes.append(memory_directory.describe_memory(project))
    if imported_names := instruction_files.list_imported_memory_files(project):
        notes.append(
            f"An instruction file imports {', '.join(imported_names)} from memory, so runs cannot edit that, and what "
            "other machines write there is an instruction. Remove the import to make it a note."
        )
    notes += [f"{problem.what} {problem.fix}" for problem in problems.check_memory_untracked(project)]
    return notes


def _list_usage_notes(plan: _InitPlan) -> list[str]:
    """Return what uses model quota and up to which daily limit, and whether learning is off."""
    config = plan.config
    limits = config.limits
    host = registry.get_host(config.get_host_name(plan.project))
    daily_limit = f"${limits.day_usd:g}" if host.reports_cost else f"{limits.day_tokens:,} tokens"
    calls = "the runs that you start or schedule"
    if plan.is_learning_enabled and config.learning.auto and config.learning.drafter != "offline":
        calls = f"drafting after your sessions (at most {limits.day_drafts} calls a day) and on {calls}"
    notes = [f"Model quota is spent on {calls}: at most {daily_limit} a day on this machine."]
    if not plan.is_learning_enabled:
        notes.append("Learning is off, so nothing is archived or drafted. `agent-kit init --learning` opts in.")
    return notes


def _list_next_steps(plan: _InitPlan) -> list[str]:
    steps = [
        f"Fill in {path.name}: it says who the agent is."
        for path, data in plan.identity_files.items()
        if data == plan.identity_template
    ]
    if plan.identity_files:
        file_names = " and ".join(path.name for path in plan.identity_files)
        steps.append(f"Commit {file_names}, so that your other clones get the same instructions.")
    for host in registry.list_hosts(plan.project):
        if not shutil.which(host.name):
            steps.append(f"Install {host.title} (`{host.name}` is not on PATH), or see `init --agent`.")
        steps += host.get_next_steps()
    return steps
