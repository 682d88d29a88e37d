"""The instruction files in the directories above the checkout, such as a workspace's CLAUDE.md.

Claude Code loads those of every ancestor of its working directory, so a run gets copies in its worktree's parent.
"""

from pathlib import Path

from agent_kit.hosts import instruction_files
from agent_kit.util import files
from agent_kit.util.file_removal import remove_path

_FILE_NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/AGENTS.md")
_RULES_PATTERN = ".claude/rules/**/*.md"


def copy_inherited_files(checkout: Path, worktree_directory: Path) -> None:
    """Copy the files of the ancestors that only `checkout` has. Files of one name are joined, outermost first."""
    user_directory = Path.home().resolve() / ".claude"  # loaded in every directory
    texts_by_name: dict[str, list[str]] = {}
    for directory in reversed(checkout.resolve().parents):
        if directory in worktree_directory.parents:  # the host loads these by itself
            continue
        for path in (*(directory / name for name in _FILE_NAMES), *directory.glob(_RULES_PATTERN)):
            if path.is_relative_to(user_directory):
                continue
            if text := _read_with_imports(path, directory, checkout):
                texts_by_name.setdefault(str(path.relative_to(directory)), []).append(text)
    remove_inherited_files(worktree_directory)
    for name, texts in texts_by_name.items():
        files.write_atomic(worktree_directory.parent / name, "\n\n".join(texts), durable=False)


def remove_inherited_files(worktree_directory: Path) -> None:
    for name in (*_FILE_NAMES, ".claude"):
        remove_path(worktree_directory.parent / name)


def _read_with_imports(path: Path, directory: Path, checkout: Path) -> str:
    """Return the text of `path` and of its imports in `directory`, which a relative path would no longer find."""
    imported_paths = instruction_files.expand_imports([path], directory) - {path.resolve()}
    paths = [path, *sorted(other for other in imported_paths if not other.is_relative_to(checkout.resolve()))]
    return "\n\n".join(map(instruction_files.read_text_or_empty, paths))
