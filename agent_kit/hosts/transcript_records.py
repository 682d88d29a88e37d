"""Stream JSON Lines records from a transcript that may be huge, corrupt or still growing.

The hosts' formats are undocumented and change between versions, so each accessor here returns an empty value for a
field that is missing or has an unexpected type.
"""

import json
import re
import stat
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
lazy from compression import zstd

import msgspec

from agent_kit.util.errors import KitError

_MEGABYTE = 1 << 20
_GIGABYTE = 1 << 30
MAX_FILE_BYTES = 2 * _GIGABYTE
MAX_LINE_BYTES = 64 * _MEGABYTE
MAX_DEPTH = 200
_READ_BUFFER_BYTES = 256 * 1024
_MAX_RECORD_TYPE_LENGTH = 60
_MALFORMED_LINE_KEY = "damaged line"  # appears in the output of `learn --json`
_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{5,18}(?:Z|[+-][\d:]{2,5})?", re.ASCII)

Record = dict[str, Any]


class Header(NamedTuple):
    """The session that a transcript file belongs to."""

    session_id: str
    cwd: str
    is_subagent: bool


def read_records(path: Path, skipped_records: Counter[str] | None = None) -> Iterator[Record]:
    """Yield the JSON object on each line of `path`, and count other non-blank lines in `skipped_records`."""
    for line_number, line in enumerate(_read_lines(path), 1):
        try:
            record = _decode_json(line)
        except RecursionError:
            is_too_deep = True
        else:
            bracket_count = line.count(b"{") + line.count(b"[")
            is_too_deep = bracket_count > MAX_DEPTH and _exceeds_max_depth(record)
        if is_too_deep:
            raise _create_line_error(path, line_number, f"nested more than {MAX_DEPTH} deep")
        if len(line) > MAX_LINE_BYTES:
            raise _create_line_error(path, line_number, f"longer than {MAX_LINE_BYTES // _MEGABYTE} MB")
        if isinstance(record, dict):
            yield record
        elif skipped_records is not None and line.strip():
            skipped_records[_MALFORMED_LINE_KEY] += 1


def count_unknown_record(skipped_records: Counter[str], record_type: str) -> None:
    """Count one record of the unknown `record_type` in `skipped_records`."""
    skipped_records[record_type[:_MAX_RECORD_TYPE_LENGTH] or "untyped"] += 1


def _create_line_error(path: Path, line_number: int, cause: str) -> KitError:
    return KitError(f"Line {line_number} of {path} is {cause}. Remove that line from a copy, and pass the copy.")


def _read_lines(path: Path) -> Iterator[bytes]:
    try:
        file_stat = path.stat()
        if not stat.S_ISREG(file_stat.st_mode):
            raise KitError(f"{path} is not a regular file. Pass the transcript's .jsonl file.")
        if file_stat.st_size > MAX_FILE_BYTES:
            raise KitError(f"{path} is larger than {MAX_FILE_BYTES // _GIGABYTE} GB. Pass a copy with fewer lines.")
        with path.open("rb", buffering=_READ_BUFFER_BYTES) as file:
            is_compressed = file.read(len(_ZSTANDARD_MAGIC)) == _ZSTANDARD_MAGIC
            file.seek(0)
            if is_compressed:
                yield from _decompress_lines(file, path)
                return
            while line := file.readline(MAX_LINE_BYTES + 1):
                yield line
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def _decompress_lines(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """Stream the lines of a Zstandard file. `MAX_FILE_BYTES` applies to the decompressed size."""
    byte_count = 0
    try:
        with zstd.open(file) as stream:
            while line := stream.readline(MAX_LINE_BYTES + 1):
                byte_count += len(line)
                if byte_count > MAX_FILE_BYTES:
                    raise KitError(
                        f"{path} decompresses to more than {MAX_FILE_BYTES // _GIGABYTE} GB. "
                        "Pass a copy with fewer lines."
                    )
                yield line
    except (zstd.ZstdError, EOFError) as error:
        raise KitError(f"Cannot decompress {path}: {error}. Restore the file from a backup.") from None


def _decode_json(line: bytes) -> Any:
    """Return the JSON value in `line`, or None if it is malformed."""
    try:
        return msgspec.json.decode(line)
    except ValueError:
        return _decode_json_leniently(line)


def _decode_json_leniently(line: bytes) -> Any:
    """Decode `line` despite a byte order mark, invalid UTF-8, lone surrogates or raw control characters."""
    try:
        value = json.loads(line.decode("utf-8-sig", "replace"), strict=False)
        text = json.dumps(value, ensure_ascii=False)
        return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", text))
    except ValueError:
        return None


def _exceeds_max_depth(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [node.values() if isinstance(node, dict) else node for node in level if type(node) in (dict, list)]
        if not containers:
            return False
        level = [child for container in containers for child in container]
    return True


def parse_embedded_object(text: str) -> Record:
    """Return the JSON object that `text` holds, or an empty one."""
    if not text.startswith("{"):
        return {}
    try:
        return as_dict(_decode_json(text.encode()))
    except RecursionError:
        return {}


def as_dict(value: Any) -> Record:
    """Return `value` if it is a dictionary, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def get_string(value: Any, *keys: str) -> str:
    """Return the string at the path `keys` in `value`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def get_text_blocks(content: Any) -> list[str]:
    """Return the texts in a message's `content`, which is a string or a list of blocks."""
    if isinstance(content, str):
        return [content]
    blocks = as_list(content)
    return [get_string(block, "text") for block in blocks if get_string(block, "type").lower().endswith("text")]


def get_timestamp(record: Record) -> str:
    """Return the ISO 8601 timestamp of `record`, or an empty string."""
    timestamp = get_string(record, "timestamp")
    return timestamp if _TIMESTAMP.fullmatch(timestamp) else ""


def compute_turn_id(*parts: str) -> str:
    """Hash `parts` into a turn id. Archives and the job queue store these ids, so the hash must not change."""
    return blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()
