"""Detecting changes to files by their metadata. The start hook uses this module, so it imports nothing slow."""

import marshal
import os
import time
lazy from collections.abc import Iterable
lazy from pathlib import Path
lazy from typing import Any

from agent_kit import __version__

MISSING_FINGERPRINT = "-"


def get_stat_fingerprint(*paths: Path | str) -> str:
    """Return a string that changes whenever one of `paths` is created, modified, replaced or deleted."""
    fingerprints = []
    for path in paths:
        try:
            stat = os.stat(path)
        except OSError:
            fingerprints.append(MISSING_FINGERPRINT)
        else:
            fingerprints.append(f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}")
    return " ".join(fingerprints)


class InputState:
    """The state of some files at one time, taken before a value is computed from them."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = list(map(str, paths))
        self._fingerprint = get_stat_fingerprint(*self._paths)

    def encode_value(self, key: object, value: object, expiry_time: float | None = None) -> bytes:
        """Return the content of a file for `read_if_unchanged`. `marshal` is used because `json` is slow to import."""
        record: Any = (__version__, key, self._paths, self._fingerprint, expiry_time, value)
        return marshal.dumps(record)


def read_if_unchanged(path: Path | str, key: object) -> Any:
    """Return the value in `path`, or None if it has expired or `key`, an input file or the version has changed."""
    try:
        with open(path, "rb") as file:
            version, stored_key, input_paths, fingerprint, expiry_time, value = marshal.loads(file.read())
    except OSError, EOFError, ValueError, TypeError:
        return None
    if expiry_time is not None and expiry_time < time.time():
        return None
    is_unchanged = version == __version__ and stored_key == key and fingerprint == get_stat_fingerprint(*input_paths)
    return value if is_unchanged else None
