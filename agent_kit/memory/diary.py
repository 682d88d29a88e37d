"""Reading the diary in blocks. It grows with every session, so only the blocks that changed are parsed."""

from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from agent_kit import __version__
from agent_kit.memory import json_lists, reader
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.memory.layout import DIARY_FILE
from agent_kit.project import Project
from agent_kit.util import clock, files


class Block(NamedTuple):
    """Consecutive entries of the diary."""

    data: bytes  # valid JSON
    entry_count: int
    newest_time: float  # in epoch seconds


def _get_cache_key(data: bytes) -> str:
    return f"{__version__} {clock.get_zone_key()} {len(data)} {crc32(data)}"


def _parse_block(data: bytes) -> Block:
    times = [clock.parse_epoch_seconds(entry.time) for entry in reader.parse_entries(DIARY_FILE, data)]
    return Block(data, len(times), max(times, default=0))


def _load_blocks(project: Project, contents: list[bytes]) -> list[Block]:
    """Return the block for each of `contents`, parsing only those that the cache lacks. Raise CorruptFileError."""
    cache = files.read_json_state(project.diary_blocks_cache_path, {})
    keys = list(map(_get_cache_key, contents))
    blocks = [
        Block(data, *cache[key]) if key in cache else _parse_block(data)
        for key, data in zip(keys, contents, strict=True)
    ]
    if not cache.keys() >= set(keys):
        new_cache = {key: [block.entry_count, block.newest_time] for key, block in zip(keys, blocks, strict=True)}
        files.write_json_cache(project.diary_blocks_cache_path, new_cache)
    return blocks


def split_blocks(project: Project, data: bytes) -> list[Block]:
    """Return the blocks of `data`, the content of the diary, or none if it has to be parsed whole.

    That is so if it is short, invalid or in another layout, or if an entry lacks an id of its own, because the id
    that it gets depends on the whole file.
    """
    contents = json_lists.split_blocks(data)
    if len(contents) > 1:
        with suppress(CorruptFileError):
            blocks = _load_blocks(project, contents)
            if len(json_lists.list_item_ids(data)) == sum(block.entry_count for block in blocks):
                return blocks
    return []


def parse_newest_entries(project: Project, data: bytes, count: int) -> tuple[list[reader.MemoryEntry], int]:
    """Return some entries of `data` in file order, and the number of the others. Raise CorruptFileError.

    The `count` newest ones are included. Of equal times, the later entry is the newer.
    """
    blocks = split_blocks(project, data)
    if not blocks:
        return reader.parse_entries(DIARY_FILE, data), 0
    entries_by_index: dict[int, list[reader.MemoryEntry]] = {}
    ranks: list[tuple[float, int]] = []
    for block_rank in sorted(((block.newest_time, index) for index, block in enumerate(blocks)), reverse=True):
        if sum(rank > block_rank for rank in ranks) >= count:
            break
        _, index = block_rank
        entries_by_index[index] = reader.parse_entries(DIARY_FILE, blocks[index].data)
        ranks += ((clock.parse_epoch_seconds(entry.time), index) for entry in entries_by_index[index])
    entries = [*entries_by_index[index] for index in sorted(entries_by_index)]
    return entries, sum(block.entry_count for block in blocks) - len(entries)
