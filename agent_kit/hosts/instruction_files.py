"""Discovery of instruction files: everything that a host loads or obeys, and agent-kit's own config."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from agent_kit.memory.layout import MEMORY_FILES
from agent_kit.project import Project
from agent_kit.project.paths import CONFIG_FILE_NAME, OPT_IN_FILE_NAME, get_user_scope_directory

MARKDOWN_FILE_NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md")
INSTRUCTION_FILE_NAMES = (*MARKDOWN_FILE_NAMES, ".mcp.json", CONFIG_FILE_NAME, OPT_IN_FILE_NAME)
INSTRUCTION_DIRECTORY_NAMES = (".claude", ".codex", ".agents", ".agent-kit")
INSTRUCTION_PATTERNS = (
    *(f"**/{name}" for name in INSTRUCTION_FILE_NAMES),
    *(f"**/{name}/**" for name in INSTRUCTION_DIRECTORY_NAMES),
)
_LOWERCASE_FILE_NAMES = {name.lower() for name in INSTRUCTION_FILE_NAMES}  # macOS file systems ignore case
_NOTE_SUFFIXES = (".md", ".txt", ".json", ".jsonl")
_SKIPPED_NAMES = {".git", "node_modules", "__pycache__", ".DS_Store"}
_CODE_OR_COMMENT_PATTERN = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`|<!--.*?-->", re.DOTALL | re.MULTILINE)
_IMPORT_PATTERN = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")


def is_instruction_path(relative_path: str | PurePath) -> bool:
    """Return whether a path in a checkout names an instruction file. Symlinks and imports are not followed."""
    path = PurePath(str(relative_path).lower())
    return path.name in _LOWERCASE_FILE_NAMES or any(part in INSTRUCTION_DIRECTORY_NAMES for part in path.parts)


def list_protected_memory_paths(project: Project) -> list[Path]:
    """Return the paths in memory that only agent-kit's commands may write."""
    return [project.candidates_directory, project.sessions_directory, project.memory_directory / "forgotten.jsonl"]


def _list_memory_imports(project: Project) -> set[Path]:
    """Return the paths in memory, existing or not, that the project's instruction files import."""
    root = project.root
    paths = [
        *(root / name for name in (*MARKDOWN_FILE_NAMES, ".claude/CLAUDE.md")),
        *root.glob(".claude/rules/**/*.md"),
    ]
    memory_directory = project.memory_directory.resolve()
    imported_paths = {path for path in _follow_imports(paths, root) if memory_directory in path.parents}
    return imported_paths.difference(memory_directory / name for name in MEMORY_FILES)


def list_imported_memory_files(project: Project) -> list[str]:
    """Return the files of a Markdown memory that the project's instruction files import, relative to memory."""
    memory_directory = project.memory_directory.resolve()
    paths = filter(os.path.isfile, _list_memory_imports(project))
    return sorted(str(path.relative_to(memory_directory)) for path in paths)


def create_import_placeholders(project: Project) -> None:
    """Create each missing import in memory as an empty file. A sandbox can protect only a path that exists."""
    for path in _list_memory_imports(project):
        with suppress(OSError):  # it exists, or is not a possible file name
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600, exist_ok=False)


def delete_import_placeholders(project: Project) -> None:
    """Delete the empty imports that are not notes, such as the one that a mention of `@alice` causes."""
    for path in filter(os.path.isfile, _list_memory_imports(project)):
        if path.suffix not in _NOTE_SUFFIXES and not path.stat().st_size:
            path.unlink()


def list_run_read_only_paths(project: Project) -> list[Path]:
    """Return the memory paths that an unattended run must not write. Some may not exist."""
    imported_paths = [project.memory_directory / name for name in list_imported_memory_files(project)]
    return [
        *list_protected_memory_paths(project),
        *imported_paths,
        project.auto_memory_directory,
        get_user_scope_directory(),
    ]


def read_text_or_empty(path: Path) -> str:
    """Return the text of `path`, or an empty string if it is not a readable regular file."""
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""


def list_instruction_files(checkout: Path, memory_directory: Path | None = None) -> set[Path]:
    """Return the instruction files in any directory of `checkout`, with their symlink targets and imports.

    Files that Git ignores are included.
    """
    paths = set(walk_instruction_files(checkout))
    referenced_paths = list_referenced_paths(paths, checkout, memory_directory)
    return paths | set(filter(os.path.isfile, referenced_paths))


def walk_instruction_files(checkout: Path) -> Iterator[Path]:
    """Yield the unresolved paths that are instruction files by their name or directory, outside installed packages."""
    followed_targets: set[str] = set()
    pending = [(str(checkout), False)]
    while pending:
        directory, is_instruction_directory = pending.pop()
        for entry in _scan_directory(directory, checkout):
            is_in_instruction_tree = is_instruction_directory or entry.name.lower() in INSTRUCTION_DIRECTORY_NAMES
            if entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, is_in_instruction_tree))
            elif is_in_instruction_tree and os.path.isdir(entry.path):  # hosts load a symlinked skill directory
                target = os.path.realpath(entry.path)
                is_ancestor = Path(directory).resolve().is_relative_to(target)
                if target not in followed_targets and not is_ancestor:
                    followed_targets.add(target)
                    pending.append((entry.path, True))
            elif is_in_instruction_tree or entry.name.lower() in _LOWERCASE_FILE_NAMES:
                yield Path(entry.path)


def _scan_directory(directory: str, checkout: Path) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` to visit: none if it is unreadable or a virtual environment."""
    try:
        entries = list(os.scandir(directory))
    except OSError:
        return []
    if directory != str(checkout) and any(entry.name == "pyvenv.cfg" for entry in entries):
        return []
    return [
        entry for entry in entries if entry.name not in _SKIPPED_NAMES and not entry.path.endswith("/.claude/worktrees")
    ]


def list_referenced_paths(paths: set[Path], checkout: Path, memory_directory: Path | None) -> set[Path]:
    """Return the symlink targets and imports of `paths`, including missing ones.

    Files in `memory_directory` are excluded: importing one does not make it an instruction file.
    """
    importing_paths = [path for path in paths if path.name in MARKDOWN_FILE_NAMES or "/.claude/rules/" in str(path)]
    referenced_paths = _follow_imports(importing_paths, checkout) | set(map(_resolve_path, paths))
    if memory_directory is None:
        return referenced_paths
    return {path for path in referenced_paths if not path.is_relative_to(memory_directory)}


def expand_imports(paths: Iterable[Path], checkout: Path) -> set[Path]:
    """Return the existing files among `paths` and their transitive `@path` imports in `checkout`, resolved."""
    return set(filter(os.path.isfile, _follow_imports(paths, checkout)))


def _follow_imports(paths: Iterable[Path], checkout: Path) -> set[Path]:
    resolved_checkout = checkout.resolve()
    visited_paths = set()
    pending_paths = [_resolve_path(path) for path in paths]
    while pending_paths:
        path = pending_paths.pop()
        if path not in visited_paths:
            visited_paths.add(path)
            pending_paths.extend(target for target in _parse_imports(path) if target.is_relative_to(resolved_checkout))
    return visited_paths


def _parse_imports(path: Path) -> Iterator[Path]:
    """Yield the resolved targets of the `@path` imports in `path`, outside code and comments."""
    text = read_text_or_empty(path).replace("\0", " ")
    prose = _CODE_OR_COMMENT_PATTERN.sub(" ", text)
    for escaped_name in _IMPORT_PATTERN.findall(prose):
        name = os.path.expanduser(escaped_name.replace("\\ ", " "))
        yield _resolve_path(path.parent / name)


def _resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path))
