"""Store explicitly requested rules, skills and identity changes as candidates, marked with their author."""

import os
from contextlib import suppress

import msgspec

from agent_kit.learning.candidates import deny_commands, draft_format, store
from agent_kit.learning.candidates.duplicates import compute_duplicate_key, normalize_text
from agent_kit.learning.candidates.models import (
    Candidate,
    CandidateMetadata,
    Evidence,
    InstructionKind,
    compute_candidate_id,
)
from agent_kit.memory.writer import WriteOrigin
from agent_kit.project import Project
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError


class ProposalRequest(msgspec.Struct, frozen=True):
    """The arguments of `propose`. The field names are also the parameters of the MCP tool."""

    text: str
    kind: InstructionKind = "rule"
    name: str = ""
    when: str = ""
    why: str = ""
    replaces: str = ""
    deny_commands: list[str] = []

    @property
    def id(self) -> str:
        return compute_candidate_id(
            self.kind, self.replaces + self.text + deny_commands.format_lines(self.deny_commands)
        )


def submit_candidate(
    project: Project, origin: WriteOrigin, metadata: CandidateMetadata, draft: str, reason: str
) -> Candidate:
    """Create the candidate unless `metadata.id` exists, and add `reason` to its evidence."""
    with open_transaction(project, f"Propose {metadata.id}"):
        candidate = store.load_candidates(project).get(metadata.id)
        if candidate is None:
            # The directory name is random because tombstones name the paths of a forgotten candidate.
            directory = store.make_directory_name(os.urandom(8).hex())
            candidate = store.create_candidate(project, directory, metadata, draft)
        evidence = Evidence(
            id="v-" + os.urandom(6).hex(),
            candidate_id=candidate.id,
            session=origin.detach_if_forgotten(project).session,
            time=clock.format_iso_timestamp(),
            speaker="human" if origin.author == "person" else "agent",
            quote=reason or "No reason was given.",
            corrected=False,
            proposed=True,
        )
        store.append_to_record(project, candidate.directories[0], "evidence", evidence)
        candidate.evidence.append(evidence)
    return candidate


def _render_draft(request: ProposalRequest) -> str:
    if request.kind == "skill":
        return draft_format.render_skill(request.id, request.name, request.when, request.text)
    return draft_format.render_rule(request.text, request.when, denied=request.deny_commands)


def require_same_condition(project: Project, request: ProposalRequest) -> None:
    """Refuse a `when` that would be dropped: a request with a known text only adds evidence to that candidate."""
    if not request.when:
        return
    existing = store.load_candidates(project).get(request.id)
    if existing and normalize_text(_render_draft(request)) != normalize_text(existing.draft):
        raise KitError(
            f"{existing.id} ({existing.state}) has this text with a different --when, so nothing was stored. "
            "Put the condition in the text to propose it separately."
        )


def _list_equivalent_rule_ids(project: Project, request: ProposalRequest) -> list[str]:
    """Return the rules that `request` repeats in order to enforce them."""
    key = compute_duplicate_key(request.text)
    return [
        candidate.id
        for candidate in store.load_candidates(project).values()
        if candidate.kind == "rule" and candidate.duplicate_key == key
    ]


def submit_request(project: Project, origin: WriteOrigin, request: ProposalRequest) -> Candidate:
    metadata = CandidateMetadata(
        id=request.id,
        kind=request.kind,
        name=draft_format.slugify(request.name, request.id),
        origin="person" if origin.author == "person" else "agent",
        replaces=request.replaces or None,
        supersedes=_list_equivalent_rule_ids(project, request) if request.deny_commands else [],
    )
    return submit_candidate(project, origin, metadata, _render_draft(request), request.why)


def queue_request(project: Project, session_id: str, request: ProposalRequest) -> None:
    """Save `request` for `collect_queued_requests`. An unattended run may not write candidate records."""
    data = files.encode_json([session_id, msgspec.to_builtins(request)])
    files.write_atomic(project.proposals_directory / request.id, data)


def collect_queued_requests(project: Project) -> None:
    """Submit and delete the requests that unattended runs have queued."""
    for path in sorted(project.proposals_directory.glob("[!.]*")):
        with suppress(msgspec.DecodeError):
            session_id, request = msgspec.json.decode(path.read_bytes(), type=tuple[str, ProposalRequest])
            submit_request(project, WriteOrigin("agent", session_id), request)
        path.unlink()
