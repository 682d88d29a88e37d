"""Find the facts that name a file which the checkout no longer has. This needs no model."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.util import git

# ASCII only, because Japanese text has no space around a path. Any other name must be a code span.
_WORD_PATTERN = re.compile(r"`([^`\n]+)`|[\w.~$@:*<>{}/\[\]+-]+", re.ASCII)
_LINE_SUFFIX_PATTERN = re.compile(r"(?::\d+(?:-\d+)?)*[.:]*$")
_FILE_PATH_PATTERN = re.compile(r"\.?[\w-]+/(?:[\w.-]+/)*[\w.-]*\w\.[a-z][a-z0-9]{0,5}")
_PRODUCT_NAME_PATTERN = re.compile(r"[A-Z]\w*\.js$")  # as in React/Next.js


class StaleFact(NamedTuple):
    """The field names are keys of `consolidate --json`."""

    id: str
    text: str
    missing: list[str]


def _list_git_paths(checkout: Path, *arguments: str) -> set[str]:
    return {path.strip("\n") for path in os.fsdecode(git.run_git(checkout, *arguments, "-z")).split("\0")}


def _list_names(paths: set[str]) -> set[str]:
    """Return each run of components of `paths`, such as `b`, `b/c.py` and `a/b` for `a/b/c.py`."""
    names: set[str] = set()
    for path in paths:
        parts = path.split("/")
        for start in range(len(parts)):
            names.update("/".join(parts[start:end]) for end in range(start + 1, len(parts) + 1))
    return names


def _list_path_words(text: str) -> list[str]:
    """Return the words of `text` that could be relative paths."""
    words: list[str] = []
    for match in _WORD_PATTERN.finditer(text):
        words += [match[1], *match[1].split()] if match[1] else [match[0]]
    paths = (_LINE_SUFFIX_PATTERN.sub("", word).removeprefix("./") for word in words)
    return [path for path in dict.fromkeys(paths) if re.search(r"\w[./]|\.\w", path)]


def find_stale_facts(project: Project, facts: Iterable[MemoryEntry]) -> list[StaleFact]:
    """Return the `facts` that name a path which is missing, and which Git once had or which is clearly a file."""
    checkout = project.checkout
    deleted_paths = _list_git_paths(checkout, "ls-files", "--deleted")
    listed_paths = _list_git_paths(checkout, "ls-files", "--cached", "--others", "--exclude-standard")
    log_options = ("--all", "--format=", "--name-only", "--no-renames", "--diff-filter=D")
    former_names = _list_names(deleted_paths | _list_git_paths(checkout, "log", *log_options))
    present_names = _list_names(listed_paths - deleted_paths)

    def is_missing(path: str) -> bool:
        name = path.rstrip("/")
        if name in present_names or any(os.path.lexists(root / name) for root in (checkout, project.memory_directory)):
            return False
        if name in former_names:
            return True
        return bool(_FILE_PATH_PATTERN.fullmatch(path)) and not _PRODUCT_NAME_PATTERN.search(path)

    stale_facts = (
        StaleFact(fact.id, fact.text, list(filter(is_missing, _list_path_words(fact.text)))) for fact in facts
    )
    return [fact for fact in stale_facts if fact.missing]
