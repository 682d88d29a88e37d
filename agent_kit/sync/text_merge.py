"""Three-way merge of text by `##` section and then by line, without conflict markers.

A deletion on one side applies, unless the other side edited the same section.
"""

from collections import defaultdict
from difflib import SequenceMatcher
from typing import NamedTuple

from agent_kit.memory.working_memory import SectionKey, Sections


class _LineEdits(NamedTuple):
    deleted_indexes: set[int]  # of the base lines
    insertions: dict[int, list[str]]  # the lines inserted before each base index


def _diff_lines(base: list[str], side: list[str]) -> _LineEdits:
    edits = _LineEdits(deleted_indexes=set(), insertions=defaultdict(list))
    for operation, base_start, base_end, side_start, side_end in SequenceMatcher(None, base, side).get_opcodes():
        if operation != "equal":
            edits.deleted_indexes.update(range(base_start, base_end))
            edits.insertions[base_end] += side[side_start:side_end]
    return edits


def _merge_lines(base: list[str], ours: list[str], theirs: list[str]) -> tuple[list[str], bool]:
    our_edits = _diff_lines(base, ours)
    their_edits = _diff_lines(base, theirs)
    deleted_by_either = our_edits.deleted_indexes | their_edits.deleted_indexes
    deleted_by_both = our_edits.deleted_indexes & their_edits.deleted_indexes
    our_inserted_lines = {*lines for lines in our_edits.insertions.values()}
    merged = []
    has_conflict = False
    for index in range(len(base) + 1):
        our_lines = our_edits.insertions[index]
        # A line that both sides inserted appears once. Blank lines are deduplicated only at the same index.
        their_lines = [
            line
            for line in their_edits.insertions[index]
            if line not in (our_inserted_lines if line.strip() else our_lines)
        ]
        if our_lines and their_lines and index - 1 in deleted_by_both:
            has_conflict = True
        merged += our_lines + their_lines
        if index < len(base) and index not in deleted_by_either:
            merged.append(base[index])
    return merged, has_conflict


def _merge_section_order(ours: Sections, theirs: Sections) -> list[SectionKey]:
    """Return the keys of `ours`, with each new key of `theirs` after the key that precedes it there."""
    keys = list(ours)
    insertion_index = 0
    for key in theirs:
        if key not in ours:
            keys.insert(insertion_index, key)
        insertion_index = keys.index(key) + 1
    return keys


def merge_sections(base: Sections, ours: Sections, theirs: Sections) -> tuple[Sections, bool]:
    """Return the merged sections, and whether both sides rewrote one line. Both versions of such a line are kept."""
    merged = {}
    has_conflict = False
    for key in _merge_section_order(ours, theirs):
        if key not in ours or key not in theirs:
            lines = ours[key] if key in ours else theirs[key]
            if lines != base.get(key):  # added, or edited on one side and deleted on the other
                merged[key] = lines
        elif ours[key] == theirs[key]:
            merged[key] = ours[key]
        else:
            merged[key], has_line_conflict = _merge_lines(base.get(key, []), ours[key], theirs[key])
            has_conflict |= has_line_conflict
    return merged, has_conflict
