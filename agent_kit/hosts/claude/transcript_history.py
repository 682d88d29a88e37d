"""Find the records of a Claude Code transcript that a rewind or an edited prompt abandoned.

The file is append-only, and `parentUuid` links its records into a tree. Parallel tool calls and hooks also branch
that tree, so a branch counts as abandoned only if it holds a prompt and a later prompt continued from before it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts.transcript_records import Record, as_dict, get_string, get_text_blocks, read_records

_ROOT = -1
# Records that the host writes with the user's role, and that do not start a turn of the model.
_NON_PROMPT_PREFIXES = ("<command-name>", "<local-command-", "<bash-", "<task-notification", "[Request interrupted")


class _Node(NamedTuple):
    uuid: str
    parent_index: int  # less than the node's own index
    is_prompt: bool


def _is_prompt(record: Record) -> bool:
    if record.get("type") != "user" or "toolUseResult" in record:
        return False
    if record.get("isMeta") or record.get("isCompactSummary"):
        return False
    if get_string(record, "origin", "kind") not in ("", "human"):
        return False
    text = "".join(get_text_blocks(as_dict(record.get("message")).get("content"))).lstrip()
    return bool(text) and not text.startswith(_NON_PROMPT_PREFIXES)


def _build_tree(records: Iterator[Record]) -> list[_Node]:
    """Return the main thread's nodes in file order. A record with no usable parent follows the previous one."""
    nodes: list[_Node] = []
    indexes: dict[str, int] = {}
    has_links = False
    previous_session = ""
    for record in records:
        uuid = get_string(record, "uuid")
        if not uuid or uuid in indexes or record.get("isSidechain"):
            continue
        parent_uuid = get_string(record, "parentUuid")
        session = get_string(record, "sessionId")
        # Editing the first prompt starts a second root. Compaction and a resumed copy also do, but abandon nothing.
        is_continuation = record.get("subtype") == "compact_boundary" or record.get("isCompactSummary")
        is_root = "parentUuid" in record and not parent_uuid
        if is_root and has_links and session == previous_session and not is_continuation:
            parent_index = _ROOT
        else:
            parent_index = indexes.get(parent_uuid, len(nodes) - 1)
        has_links = has_links or parent_uuid in indexes
        previous_session = session
        indexes[uuid] = len(nodes)
        nodes.append(_Node(uuid, parent_index, _is_prompt(record)))
    return nodes


def _find_active_indexes(nodes: list[_Node]) -> set[int]:
    """Return the indexes of the last prompt and its ancestors."""
    active_indexes = set()
    index = max((index for index, node in enumerate(nodes) if node.is_prompt), default=_ROOT)
    while index != _ROOT:
        active_indexes.add(index)
        index = nodes[index].parent_index
    return active_indexes


def _find_abandoned_uuids(nodes: list[_Node]) -> set[str]:
    active_indexes = _find_active_indexes(nodes)
    active_prompts = sorted(index for index in active_indexes if nodes[index].is_prompt)

    branch_starts: dict[int, int] = {}  # node index -> index of the first inactive prompt among its ancestors
    branch_ends: dict[int, int] = {}  # index of a branch's first prompt -> index of its last prompt
    for index, node in enumerate(nodes):
        if node.parent_index in branch_starts:
            branch_starts[index] = branch_starts[node.parent_index]
        elif node.is_prompt and index not in active_indexes:
            branch_starts[index] = index
        else:
            continue
        if node.is_prompt:
            branch_ends[branch_starts[index]] = index

    # A branch whose prompts interleave with the active ones is the same session open in a second terminal.
    abandoned_starts = {
        start
        for start, end in branch_ends.items()
        if bisect_right(active_prompts, start) == bisect_right(active_prompts, end)
    }
    return {nodes[index].uuid for index, start in branch_starts.items() if start in abandoned_starts}


def read_history(path: Path, skipped_records: Counter[str]) -> Iterator[tuple[Record, bool]]:
    """Yield each record of `path`, and whether it is abandoned."""
    abandoned_uuids = _find_abandoned_uuids(_build_tree(read_records(path)))
    for record in read_records(path, skipped_records):
        yield record, get_string(record, "uuid") in abandoned_uuids
