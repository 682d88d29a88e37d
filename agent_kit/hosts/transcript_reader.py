"""Detect a transcript's host and read it as turns with their speakers. The turns are not redacted."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from agent_kit.hosts.claude import transcript as claude_transcript
from agent_kit.hosts.claude import transcript_history as claude_history
from agent_kit.hosts.codex import transcript as codex_transcript
from agent_kit.hosts.codex import transcript_history as codex_history
from agent_kit.hosts.transcript_records import Header, Record
from agent_kit.hosts.turns import Transcript, Turn
from agent_kit.util.errors import KitError

_SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


class _RecordParser(Protocol):
    def parse_record(self, record: Record) -> Iterator[Turn]:
        """Yield the turns in `record`. Records must be passed in file order."""


class _TranscriptFormat(NamedTuple):
    host: str
    read_header: Callable[[Path], Header | None]
    read_history: Callable[[Path, Counter[str]], Iterator[tuple[Record, bool]]]
    create_parser: Callable[[Header, Counter[str]], _RecordParser]


# Codex is tried first because its first record identifies the format.
_FORMATS = (
    _TranscriptFormat("codex", codex_transcript.read_header, codex_history.read_history, codex_transcript.Parser),
    _TranscriptFormat("claude", claude_transcript.read_header, claude_history.read_history, claude_transcript.Parser),
)


def read_transcript(path: Path) -> Transcript:
    """Open a Claude Code transcript or a Codex rollout. A line over the limits raises when `turns` reaches it."""
    transcript_format, header = _detect_format(path)
    if not _SESSION_ID.fullmatch(header.session_id):
        raise KitError(f"{path} has no valid session id. Pass the file as the host wrote it.")
    skipped_records: Counter[str] = Counter()
    abandoned_ids: set[str] = set()
    parser = transcript_format.create_parser(header, skipped_records)
    history = transcript_format.read_history(path, skipped_records)
    return Transcript(
        host=transcript_format.host,
        session_id=header.session_id,
        cwd=header.cwd,
        is_subagent=header.is_subagent,
        turns=_read_active_turns(parser, history, abandoned_ids),
        skipped_records=skipped_records,
        abandoned_ids=abandoned_ids,
    )


def _detect_format(path: Path) -> tuple[_TranscriptFormat, Header]:
    for transcript_format in _FORMATS:
        if header := transcript_format.read_header(path):
            return transcript_format, header
    raise KitError(
        f"{path} is empty or in an unknown format. Pass a .jsonl transcript of Claude Code (1.0 or newer) or "
        "Codex (0.47 or newer); if it is one, update agent-kit."
    )


def _read_active_turns(
    parser: _RecordParser, history: Iterator[tuple[Record, bool]], abandoned_ids: set[str]
) -> Iterator[Turn]:
    """Yield each turn of the active history once, and collect the ids of the other turns in `abandoned_ids`."""
    yielded_ids: set[int] = set()  # integers use less than half the memory of the strings
    for record, is_abandoned in history:
        for turn in parser.parse_record(record):
            numeric_id = int(turn.id, 16)
            if numeric_id in yielded_ids:
                continue
            if is_abandoned:
                abandoned_ids.add(turn.id)
            else:
                yielded_ids.add(numeric_id)
                abandoned_ids.discard(turn.id)
                yield turn
