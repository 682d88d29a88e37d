"""Find the records of a Codex thread that a revert or a rollback abandoned.

`thread/revert` starts a new segment file, whose `history_base` names the segment and ordinal that it continues from.
Older versions append a `thread_rolled_back` event to the thread's only file.
"""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agent_kit.hosts.codex import rollouts
from agent_kit.hosts.transcript_records import Record, as_dict, get_string, read_records


def _find_ordinal_limits(segments: dict[str, Path]) -> dict[str, float]:
    """Map the id of each segment in the active history to the ordinal at which its active records end."""
    limits: dict[str, float] = {}
    segment_id = next(reversed(segments))
    limit = math.inf
    while segment_id in segments and segment_id not in limits:
        limits[segment_id] = limit
        first_record = next(read_records(segments[segment_id]), {})
        metadata = as_dict(first_record.get("payload"))
        base = as_dict(metadata.get("history_base"))
        segment_id = get_string(base, "thread_id")
        if isinstance(end_ordinal := base.get("end_ordinal_exclusive"), int):
            limit = min(limit, end_ordinal)
    return limits


def _find_rolled_back_indexes(records: Iterator[Record]) -> set[int]:
    """Return the indexes of the records that `thread_rolled_back` events drop. `num_turns` counts user messages."""
    rolled_back: set[int] = set()
    turn_starts: list[int] = []
    task_start = None
    message_type = ""
    for index, record in enumerate(records):
        if record.get("type") != "event_msg":
            continue
        payload = as_dict(record.get("payload"))
        event_type = get_string(payload, "type")
        if event_type in ("task_started", "turn_started"):
            task_start = index
            message_type = ""
        elif event_type == "user_message" or get_string(payload, "item", "type") == "UserMessage":
            message_type = message_type or event_type  # some versions record each message under both types
            if event_type == message_type:
                turn_starts.append(index if task_start is None else task_start)
                task_start = None
        elif event_type == "thread_rolled_back":
            turn_count = payload.get("num_turns")
            if isinstance(turn_count, int) and turn_count > 0 and turn_starts:
                rolled_back.update(range(turn_starts[-turn_count:][0], index))
                del turn_starts[-turn_count:]
    return rolled_back


def read_history(path: Path, skipped_records: Counter[str]) -> Iterator[tuple[Record, bool]]:
    """Yield each record of the thread that `path` is a segment of, and whether it is abandoned."""
    segments = rollouts.list_segments(path)
    limits = _find_ordinal_limits(segments)
    for segment_id, segment_path in segments.items():
        rolled_back = _find_rolled_back_indexes(read_records(segment_path))
        for index, record in enumerate(read_records(segment_path, skipped_records)):
            ordinal = record.get("ordinal")
            is_reverted = segment_id not in limits or (isinstance(ordinal, int) and ordinal >= limits[segment_id])
            yield record, is_reverted or index in rolled_back
