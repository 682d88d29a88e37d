"""Edit the marked block of approved rules in an instruction file, preserving every byte outside the edited rule."""

import re
from typing import NamedTuple

from agent_kit.learning.candidates import deny_commands
from agent_kit.learning.candidates.draft_format import BULLET_PATTERN, LABELED_LINE_PATTERN, PRECEDENCE_LINE_PATTERN
from agent_kit.util.errors import KitError

BEGIN_MARKER = "<!-- agent-kit:begin -->"
END_MARKER = "<!-- agent-kit:end -->"
HEADING = "## Approved rules"
# Past these sizes, models begin to overlook rules.
RECOMMENDED_MAX_RULES = 40
RECOMMENDED_MAX_LENGTH = 8_000
_INDENT = "  "
_RULE_MARKER_PATTERN = re.compile(r" ?<!-- [rsi]-[0-9a-f]{8} -->")
_LIST_ITEM_PATTERN = re.compile(r".*\n?(?:(?:\r?\n)*[ \t].*\S.*\n?)*")  # a line and the indented lines below it


class _BlockSpan(NamedTuple):
    start: int  # the offset of BEGIN_MARKER
    end: int  # the offset of END_MARKER


def detect_newline(text: str) -> str:
    return "\r\n" if "\r\n" in text or text.endswith("\r") else "\n"


def _find_marker_offsets(text: str, marker: str) -> list[int]:
    """Return the offsets at which `marker` is on a line of its own."""
    return [match.start() for match in re.finditer(rf"(?m){marker}(?<![^\n\ufeff]{marker})[ \t\r]*$", text)]


def _find_block(text: str, file_name: str) -> _BlockSpan | None:
    begin_offsets = _find_marker_offsets(text, BEGIN_MARKER)
    end_offsets = _find_marker_offsets(text, END_MARKER)
    if not begin_offsets and not end_offsets:
        return None
    if len(begin_offsets) != 1 or len(end_offsets) != 1 or begin_offsets[0] > end_offsets[0]:
        raise KitError(
            f"{file_name} must have one line `{BEGIN_MARKER}` and, after it, one line `{END_MARKER}`. Correct them."
        )
    return _BlockSpan(begin_offsets[0], end_offsets[0])


def find_rule(text: str, candidate_id: str, start: int = 0) -> re.Match[str] | None:
    """Match the first list item from `start` whose first line has the marker of `candidate_id`."""
    marker_offset = text.find(f"<!-- {candidate_id} -->", start)
    if marker_offset < 0:
        return None
    line_start = text.rfind("\n", 0, marker_offset) + 1
    item = _LIST_ITEM_PATTERN.match(text, line_start)
    if item and re.search(r"\r[^\r\n]", item[0]):  # the item would extend over other lines
        raise KitError(f"The instruction file with {candidate_id} has CR line endings. Save it with LF or CRLF.")
    return item


def _remove_items(text: str, candidate_id: str) -> str:
    while existing := find_rule(text, candidate_id):
        text = text[: existing.start()] + text[existing.end() :]
    return text


def list_rule_ids(text: str) -> list[str]:
    """Return the ids of the rules in the block of `text`."""
    block = text.partition(BEGIN_MARKER)[2].partition(END_MARKER)[0]
    return list(dict.fromkeys(re.findall(r"<!-- (r-[0-9a-f]{8}) -->", block)))


def _is_qualifier(line: str) -> bool:
    """Return whether `line` is a condition, a check or a precedence, which applies to a rule as a whole."""
    return any(pattern.fullmatch(f"\n{line}") for pattern in (LABELED_LINE_PATTERN, PRECEDENCE_LINE_PATTERN))


def _split_into_items(rule: str) -> list[list[str]]:
    """Return the lines of each list item. A rule that is a list gets one item for each bullet, with the qualifiers."""
    lines = rule.split("\n")
    if not BULLET_PATTERN.match(rule):
        return [lines]
    qualifiers: list[str] = []
    while not lines[-1] or (not lines[-1].startswith(" ") and _is_qualifier(lines[-1])):
        qualifiers.insert(0, lines.pop())
    items: list[list[str]] = []
    for line in lines:
        if bullet := BULLET_PATTERN.match(line):
            items.append([line[bullet.end() :]])
        else:
            items[-1].append(line.removeprefix(_INDENT))
    return ["\n".join(item).rstrip().split("\n") + list(filter(None, qualifiers)) for item in items]


def format_rule(candidate_id: str, rule: str) -> str:
    """Return `rule` as Markdown list items, each with the marker of `candidate_id`."""
    lines = []
    items = _split_into_items(deny_commands.remove_lines(rule))
    items[-1] += [line for line in rule.split("\n") if line.startswith(deny_commands.LABEL)]
    for first_line, *other_lines in items:
        lines.append(f"- {first_line} <!-- {candidate_id} -->")
        lines += [f"{_INDENT}{line}".rstrip() for line in other_lines]
    return "\n".join(lines) + "\n"


def read_rule(text: str, candidate_id: str) -> str | None:
    """Return the rule `candidate_id` as it is in `text`, reversing `format_rule`, or None if it is not there."""
    items = []
    offset = 0
    while match := find_rule(text, candidate_id, offset):
        offset = match.end()
        first_line, *other_lines = _RULE_MARKER_PATTERN.sub("", match[0]).replace("\r\n", "\n").strip().split("\n")
        bullet = BULLET_PATTERN.match(first_line)
        items.append(
            [first_line[bullet.end() if bullet else 0 :], *(line.removeprefix(_INDENT) for line in other_lines)]
        )
    if len(items) <= 1:
        return "\n".join(items[0]) if items else None
    qualifiers = [line for line in items[0][1:] if _is_qualifier(line) and all(line in item for item in items)]
    lines = []
    for first_line, *other_lines in items:
        lines.append(f"- {first_line}")
        lines += [f"{_INDENT}{line}".rstrip() for line in other_lines if line not in qualifiers]
    return "\n".join(lines + qualifiers)


def add_rule(text: str | None, candidate_id: str, rule: str, file_name: str) -> str:
    """Return `text` with `rule` added or updated. `text` is None if the file does not exist."""
    newline = detect_newline(text or "")
    list_item = format_rule(candidate_id, rule).replace("\n", newline)
    new_block = newline.join((BEGIN_MARKER, HEADING, "", list_item + END_MARKER))
    if text is None:
        return new_block + newline
    span = _find_block(text, file_name)
    if existing := find_rule(text, candidate_id):
        return text[: existing.start()] + list_item + _remove_items(text[existing.start() :], candidate_id)
    if span:
        return text[: span.end] + list_item + text[span.end :]
    final_newline = newline if text.endswith("\n") else ""
    return text + newline + new_block + final_newline


def _remove_block(text: str, span: _BlockSpan) -> str | None:
    """Remove the block and the newlines that `add_rule` put around it. Return None if nothing else remains."""
    newline = detect_newline(text[span.start : span.end])
    before = text[: span.start]
    after = text[span.end + len(END_MARKER) :].removeprefix(newline)
    if not before and not after:
        return None
    if not after or before.endswith(newline * 2):
        before = before.removesuffix(newline)
    return before + after


def remove_rule(text: str, candidate_id: str, file_name: str) -> str | None:
    """Revert `add_rule`, including the block if only its heading remains. Return None to delete the file."""
    text = _remove_items(text, candidate_id)
    span = _find_block(text, file_name)
    if span and text[span.start + len(BEGIN_MARKER) : span.end].strip() == HEADING:
        return _remove_block(text, span)
    return text


def strip_markers(text: str) -> str:
    """Remove the block markers and rule markers from `text`, keeping the rules."""
    text = re.sub(rf"(?:{BEGIN_MARKER}|{END_MARKER})[ \t\r]*\n?", "", text)
    return _RULE_MARKER_PATTERN.sub("", text)


def list_size_warnings(text: str, file_name: str) -> list[str]:
    span = _find_block(text, file_name)
    if span is None:
        return []
    rule_count = len(set(_RULE_MARKER_PATTERN.findall(text, span.start, span.end)))
    length = span.end - span.start
    if rule_count <= RECOMMENDED_MAX_RULES and length <= RECOMMENDED_MAX_LENGTH:
        return []
    return [
        f"{file_name} holds {rule_count} approved rules in {length:,} characters. Models follow long lists less well: "
        "retire or merge some (`agent-kit rules` shows which are ignored)."
    ]
