"""The `forget` command: compute everything that one id covers, then delete it with tombstones."""

import os

from agent_kit import search
from agent_kit.learning.candidates import store
from agent_kit.learning.candidates.models import Candidate, CandidatesById
from agent_kit.learning.ingest.transcript_archive import is_archived
from agent_kit.learning.install.inbox_summary import load_inbox_summary
from agent_kit.memory import entry_lookup, layout, reader, working_memory, writer
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.search.forgotten_entries import build_tombstone_fields
from agent_kit.sync.repository import MemoryRepository
from agent_kit.sync.tombstones import apply_tombstones
from agent_kit.sync.transaction import open_transaction
from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line

_MAX_PREVIEW_LENGTH = 100


def _cites_session(candidate: Candidate, session_id: str) -> bool:
    has_evidence = any(evidence.session == session_id for evidence in candidate.evidence)
    return has_evidence or any(use.session == session_id for use in candidate.uses)


class DeletionPlan:
    """What `forget` deletes. `descriptions` can be shown before `apply` deletes it."""

    def __init__(self, project: Project, reference: str) -> None:
        self.project = project
        self.reference = reference
        self.tombstones: set[str] = set()
        self.paths: set[str] = set()  # the memory files to rewrite or delete
        self.texts: set[str] = set()  # to remove from quarantined copies
        self.descriptions: list[str] = []
        self.entries: list[MemoryEntry] = []
        self._marked_tombstones: set[str] = set()  # those of the entries whose repetitions are marked

    def add_entry(self, file_name: str, entry: MemoryEntry) -> None:
        tombstone = layout.format_entry_tombstone(file_name, entry.id)
        self.tombstones.add(tombstone)
        self.entries.append(entry)
        if entry.author not in reader.AUTOMATIC_AUTHORS:  # automatic handoffs share most of their text
            self._marked_tombstones.add(tombstone)
        self.paths.add(file_name)
        self.texts.add(entry.text)
        self.descriptions.append(f"{entry.kind} {entry.id}: {truncate_line(entry.text, _MAX_PREVIEW_LENGTH)}")
        if not entry_lookup.is_handoff(entry):
            return
        # Another machine may have the handoff in the other file.
        self.tombstones.add(f"{layout.WORKING_MEMORY_FILE}#{entry.id}")
        self.tombstones.add(f"{layout.EXPERIENCES_FILE}#{entry.id}")
        if entry.session:  # The end of the session must not derive it again from the transcript.
            automatic_id = working_memory.get_automatic_handoff_id(entry.session)
            self.tombstones.add(f"{layout.WORKING_MEMORY_FILE}#{automatic_id}")

    def add_fact_merges(self, candidates: CandidatesById) -> None:
        """Add the unapproved candidates that repeat the text of a fact in this plan."""
        for candidate in candidates.values():
            sources = {f"{layout.KNOWLEDGE_FILE}#{fact_id}" for fact_id in candidate.metadata.supersedes}
            if candidate.state != "adopted" and sources & self.tombstones:
                self.add_candidate(candidate)

    def add_candidate(self, candidate: Candidate) -> None:
        self.texts.add(candidate.draft)
        preview = truncate_line(candidate.draft, _MAX_PREVIEW_LENGTH)
        self.descriptions.append(f"{candidate.kind} {candidate.id}: {preview}")
        row_ids = [candidate.id, *(event.id for event in (*candidate.evidence, *candidate.decisions))]
        for directory in candidate.directories:
            record_path = store.get_record_path(directory)
            draft_path = f"{layout.CANDIDATES_PREFIX}{directory}/{candidate.metadata.file}"
            self.tombstones.add(draft_path)
            self.tombstones.update(f"{record_path}#{row_id}" for row_id in row_ids)
            self.paths.update((record_path, draft_path))

    def add_session(self, session_id: str, candidates: CandidatesById) -> None:
        """Add a session with its entries, its quotes, and the unapproved `candidates` that have no other evidence."""
        matches = entry_lookup.find_entries(self.project, session_id, "session")
        citing = [candidate for candidate in candidates.values() if _cites_session(candidate, session_id)]
        if not (matches or citing or is_archived(self.project, session_id)):
            return
        self.tombstones.add(layout.format_session_tombstone(session_id))
        self.descriptions.append(f"session {session_id}, and its quotes in {len(citing)} candidates")
        for file_name, entry in matches:
            self.add_entry(file_name, entry)
        for candidate in citing:
            self.paths.update(store.get_record_path(directory) for directory in candidate.directories)
            if candidate.state != "adopted" and all(evidence.session == session_id for evidence in candidate.evidence):
                self.add_candidate(candidate)

    def _build_tombstone_fields(self) -> dict[str, dict[str, object]]:
        commit_id = MemoryRepository(self.project).get_last_commit()
        fields = {}
        for tombstone in self._marked_tombstones:
            file_name, _, entry_id = tombstone.partition("#")
            fields[tombstone] = build_tombstone_fields(self.project, file_name, entry_id, commit_id)
        return fields

    def apply(self) -> None:
        with open_transaction(self.project, f"Forget {self.reference}"):
            writer.add_tombstones(self.project, self.tombstones, self._build_tombstone_fields())
            apply_tombstones(self.project, self.tombstones, self.paths, self.texts)
        load_inbox_summary(self.project)  # refreshes the approved candidates that the index reads
        search.update_index(self.project, scan_all=False)


def plan_deletion(project: Project, reference: str) -> DeletionPlan:
    """Plan to delete the entry, or else the candidate, or else the session whose id is `reference`."""
    require_user("make agent-kit forget")
    plan = DeletionPlan(project, reference)
    if matches := entry_lookup.resolve_reference(project, reference):
        for file_name, entry in matches:
            plan.add_entry(file_name, entry)
        if layout.KNOWLEDGE_FILE in plan.paths:
            plan.add_fact_merges(store.load_candidates(project))
        return plan
    candidates = store.load_candidates(project)
    if candidate := candidates.get(reference):
        if candidate.state == "adopted":
            raise KitError(f"{reference} is approved. Run `agent-kit retire {reference}` first.")
        plan.add_candidate(candidate)
    elif reference:
        plan.add_session(reference, candidates)
        plan.add_fact_merges(candidates)
    if not plan.tombstones and os.path.isfile(path := project.memory_directory / reference):
        raise KitError(f"{reference} is a file, not an entry. Edit or delete {path}; the next sync carries the change.")
    if not plan.tombstones:
        raise KitError(f"There is nothing with the id {reference!r}. `agent-kit recall` shows ids.")
    return plan
