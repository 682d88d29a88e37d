"""The repository that a run below `full` sees at the path of the user's Git directory, where bubblewrap can mount it.

It has the history of the branches and tags, and harmless settings. It has no index, stash, hook or credential of the
user's, and nothing written to it reaches the user's repository except through `import_commits`.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts import os_sandbox
from agent_kit.hosts.checkouts import list_checkouts
from agent_kit.hosts.sandbox_policy import PathModes
from agent_kit.project import Project
from agent_kit.project.config import Permissions
from agent_kit.util import files, git
from agent_kit.util.file_removal import clear_path, remove_path
from agent_kit.util.redact import redact

# Where these are missing in a worktree, Claude Code's sandbox mounts a device on them, which fails `git add --all`.
PLACEHOLDER_NAMES = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".gitconfig", ".gitmodules", ".ripgreprc"),
    *(".idea", ".vscode", ".claude", ".mcp.json"),
)
_MAX_PACK_COUNT = 30  # with more, the history is copied again into one pack
_COPIED_REFS_NAME = "copied-refs"  # the refs whose history is in the packs; commands cannot write it
_WRITABLE_NAMES = ("objects", "refs/heads/agent-kit", "logs")  # work on another ref would not be delivered
# These select the config and the hooks of the Git commands that a host runs outside its sandbox.
_WORKTREE_POINTER_NAMES = ("commondir", "gitdir", "config.worktree")
_USER_KEY_PATTERN = re.compile(
    r"user\.(name|email)|init\.defaultbranch|safe\.directory|core\.(autocrlf|eol|excludesfile|attributesfile|quotepath)"
)
_REPOSITORY_KEY_PATTERN = re.compile(
    r"core\.(repositoryformatversion|filemode|symlinks|ignorecase)|extensions\.objectformat|remote\.[\w-]+\.url"
)
_URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/]*@|\?.*")
# bwrap does not forward signals, and a host reports its usage only after SIGINT. In both scripts, $0 is a pid file.
_RECORD_PID_SCRIPT = 'echo $$ > "$0"; exec "$@"'
_FORWARD_SIGNALS_SCRIPT = """\
exec 3<&0
"$@" <&3 3<&- &
trap 'kill -INT "$(cat "$0")"' INT
trap 'kill -TERM "$(cat "$0")"' TERM
while wait $!; exit_code=$?; kill -0 $! 2>/dev/null; do :; done
exit $exit_code
"""


class RepositoryMount(NamedTuple):
    """How to start a process that sees the private repository."""

    command_prefix: list[str]  # empty if it sees the user's
    path_modes: PathModes  # what the process's sandbox must add


class _Setting(NamedTuple):
    scope: str
    origin: str
    key: str
    value: str


def is_available(env: Mapping[str, str]) -> bool:
    """Return whether the private repository can be mounted. Otherwise commands below `full` cannot commit."""
    return sys.platform == "linux" and os_sandbox.is_available(env)


def prepare_mount(
    project: Project, directory: Path, permissions: Permissions, env: Mapping[str, str]
) -> RepositoryMount:
    """Reset the private repository to the state of the linked worktree `directory`. Hold the run lock."""
    admin_directory = _find_admin_directory(project, directory.resolve())
    if permissions == "full" or admin_directory is None:
        return RepositoryMount([], {})
    if not is_available(env):
        return RepositoryMount([], _deny_secret_config(project))
    repository = project.private_repository_directory
    admin_name = f"worktrees/{admin_directory.name}"
    discard_commits(project)
    for name in (*_WRITABLE_NAMES, admin_name, "objects/pack", "objects/info", "refs/tags", "hooks", "info"):
        files.make_private_directory(repository / name)
    _copy_worktree_state(project, admin_directory, directory.resolve())
    _copy_history(project, admin_directory)
    _write_packed_refs(repository)
    settings = _read_settings(project)
    _write_settings(project, settings)

    modes: PathModes = {}
    git_directory = project.git_directory.resolve()
    if permissions == "edit":
        read_only_names = ["objects/pack", "objects/info", *(f"{admin_name}/{n}" for n in _WORKTREE_POINTER_NAMES)]
        modes |= {git_directory / name: "write" for name in (*_WRITABLE_NAMES, admin_name)}
        modes |= {git_directory / name: "read" for name in read_only_names}
    options = _build_mount_options(project, admin_directory, modes, settings)
    pid_path = str(repository / "pid")
    wrapper = ["/bin/sh", "-c", _FORWARD_SIGNALS_SCRIPT, pid_path]
    return RepositoryMount([*wrapper, "bwrap", *options, "--", "/bin/sh", "-c", _RECORD_PID_SCRIPT, pid_path], modes)


def import_commits(project: Project, admin_directory: Path) -> str | None:
    """Copy the commits made in the worktree of `admin_directory` to the user's repository, and return its HEAD.

    Return None if the worktree did not use the private repository. Raise GitError if the agent corrupted it.
    """
    repository = project.private_repository_directory
    if not (repository / "worktrees" / admin_directory.name).exists():
        return None
    head = _run_git(repository, "rev-parse", "--verify", f"worktrees/{admin_directory.name}/HEAD^{{commit}}").strip()
    revisions = b"\n".join([head, *_list_excluded_revisions(repository), b""])
    pack = _run_git(repository, "pack-objects", "--revs", "--stdout", "--quiet", stdin=revisions)
    _run_git(project.git_directory, "unpack-objects", "--strict", "-q", stdin=pack)
    return head.decode()


def discard_commits(project: Project) -> None:
    """Delete everything that commands could write to the private repository. The copied history is kept."""
    repository = project.private_repository_directory
    object_paths = [path for path in repository.glob("objects/*") if path.name != "pack"]
    for path in (repository / "worktrees", repository / "refs", repository / "logs", *object_paths):
        remove_path(path)


def _run_git(git_directory: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    return git.run_git(git_directory, f"--git-dir={git_directory}", *arguments, stdin=stdin)


def _deny_secret_config(project: Project) -> PathModes:
    """Return the mode that hides the user's repository config if it has a secret. Git then fails in the sandbox."""
    path = project.git_directory.resolve() / "config"
    text = path.read_text(errors="replace")
    return {} if redact(text) == text else {path: "deny"}


def _find_admin_directory(project: Project, directory: Path) -> Path | None:
    """Return the administrative directory of the linked worktree `directory`, without trusting its `.git` file."""
    for pointer_path in project.git_directory.resolve().glob("worktrees/*/gitdir"):
        if (pointer_path.parent / os.fsdecode(pointer_path.read_bytes()).strip()).resolve().parent == directory:
            return pointer_path.parent
    return None


def _copy_worktree_state(project: Project, admin_directory: Path, directory: Path) -> None:
    """Write the worktree's HEAD, index and ignore patterns, in the `files` format whichever the user's has."""
    repository = project.private_repository_directory
    target_directory = repository / "worktrees" / admin_directory.name
    output = _run_git(admin_directory, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    commit, ref = output.split()
    head = commit if ref == b"HEAD" else b"ref: " + ref
    for head_directory in (repository, target_directory):
        (head_directory / "HEAD").write_bytes(head + b"\n")
    (target_directory / "commondir").write_text("../..\n")
    (target_directory / "gitdir").write_bytes(os.fsencode(f"{directory}/.git\n"))
    (target_directory / "config.worktree").touch()
    with suppress(FileNotFoundError):
        shutil.copy2(admin_directory / "index", target_directory / "index")
    patterns = files.read_if_exists(project.git_directory / "info" / "exclude") or b""
    placeholder_patterns = "".join(f"\n/{name}" for name in PLACEHOLDER_NAMES)
    (repository / "info" / "exclude").write_bytes(patterns + placeholder_patterns.encode())


def _list_excluded_revisions(repository: Path) -> list[bytes]:
    """Return the arguments that exclude from a revision walk the history that `repository` already has."""
    refs = files.read_if_exists(repository / _COPIED_REFS_NAME) or b""
    return [b"^" + line.split()[0] for line in refs.splitlines()]


def _copy_history(project: Project, admin_directory: Path) -> None:
    """Copy the branches and tags, and those of their objects that no earlier call has copied."""
    repository = project.private_repository_directory
    pack_directory = repository / "objects" / "pack"
    namespaces = ("refs/heads", "refs/remotes", "refs/tags")
    refs = _run_git(admin_directory, "for-each-ref", "--format=%(objectname) %(refname)", *namespaces)
    revisions = [b"HEAD", *(line.split()[0] for line in refs.splitlines())]

    def write_pack(excluded_revisions: list[bytes]) -> None:
        # A partial clone lacks some objects, which `--missing` neither requires nor fetches.
        options = ("--revs", "--quiet", "--non-empty", "--delta-base-offset", "--missing=allow-any")
        stdin = b"\n".join([*revisions, *excluded_revisions, b""])
        _run_git(admin_directory, "pack-objects", *options, str(pack_directory / "pack"), stdin=stdin)

    shallow_commits = files.read_if_exists(project.git_directory / "shallow")
    has_same_depth = shallow_commits == files.read_if_exists(repository / "shallow")
    is_current = False
    if has_same_depth and 0 < len(list(pack_directory.glob("*.pack"))) < _MAX_PACK_COUNT:
        with suppress(git.GitError):  # Git has since pruned a commit that was copied
            write_pack(_list_excluded_revisions(repository))
            is_current = True
    if not is_current:
        for path in (repository / _COPIED_REFS_NAME, repository / "shallow", *pack_directory.iterdir()):
            path.unlink(missing_ok=True)
        write_pack([])
        if shallow_commits:
            files.write_atomic(repository / "shallow", shallow_commits)
    files.write_atomic(repository / _COPIED_REFS_NAME, refs)


def _write_packed_refs(repository: Path) -> None:
    """Link `packed-refs` into a writable directory. Git 2.45 and later lock it, beside its target, at each commit."""
    target = Path("logs", "packed-refs")
    shutil.copy(repository / _COPIED_REFS_NAME, repository / target)
    clear_path(repository, "packed-refs").symlink_to(target)


def _read_settings(project: Project) -> list[_Setting]:
    output = _run_git(project.git_directory, "config", "--list", "--null", "--show-scope", "--show-origin")
    fields = os.fsdecode(output).split("\0")[:-1]
    settings = []
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        key, separator, value = entry.partition("\n")
        settings.append(_Setting(scope, origin, key, value if separator else "true"))
    return settings


def _write_settings(project: Project, settings: list[_Setting]) -> None:
    """Write the repository's config, and the file that replaces the user's global config."""
    global_lines: list[str] = []
    local_lines: list[str] = []
    for setting in settings:
        if _USER_KEY_PATTERN.fullmatch(setting.key):
            lines = global_lines if setting.scope == "global" else local_lines
            lines.append(_format_setting(setting.key, setting.value))
        elif _REPOSITORY_KEY_PATTERN.fullmatch(setting.key):
            local_lines.append(_format_setting(setting.key, _URL_CREDENTIALS_PATTERN.sub("", setting.value)))
        elif setting.key.startswith("filter."):  # such as Git LFS in the system config, which needs its own directory
            local_lines.append(_format_setting(setting.key, ""))
    local_lines.append(_format_setting("maintenance.auto", "false"))
    repository = project.private_repository_directory
    (repository / "config").write_bytes(os.fsencode("".join(local_lines)))
    (repository / "config.global").write_bytes(os.fsencode("".join(global_lines)))


def _format_setting(key: str, value: str) -> str:
    section, _, remainder = key.partition(".")
    subsection, _, name = remainder.rpartition(".")
    header = f"{section} {_quote_config_text(subsection)}" if subsection else section
    return f"[{header}]\n{name} = {_quote_config_text(value)}\n"


def _quote_config_text(text: str) -> str:
    escaped_text = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped_text}"'


def _build_mount_options(
    project: Project, admin_directory: Path, modes: PathModes, settings: list[_Setting]
) -> list[str]:
    """Return the options of `bwrap`. They also enforce `modes`: Claude Code's sandbox opens the whole Git directory."""
    repository = project.private_repository_directory
    git_directory = project.git_directory.resolve()
    options = ["--dev-bind", "/", "/", "--bind", str(repository), str(git_directory)]
    for path, mode in modes.items():
        source = repository / path.relative_to(git_directory)
        options += ["--bind" if mode == "write" else "--ro-bind", str(source), str(path)]
    # A bare repository may contain its worktrees. `modules` has the submodules that `run.setup` cloned.
    nested_checkouts = [path for path in list_checkouts(project) if git_directory in path.resolve().parents]
    for path in (project.state_directory, admin_directory / "modules", *nested_checkouts):
        options += ["--bind-try", str(path), str(path.resolve())]
    for origin in sorted({setting.origin for setting in settings if setting.scope == "global"}):
        options += ["--ro-bind", str(repository / "config.global"), os.path.realpath(origin.removeprefix("file:"))]
    return [*options, "--remount-ro", str(git_directory)]
