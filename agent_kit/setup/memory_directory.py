"""The steps of `init` that validate, create and summarize the memory directory."""

import os
from pathlib import Path

from agent_kit.memory import json_files, layout, reader, working_memory
from agent_kit.project import Project, paths, resources
from agent_kit.sync import commit
from agent_kit.sync.repository import MemoryRepository, acquire_memory_lock
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.text import format_count
lazy from agent_kit.learning.install import inbox_summary
lazy from agent_kit.memory import briefing_cache

_RESERVED_PATH_PARTS = {"..", ".git", ".claude", ".codex", ".agents"}
_IGNORED_NAMES = {".DS_Store", ".gitkeep", paths.LOCAL_DIRECTORY_NAME}  # a directory with only these counts as empty
_MARKDOWN_SUFFIXES = (".md", ".markdown")
_DATA_SUFFIXES = (*_MARKDOWN_SUFFIXES, ".txt", ".json", ".jsonl", ".yaml", ".yml")
_GITDIR_SUFFIX = f"{paths.STATE_DIRECTORY_NAME}/{paths.MEMORY_GIT_DIRECTORY_NAME}".encode()
_DIR_OPTION_HINT = "Choose another directory with --dir, such as `agent-kit init --dir agent-memory`."
_ENTRY_NOUNS = {
    layout.EXPERIENCES_FILE: "experience",
    layout.DIARY_FILE: "diary page",
    layout.GOALS_FILE: "goal",
    layout.KNOWLEDGE_FILE: "fact",
}


def normalize_memory_path(root: Path, directory: str) -> str:
    """Return the value of `--dir` relative to `root`. Raise KitError if memory cannot be stored there."""
    relative_path = Path(os.path.relpath(os.path.normpath(root / directory), root))
    if not relative_path.parts or _RESERVED_PATH_PARTS.intersection(relative_path.parts):
        raise KitError(f"--dir must name a dedicated directory inside {root}, such as --dir agent-memory.")
    return str(relative_path)


def validate_memory_directory(project: Project, *, adopt: bool) -> None:
    """Raise KitError unless the memory directory is empty, is agent-kit's own, or is valid and `adopt` is set."""
    directory = project.memory_directory
    label = f"{project.installation.memory_path}/"
    if os.path.lexists(directory) and not directory.is_dir():
        raise KitError(f"{directory} is not a directory. {_DIR_OPTION_HINT}")
    names = {path.name for path in directory.glob("*")} - _IGNORED_NAMES
    if not names or _has_own_gitdir_file(project):
        return
    if ".git" in names:
        raise KitError(
            f"{label} is a Git repository of its own. Move its .git elsewhere and use --adopt. Or: {_DIR_OPTION_HINT}"
        )
    if project.installation_path.exists() and project.memory_git_directory.exists():
        return
    if names.isdisjoint(layout.MEMORY_FILES) and not _is_markdown_memory(directory):
        raise KitError(f"{label} already contains other files. {_DIR_OPTION_HINT}")
    if not adopt:
        raise KitError(
            f"{label} already contains a memory. Use it with --adopt, or choose another directory with --dir."
        )
    try:
        working_memory.load_sections(project)
        for file_name in layout.ENTRY_KINDS:
            reader.read_entries(project, file_name)
    except json_files.CorruptFileError as error:
        raise KitError(f"In {label}, {error}. Correct it and try again; nothing was changed.") from None


def initialize_memory(project: Project, language: str) -> list[str]:
    """Create the memory repository and its missing files, and commit. Return messages about repairs."""
    files.make_private_directory(project.memory_directory)
    project.memory_directory.chmod(files.PRIVATE_DIRECTORY_MODE)
    with acquire_memory_lock(project) as lock_fd:
        repository = MemoryRepository(project, lock_fd)
        repository.ensure_initialized()
        committed_files = repository.list_tree(repository.get_last_commit())
        for file_name in (*layout.MEMORY_FILES, layout.FORMAT_FILE):
            path = project.memory_directory / file_name
            if file_name not in committed_files and not path.exists():
                files.write_atomic(path, resources.read_resource(f"memory_template/{file_name}", language))
        if committed_files:
            return commit.commit_hand_edits(repository)
        return commit.commit_own_write(repository, "Set up memory")


def describe_memory(project: Project) -> str:
    """Return a sentence with the number of entries of each kind, and of candidates."""
    counts = []
    for file_name, noun in _ENTRY_NOUNS.items():
        counts.append(format_count(briefing_cache.load_file_summary(project, file_name).entry_count, noun))
    inbox = inbox_summary.load_inbox_summary(project)
    if markdown_count := len(_list_markdown_notes(project.memory_directory)):
        counts.append(format_count(markdown_count, "Markdown file"))
    counts.append(format_count(len(inbox.ready_ids), "candidate"))
    return f"Memory contains {', '.join(counts)} and {format_count(inbox.approved_count, 'approved item')}."


def _list_user_files(directory: Path) -> list[str]:
    """Return the relative paths of the syncable files in `directory`, except those that agent-kit generates."""
    relative_paths = (str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())
    return [path for path in relative_paths if layout.is_syncable(path) and not layout.is_restored_on_delete(path)]


def _list_markdown_notes(directory: Path) -> list[str]:
    paths = [path for path in _list_user_files(directory) if path.lower().endswith(_MARKDOWN_SUFFIXES)]
    return [path for path in paths if not Path(path).name.lower().startswith("readme")]


def _is_markdown_memory(directory: Path) -> bool:
    """Return whether `directory` has an index file, or mostly Markdown notes rather than source code."""
    note_paths = _list_markdown_notes(directory)
    other_paths = [path for path in _list_user_files(directory) if not path.lower().endswith(_DATA_SUFFIXES)]
    return any(map(layout.is_index_file, note_paths)) or len(note_paths) > len(other_paths)


def _has_own_gitdir_file(project: Project) -> bool:
    path = project.memory_gitdir_path
    return not path.is_dir() and _GITDIR_SUFFIX in (files.read_if_exists(path) or b"")
