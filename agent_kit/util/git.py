"""Running Git so that it cannot hang, prompt, or be redirected by an inherited variable."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from git import Git

from agent_kit.util.errors import KitError

DISABLE_HOOKS = ("-c", "core.hooksPath=/dev/null")  # a current `git init` runs the global reference-transaction hook
# Any command that reads an index executes this setting, and a run can choose the config of its worktree.
_DISABLE_FSMONITOR = ("-c", "core.fsmonitor=")
MAX_ERROR_LENGTH = 10_000  # characters of Git's stderr in a GitError
_MAX_IDLE_TIMEOUT_PERIODS = 30
_REPOSITORY_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_WORK_TREE",
)
_NON_INTERACTIVE_ENV = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}
_PROGRESS_OR_HINT = re.compile(
    r"^(hint:|To |From |Delta |(remote: )?(Total |[A-Z][a-z]+ (objects|deltas): +\d)|remote:$)"
)


class GitError(KitError):
    """Git is missing, timed out or exited with an unexpected code."""


def scrub_environment() -> None:
    """Unset the variables that Git exports to its hooks, which would redirect commands to the user's repository."""
    for name in _REPOSITORY_VARIABLES:
        os.environ.pop(name, None)


def _collect_output(process: subprocess.Popen[bytes], stdin: bytes, idle_timeout: float | None) -> tuple[bytes, bytes]:
    """Return stdout and stderr. Progress on stderr renews `idle_timeout`, up to _MAX_IDLE_TIMEOUT_PERIODS times."""
    unsent_stdin: bytes | None = stdin
    previous_stderr = b""
    for _ in range(_MAX_IDLE_TIMEOUT_PERIODS):
        try:
            return process.communicate(unsent_stdin, idle_timeout)
        except subprocess.TimeoutExpired as error:
            stderr = error.stderr or b""
        if stderr == previous_stderr:
            break
        previous_stderr = stderr
        unsent_stdin = None  # `communicate` accepts input only once
    raise GitError(f"the remote did not respond for {idle_timeout:g} s")


def _summarize_stderr(stderr: bytes) -> str:
    """Return every line but progress and hints: a server explains a rejected push over several lines."""
    lines = (line.strip() for line in stderr.decode(errors="replace").splitlines())
    message = " ".join(line for line in lines if line and not _PROGRESS_OR_HINT.search(line))
    if len(message) <= MAX_ERROR_LENGTH:
        return message
    return f"{message[: MAX_ERROR_LENGTH // 2]} … {message[-MAX_ERROR_LENGTH // 2 :]}"


def run_git(
    directory: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    idle_timeout: float | None = None,
    pass_fds: tuple[int, ...] = (),
    allowed_exit_codes: tuple[int, ...] = (0,),
) -> bytes:
    """Run Git in `directory` and return its stdout. Raise GitError if it fails.

    Git runs in a new session, so SSH has no terminal to prompt on. `pass_fds` are the locks that it inherits.
    """
    scrub_environment()
    try:
        process = subprocess.Popen(
            ["git", "-C", str(directory), *_DISABLE_FSMONITOR, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **_NON_INTERACTIVE_ENV, **(env or {})},
            start_new_session=True,
            pass_fds=pass_fds,
        )
    except FileNotFoundError:
        raise GitError("Git was not found on PATH. Install Git and try again.") from None
    with process:
        try:
            stdout, stderr = _collect_output(process, stdin, idle_timeout)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode not in allowed_exit_codes:
        raise GitError(f"Git failed: {_summarize_stderr(stderr or stdout) or process.returncode}")
    return stdout


def start_detached(git_directory: Path, *arguments: str, lock_fd: int) -> None:
    """Start Git at low priority and return at once. Git inherits `lock_fd`, and so holds that lock until it exits."""
    scrub_environment()
    subprocess.run(
        ["/bin/sh", "-c", 'nice git "$@" &', "sh", f"--git-dir={git_directory}", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **_NON_INTERACTIVE_ENV},
        start_new_session=True,
        pass_fds=(lock_fd,),
        check=False,
    )


@contextmanager
def open_blob_reader(git_directory: Path, max_bytes: int) -> Iterator[Callable[[str], bytes]]:
    """Yield a function that reads blobs by object id through one `git cat-file --batch` process.

    This uses GitPython's command interface only: its object database requires Git 2.42 or newer.
    """
    scrub_environment()
    repository = Git(git_directory)
    repository.update_environment(GIT_DIR=str(git_directory))  # safe.bareRepository=explicit forbids discovery
    command = repository.cat_file("--batch", as_process=True, istream=subprocess.PIPE)
    process = command.proc

    def read_blob(object_id: str) -> bytes:
        process.stdin.write(f"{object_id}\n".encode())
        process.stdin.flush()
        match process.stdout.readline().split():
            case [_, _, size_field]:  # the object's id, type and size
                size = int(size_field)
            case _:
                raise GitError(f"Git cannot read object {object_id} in {git_directory}. Run `agent-kit doctor`.")
        if size > max_bytes:
            raise GitError(f"Git object {object_id} has {size} bytes, over the limit of {max_bytes // 10**6} MB")
        content: bytes = process.stdout.read(size)
        process.stdout.read(1)  # the newline that terminates each object
        return content

    with process:
        try:
            yield read_blob
        finally:
            process.kill()


def list_tracked_files(checkout: Path, *paths: str) -> list[str]:
    """Return the tracked files at or under `paths` in `checkout`, ignoring letter case."""
    stdout = run_git(checkout, "ls-files", "-z", "--", *(f":(literal,icase){path}" for path in paths))
    return [os.fsdecode(path) for path in stdout.split(b"\0") if path]
