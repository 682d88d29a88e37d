"""The `propose` command, for the CLI and MCP: validate a request, then submit or queue it."""

import msgspec

from agent_kit.learning.candidates import deny_commands, proposals
from agent_kit.learning.candidates.draft_format import MAX_DRAFT_LENGTH
from agent_kit.learning.candidates.models import CandidateState
from agent_kit.learning.candidates.proposals import ProposalRequest
from agent_kit.learning.candidates.store import load_candidates
from agent_kit.learning.install.inbox_summary import load_inbox_summary
from agent_kit.memory import writer
from agent_kit.project import Project
from agent_kit.project.unattended import is_unattended_run
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact_json


def _validate_request(request: ProposalRequest) -> None:
    writer.require_text(request.text, "proposal")
    if len(request.text + request.when + request.why + request.replaces) > MAX_DRAFT_LENGTH:
        raise KitError(f"The proposal is over {MAX_DRAFT_LENGTH:,} characters. Shorten it.")
    if request.replaces and request.kind != "identity":
        raise KitError("--replaces names a passage of the identity file, so it needs --kind identity.")
    if request.deny_commands and request.kind != "rule":
        raise KitError("Only a rule can deny commands. Propose a rule with --deny-command separately.")


def propose_candidate(project: Project, request: ProposalRequest) -> tuple[str, CandidateState]:
    """Return the candidate's id and state. An unattended run's `request` is queued until the run ends."""
    _validate_request(request)
    request = ProposalRequest(**redact_json(msgspec.structs.asdict(request)))
    deny_commands.validate_commands(request.deny_commands)
    origin = writer.WriteOrigin.from_environment()
    proposals.require_same_condition(project, request)
    if is_unattended_run():
        proposals.queue_request(project, origin.session, request)
        existing = load_candidates(project).get(request.id)
        return request.id, existing.state if existing else "waiting"
    candidate = proposals.submit_request(project, origin, request)
    load_inbox_summary(project)  # refreshes the cache, so that the next hook need not
    return candidate.id, candidate.state
