"""Where the published site is stored: an orphan branch of memory's repository, or a directory."""

import os
import shlex
import tempfile
from pathlib import Path

from agent_kit.project import Project
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.git import run_git
from agent_kit.web.static_site import MANIFEST_FILE_NAME, Site, build_site_files, parse_manifest

_BRANCH = "agent-diary"
_REF = f"refs/heads/{_BRANCH}"
_PUBLIC_FILE_MODE = 0o666  # before the umask


class BranchDestination:
    """A single parentless commit, created without the Git index, so that it links to no memory or earlier version."""

    def __init__(self, project: Project) -> None:
        self._git_directory = project.memory_git_directory
        self.name = f"the branch {_BRANCH} of memory's repository"
        self.push_command: str | None = shlex.join(
            ["git", "-C", str(project.memory_directory), "push", "--force", "PUBLIC_URL", f"{_REF}:{_REF}"]
        )

    def read_site(self) -> Site:
        branch_exists = self._run_git("rev-parse", "--verify", "--quiet", _REF, allowed_exit_codes=(0, 1))
        manifest = self._run_git("cat-file", "blob", f"{_REF}:{MANIFEST_FILE_NAME}") if branch_exists else None
        return parse_manifest(manifest, self.name)

    def write_files(self, site_files: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as directory:
            for name, data in site_files.items():
                Path(directory, name).write_bytes(data)
            paths = "".join(f"{directory}/{name}\n" for name in site_files)
            blob_ids = self._run_git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths).decode().split()
        tree_entries = "".join(
            f"100644 blob {blob_id}\t{name}\n" for name, blob_id in zip(site_files, blob_ids, strict=True)
        )
        tree_id = self._run_git("mktree", stdin=tree_entries).decode().strip()
        commit_id = self._run_git("commit-tree", "--no-gpg-sign", tree_id, stdin="Publish\n").decode().strip()
        (self._git_directory / f"{_REF}.lock").unlink(missing_ok=True)  # left behind by a killed process
        self._run_git("update-ref", _REF, commit_id)

    def _run_git(self, *arguments: str, stdin: str = "", allowed_exit_codes: tuple[int, ...] = (0,)) -> bytes:
        return run_git(
            self._git_directory,
            f"--git-dir={self._git_directory}",
            *arguments,
            stdin=os.fsencode(stdin),
            env=_build_anonymous_identity(),
            allowed_exit_codes=allowed_exit_codes,
        )


class DirectoryDestination:
    """A directory in which only the files generated from its site.json are ever replaced or deleted."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._manifest_path = directory / MANIFEST_FILE_NAME
        self.name = str(directory)
        self.push_command: str | None = None

    def read_site(self) -> Site:
        return parse_manifest(files.read_if_exists(self._manifest_path), self._manifest_path)

    def write_files(self, site_files: dict[str, bytes]) -> None:
        generated_names = set(build_site_files(self.read_site())) if self._manifest_path.exists() else set()
        for name in site_files.keys() - generated_names:
            path = self._directory / name
            if os.path.lexists(path):
                raise KitError(f"{path} is not part of a published diary. Choose another --out directory.")
        self._directory.mkdir(parents=True, exist_ok=True)
        for name in generated_names - site_files.keys():
            (self._directory / name).unlink(missing_ok=True)
        for name, data in site_files.items():
            files.write_atomic(self._directory / name, data, _PUBLIC_FILE_MODE)


def _build_anonymous_identity() -> dict[str, str]:
    """Return Git environment variables that hide the user's name, e-mail address, time of day and time zone."""
    utc_midnight = int(clock.now().timestamp()) // clock.SECONDS_PER_DAY * clock.SECONDS_PER_DAY
    identity = {"NAME": "agent-kit", "EMAIL": "agent-kit@diary.invalid", "DATE": f"{utc_midnight} +0000"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
