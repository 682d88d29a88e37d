"""Reading the branch of a checkout from Git's files, because hooks never run Git."""

import os
import re
from pathlib import Path

from agent_kit.project.discovery import read_git_directory
from agent_kit.util import files

_BRANCH_PREFIX = b"refs/heads/"
_REBASE_HEAD_FILES = ("rebase-merge/head-name", "rebase-apply/head-name")
_REFTABLE_LIST_FILE = "reftable/tables.list"
_REFTABLE_BLOCK_SIZE = 4096  # records are sorted, so HEAD is in the first block
# The record of HEAD: no shared prefix, the name's length and the value type, the name, and the update index.
# Type 3, a symbolic ref, is followed by the length of its target.
_REFTABLE_HEAD_PATTERN = rb"\0(?:\x21HEAD|\x23HEAD[\x80-\xff]*[\0-\x7f]([\x80-\xff]*[\0-\x7f]))"


def _decode_varint(data: bytes) -> int:
    """Decode `data` as the variable-length integer of gitformat-pack(5) and the reftable format."""
    value = -1
    for byte in data:
        value = ((value + 1) << 7) | (byte & 0x7F)
    return value


def _read_reftable_head(table_list_path: Path) -> bytes:
    """Return the ref that HEAD points to in the newest table that has it, or nothing if HEAD is detached."""
    for table_name in reversed(table_list_path.read_text().split()):
        with table_list_path.with_name(table_name).open("rb") as file:
            block = file.read(_REFTABLE_BLOCK_SIZE)
        if match := re.search(_REFTABLE_HEAD_PATTERN, block):
            return block[match.end() :][: _decode_varint(match[1])] if match[1] else b""
    return b""


def _read_branch(git_directory: Path, unchanged_since: float | None) -> str:
    is_reftable = (git_directory / _REFTABLE_LIST_FILE).exists()
    head_path = git_directory / (_REFTABLE_LIST_FILE if is_reftable else "HEAD")
    if unchanged_since is not None and head_path.stat().st_mtime > unchanged_since:
        return ""
    refs = [_read_reftable_head(head_path) if is_reftable else head_path.read_bytes().removeprefix(b"ref:")]
    refs += [files.read_if_exists(git_directory / name) or b"" for name in _REBASE_HEAD_FILES]
    for ref in map(bytes.strip, refs):
        if ref.startswith(_BRANCH_PREFIX):
            return ref.removeprefix(_BRANCH_PREFIX).decode(errors="replace")
    is_linked_worktree = os.path.exists(git_directory / "commondir")
    return f"worktrees/{git_directory.name}/HEAD" if is_linked_worktree else "HEAD"


def list_head_paths(checkout: Path) -> list[Path]:
    """Return the files from which `read_branch` reads the branch of `checkout`."""
    git_directory = read_git_directory(checkout) or checkout / ".git"
    return [git_directory / name for name in ("HEAD", _REFTABLE_LIST_FILE, *_REBASE_HEAD_FILES)]


def read_branch(checkout: Path, *, unchanged_since: float | None = None) -> str:
    """Return the branch that `checkout` is on or is rebasing, or Git's name for its detached HEAD.

    Return an empty string if HEAD cannot be read, or was written after `unchanged_since` (epoch seconds).
    """
    try:
        git_directory = read_git_directory(checkout)
        return _read_branch(git_directory, unchanged_since) if git_directory else ""
    except OSError:
        return ""
