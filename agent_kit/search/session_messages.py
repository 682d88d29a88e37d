"""Reading an abridged session as exchanges of numbered messages, and estimating which passages hold answers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_kit.memory import reader

# Conclusions are in the reply that ends an exchange, and mostly at its start. The rest is requests and progress.
_FINAL_REPLY_PRIOR = 1
_PRIORS_BY_SPEAKER = {"human": 0.8, "agent": 0.8, "tool": 0.6}
_LATER_PASSAGE_FACTOR = 0.8
_EMPTY_MESSAGE_FACTOR = 0.7  # rises to 1 at `_SUBSTANTIAL_MESSAGE_LENGTH`
_SUBSTANTIAL_MESSAGE_LENGTH = 400

_MAX_PATH_COMPONENTS = 3  # of a changed file; the leading ones are the same for a whole checkout
_MESSAGE_LINE_PATTERN = re.compile(rb'"speaker": ?"(?!tool")')


@dataclass
class Message:
    """A message or a failed tool call, with the paths that were changed after it."""

    turn: int  # counts messages from 1; a tool call has the number of the message before it
    speaker: str
    time: str
    text: str
    changed_paths: list[str] = field(default_factory=list)
    is_final_reply: bool = False


def is_message_line(line: bytes) -> bool:
    """Return whether `line`, of an abridged session, increments the turn number."""
    return bool(_MESSAGE_LINE_PATTERN.search(line))


def split_exchanges(records: Iterable[dict[str, Any]], skipped_turn_count: int) -> Iterator[list[Message]]:
    """Yield each request with the messages up to the next one. A scheduled run's prompt is left out."""
    exchange: list[Message] = []
    turn = skipped_turn_count
    time = ""
    for record in records:
        time = reader.get_field(record, "time", "started") or time
        speaker = reader.get_field(record, "speaker")
        if speaker not in ("", "tool"):
            turn += 1
        if speaker in ("human", "scheduler"):
            yield _mark_final_reply(exchange)
            exchange = []
        text = reader.format_value(record.get("text"))
        paths = _list_changed_paths(record)
        if speaker in _PRIORS_BY_SPEAKER and (text or (paths and not exchange)):
            exchange.append(Message(max(1, turn), speaker, time, text))
        if paths and exchange:
            exchange[-1].changed_paths += [path for path in paths if path not in exchange[-1].changed_paths]
    yield _mark_final_reply(exchange)


def compute_prior(message: Message, passage_index: int) -> float:
    """Return the score multiplier for the passage of `message` at `passage_index`."""
    prior = _FINAL_REPLY_PRIOR if message.is_final_reply else _PRIORS_BY_SPEAKER[message.speaker]
    if passage_index:
        return prior * _LATER_PASSAGE_FACTOR
    relative_length = min(1, len(message.text) / _SUBSTANTIAL_MESSAGE_LENGTH)
    return prior * (_EMPTY_MESSAGE_FACTOR + (1 - _EMPTY_MESSAGE_FACTOR) * relative_length)


def _mark_final_reply(exchange: list[Message]) -> list[Message]:
    if replies := [message for message in exchange if message.speaker == "agent"]:
        replies[-1].is_final_reply = True
    return exchange


def _list_changed_paths(record: dict[str, Any]) -> list[str]:
    paths = record.get("files")
    if record.get("failed") or not isinstance(paths, list):
        return []
    return ["/".join(str(path).split("/")[-_MAX_PATH_COMPONENTS:]) for path in paths]
