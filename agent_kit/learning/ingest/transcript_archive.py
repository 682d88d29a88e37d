"""The archive of redacted sessions.

Each session has two copies: a complete, compressed one on this machine, and an abridged one in memory/sessions/,
which has only the changed paths of a successful tool call.
"""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec.structs import replace

from agent_kit.hosts.turns import PASTE_TOOL, Turn
from agent_kit.project import Project
from agent_kit.project.installation import FORMAT_VERSION
from agent_kit.project.session_state import SESSION_ID_PATTERN
from agent_kit.util import files
from agent_kit.util.redact import redact

_MAX_OUTPUT_LENGTH = 400
_MAX_FAILURE_OR_PASTE_LENGTH = 1500
_MIN_OMITTED_LENGTH = 100
_COMPRESSION_LEVEL = 1  # the file is rewritten whenever its session grows

_decoder = msgspec.json.Decoder(Turn)
_encoder = msgspec.json.Encoder()


def is_archived(project: Project, session_id: str) -> bool:
    """Return whether `session_id`, which may be arbitrary user input, names an archived session."""
    if not re.fullmatch(SESSION_ID_PATTERN, session_id):
        return False
    return project.get_transcript_path(session_id).exists() or project.get_session_path(session_id).exists()


def read_archived_turns(project: Project, session_id: str) -> Iterator[Turn]:
    """Yield the session's turns, from the complete copy if this machine has it and otherwise from the abridged one."""
    complete_path = project.get_transcript_path(session_id)
    if complete_path.exists():
        with gzip.open(complete_path) as complete_file:
            yield from map(_decoder.decode, complete_file)
    else:
        yield from read_abridged_turns(project, session_id)


def read_abridged_turns(project: Project, session_id: str) -> Iterator[Turn]:
    """Yield the session's turns except successful tool results, or none if it is not archived."""
    with suppress(FileNotFoundError), project.get_session_path(session_id).open("rb") as abridged_file:
        for line in abridged_file:
            try:
                yield _decoder.decode(line)
            except msgspec.DecodeError:  # the header line
                continue


def truncate_tool_turn(turn: Turn) -> Turn:
    """Return `turn` without the middle of a long tool output or command. Other speakers' turns are unchanged."""
    if turn.speaker != "tool":
        return turn
    max_length = _MAX_FAILURE_OR_PASTE_LENGTH if turn.failed or turn.tool == PASTE_TOOL else _MAX_OUTPUT_LENGTH
    text = _truncate_middle(turn.text, max_length)
    command = _truncate_middle(turn.command, max_length)
    return replace(turn, text=text, command=command)


def _truncate_middle(text: str, max_length: int) -> str:
    omitted_length = len(text) - max_length
    if omitted_length < _MIN_OMITTED_LENGTH:
        return text
    half_length = max_length // 2
    return f"{text[:half_length]}\n[{omitted_length:,} characters left out]\n{text[-half_length:]}"


def redact_turn(turn: Turn) -> Turn:
    """Return `turn` with secrets redacted from its text, command and file paths."""
    return replace(turn, text=redact(turn.text), command=redact(turn.command), files=tuple(map(redact, turn.files)))


def append_turns(project: Project, session_id: str, host_name: str, new_turns: Iterator[Turn]) -> str | None:
    """Atomically add `new_turns` to the session's archive. Return its last turn's id, or None without new turns."""
    first_turn = next(new_turns, None)
    if first_turn is None:
        return None
    turns = _merge_turns(read_archived_turns(project, session_id), chain([first_turn], new_turns))
    return _write_turns(project, session_id, host_name, turns)


def remove_turns(project: Project, session_id: str, host_name: str, turn_ids: set[str]) -> None:
    """Remove `turn_ids` from the session's archive, and delete the archive if no turn remains."""
    remaining_turns = (turn for turn in read_archived_turns(project, session_id) if turn.id not in turn_ids)
    if _write_turns(project, session_id, host_name, remaining_turns) is None:
        delete_archive(project, session_id)


def delete_archive(project: Project, session_id: str) -> None:
    """Delete both copies of the session's archive."""
    project.get_transcript_path(session_id).unlink(missing_ok=True)
    project.get_session_path(session_id).unlink(missing_ok=True)


def restore_abridged_copies(project: Project) -> None:
    """Rewrite each missing abridged copy from the complete one, as is needed after `git clean -x`."""
    for path in project.transcripts_directory.glob("*.jsonl.gz"):
        session_id = path.name.removesuffix(".jsonl.gz")
        if project.get_session_path(session_id).exists():
            continue
        with (
            files.acquire_file_lock(project.queue_lock_path),
            suppress(gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError),
        ):
            _write_turns(project, session_id, host_name="", turns=read_archived_turns(project, session_id))


def _write_turns(project: Project, session_id: str, host_name: str, turns: Iterable[Turn]) -> str | None:
    """Replace both copies of the session's archive with `turns`, and return the id of the last one."""
    last_turn_id = None
    with (
        files.open_atomic(project.get_session_path(session_id)) as abridged_file,
        files.open_atomic(project.get_transcript_path(session_id)) as compressed_file,
        gzip.GzipFile("", "wb", compresslevel=_COMPRESSION_LEVEL, fileobj=compressed_file, mtime=0) as complete_file,
    ):
        for turn in turns:
            if last_turn_id is None:
                header = {"format": FORMAT_VERSION, "session": session_id, "host": host_name, "started": turn.time}
                abridged_file.write(files.encode_json(header, indent=None))
            last_turn_id = turn.id
            complete_file.write(_encoder.encode(turn) + b"\n")
            if turn.speaker != "tool" or turn.failed:
                abridged_file.write(_encoder.encode(truncate_tool_turn(turn)) + b"\n")
            elif turn.files:
                abridged_file.write(_encoder.encode(replace(turn, text="", command="")) + b"\n")
    return last_turn_id


def _merge_turns(archived_turns: Iterable[Turn], new_turns: Iterable[Turn]) -> Iterator[Turn]:
    """Yield `archived_turns`, then the other `new_turns`, redacted.

    The two overlap after a crash, or if another machine archived the same session.
    """
    archived_hashes = set()  # integers use less than half the memory of the ids
    for turn in archived_turns:
        archived_hashes.add(hash(turn.id))
        yield turn
    for turn in new_turns:
        if hash(turn.id) not in archived_hashes:
            yield redact_turn(turn)
