"""Reading and following the log, across rotations."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from agent_kit.util import log
from agent_kit.util.processes import LineTailer

POLL_INTERVAL_SECONDS = 0.2


def _parse_lines(lines: list[str]) -> Iterator[log.LogEntry]:
    """Yield the valid records. A full disk can leave a truncated line."""
    for line in lines:
        with suppress(msgspec.DecodeError, TypeError, RecursionError):
            fields = msgspec.json.decode(line, type=dict)
            yield msgspec.convert(log.LogEntry(**fields), log.LogEntry)


class LogReader:
    """Returns each record of the log at `path` once. Files stay open, so that a rotation cannot hide their end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files_by_inode: dict[int, tuple[BinaryIO, LineTailer]] = {}  # oldest first

    def close(self) -> None:
        for file, _ in self._files_by_inode.values():
            file.close()

    def _open_new_files(self) -> None:
        for path in (log.get_backup_path(self._path), self._path):
            with suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                inode = os.fstat(descriptor).st_ino
                if inode in self._files_by_inode:
                    os.close(descriptor)
                else:
                    self._files_by_inode[inode] = (os.fdopen(descriptor, "rb"), LineTailer())

    def read_records(self) -> list[log.LogEntry]:
        """Return the records written since the previous call, oldest first."""
        self._open_new_files()
        records: list[log.LogEntry] = []
        for inode, (file, tail) in list(self._files_by_inode.items()):
            is_deleted = os.fstat(file.fileno()).st_nlink == 0
            records.extend(_parse_lines(tail.read_new_lines(file)))
            if is_deleted:
                file.close()
                del self._files_by_inode[inode]
        return records

    def follow_records(self) -> Iterator[log.LogEntry]:
        """Yield new records until interrupted."""
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            yield from self.read_records()
