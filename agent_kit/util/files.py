"""Atomic writes, file locks and small caches. Hooks import this module, so it uses only light standard modules."""

import errno
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
lazy from typing import Any, BinaryIO

from agent_kit import __version__
from agent_kit.util.errors import KitError
from agent_kit.util.fingerprints import MISSING_FINGERPRINT
from agent_kit.util.fingerprints import get_stat_fingerprint as get_stat_fingerprint

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700
_DEFAULT_FILE_MODE = 0o666  # before the umask
_PERMISSION_BITS = 0o777


class ConcurrentEditError(KitError):
    """Another program changed the file at `path` after agent-kit read it."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was modified concurrently, and was not overwritten. Try again.")


def read_if_exists(path: Path) -> bytes | None:
    """Return the content of `path`, or None if it does not exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None


def decode_utf8(data: bytes, name: object) -> str:
    """Decode `data`, dropping a byte order mark. Raise KitError, naming the file `name`, if it is not UTF-8."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise KitError(f"{name} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


def _encode_content(data: bytes | str) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else data


def make_private_directory(path: Path) -> None:
    """Create `path` and its missing parents, each accessible to the user only."""
    if path.is_dir():
        return
    if path.is_symlink():
        raise NotADirectoryError(errno.ENOTDIR, f"the symlink's target {path.readlink()} is not a directory", path)
    make_private_directory(path.parent)
    path.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)


@contextmanager
def open_atomic(path: Path, mode: int = PRIVATE_FILE_MODE, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` on success, so that a crash or a full disk leaves `path` intact.

    Missing parent directories are created. `durable` calls fsync before the rename.
    """
    make_private_directory(path.parent)
    temporary_path = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, data: bytes | str, mode: int = PRIVATE_FILE_MODE, *, durable: bool = True) -> None:
    """Replace the content of `path` with `data`. See `open_atomic`."""
    with open_atomic(path, mode, durable=durable) as file:
        file.write(_encode_content(data))


def write_if_unchanged(path: Path, data: bytes | str, expected: bytes | None) -> None:
    """Replace a file that users edit without a lock. Raise ConcurrentEditError unless it contains `expected`."""
    fingerprint = get_stat_fingerprint(path)
    with nullcontext() if fingerprint == MISSING_FINGERPRINT else path.open("rb") as old_file:
        current_data = old_file.read() if old_file else None
        if current_data != expected:
            raise ConcurrentEditError(path)
        with open_atomic(path, durable=False) as file:
            file.write(_encode_content(data))
            file.flush()
            os.fsync(file.fileno())  # before the check, which must immediately precede the rename
            if get_stat_fingerprint(path) != fingerprint:
                raise ConcurrentEditError(path)
        if old_file and (appended_data := old_file.read()):  # appended between the check and the rename
            with path.open("ab") as new_file:
                new_file.write(appended_data)


def write_user_file(path: Path, data: bytes | str) -> None:
    """Atomically write a file that the user owns, following a symlink and preserving the file's mode."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        mode = target.stat().st_mode & _PERMISSION_BITS
        write_atomic(target, data, mode)
        target.chmod(mode)  # the umask may have removed bits
    else:
        write_atomic(target, data, _DEFAULT_FILE_MODE)


def encode_json(value: Any, indent: int | None = 2) -> bytes:
    """Encode `value` as newline-terminated JSON. Non-ASCII text is not escaped, so it is readable in a diff."""
    return (json.dumps(value, ensure_ascii=False, indent=indent) + "\n").encode(errors="backslashreplace")


def read_json_state(path: Path, default: Any = None) -> Any:
    """Read one of agent-kit's disposable JSON files. Return `default` if it is missing or corrupt."""
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        return default


@contextmanager
def acquire_file_lock(path: Path, *, wait: bool = True) -> Iterator[int | None]:
    """Hold an exclusive `flock` on `path`, which the kernel releases if the process dies.

    Yield the lock's file descriptor, or None if the lock is held elsewhere and `wait` is false.
    """
    make_private_directory(path.parent)
    lock_fd = os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE_FILE_MODE)
    try:
        yield lock_fd if _lock_exclusively(lock_fd, wait=wait) else None
    finally:
        os.close(lock_fd)


def _lock_exclusively(lock_fd: int, *, wait: bool) -> bool:
    try:
        fcntl.flock(lock_fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Return whether a lock on `path` is held. This also works where a sandbox makes `path` read-only."""
    try:
        lock_fd = os.open(path, os.O_RDWR)  # on NFS, an exclusive `flock` requires write access
    except FileNotFoundError:
        return False
    except OSError:
        lock_fd = os.open(path, os.O_RDONLY)
    try:
        return not _lock_exclusively(lock_fd, wait=False)
    finally:
        os.close(lock_fd)


def write_json_cache(path: Path, value: Any) -> None:
    """Write `value` for `read_json_state`. A failure is ignored, because the cache may be read-only in a sandbox."""
    with suppress(OSError):
        write_atomic(path, encode_json(value, indent=None), durable=False)


def get_cached_value(path: Path, key: str, compute: Callable[[], Any]) -> Any:
    """Return the JSON value of `compute()`, cached in `path` until `key` or agent-kit's version changes."""
    versioned_key = f"{__version__} {key}"
    cache = read_json_state(path)
    if isinstance(cache, dict) and cache.get("key") == versioned_key:
        return cache["value"]
    value = compute()
    write_json_cache(path, {"key": versioned_key, "value": value})
    return value
