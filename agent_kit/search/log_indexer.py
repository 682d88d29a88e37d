"""Reindexing the changed blocks of the experience log. An entry that only moves to a segment keeps its postings."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple
from zlib import crc32

from agent_kit.memory import reader
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.memory.layout import EXPERIENCES_FILE
from agent_kit.project import Project
from agent_kit.search import documents
from agent_kit.search.index_writer import Block, IndexWriter

_SELECT_DUPLICATE_ID_BLOCKS = """
    SELECT DISTINCT new.block_id, other.block_id
    FROM documents new JOIN documents other ON other.id = new.id AND other.block_id != new.block_id
    WHERE new.source = ? AND new.block_id > ? AND other.kind = 'experience'
"""


class _FileChange(NamedTuple):
    """The content of one file, and its old blocks divided by whether they still match it."""

    data: bytes
    prefix_blocks: list[Block]
    stale_blocks: list[Block]
    suffix_blocks: list[Block]

    def split_changed_range(self) -> Iterator[bytes]:
        start = sum(block.size for block in self.prefix_blocks)
        end = len(self.data) - sum(block.size for block in self.suffix_blocks)
        return documents.split_into_blocks(self.data, start, end)


def index_log_files(
    writer: IndexWriter, project: Project, old_blocks: dict[str, list[Block]]
) -> dict[str, list[Block]]:
    """Reindex the files in `old_blocks`, which may have been deleted, and return their new blocks."""
    changes = {}
    for path in sorted(old_blocks, key=lambda path: (path == EXPERIENCES_FILE, path)):
        with suppress(CorruptFileError, OSError):  # a corrupt or unreadable file keeps its last indexed state
            changes[path] = _compare_blocks(reader.read_memory_file(project, path) or b"", old_blocks[path])
    connection = writer.connection
    (last_old_id,) = connection.execute("SELECT last_log_block_id FROM totals").fetchone()
    block_ids = count(last_old_id + 1)
    new_blocks = {path: list(change.prefix_blocks) for path, change in changes.items()}

    def parse_block(path: str, data: bytes) -> tuple[int, list[documents.Thread]]:
        block = Block(next(block_ids), len(data), crc32(data))
        new_blocks[path].append(block)
        return block.id, documents.parse_threads(EXPERIENCES_FILE, data)

    writer.replace_blocks(
        EXPERIENCES_FILE,
        [block.id for change in changes.values() for block in change.stale_blocks],
        (parse_block(path, data) for path, change in changes.items() for data in change.split_changed_range()),
    )
    duplicate_pairs = connection.execute(_SELECT_DUPLICATE_ID_BLOCKS, (EXPERIENCES_FILE, last_old_id)).fetchall()
    for path, change in changes.items():
        new_blocks[path] += change.suffix_blocks
        file_block_ids = {block.id for block in new_blocks[path]}
        if any(map(file_block_ids.issuperset, duplicate_pairs)):
            # Which entry keeps a duplicated id depends on the whole file.
            new_blocks[path] = []
            writer.replace_blocks(EXPERIENCES_FILE, file_block_ids, [parse_block(path, change.data)])
    connection.execute("UPDATE totals SET last_log_block_id = ?", (next(block_ids),))
    return old_blocks | new_blocks


def _compare_blocks(data: bytes, old_blocks: list[Block]) -> _FileChange:
    prefix_blocks = _find_unchanged_blocks(memoryview(data), old_blocks, from_end=False)
    start = sum(block.size for block in prefix_blocks)
    later_blocks = old_blocks[len(prefix_blocks) + 1 :]
    suffix_blocks = _find_unchanged_blocks(memoryview(data)[start:], reversed(later_blocks), from_end=True)[::-1]
    stale_blocks = old_blocks[len(prefix_blocks) : len(old_blocks) - len(suffix_blocks)]
    return _FileChange(data, prefix_blocks, stale_blocks, suffix_blocks)


def _find_unchanged_blocks(data: memoryview, blocks: Iterable[Block], *, from_end: bool) -> list[Block]:
    """Return the leading `blocks` that still match the start, or the end, of `data`.

    The last matching block is excluded, because the adjacent change may have extended one of its threads.
    """
    unchanged_blocks = []
    for block in blocks:
        if from_end:
            block_data = data[-block.size :]
            data = data[: -block.size]
        else:
            block_data = data[: block.size]
            data = data[block.size :]
        if len(block_data) != block.size or crc32(block_data) != block.checksum:
            break
        unchanged_blocks.append(block)
    return unchanged_blocks[:-1]
