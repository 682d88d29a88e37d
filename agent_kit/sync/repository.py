"""The Git repository of memory. It uses plumbing commands, so that exactly the validated bytes are committed."""

import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any
lazy import hashlib
lazy import zlib

from agent_kit.memory.layout import LOCAL_ONLY_SUFFIXES, MAX_FILE_BYTES
from agent_kit.project import Project
from agent_kit.util import clock, files
lazy from agent_kit.util import git

type Tree = dict[str, str]  # the blob id of each path
type TreeChanges = dict[str, bytes | str | None]  # the new content or blob id of each path, or None to delete it

BRANCH_NAME = "agent-memory"
LAST_COMMIT_REF = "refs/agent-kit/good"  # agent-kit's last commit; a manual commit or reset moves only the branch
OBJECT_ID_LENGTH = 40
MISSING_FILE_FINGERPRINT = "-"

# Status codes of `git status --porcelain`.
MODIFIED = "M"
DELETED = "D"
UNTRACKED = "?"
IGNORED = "!"

_BRANCH_REF = f"refs/heads/{BRANCH_NAME}"
_REPACK_MIN_LOOSE_KB = 8_000
_REPACK_LOOSE_TO_PACKED_RATIO = 10
_REPACK_PACK_COUNT = 50
_GIT_CONFIG = """\
[core]
    hooksPath = /dev/null
    excludesFile = /dev/null
    attributesFile = /dev/null
    autocrlf = false
    fileMode = false
    fsmonitor = false
    quotePath = false
    looseCompression = 0
    fsync = objects,reference
    bare = false
[gc]
    auto = 0
[maintenance]
    auto = false
[push]
    gpgSign = false
"""
_EXCLUDE_PATTERNS = (
    ".*",
    "/sessions/",
    "/wrap.json",
    "/wrap.yaml",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "AGENTS.md",
    "AGENTS.override.md",
    *(f"*{suffix}" for suffix in LOCAL_ONLY_SUFFIXES),
)


def _format_blob_header(data: bytes) -> bytes:
    return b"blob %d\0" % len(data)


def compute_blob_id(data: bytes) -> str:
    """Return the SHA-1 object id of a blob with `data`."""
    digest = hashlib.sha1(_format_blob_header(data))
    digest.update(data)
    return digest.hexdigest()


def acquire_memory_lock(project: Project, *, wait: bool = True) -> AbstractContextManager[int | None]:
    """Take the lock that every writer of memory holds. It is inside memory, where a sandboxed agent can write."""
    return files.acquire_file_lock(project.memory_lock_path, wait=wait)


class MemoryRepository:
    """The repository whose working tree is the memory directory.

    Writing the index or moving the branch requires `lock_fd`, from `acquire_memory_lock`.
    """

    def __init__(self, project: Project, lock_fd: int | None = None) -> None:
        self.project = project
        self._git_directory = project.memory_git_directory
        self._inherited_fds = () if lock_fd is None else (lock_fd,)  # An orphaned Git process keeps the lock.
        self.stat_cached_paths: set[str] = set()  # paths that `list_changes` checked without Git
        self.deferred_fingerprints: dict[str, str] = {}  # of the files left uncommitted under this lock

    def run_git(self, *arguments: str, **options: Any) -> bytes:
        """Run Git on this repository as the author `agent-kit`, and return stdout. `options` go to `git.run_git`."""
        identity = {
            "NAME": "agent-kit",
            "EMAIL": f"agent-kit@{self.project.machine_id}.invalid",
            "DATE": clock.now().astimezone().strftime("%Y-%m-%dT%H:%M:%S%z"),
        }
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        arguments = (f"--git-dir={self._git_directory}", "--work-tree=.", *arguments)
        return git.run_git(self.project.memory_directory, *arguments, env=env, pass_fds=self._inherited_fds, **options)

    def run_git_text(self, *arguments: str, **options: Any) -> str:
        """Call `run_git`, and return stdout decoded and stripped."""
        return self.run_git(*arguments, **options).decode().strip()

    def get_last_commit(self) -> str:
        """Return the id of agent-kit's last commit, or an empty string if there is none."""
        return self.run_git_text("rev-parse", "--verify", "--quiet", LAST_COMMIT_REF, allowed_exit_codes=(0, 1))

    def ensure_initialized(self) -> None:
        """Create the repository, or finish an interrupted initialization."""
        directory = self._git_directory
        if not (directory / "HEAD").exists():
            self.project.outdated_values_cache_path.unlink(missing_ok=True)  # it has hashes from the erased history
            files.make_private_directory(directory)
            # Formats that every Git version reads. Versions before 2.45 reject --ref-format and ignore the variable.
            options = ("--quiet", "--bare", "--template=", "--object-format=sha1", "-b", BRANCH_NAME)
            git.run_git(directory, *git.DISABLE_HOOKS, "init", *options, env={"GIT_DEFAULT_REF_FORMAT": "files"})
        config = (directory / "config").read_bytes()
        if b"looseCompression" not in config:
            config = config.replace(b"bare = true", b"bare = false") + _GIT_CONFIG.encode()
            files.write_atomic(directory / "config", config)
        files.write_atomic(directory / "info" / "exclude", "".join(f"{pattern}\n" for pattern in _EXCLUDE_PATTERNS))
        if not self.get_last_commit():
            self.create_commit({}, "Start memory", parents=[])

    def write_gitdir_file(self) -> bool:
        """Write memory/.git for `git -C memory`. Return whether it was missing, as after `git clean -ffdx`."""
        path = self.project.memory_gitdir_path
        target = os.path.relpath(self._git_directory, self.project.memory_directory.resolve())
        expected_content = b"gitdir: " + os.fsencode(target) + b"\n"
        content = files.read_if_exists(path)
        if content != expected_content:
            files.write_atomic(path, expected_content)
        return content is None

    def list_changes(self, *, include_ignored: bool = False) -> dict[str, str]:
        """Return the status code, such as `MODIFIED`, of each path that differs from agent-kit's last commit."""
        self._remove_stale_git_locks()
        fingerprints = self.read_stat_cache()
        status_command = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]
        if include_ignored:
            status_command.append("--ignored")
        rows = self._read_status_if_consistent(status_command, excluded_paths=fingerprints)
        if rows is None:
            self._reset_index_and_branch()
            rows = self._read_rows(*status_command)
            fingerprints = {}
        self.stat_cached_paths = set(fingerprints)
        changes = {}
        for path, cached_fingerprint in fingerprints.items():
            fingerprint = files.get_stat_fingerprint(self.project.memory_directory / path)
            if fingerprint != cached_fingerprint:
                changes[path] = DELETED if fingerprint == MISSING_FILE_FINGERPRINT else MODIFIED
        # A row is the index status, the working tree status, a space and the path.
        return changes | {os.fsdecode(row[3:]): chr(row[1]) for row in rows}

    def _read_rows(self, *arguments: str) -> list[bytes]:
        """Run a Git command that has `-z`, and return its NUL-terminated records."""
        return self.run_git(*arguments).split(b"\0")[:-1]

    def _remove_stale_git_locks(self) -> None:
        for name in ("index", "HEAD", "packed-refs", _BRANCH_REF, LAST_COMMIT_REF):
            with suppress(FileNotFoundError, NotADirectoryError):  # With reftable, refs/heads is a regular file.
                (self._git_directory / f"{name}.lock").unlink()

    def _read_status_if_consistent(self, command: list[str], excluded_paths: Iterable[str]) -> list[bytes] | None:
        """Return the rows of `git status`, or None if HEAD or the index differs from agent-kit's last commit."""
        try:
            rows = self._read_rows(*command, "--", ".", *(f":(exclude){path}" for path in excluded_paths))
            commit_ids = set(self.run_git("rev-parse", "HEAD", LAST_COMMIT_REF).split())
        except git.GitError:
            return None
        has_staged_changes = any(row[:1] not in b" ?!" for row in rows)
        return None if has_staged_changes or len(commit_ids) != 1 else rows

    def _reset_index_and_branch(self) -> None:
        """Recover from a crash or a manual Git command. Any differences in the files then count as hand edits."""
        (self._git_directory / "index").unlink(missing_ok=True)
        self.run_git("symbolic-ref", "HEAD", _BRANCH_REF)  # Never move another branch, such as the published one.
        self.run_git("update-ref", "HEAD", LAST_COMMIT_REF)
        self.run_git("read-tree", LAST_COMMIT_REF)

    def read_stat_cache(self) -> dict[str, str]:
        """Return the fingerprints from `cache_file_stats`, or none if the index has changed since."""
        cache = files.read_json_state(self.project.stat_cache_path, {})
        is_valid = cache.get("index") == files.get_stat_fingerprint(self._git_directory / "index")
        return cache["files"] if is_valid else {}

    def cache_file_stats(self, fingerprints: Mapping[str, str]) -> None:
        """Record that the files with these `fingerprints` are committed, so that Git need not hash them again."""
        cache = {"index": files.get_stat_fingerprint(self._git_directory / "index"), "files": fingerprints}
        files.write_atomic(self.project.stat_cache_path, files.encode_json(cache), durable=False)

    def _write_blob(self, data: bytes) -> str:
        """Write an uncompressed loose object and return its id. `git hash-object` takes three times as long."""
        blob_id = compute_blob_id(data)
        temporary_path = self._git_directory / "objects" / ".blob"
        object_path = self._git_directory / "objects" / blob_id[:2] / blob_id[2:]
        compressor = zlib.compressobj(zlib.Z_NO_COMPRESSION)
        with files.open_atomic(temporary_path, 0o400) as file:
            file.write(compressor.compress(_format_blob_header(data)))
            file.write(compressor.compress(data))
            file.write(compressor.flush())
        while temporary_path.exists():
            with suppress(FileExistsError):
                object_path.parent.mkdir()
            with suppress(FileNotFoundError):  # A background repack can remove the empty directory at any time.
                os.replace(temporary_path, object_path)
        return blob_id

    def read_committed_file(self, path: str) -> bytes:
        """Return the content of `path` in agent-kit's last commit."""
        return self.run_git("cat-file", "blob", f"{LAST_COMMIT_REF}:{path}")

    def read_recent_versions(self, path: str, max_count: int) -> Generator[tuple[bytes, bool]]:
        """Yield the committed versions of `path`, newest first, each with whether this machine committed it."""
        options = ("--no-show-signature", "--full-history", f"-{max_count}", "--format=%H %ae")
        log = self.run_git_text("log", *options, LAST_COMMIT_REF, "--", path)
        with git.open_blob_reader(self.project.memory_git_directory, MAX_FILE_BYTES) as read_blob:
            for line in log.splitlines():
                commit_id, _, author_email = line.partition(" ")
                yield read_blob(f"{commit_id}:{path}"), self.project.machine_id in author_email

    def has_blob(self, data: bytes) -> bool:
        """Return whether the repository has a blob with exactly `data`."""
        return b"missing" not in self.run_git("cat-file", "--batch-check", stdin=compute_blob_id(data).encode())

    def list_tree(self, commit_id: str) -> Tree:
        """Return the regular files of `commit_id`, without symlinks and submodules."""
        tree = {}
        for row in self._read_rows("ls-tree", "-r", "-z", commit_id):
            metadata, path = row.split(b"\t", 1)
            mode, _, blob_id = metadata.split()
            if mode.startswith(b"100"):
                tree[os.fsdecode(path)] = blob_id.decode()
        return tree

    def stage_changes(self, changes: TreeChanges) -> str:
        """Apply `changes` to the index, and return the id of the resulting tree."""
        deletions = []
        updates = []
        for path, content in changes.items():
            if content is None:
                deletions.append(f"0 {'0' * OBJECT_ID_LENGTH}\t{path}\0")
            else:
                blob_id = content if isinstance(content, str) else self._write_blob(content)
                updates.append(f"100644 {blob_id}\t{path}\0")
        self.run_git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(deletions + updates)))
        return self.run_git_text("write-tree")

    def create_commit(self, changes: TreeChanges, message: str, parents: Sequence[str] = (LAST_COMMIT_REF,)) -> None:
        """Commit `changes` and advance the branch."""
        tree_id = self.stage_changes(changes)
        parent_options = [*("-p", parent) for parent in parents]
        encoded_message = message.replace("\0", "").encode(errors="replace") + b"\n"
        commit_id = self.run_git_text("commit-tree", "--no-gpg-sign", tree_id, *parent_options, stdin=encoded_message)
        self.advance_branch(commit_id)

    def advance_branch(self, commit_id: str) -> None:
        """Point `LAST_COMMIT_REF` and the branch at `commit_id` in one transaction."""
        commands = f"update {LAST_COMMIT_REF} {commit_id}\nupdate HEAD {commit_id}\n"
        self.run_git("update-ref", "--stdin", stdin=commands.encode())

    def repack_objects(self) -> None:
        """Delete the temporary files of crashed writers, and start a background repack if one is due."""
        temporary_paths = [
            *self.project.memory_directory.glob(".????????????.tmp"),
            *self._git_directory.glob("objects/.*.tmp"),
        ]
        for path in temporary_paths:
            path.unlink(missing_ok=True)
        if not self._is_repack_due():
            return
        with files.acquire_file_lock(self.project.repack_lock_path, wait=False) as lock_fd:
            if lock_fd is not None:
                arguments = ("-c", "pack.threads=1", "repack", "-adq", "--keep-unreachable")
                git.start_detached(self._git_directory, *arguments, lock_fd=lock_fd)

    def _is_repack_due(self) -> bool:
        statistics = dict(line.split(": ") for line in self.run_git_text("count-objects", "-v").splitlines())
        max_loose_kb = max(_REPACK_MIN_LOOSE_KB, _REPACK_LOOSE_TO_PACKED_RATIO * int(statistics["size-pack"]))
        return int(statistics["size"]) >= max_loose_kb or int(statistics["packs"]) >= _REPACK_PACK_COUNT
