"""Formatting entries as list items of the briefing. All text is redacted, because a hand edit may be uncommitted."""

from agent_kit.util import clock
from agent_kit.util.light_typing import NamedTuple
from agent_kit.util.text import escape_control_characters, truncate_line
lazy from agent_kit.memory.reader import MemoryEntry
lazy from agent_kit.util.redact import redact

MAX_ITEM_LENGTH = 10_000  # no host accepts a longer briefing
MAX_LINE_LENGTH = 300
MAX_TITLE_LENGTH = 100
_MAX_LABEL_LENGTH = 50
_MAX_ATTRIBUTION_LENGTH = 40


class SummaryItem(NamedTuple):
    """One list item of the briefing."""

    entry_id: str  # empty unless the item shows the text of one entry
    text: str
    role: str = ""  # one of the constants below, or empty
    branch: str = ""  # of a handoff
    time: float = 0  # of a handoff, an answer or a fact, in epoch seconds
    is_required: bool = False  # it may be shortened, but is never omitted


ATTENDED_HANDOFF = "attended handoff"  # written with `wrap`, outside a run
SCHEDULED_HANDOFF = "scheduled handoff"  # written with `wrap`, by a run
AUTOMATIC_HANDOFF = "automatic handoff"
ANSWER = "answer"
PINNED_FACT = "pinned fact"
FACT = "fact"
TOPIC_LIST = "topic list"


def format_line(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters."""
    return truncate_line(escape_control_characters(redact(text)), max_length)


def format_block(text: str) -> str:
    """Return `text` as indented lines. A long text keeps its end, which holds the next steps or the newest lines."""
    text = redact(text)
    if len(text) > MAX_ITEM_LENGTH:
        text = text[: MAX_ITEM_LENGTH // 2] + "…" + text[-MAX_ITEM_LENGTH // 2 :]
    return "".join(f"\n  {line}" for line in escape_control_characters(text).splitlines() if line.strip())


def format_reference(entry: MemoryEntry, *labels: str) -> str:
    """Return `[id] (date, author, labels)`, without the parts that are empty."""
    parts = [truncate_line(part, _MAX_ATTRIBUTION_LENGTH) for part in (clock.format_date(entry.time), entry.author)]
    attribution = ", ".join(filter(None, (*parts, *labels)))
    return f"[{entry.id}] ({attribution})" if attribution else f"[{entry.id}]"


def format_entry_line(entry: MemoryEntry, *labels: str, max_length: int = MAX_LINE_LENGTH) -> str:
    """Return the list item `- reference title: text`, with at most `max_length` characters of the text."""
    title = format_line(entry.title, _MAX_LABEL_LENGTH) or "note"
    return f"- {format_reference(entry, *labels)} {title}: {format_line(entry.text, max_length)}"


def format_pinned_fact(fact: MemoryEntry, *labels: str) -> str:
    """Return the list item of a pinned `fact`, with its whole text."""
    return format_entry_line(fact, "pinned", *labels, max_length=MAX_ITEM_LENGTH)
