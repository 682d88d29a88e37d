"""Candidates as a checkout has them. The instruction files are the truth for the text of what is installed."""

import os
from contextlib import suppress
from datetime import UTC, datetime

from agent_kit.learning.candidates import deny_commands, draft_format, precedence, store
from agent_kit.learning.candidates.conflicts import link_conflicts
from agent_kit.learning.candidates.models import Candidate, CandidateMetadata, CandidatesById, Decision
from agent_kit.learning.install.change_set import ChangeSet, InstalledCopy
from agent_kit.project import Project
from agent_kit.util import clock
from agent_kit.util.errors import KitError


def load_checkout_candidates(project: Project) -> CandidatesById:
    """Return the stored candidates with their hand edits, and the rules and skills that only the checkout has."""
    candidates = store.load_candidates(project)
    change_set = ChangeSet(project)
    with suppress(KitError, OSError):  # a decision reports an unreadable instruction file
        for copy in change_set.scan_installed_copies():
            _add_unrecorded_approval(project, candidates, copy)
    approved = [
        candidate
        for candidate in candidates.values()
        if candidate.state == "adopted" and candidate.kind in ("rule", "skill")
    ]
    for candidate in approved:
        with suppress(KitError, OSError):
            _read_installed_text(change_set, candidate)
            _read_edited_commands(change_set, candidate)
    for candidate in approved:
        _read_unrecorded_order(candidate, approved)
    link_conflicts(project, candidates)
    return candidates


def _add_unrecorded_approval(project: Project, candidates: CandidatesById, copy: InstalledCopy) -> None:
    """Treat `copy` as approved if memory has no approval of it, as in a teammate's clone."""
    candidate = candidates.get(copy.candidate_id)
    if candidate and candidate.approvals:
        return
    draft = draft_format.remove_precedence_lines(copy.text)
    if candidate is None:
        metadata = CandidateMetadata(id=copy.candidate_id, kind=copy.kind, origin="person")
        candidate = Candidate(metadata, [], draft)
        candidates[candidate.id] = candidate
    candidate.draft = draft
    candidate.is_draft_from_checkout = True
    is_rule = copy.kind == "rule"
    approval = Decision(
        id="",
        candidate_id=candidate.id,
        time=clock.format_iso_timestamp(datetime.fromtimestamp(copy.path.stat().st_mtime, UTC)),
        action="approve",
        number=len(candidate.decisions),
        by=f"an author of {os.path.relpath(copy.path, project.checkout)}",
        text=deny_commands.remove_lines(copy.text) if is_rule else copy.text,
        deny_commands=deny_commands.parse_lines(copy.text) if is_rule else [],
        local=copy.is_local,
        preceded_ids=[],
    )
    candidate.decisions.append(approval)


def _read_installed_text(change_set: ChangeSet, candidate: Candidate) -> None:
    """Set the installed text and the hand edits. A hand edit also becomes the draft, unless that was edited too."""
    approved_key = draft_format.compute_wording_key(candidate.decisions[-1].text)
    texts = change_set.list_current_texts(candidate)
    candidate.hand_edits = [text for text in texts if draft_format.compute_wording_key(text) != approved_key]
    candidate.installed_text = next(iter(candidate.hand_edits or texts), None)
    if candidate.hand_edits and draft_format.compute_wording_key(candidate.render_draft()) == approved_key:
        deny_lines = deny_commands.format_lines(candidate.drafted_deny_commands)
        candidate.draft = draft_format.remove_precedence_lines(candidate.text) + deny_lines
        candidate.is_draft_from_checkout = True


def _read_edited_commands(change_set: ChangeSet, candidate: Candidate) -> None:
    """Take the denied commands from a copy whose list no approval has. They also replace an unedited draft's."""
    approved_lists = [approval.deny_commands for approval in candidate.approvals]
    installed_lists = change_set.read_denied_commands(candidate).values()
    commands = next((commands for commands in installed_lists if commands not in approved_lists), None)
    candidate.edited_deny_commands = commands
    if commands is not None and candidate.drafted_deny_commands == approved_lists[-1]:
        candidate.draft = deny_commands.remove_lines(candidate.draft) + deny_commands.format_lines(commands)
        candidate.is_draft_from_checkout = True


def _read_unrecorded_order(candidate: Candidate, approved: list[Candidate]) -> None:
    """Take the order from the lines under `candidate` for each pair about which memory has no decision."""
    lines = precedence.parse_lines(candidate.text)
    if len(lines) <= len(candidate.precedence):
        return
    for other in approved:
        if other is candidate or other.id in candidate.precedence:
            continue
        for is_first in (True, False):
            if precedence.format_line(candidate.body, other, is_first=is_first) in lines:
                precedence.set_order(candidate, other, is_first=is_first)
