"""Reading the experience log: the segments in experiences/, oldest first, and then the head, experiences.jsonl.

Readers take no lock. A commit writes a segment before it shortens the head, so they read the head first, and may see
a line twice but never miss one.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from zlib import crc32
lazy from array import array

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.util import files
lazy from agent_kit.memory import entry_ids, json_files, json_lines
lazy from agent_kit.memory.entry_fields import normalize_fields

_CACHE_FORMAT = 2
_KEYS_SUFFIX = ".keys"  # a hash of each id and session id in a segment
_IDS_SUFFIX = ".ids"  # the same values as lines, which are larger, and are read only to look up a prefix
_KEY_BYTES = 4
_GENERATED_ID_LENGTH = 14
_MAX_SCANNED_KEY_COUNT = 20  # Above this, one set operation is faster than a substring search for each key.
_INVALID_LINE_MARKER = "\0invalid"  # indexed like an id


def list_segment_paths(project: Project) -> list[str]:
    """Return the paths of the segments relative to memory, oldest first. Symlinks are skipped."""
    directory = project.memory_directory / layout.SEGMENTS_PREFIX
    if directory.is_symlink() or not directory.is_dir():
        return []
    names = (entry.name for entry in os.scandir(directory) if entry.is_file(follow_symlinks=False))
    return sorted(filter(layout.is_segment, (layout.SEGMENTS_PREFIX + name for name in names)))


def read_segment(project: Project, path: str) -> bytes:
    """Return the newline-terminated content of the segment at `path`, which a concurrent merge may have deleted."""
    data = files.read_if_exists(project.memory_directory / path) or b""
    return data if not data or data.endswith(b"\n") else data + b"\n"


def prepend_segments(project: Project, head: bytes, min_size: int | None = None) -> bytes:
    """Return the whole log, or with `min_size` only as many of the newest files as have that many bytes."""
    parts = [head]
    size = len(head)
    for path in reversed(list_segment_paths(project)):
        if min_size is not None and size >= min_size:
            break
        parts.append(read_segment(project, path))
        size += len(parts[-1])
    return b"".join(reversed(parts))


def _compute_key(value: str) -> bytes:
    """Hash an id or a session id. Repeats of one content id differ only in a suffix, and share a key."""
    prefix = value[:_GENERATED_ID_LENGTH] if value.startswith("e-") else value
    return crc32(prefix.encode(errors="replace")).to_bytes(_KEY_BYTES)


def _iter_indexed_values(data: bytes) -> Iterator[str]:
    lines = json_lines.split_lines(data)
    entries = entry_ids.assign_ids(layout.EXPERIENCES_FILE, json_files.parse_valid_lines(lines))
    if len(entries) < len(lines):
        yield _INVALID_LINE_MARKER
    for entry in entries:
        yield entry.id
        if session := normalize_fields(entry.value).get("session"):
            yield str(session)


def _format_cache_header(project: Project, path: str) -> bytes:
    return f"{_CACHE_FORMAT} {files.get_stat_fingerprint(os.path.join(project.memory_directory, path))}\n".encode()


def _save_caches(project: Project, path: str, header: bytes, caches: dict[str, bytes]) -> None:
    with suppress(OSError):  # The cache may be read-only in a sandbox.
        for suffix, data in caches.items():
            files.write_atomic(project.get_segment_cache_path(path, suffix), header + data)


def _load_cache(project: Project, path: str, suffix: str) -> bytes:
    """Return the keys or the ids of the segment at `path`, as `suffix` selects. They are cached until it changes."""
    header = _format_cache_header(project, path)
    with suppress(OSError):
        cache = project.get_segment_cache_path(path, suffix).read_bytes()
        if cache.startswith(header):
            return cache[len(header) :]
    values = set(_iter_indexed_values(read_segment(project, path)))
    caches = {
        _KEYS_SUFFIX: b"".join(set(map(_compute_key, values))),
        _IDS_SUFFIX: "\n".join(["", *values]).encode(errors="replace"),
    }
    _save_caches(project, path, header, caches)
    return caches[suffix]


def keep_caches(project: Project, path: str, delete_lines: Callable[[], bool]) -> None:
    """Call `delete_lines`. If it rewrites the segment at `path`, keep its caches, which cover the remaining lines."""
    caches = {suffix: _load_cache(project, path, suffix) for suffix in (_KEYS_SUFFIX, _IDS_SUFFIX)}
    if delete_lines():
        _save_caches(project, path, _format_cache_header(project, path), caches)


def find_segments(project: Project, values: Collection[str], paths: Collection[str] | None = None) -> Iterator[str]:
    """Yield, newest first, the segments among `paths` that may have an entry whose id or session is in `values`."""
    expected_keys = set(map(_compute_key, values))
    expected_numbers = set(array("I", b"".join(expected_keys))) if len(values) > _MAX_SCANNED_KEY_COUNT else None
    for path in reversed(list_segment_paths(project)) if values else ():
        if paths is not None and path not in paths:
            continue
        keys = _load_cache(project, path, _KEYS_SUFFIX)
        if expected_numbers is None:
            is_match = any(key in keys for key in expected_keys)
        else:
            is_match = not expected_numbers.isdisjoint(array("I", keys))
        if is_match:
            yield path


def find_segments_by_prefix(project: Project, id_prefix: str) -> list[str]:
    """Return the segments that may have an entry whose id starts with `id_prefix`."""
    line_start = f"\n{id_prefix}".encode(errors="replace")
    return [path for path in list_segment_paths(project) if line_start in _load_cache(project, path, _IDS_SUFFIX)]


def find_invalid_segments(project: Project) -> Iterator[str]:
    """Yield the segments that may have a line that is not valid JSON."""
    return find_segments(project, [_INVALID_LINE_MARKER])


def refresh_key_cache(project: Project) -> None:
    """Compute the keys of new segments, so that no lookup has to, and delete the caches of deleted segments."""
    paths = list_segment_paths(project)
    for path in paths:
        _load_cache(project, path, _KEYS_SUFFIX)
    current_stems = {project.get_segment_cache_path(path, _KEYS_SUFFIX).stem for path in paths}
    for cache_path in project.segment_cache_directory.glob("[!.]*"):
        if cache_path.stem not in current_stems:
            cache_path.unlink(missing_ok=True)
