"""Locating Codex's transcripts, which it calls rollouts. Codex calls a session a thread."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from agent_kit.hosts.codex.config import get_codex_home
from agent_kit.hosts.transcript_files import is_session_id

_UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Each revert adds a segment file to the thread. Segment ids are UUIDv7, so they sort by creation time.
_FILE_NAME_PATTERN = re.compile(
    rf"rollout-.*?-(?P<thread>{_UUID_PATTERN})(?:_(?P<segment>{_UUID_PATTERN}))?\.jsonl(?:\.zst)?"
)
_MAX_ROLLOUT_DEPTH = 4  # sessions/YEAR/MONTH/DAY

type _SegmentsById = dict[str, Path]


def list_rollouts(env: Mapping[str, str] = os.environ) -> Iterator[Path]:
    """Yield the newest segment of every thread."""
    threads = _group_segments(_glob_rollouts(get_codex_home(env)))
    yield from map(_get_newest_segment, threads.values())


def find_rollout(session_id: str | None, env: Mapping[str, str] = os.environ) -> Path | None:
    """Return the newest segment of the thread `session_id`."""
    if not session_id or not is_session_id(session_id):
        return None
    segments = _group_segments(_glob_rollouts(get_codex_home(env), session_id)).get(session_id)
    return _get_newest_segment(segments) if segments else None


def list_segments(path: Path) -> _SegmentsById:
    """Return the segments of the thread that `path` belongs to, by segment id, oldest first."""
    match = _FILE_NAME_PATTERN.fullmatch(path.name)
    if not match:
        return {path.name: path}
    thread_id = match["thread"]
    paths = [path, *path.parent.glob(f"rollout-*-{thread_id}*")]
    for directory in path.absolute().parents[:_MAX_ROLLOUT_DEPTH]:
        if directory.name in ("sessions", "archived_sessions"):
            paths += _glob_rollouts(directory.parent, thread_id)
    return _group_segments(paths)[thread_id]


def _glob_rollouts(codex_home: Path, thread_id_prefix: str = "") -> Iterator[Path]:
    for directory in ("sessions/*/*/*", "archived_sessions"):
        yield from codex_home.glob(f"{directory}/rollout-*-{thread_id_prefix}*.jsonl*")


def _group_segments(paths: Iterable[Path]) -> dict[str, _SegmentsById]:
    """Map thread ids to their segments, oldest first. A plain file takes precedence over its compressed copy."""
    matches = {path: match for path in paths if (match := _FILE_NAME_PATTERN.fullmatch(path.name))}
    threads: dict[str, _SegmentsById] = {}
    for path in sorted(matches, key=lambda path: (matches[path]["segment"] or "", path.suffix == ".zst")):
        thread_id = matches[path]["thread"]
        segment_id = matches[path]["segment"] or thread_id
        threads.setdefault(thread_id, {}).setdefault(segment_id, path)
    return threads


def _get_newest_segment(segments: _SegmentsById) -> Path:
    return next(reversed(segments.values()))
