"""Read and write candidates in `memory/learning-candidates/`.

Each subdirectory holds draft files and one record, `candidate.json`, with their metadata and events.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import msgspec

from agent_kit.learning.candidates import precedence
from agent_kit.learning.candidates.conflicts import link_conflicts
from agent_kit.learning.candidates.models import (
    Candidate,
    CandidateFile,
    CandidateMetadata,
    CandidatesById,
    Decision,
    Evidence,
    SkillUse,
    get_importance_rank,
)
from agent_kit.memory import reader, writer
from agent_kit.memory.layout import CANDIDATES_PREFIX, format_session_tombstone
from agent_kit.project import Project, alerts
from agent_kit.project.installation import FORMAT_VERSION, require_supported_format
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.util.id_prefixes import expand_id_prefix
from agent_kit.util.redact import redact, redact_json

type _Section = Literal["items", "facts", "evidence", "decisions", "uses"]
type _AnyEvent = Evidence | Decision | SkillUse

_RECORD_FILE_NAME = "candidate.json"
_DRAFT_FILE_PATTERN = re.compile(r"(rule|identity|fact)-\d+\.md|skill-\d+/SKILL\.md")
_CANDIDATE_ID_PATTERN = re.compile(r"[rsif]-[0-9a-f]{8}")
_DIGEST_LENGTH = 8
_UTF8_BOM = b"\xef\xbb\xbf"
_record_decoder = msgspec.json.Decoder(CandidateFile)


def get_record_path(directory: str) -> str:
    """Return the path of the record in `directory`, relative to the memory directory."""
    return f"{CANDIDATES_PREFIX}{directory}/{_RECORD_FILE_NAME}"


def _read_bytes(path: str) -> bytes:
    # A `str` path and no buffer: this runs twice for each candidate.
    with open(path, "rb", buffering=0) as file:
        return file.read().removeprefix(_UTF8_BOM)


def _is_edited(candidate: Candidate) -> bool:
    return compute_digest(candidate.draft, _DIGEST_LENGTH) != candidate.metadata.draft_digest


def _merge_candidate(candidates: CandidatesById, candidate: Candidate) -> None:
    """Add `candidate` to `candidates`. Of two copies from different machines, one with an edited draft wins."""
    existing = candidates.get(candidate.id)
    if existing is None:
        candidates[candidate.id] = candidate
    elif not _is_edited(existing) and _is_edited(candidate):
        candidate.directories += existing.directories
        candidates[candidate.id] = candidate
    else:
        existing.directories += candidate.directories


def _read_records(project: Project) -> tuple[CandidatesById, dict[str, dict[str, _AnyEvent]]]:
    """Return the candidates, and the events by candidate id and event id. An unreadable record posts an alert."""
    candidates: CandidatesById = {}
    events: dict[str, dict[str, _AnyEvent]] = defaultdict(dict)
    errors = []
    root = str(project.candidates_directory)
    directories = sorted(os.listdir(root)) if os.path.isdir(root) else []
    for directory in directories:
        record_path = f"{root}/{directory}/{_RECORD_FILE_NAME}"
        try:
            record = _record_decoder.decode(_read_bytes(record_path))
            require_supported_format(record.format, "it")
            record_events: list[_AnyEvent] = [*record.evidence, *record.decisions, *record.uses]
            for event in record_events:
                events[event.candidate_id][event.id] = event
            for metadata in (*record.items, *record.facts):
                if _DRAFT_FILE_PATTERN.fullmatch(metadata.file) and _CANDIDATE_ID_PATTERN.fullmatch(metadata.id):
                    draft = _read_bytes(f"{root}/{directory}/{metadata.file}").decode().replace("\r\n", "\n").strip()
                    _merge_candidate(candidates, Candidate(metadata, [directory], draft))
        except (OSError, ValueError, RecursionError, KitError, msgspec.DecodeError) as error:
            if os.path.exists(record_path):
                errors.append(
                    f"{CANDIDATES_PREFIX}{directory} cannot be read: {error}. Correct it, or run `agent-kit sync`."
                )
    alerts.set_or_clear_alert(project, "candidates", errors[0] if errors else None)
    return candidates, events


def _get_decision_sort_key(decision: Decision) -> tuple[int, bool, str, str]:
    """Order concurrent decisions so that an approval loses against a rejection or a retirement."""
    return decision.number, decision.action != "approve", decision.time, decision.id


def _attach_events(candidate: Candidate, events: Iterable[_AnyEvent], tombstones: set[str]) -> None:
    """Add `events` to `candidate` in order, except evidence and uses from a session in `tombstones`."""
    for event in events:
        if isinstance(event, Decision):
            candidate.decisions.append(event)
        elif format_session_tombstone(event.session) in tombstones:
            continue
        elif isinstance(event, SkillUse):
            candidate.uses.append(event)
        else:
            candidate.evidence.append(event)
    if len(candidate.evidence) > 1:  # skips timestamp parsing in the common case
        candidate.evidence.sort(key=lambda evidence: clock.parse_epoch_seconds(evidence.time))
    candidate.decisions.sort(key=_get_decision_sort_key)


def _get_review_sort_key(candidate: Candidate) -> tuple[bool, int, int, float]:
    importance_rank = get_importance_rank(candidate.metadata.importance)
    first_seen = clock.parse_epoch_seconds(candidate.evidence[0].time) if candidate.evidence else 0
    return candidate.standing != "ready", importance_rank, -candidate.session_count, first_seen


def load_candidates(project: Project) -> CandidatesById:
    """Return all candidates in review order: ready before watching, then by importance, session count and age."""
    candidates, events = _read_records(project)
    tombstones = reader.read_tombstones(project)
    for candidate in candidates.values():
        _attach_events(candidate, events[candidate.id].values(), tombstones)
    link_conflicts(project, candidates)
    precedence.link_candidates(candidates)
    return {candidate.id: candidate for candidate in sorted(candidates.values(), key=_get_review_sort_key)}


def get_draft_name(candidate: Candidate) -> str:
    """Return `DIRECTORY/rule-01` for the draft `DIRECTORY/rule-01.md`, and likewise for other kinds."""
    stem = candidate.metadata.file.removesuffix("/SKILL.md").removesuffix(".md")
    return f"{candidate.directories[0]}/{stem}"


def find_candidate(candidates: CandidatesById, reference: str) -> Candidate:
    """Return the candidate that `reference` names by its id or a prefix of it, its directory or its draft path."""
    if candidate := candidates.get(expand_id_prefix(reference, candidates)):
        return candidate
    name = re.sub(r"(/SKILL)?\.md$|/$", "", reference.rpartition(CANDIDATES_PREFIX)[2])
    matches = [
        candidate
        for candidate in candidates.values()
        if candidate.directories and name in (*candidate.directories, get_draft_name(candidate))
    ]
    if not matches:
        raise KitError(
            f"There is no rule or skill {reference!r}. `agent-kit review --all` and `agent-kit rules` list them."
        )
    if len(matches) > 1:
        matching_ids = ", ".join(candidate.id for candidate in matches)
        raise KitError(f"{reference} contains several candidates. Specify one of {matching_ids}.")
    return matches[0]


def list_conflicts(candidates: CandidatesById, candidate: Candidate) -> list[Candidate]:
    """Return the waiting and approved candidates that contradict `candidate`."""
    others = (candidates[other_id] for other_id in sorted(candidate.conflict_ids) if other_id in candidates)
    return [other for other in others if other.state in ("waiting", "adopted")]


def append_to_record(project: Project, directory: str, section: _Section, *rows: msgspec.Struct) -> None:
    """Append the redacted `rows` to `section` of the record in `directory`. Call it inside `open_transaction`."""
    with writer.edit_json_file(project, get_record_path(directory)) as record:
        record.setdefault("format", FORMAT_VERSION)
        record.setdefault(section, []).extend(redact_json(msgspec.to_builtins(list(rows))))
    os.utime(project.candidates_directory)  # invalidates the cached inbox summary


def create_candidate(project: Project, directory: str, metadata: CandidateMetadata, draft: str) -> Candidate:
    """Write `draft` to a new file in `directory` and record `metadata`. Call it inside `open_transaction`."""
    directory_path = project.candidates_directory / directory
    draft_count = len(list(directory_path.glob("*-[0-9]*")))
    suffix = "/SKILL.md" if metadata.kind == "skill" else ".md"
    draft = redact(draft).strip()
    metadata.file = f"{metadata.kind}-{draft_count + 1:02}{suffix}"
    metadata.draft_digest = compute_digest(draft, _DIGEST_LENGTH)
    files.write_atomic(directory_path / metadata.file, draft + "\n")
    append_to_record(project, directory, "facts" if metadata.kind == "fact" else "items", metadata)
    return Candidate(metadata, [directory], draft)


def make_directory_name(seed: object) -> str:
    """Return a candidate directory name: today's date and a digest of `seed`."""
    date = clock.format_iso_timestamp().partition("T")[0]
    return f"{date}-{compute_digest(seed, _DIGEST_LENGTH)}"
