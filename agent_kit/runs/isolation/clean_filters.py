"""Passing a job's files through the user's clean filters, such as Git LFS and git-crypt, when the work is applied.

A job's branch has them unfiltered. The filters run in the checkout, so only the user's attributes select them.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_kit.runs.isolation.safe_git import SafeGit, TreeEntry, join_paths
from agent_kit.util import git
from agent_kit.util.errors import KitError

_REGULAR_FILE_MODES = ("100644", "100755")
_NO_FILTER_VALUES = ("unspecified", "unset", "set")


def filter_changes(
    safe_git: SafeGit, checkout: Path, base: str, changes: Mapping[str, TreeEntry]
) -> dict[str, TreeEntry]:
    """Return the filtered entry of each file in `changes` that a clean filter alters."""
    options = safe_git.build_options(keep_filters=True)
    paths = _list_filtered_paths(checkout, options, changes)
    if not paths:
        return {}
    base_listing = safe_git.run("ls-tree", "-r", base)
    filtered_entries = {}
    for path in paths:
        entry = changes[path]
        if entry.object_id.encode() in base_listing:  # moved or copied, so it is filtered already
            continue
        content = safe_git.run("cat-file", "blob", entry.object_id)
        try:
            output = git.run_git(checkout, *options, "hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
        except git.GitError as error:
            raise KitError(f"Nothing was applied: the Git filter of {path} failed. {error}") from None
        if (object_id := output.decode().strip()) != entry.object_id:
            filtered_entries[path] = entry._replace(object_id=object_id)
    return filtered_entries


def _list_filtered_paths(checkout: Path, options: list[str], changes: Mapping[str, TreeEntry]) -> list[str]:
    paths = [path for path, entry in changes.items() if entry.mode in _REGULAR_FILE_MODES]
    output = git.run_git(checkout, *options, "check-attr", "-z", "--stdin", "filter", stdin=join_paths(paths))
    values = output.decode(errors="replace").split("\0")[2::3]
    return [path for path, value in zip(paths, values, strict=True) if value not in _NO_FILTER_VALUES]


def replace_entries(safe_git: SafeGit, tree: str, entries: Mapping[str, TreeEntry]) -> str:
    """Return `tree` with `entries` in place of those at the same paths."""
    with TemporaryDirectory(prefix="agent-kit-") as scratch_name:
        index_path = Path(scratch_name, "index")
        safe_git.run("read-tree", tree, index_path=index_path)
        safe_git.update_index(index_path, entries)
        return safe_git.write_tree(index_path)
