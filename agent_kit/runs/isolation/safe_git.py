"""Git commands on content that the agent wrote. No hook, filter, merge driver or signing program is executed."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agent_kit.project import Project
from agent_kit.util import git

GITLINK_MODE = "160000"  # the mode of a submodule's entry
_PLACEHOLDER_NAME = ".agent-kit-placeholder"
_FIXED_SETTINGS = (
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "submodule.recurse=false",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_DRIVER_KEY_PATTERN = r"^(filter|merge|hook)\..+\.(clean|smudge|process|driver|command)$"
_OVERRIDES_BY_SECTION = {
    "filter": ("clean=", "smudge=", "process=", "required=false"),
    "merge": ("driver=git merge-file --quiet %A %O %B",),
    "hook": ("enabled=false",),
}
_FALLBACK_IDENTITY = {"NAME": "agent-kit", "EMAIL": "agent-kit@localhost.invalid"}


class TreeEntry(NamedTuple):
    """The mode and the object ID of a path. Both consist of zeros for a deleted path."""

    mode: str
    object_id: str

    @property
    def is_deleted(self) -> bool:
        return not int(self.mode)


def split_paths(output: bytes) -> list[str]:
    """Return the NUL-terminated fields of `output`."""
    return [os.fsdecode(field) for field in output.split(b"\0") if field]


def join_paths(paths: Iterable[str]) -> bytes:
    """Return `paths` as NUL-terminated input for Git."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


class SafeGit:
    """Runs Git on the project's repository. It never reads a worktree's `.git`, which the agent can replace."""

    def __init__(self, project: Project, object_directory: Path | None = None) -> None:
        self._env = {"GIT_OBJECT_DIRECTORY": str(object_directory)} if object_directory else {}
        self._git_directory = project.git_directory
        self._root = project.root

    @cached_property
    def driver_commands(self) -> dict[str, str]:
        """The configured filter, merge and hook commands, by config key."""
        arguments = ("config", "--null", "--get-regexp", _DRIVER_KEY_PATTERN)
        output = git.run_git(self._root, *arguments, allowed_exit_codes=(0, 1))
        return {key: command for key, _, command in (field.partition("\n") for field in split_paths(output))}

    def build_options(self, *, keep_filters: bool = False) -> list[str]:
        """Return the `-c` options that disable external programs. The agent's .gitattributes can select a driver."""
        settings = list(_FIXED_SETTINGS)
        for key in self.driver_commands:
            section = key.partition(".")[0]
            if "=" in key:
                raise git.GitError(f"The Git setting {key} cannot be overridden. Remove the `=` from its name.")
            if section != "filter" or not keep_filters:
                settings += [f"{key.rpartition('.')[0]}.{override}" for override in _OVERRIDES_BY_SECTION[section]]
        return [*git.DISABLE_HOOKS, *(part for setting in settings for part in ("-c", setting))]

    def run(
        self,
        *arguments: str,
        directory: Path | None = None,
        index_path: Path | None = None,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        allowed_exit_codes: tuple[int, ...] = (0,),
    ) -> bytes:
        """Run Git with the working tree `directory`. A command that uses an index must be given `index_path`."""
        directory = directory or self._root
        location = (f"--git-dir={self._git_directory}", f"--work-tree={directory}")
        index_env = {"GIT_INDEX_FILE": str(index_path)} if index_path else {}
        return git.run_git(
            directory,
            *location,
            *self.build_options(),
            *("-c", "core.sparseCheckout=false"),
            *arguments,
            stdin=stdin,
            env={**self._env, **index_env, **(env or {})},
            allowed_exit_codes=allowed_exit_codes,
        )

    def resolve_revision(self, revision: str) -> str | None:
        """Return the object ID of `revision`, or None if there is none."""
        output = self.run("rev-parse", "--verify", "--quiet", revision, allowed_exit_codes=(0, 1, 128))
        return output.decode().strip() or None

    def get_tree(self, commit: str) -> str:
        return self.run("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def find_merge_base(self, first: str, second: str) -> str | None:
        return self.run("merge-base", first, second, allowed_exit_codes=(0, 1)).decode().strip() or None

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        return ancestor == commit or self.find_merge_base(ancestor, commit) == ancestor

    def list_changes(self, old_tree: str, new_tree: str) -> dict[str, TreeEntry]:
        """Return the entry in `new_tree` of each path that differs from `old_tree`. Either may be a commit."""
        fields = split_paths(self.run("diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", old_tree, new_tree))
        changes = {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, object_id, _ = header.split()
            changes[path] = TreeEntry(mode, object_id)
        return changes

    def update_index(self, index_path: Path, entries: Mapping[str, TreeEntry]) -> None:
        records = (f"{entry.mode} {entry.object_id}\t{path}" for path, entry in entries.items())
        self.run("update-index", "-z", "--index-info", index_path=index_path, stdin=join_paths(records))

    def add_files(self, directory: Path, index_path: Path, excluded_paths: Iterable[str] = ()) -> None:
        """Make the index list the files of `directory` that are not ignored."""
        self._include_nested_repositories(directory, index_path)
        pathspecs = [".", *(f":(exclude,literal){path}" for path in excluded_paths)]
        arguments = ("add", "--all", "--ignore-errors", "--", *pathspecs)
        self.run(*arguments, directory=directory, index_path=index_path, allowed_exit_codes=(0, 1))

    def _include_nested_repositories(self, directory: Path, index_path: Path) -> None:
        """Make Git add the files of a nested repository, such as one from `cargo new`, instead of a gitlink.

        Git treats a directory as an ordinary one if the index has an entry in it.
        """
        empty_file = TreeEntry("100644", self.run("hash-object", "-w", "--stdin").decode().strip())
        arguments = ("ls-files", "-z", "--others", "--exclude-standard")
        placeholders: dict[str, TreeEntry] = {}
        while True:
            paths = split_paths(self.run(*arguments, directory=directory, index_path=index_path))
            names = {path + _PLACEHOLDER_NAME for path in paths if path.endswith("/")}
            if names <= placeholders.keys():
                return
            placeholders |= dict.fromkeys(names, empty_file)
            self.update_index(index_path, placeholders)

    def write_tree(self, index_path: Path) -> str:
        return self.run("write-tree", index_path=index_path).decode().strip()

    def create_commit(self, tree: str, parent: str | None, message: bytes) -> str:
        """Create an unsigned commit, with the user's identity if Git has one."""
        env: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            if not self.run("var", f"GIT_{role}_IDENT", allowed_exit_codes=(0, 128)):
                env |= {f"GIT_{role}_{key}": value for key, value in _FALLBACK_IDENTITY.items()}
        parent_options = ("-p", parent) if parent else ()
        message = message.replace(b"\0", b"")
        return self.run("commit-tree", "--no-gpg-sign", *parent_options, tree, stdin=message, env=env).decode().strip()

    def set_ref(self, name: str, commit: str) -> None:
        self.run("update-ref", "--no-deref", "-m", "agent-kit", name, commit)

    def delete_ref(self, name: str) -> None:
        self.run("update-ref", "--no-deref", "-d", name)


def read_head(checkout: Path) -> str | None:
    """Return the commit of one of the user's checkouts, or None if its branch has no commit yet."""
    output = git.run_git(checkout, "rev-parse", "--verify", "--quiet", "HEAD", allowed_exit_codes=(0, 1))
    return output.decode().strip() or None


def list_submodules(tree_listing: bytes) -> dict[str, str]:
    """Return the commit of each submodule in the output of `ls-tree -r -z`, by path."""
    matches = re.findall(rb"(?:^|\0)160000 commit (\w+)\t([^\0]+)", tree_listing)
    return {os.fsdecode(path): commit.decode() for commit, path in matches}
