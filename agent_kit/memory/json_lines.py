"""Selecting lines of a JSON Lines file without parsing it."""

from codecs import BOM_UTF8
from collections.abc import Iterator

_COMPARISON_BLOCK_BYTES = 4 * 1024 * 1024


def split_lines(data: bytes | None) -> list[bytes]:
    """Return the non-blank lines of `data`, without a byte order mark or line endings."""
    lines = (data or b"").removeprefix(BOM_UTF8).splitlines()
    return list(filter(bytes.strip, lines))


def list_handwritten_lines(data: bytes | None) -> list[bytes]:
    """Return the lines that do not start with an id, as those of agent-kit do, and so may have none."""
    return [line for line in split_lines(data) if not line.startswith(b'{"id"')]


def get_last_lines(data: bytes, count: int) -> bytes:
    """Return a suffix of `data` that has at least `count` whole lines, or all of `data` if it has fewer."""
    start = len(data)
    for _ in range(count + 1):
        start = data.rfind(b"\n", 0, start)
        if start <= 0:
            return data
    return data[start:]


def get_common_prefix_length(first: bytes, second: bytes) -> int:
    """Return the length in bytes of the whole lines with which both `first` and `second` start."""
    second_view = memoryview(second)
    length = 0
    block_size = _COMPARISON_BLOCK_BYTES
    while block_size:
        block_end = length + block_size
        if block_end <= len(second) and first.startswith(second_view[length:block_end], length):
            length = block_end
        else:
            block_size //= 2
    return first.rfind(b"\n", 0, length) + 1


def find_lines_containing(data: bytes, substring: bytes) -> Iterator[bytes]:
    """Yield each line of `data` that contains `substring`. An empty `substring` matches no line."""
    line_end = 0
    while substring and (offset := data.find(substring, line_end)) >= 0:
        line_start = data.rfind(b"\n", 0, offset) + 1
        line_end = data.find(b"\n", offset) + 1 or len(data)
        yield data[line_start:line_end].rstrip(b"\n")
