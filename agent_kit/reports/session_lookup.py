"""Read an archived session for `show`, whole or from one turn."""

from collections.abc import Iterator

from agent_kit.hosts.turns import Turn
from agent_kit.learning.ingest.transcript_archive import is_archived, read_archived_turns, truncate_tool_turn
from agent_kit.project import Project
from agent_kit.reports.records import SessionRecord, SessionTurn
from agent_kit.util.errors import KitError

TURNS_PER_PAGE = 10


def find_session(project: Project, session_id: str) -> SessionRecord | None:
    """Return the archived session, whose turns were redacted when they were archived."""
    if not is_archived(project, session_id):
        return None
    numbered_turns = _number_turns(project, session_id)
    return SessionRecord(session_id, [_convert_turn(number, turn) for number, turn in numbered_turns])


def read_session_page(project: Project, session_id: str, first_turn: int) -> SessionRecord:
    """Return `TURNS_PER_PAGE` turns from `first_turn`, with long tool output truncated, or raise KitError."""
    if not is_archived(project, session_id):
        raise KitError(f"A turn was given, but {session_id!r} is not an archived session. Show it without the turn.")
    turns: list[SessionTurn] = []
    number = 0
    for number, turn in _number_turns(project, session_id):
        if number >= first_turn + TURNS_PER_PAGE:
            return SessionRecord(session_id, turns, next_turn=number)
        if number >= first_turn:
            turns.append(_convert_turn(number, truncate_tool_turn(turn)))
    if not turns:
        raise KitError(f"Session {session_id} has no turn {first_turn}. Its last turn is {number}.")
    return SessionRecord(session_id, turns)


def _number_turns(project: Project, session_id: str) -> Iterator[tuple[int, Turn]]:
    """Yield the non-empty turns. A tool call has the number of the message before it, so both archives agree."""
    message_count = 0
    for turn in read_archived_turns(project, session_id):
        if turn.speaker != "tool":
            message_count += 1
        if turn.text or turn.command:
            yield max(1, message_count), turn


def _convert_turn(number: int, turn: Turn) -> SessionTurn:
    return SessionTurn(turn.speaker, turn.text, turn.time, turn.command, number)
