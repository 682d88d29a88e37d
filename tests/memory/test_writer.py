"""An acknowledged write can be read back."""

import os

import pytest
from memory_helpers import (
    forget_id,
    read_entry_text,
    write_handoff,
)

from agent_kit.learning.candidates import proposals
from agent_kit.reports import record_lookup
from agent_kit.services import goal_commands, memory_commands, propose_command
from agent_kit.util.errors import KitError


def test_forgotten_proposal_can_be_proposed_again(project):
    for reason in ("first", "second"):
        candidate_id, _ = propose_command.propose_candidate(
            project, proposals.ProposalRequest("Lint first", why=reason)
        )
        assert [row.quote for row in record_lookup.find_record(project, candidate_id).evidence] == [reason]
        forget_id(project, candidate_id)


@pytest.mark.slow
def test_writes_in_a_forgotten_session_are_stored(project):
    os.environ["CLAUDE_CODE_SESSION_ID"] = "session-1"
    memory_commands.remember_entry(project, "Before")
    forget_id(project, "session-1")
    entry_ids = [
        memory_commands.remember_entry(project, "After"),
        goal_commands.add_goal(project, "After"),
        write_handoff(project, "After"),
    ]
    candidate_id, _ = propose_command.propose_candidate(project, proposals.ProposalRequest("Lint first", why="After"))
    assert [read_entry_text(project, entry_id) for entry_id in entry_ids] == ["After"] * 3
    assert [row.quote for row in record_lookup.find_record(project, candidate_id).evidence] == ["After"]


def test_proposal_whose_condition_would_be_dropped_is_refused(project):
    request = proposals.ProposalRequest("Lint first", when="before a commit")
    assert propose_command.propose_candidate(project, request) == propose_command.propose_candidate(project, request)
    with pytest.raises(KitError, match="different --when"):
        propose_command.propose_candidate(project, proposals.ProposalRequest("Lint first", when="before a release"))
