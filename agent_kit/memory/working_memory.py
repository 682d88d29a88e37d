"""Reading and writing working_memory.md: handoffs, questions for the user, and free-form sections."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from agent_kit.memory import layout, reader
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.memory.layout import WORKING_MEMORY_FILE
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.util import clock, files
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import redact

type SectionKey = tuple[str, int]  # the heading, and the number of earlier sections with the same heading
type Sections = dict[SectionKey, list[str]]  # the lines of each section, starting with its heading

HANDOFF_KIND = "hand-off"
QUESTIONS_HEADING = "## Questions for the person"
QUESTIONS_KEY = (QUESTIONS_HEADING, 0)
PREAMBLE_KEY = ("", 0)  # the lines above the first heading

_HANDOFF_HEADING = re.compile(r"## Hand-off (\S+) · ([\w-]+)( · scheduled)? · (h-\w+)(?: · conversation (\S+))?\s*")
# The branch is the first line of the body, because older versions do not recognize a heading with another field.
_BRANCH_LINE = re.compile(r"Branch: `(.+)`[ \t]*(?:\n|\Z)")
_QUESTION_LINE = re.compile(r"[-*] (?:(?P<date>\d{4}-\d\d-\d\d)(?: \(\d+\))?: )?(?P<text>.+)")
_REVISION_COMMENT = re.compile(r"<!-- agent-kit revision (\d{1,18})\b.*-->\s*")


def decode_text(data: bytes | None, file_name: str = WORKING_MEMORY_FILE) -> str:
    """Decode `data` with LF line endings and no byte order mark, or raise a CorruptFileError that names `file_name`."""
    try:
        return (data or b"").decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise CorruptFileError(f"{file_name} is not UTF-8") from None


def split_sections(text: str) -> Sections:
    """Split `text` at its `##` headings."""
    section_lines: list[str] = []
    sections = {PREAMBLE_KEY: section_lines}
    heading_counts = Counter[str]()
    lines = text.removesuffix("\n").split("\n") if text else []
    for line in lines:
        if line.startswith("## "):
            heading = line.rstrip()
            section_lines = []
            sections[heading, heading_counts[heading]] = section_lines
            heading_counts[heading] += 1
        section_lines.append(line)
    return sections


def parse_sections(data: bytes | None, file_name: str = WORKING_MEMORY_FILE) -> Sections:
    """Decode `data`, the content of `file_name`, and split it into sections."""
    return split_sections(decode_text(data, file_name))


def join_sections(sections: Iterable[list[str]]) -> str:
    """Return the text of `sections`, with LF line endings."""
    return "".join(line + "\n" for lines in sections for line in lines)


def serialize_sections(sections: Iterable[list[str]], original_data: bytes | None) -> str:
    """Return the text of `sections`, with CRLF line endings if `original_data` has any."""
    newline = "\r\n" if b"\r\n" in (original_data or b"") else "\n"
    return join_sections(sections).replace("\n", newline)


def load_sections(project: Project) -> Sections:
    """Read and parse working_memory.md."""
    return parse_sections(reader.read_memory_file(project, WORKING_MEMORY_FILE))


def save_sections(project: Project, sections: Iterable[list[str]], original_data: bytes | None) -> None:
    """Write `sections` to working_memory.md, unless it no longer contains `original_data`."""
    text = serialize_sections(sections, original_data)
    files.write_if_unchanged(project.memory_directory / WORKING_MEMORY_FILE, text, original_data)


def _get_append_index(lines: list[str]) -> int:
    """Return the index at which to add a line to a section: before its trailing blank line, if it has one."""
    return len(lines) - 1 if lines[-1:] == [""] else len(lines)


def get_revision(sections: Sections) -> int:
    """Return the counter in the revision comment, or 0 if there is none."""
    matches = (_REVISION_COMMENT.fullmatch(line) for lines in sections.values() for line in lines)
    return next((int(match[1]) for match in matches if match), 0)


def set_revision(sections: Sections, revision: int) -> Sections:
    """Return a copy with the revision comment above the first heading, or without one if `revision` is 0."""
    result = {key: [line for line in lines if not _REVISION_COMMENT.fullmatch(line)] for key, lines in sections.items()}
    if revision:
        preamble = result[PREAMBLE_KEY]
        preamble.insert(
            _get_append_index(preamble), f"<!-- agent-kit revision {revision}: leave this line as it is. -->"
        )
    return result


def parse_handoff(lines: list[str]) -> MemoryEntry | None:
    """Parse a section as a handoff, or return None. The title is `scheduled` if a scheduled run wrote it."""
    match = _HANDOFF_HEADING.fullmatch(lines[0]) if lines else None
    if not match:
        return None
    time, author, scheduled, handoff_id, session = match.groups("")
    title = "scheduled" if scheduled else ""
    text = "\n".join(lines[1:]).strip()
    fields = {}
    if branch_match := _BRANCH_LINE.match(text):
        fields["branch"] = branch_match[1]
        text = text[branch_match.end() :].strip()
    return MemoryEntry(handoff_id, HANDOFF_KIND, time, author, session, title, text, value=fields)


def format_branch_line(branch: str) -> str:
    """Return the line with which a handoff names `branch`."""
    return f"Branch: `{redact_to_single_line(branch)}`"


def get_branch(handoff: MemoryEntry) -> str:
    """Return the branch that `handoff` names, or an empty string."""
    return reader.get_field(handoff.value, "branch")


def is_automatic(handoff: MemoryEntry) -> bool:
    """Return whether `handoff` was derived from a transcript, and not written with `wrap`."""
    return handoff.author in reader.AUTOMATIC_AUTHORS


def list_handoffs(sections: Sections) -> list[MemoryEntry]:
    """Return the handoffs, newest first: in file order because clocks differ, or by time if there is no revision."""
    handoffs = [handoff for lines in sections.values() if (handoff := parse_handoff(lines))]
    if not get_revision(sections):
        handoffs.sort(key=lambda handoff: -clock.parse_epoch_seconds(handoff.time))
    return handoffs


def _compute_question_id(line: str) -> str:
    return "q-" + compute_digest(line)


def parse_question(line: str) -> MemoryEntry | None:
    """Parse a line of the questions section, or return None if it is not a list item."""
    match = _QUESTION_LINE.fullmatch(line.rstrip())
    if not match:
        return None
    return MemoryEntry(
        id=_compute_question_id(match[0]),
        kind="question",
        time=match["date"] or "",
        author="agent",
        session="",
        title="",
        text=match["text"],
        value=match["text"],
    )


def list_questions(sections: Sections) -> list[MemoryEntry]:
    """Return the open questions in file order."""
    return [question for line in sections.get(QUESTIONS_KEY, ()) if (question := parse_question(line))]


def list_entries(sections: Sections) -> list[MemoryEntry]:
    """Return the handoffs, then the questions."""
    return [*list_handoffs(sections), *list_questions(sections)]


def find_working_memory_entries(project: Project, value: str, field_name: str = "id") -> list[tuple[str, MemoryEntry]]:
    """Return the handoffs and questions whose `field_name` equals `value`, in the form of `reader.find_entries`."""
    entries = list_entries(load_sections(project))
    return [(WORKING_MEMORY_FILE, entry) for entry in entries if getattr(entry, field_name) == value]


def remove_entries(sections: Sections, should_remove: Callable[[MemoryEntry], bool]) -> Sections:
    """Return a copy of `sections` without the handoffs and questions that `should_remove` selects."""

    def is_retained(entry: MemoryEntry | None) -> bool:
        return entry is None or not should_remove(entry)

    result = {key: lines for key, lines in sections.items() if is_retained(parse_handoff(lines))}
    if question_lines := result.get(QUESTIONS_KEY):
        result[QUESTIONS_KEY] = [line for line in question_lines if is_retained(parse_question(line))]
    return result


def get_automatic_handoff_id(session: str) -> str:
    """Return the id of the handoff that is derived from the transcript of `session`, on any machine."""
    return "h-" + compute_digest(session)


def redact_to_single_line(text: str) -> str:
    """Return `text` redacted, with its whitespace collapsed."""
    return " ".join(redact(text).split())


def _format_question(text: str, tombstones: set[str]) -> str:
    """Return the question's line. Its id is a digest of the line, so a counter avoids the id of a forgotten one."""
    date, _, _ = clock.format_iso_timestamp().partition("T")
    line = f"- {date}: {text}"
    counter = 1
    while layout.format_entry_tombstone(WORKING_MEMORY_FILE, _compute_question_id(line)) in tombstones:
        counter += 1
        line = f"- {date} ({counter}): {text}"
    return line


def add_questions(project: Project, questions: Iterable[str]) -> list[str]:
    """Add those of `questions` that are not already open, and return the ids of all. Deleting a line closes one."""
    original_data = reader.read_memory_file(project, WORKING_MEMORY_FILE)
    sections = parse_sections(original_data)
    open_texts = {question.text for question in list_questions(sections)}
    texts = dict.fromkeys(map(redact_to_single_line, questions))
    tombstones = reader.read_tombstones(project)
    new_lines = [_format_question(text, tombstones) for text in texts if text and text not in open_texts]
    lines = sections.setdefault(QUESTIONS_KEY, [QUESTIONS_HEADING, "", ""])
    index = _get_append_index(lines)
    lines[index:index] = new_lines
    save_sections(project, sections.values(), original_data)
    return [question.id for question in list_questions(sections) if question.text in texts]


def close_question(project: Project, text: str) -> None:
    """Remove the open question with `text`, including a copy that another machine added on another day."""
    original_data = reader.read_memory_file(project, WORKING_MEMORY_FILE)
    sections = remove_entries(
        parse_sections(original_data), lambda entry: entry.kind != HANDOFF_KIND and entry.text == text
    )
    save_sections(project, sections.values(), original_data)
