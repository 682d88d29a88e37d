"""Summarize the candidates for the briefing and `status`. The summary is cached, so that a hook reads no candidate."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from agent_kit.project import Project
from agent_kit.util import files
from agent_kit.util.light_typing import NamedTuple
lazy from agent_kit.learning.candidates.models import Candidate
lazy from agent_kit.learning.install.change_set import find_unapplied_candidates
lazy from agent_kit.learning.install.checkout_view import load_checkout_candidates

_RULE_MARKER_PREFIX = b"<!-- r-"
_TRACKED_RULE_PATHS = ("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md")
# A change to one of these paths in the checkout invalidates the cache.
_INSTRUCTION_PATHS = (
    *_TRACKED_RULE_PATHS,
    "CLAUDE.local.md",
    "AGENTS.override.md",
    ".claude/rules",
    ".claude/skills",
    ".claude/settings.local.json",
    ".agents/skills",
    ".codex/rules",
)


class InboxSummary(NamedTuple):
    ready_ids: list[str]
    watching_count: int
    approved_count: int
    unapplied_count: int  # approved candidates that the checkout lacks, and retired ones that it still has


def _encode_search_row(candidate: Candidate) -> bytes:
    approval = candidate.decisions[-1]
    row = {
        "id": candidate.id,
        "kind": candidate.kind,
        "time": approval.time,
        "author": approval.by,
        "text": candidate.body,
    }
    return files.encode_json(row, indent=None)


def _export_for_search(project: Project, approved: list[Candidate]) -> None:
    """Write the `approved` candidates to the JSON Lines file from which the search index reads them."""
    data = b"".join(_encode_search_row(candidate) for candidate in approved)
    old_data = files.read_if_exists(project.approved_cache_path) or b""
    if data != old_data and os.access(project.memory_directory, os.W_OK):
        files.write_atomic(project.approved_cache_path, data, durable=False)


def _rebuild_summary(project: Project) -> InboxSummary:
    candidates = load_checkout_candidates(project)
    waiting = [candidate for candidate in candidates.values() if candidate.state == "waiting"]
    approved = [
        candidate for candidate in candidates.values() if candidate.state == "adopted" and candidate.kind != "fact"
    ]
    ready_ids = [candidate.id for candidate in waiting if candidate.standing == "ready"]
    _export_for_search(project, approved)
    removed_ids = project.installation.denied_commands.keys() - candidates.keys()  # as by a teammate's retirement
    return InboxSummary(
        ready_ids=ready_ids,
        watching_count=len(waiting) - len(ready_ids),
        approved_count=len(approved),
        unapplied_count=len(find_unapplied_candidates(project, candidates)) + len(removed_ids),
    )


def list_input_paths(project: Project) -> list[Path]:
    """Return the paths whose change invalidates the summary."""
    return [project.candidates_directory, *(project.checkout / name for name in _INSTRUCTION_PATHS)]


def _may_have_candidates(project: Project) -> bool:
    """Return whether memory has candidates, or a teammate's rules came through Git."""
    if project.candidates_directory.exists() or project.installation.denied_commands:
        return True
    for name in _TRACKED_RULE_PATHS:
        with suppress(OSError):
            if _RULE_MARKER_PREFIX in (project.checkout / name).read_bytes():
                return True
    return False


def load_inbox_summary(project: Project) -> InboxSummary:
    """Return the summary. If its cache is stale, rebuild it and export the approved candidates for search."""
    if not _may_have_candidates(project):
        with suppress(OSError):  # the file may be missing, or memory read-only
            project.approved_cache_path.unlink()
        return InboxSummary(ready_ids=[], watching_count=0, approved_count=0, unapplied_count=0)
    cache_key = files.get_stat_fingerprint(*list_input_paths(project))
    cache_path = project.get_inbox_cache_path(zlib.crc32(bytes(project.checkout)))
    return InboxSummary(*files.get_cached_value(cache_path, cache_key, lambda: _rebuild_summary(project)))
