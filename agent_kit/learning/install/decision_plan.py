"""Decisions with their file changes. Only `DecisionPlan.apply` changes instruction files."""

import getpass
import os
from contextlib import suppress

import msgspec

from agent_kit.learning.candidates import precedence, store
from agent_kit.learning.candidates.deny_commands import validate_commands
from agent_kit.learning.candidates.draft_format import render_approved_text
from agent_kit.learning.candidates.models import Candidate, CandidatesById, Decision, DecisionAction
from agent_kit.learning.install import fact_changes
from agent_kit.learning.install.change_set import ChangeSet
from agent_kit.learning.install.inbox_summary import load_inbox_summary
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock, files, git
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact


def _get_user_name(project: Project) -> str:
    stdout = git.run_git(project.root, "config", "user.name", allowed_exit_codes=(0, 1))
    if name := stdout.decode(errors="replace").strip():
        return name
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return "the user"


def _generate_decision_id() -> str:
    return "c-" + os.urandom(6).hex()


def _copy_candidate(candidate: Candidate) -> Candidate:
    return msgspec.structs.replace(
        candidate, decisions=list(candidate.decisions), precedence=dict(candidate.precedence)
    )


class DecisionPlan:
    """Decisions and their file changes, which can be shown before `apply` writes them."""

    def __init__(self, project: Project, candidates: CandidatesById, commit_message: str) -> None:
        self.project = project
        self.commit_message = commit_message
        self.change_set = ChangeSet(project)
        self.decisions: list[tuple[Candidate, Decision]] = []  # each candidate as it is before the plan
        self.outcome = {candidate.id: _copy_candidate(candidate) for candidate in candidates.values()}

    def add_decision(self, candidate: Candidate, action: DecisionAction, reason: str = "", text: str = "") -> Decision:
        """Add a decision and return it. `apply` sets its time and author."""
        decision = Decision(
            id=_generate_decision_id(),
            candidate_id=candidate.id,
            action=action,
            number=len(candidate.decisions),
            time="",
            by="",
            reason=reason,
            text=text,
        )
        self.decisions.append((candidate, decision))
        self.outcome[candidate.id].decisions.append(decision)
        self.outcome[candidate.id].installed_text = None
        self.outcome[candidate.id].edited_deny_commands = None
        return decision

    def record_approval(self, candidate: Candidate, text: str, commands: list[str], *, local: bool) -> Decision:
        """Add an approval that keeps the order declared in `outcome`, without staging a file."""
        approval = self.add_decision(candidate, "approve", text=text)
        approved = self.outcome[candidate.id]
        declared = {other_id: order for other_id, order in approved.precedence.items() if order.is_declared}
        approval.local = local
        approval.deny_commands = validate_commands(commands)
        approval.resolved_conflict_ids = list(declared)
        approval.preceded_ids = [other_id for other_id, order in declared.items() if order.is_first]
        if candidate.kind != "identity":
            approval.text = precedence.replace_lines(text, precedence.render_lines(self.outcome, approved))
        return approval

    def stage_approval(self, candidate: Candidate, text: str, commands: list[str], *, local: bool) -> None:
        approval = self.record_approval(candidate, text, commands, local=local)
        if candidate.kind == "fact":
            fact_changes.preview_approval(self.change_set, candidate, text)
            return
        self.change_set.add_candidate(candidate, approval.text, local=local)
        self.change_set.update_denied_commands(candidate, approval.deny_commands)
        self._stage_related_precedence(candidate)

    def stage_retirement(self, candidate: Candidate, reason: str) -> None:
        if candidate.kind == "fact":
            fact_changes.preview_retirement(self.change_set, candidate)
            self.add_decision(candidate, "retire", reason, candidate.text)
            return
        self.add_decision(candidate, "retire", reason, self.change_set.remove_candidate(candidate))
        self._stage_related_precedence(candidate)

    def stage_latest_decision(self, candidate: Candidate) -> None:
        """Stage what the checkout needs to match a decision that is already recorded."""
        if candidate.state != "adopted":
            self.change_set.remove_candidate(candidate)
            return
        # Sanitized again: it may come from another machine.
        text = render_approved_text(candidate.id, candidate.kind, candidate.metadata.name, candidate.text)
        self.change_set.add_candidate(candidate, text, local=candidate.is_local, keep_current=True)
        self.change_set.update_precedence(candidate, precedence.render_lines(self.outcome, candidate))
        self.change_set.update_denied_commands(candidate, candidate.deny_commands)

    def _stage_related_precedence(self, candidate: Candidate) -> None:
        """Update the lines that quote `candidate`."""
        for other_id in self.outcome[candidate.id].precedence:
            other = self.outcome[other_id]
            if other.state == "adopted":
                self.change_set.update_precedence(other, precedence.render_lines(self.outcome, other))

    def apply(self) -> None:
        """Write the instruction files and record the decisions."""
        require_user("decide on rules and skills")
        user_name = _get_user_name(self.project)
        with open_transaction(self.project, self.commit_message):
            self._require_no_concurrent_decision()
            self.change_set.write_files()
            for candidate, decision in self.decisions:
                decision.time = clock.now().astimezone().isoformat(timespec="milliseconds")
                decision.by = user_name
                self._write_decision(candidate, decision)
        load_inbox_summary(self.project)  # refreshes the cache

    def _require_no_concurrent_decision(self) -> None:
        if not self.decisions:
            return
        stored_candidates = store.load_candidates(self.project)
        for candidate, _ in self.decisions:
            stored = stored_candidates.get(candidate.id)
            actual_ids = [decision.id for decision in stored.decisions] if stored else None
            expected_ids = [decision.id for decision in candidate.decisions if decision.id]
            if actual_ids != (expected_ids if candidate.directories else None):
                raise KitError(f"{candidate.id} was decided elsewhere meanwhile. Nothing was written; review it again.")

    def _write_decision(self, candidate: Candidate, decision: Decision) -> None:
        """Record `decision`, after the draft and the approval that only the checkout has."""
        project = self.project
        if not candidate.directories:
            directory = store.make_directory_name(os.urandom(8).hex())
            store.create_candidate(project, directory, candidate.metadata, candidate.draft)
            candidate.directories = [directory]
        elif candidate.is_draft_from_checkout:
            files.write_atomic(project.memory_directory / candidate.draft_path, redact(candidate.draft) + "\n")
        if candidate.kind == "fact" and decision.action == "approve":
            fact_changes.write_approval(project, candidate, decision)
        elif candidate.kind == "fact" and decision.action == "retire":
            fact_changes.write_retirement(project, candidate)
        unrecorded = [earlier for earlier in candidate.decisions if not earlier.id]
        for earlier in unrecorded:
            earlier.id = _generate_decision_id()
        store.append_to_record(project, candidate.directories[0], "decisions", *unrecorded, decision)
