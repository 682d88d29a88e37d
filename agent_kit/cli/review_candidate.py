"""The interactive review of one candidate."""

import os
import subprocess
import tempfile
from pathlib import Path

from rich.console import RenderableType

from agent_kit.cli.review_screen import render_candidate, render_plan, render_text
from agent_kit.cli.review_terminal import Outcome, read_key, read_line, read_menu_key, show_in_pager
from agent_kit.learning.candidates.models import Candidate, CandidatesById
from agent_kit.learning.ingest.transcript_archive import is_archived
from agent_kit.learning.install import decisions
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.decision_plan import DecisionPlan
from agent_kit.project import Project
from agent_kit.reports.formatting import format_record
from agent_kit.reports.record_lookup import find_record
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.text import escape_control_characters

_MAIN_MENU = "[a]pprove  [l]ocal only  [e]dit  [r]eject  [s]kip  [o]pen session  [q]uit"
_CONFLICT_MENU = "[r]eplace it  keep both: [n]ew one first or [o]ld one first  [b]ack"
_LINES_BEFORE_QUOTE = 3


def review_candidate(project: Project, candidate_id: str, heading: list[RenderableType]) -> Outcome:
    """Show the candidate until a key ends its review. It is reloaded each time, since any process can change it."""
    error_message = ""
    while True:
        candidates = load_checkout_candidates(project)
        candidate = candidates.get(candidate_id)
        if candidate is None or candidate.state != "waiting":
            return Outcome.DECIDED_ELSEWHERE
        plan_or_error: DecisionPlan | KitError
        try:
            plan_or_error = decisions.plan_approval(project, candidates, candidate)
        except KitError as error:
            plan_or_error = error
        screen = [*heading, *render_candidate(candidate, candidates, plan_or_error)]
        key = read_menu_key(_MAIN_MENU, "alersoq", screen, error_message)
        error_message = ""
        try:
            if outcome := _handle_key(key, project, candidates, candidate, plan_or_error):
                return outcome
        except KitError as error:
            error_message = str(error)


def _handle_key(
    key: str, project: Project, candidates: CandidatesById, candidate: Candidate, plan_or_error: DecisionPlan | KitError
) -> Outcome | None:
    """Perform the main menu's action for `key`. Return None if the candidate is to be shown again."""
    match key:
        case "a" if isinstance(plan_or_error, DecisionPlan):
            plan_or_error.apply()
            return Outcome.APPROVED
        case "a" | "l":
            return _approve_with_prompts(project, candidates, candidate, local=key == "l")
        case "r":
            reason = read_line("Why? Later drafting calls receive the reason. (Enter for none) ")
            decisions.plan_rejection(project, candidate, reason).apply()
            return Outcome.REJECTED
        case "s":
            return Outcome.SKIPPED
        case "q":
            return Outcome.QUIT
        case "e":
            _edit_draft(project, candidate)
        case "o":
            _open_session(project, candidate)
    return None


def _approve_with_prompts(
    project: Project, candidates: CandidatesById, candidate: Candidate, *, local: bool
) -> Outcome | None:
    """Resolve the conflicts, then confirm the resulting diff, which differs from the one on the main screen."""
    conflict_ids_by_key: dict[str, list[str]] = {"r": [], "n": [], "o": []}
    for conflict in decisions.list_unresolved_conflicts(candidates, candidate):
        question = render_text(f"\nHow should the conflict with {conflict.id} be resolved?", "bold")
        key = read_key(_CONFLICT_MENU, "rnob", [question])
        if key == "b":
            return None
        conflict_ids_by_key[key].append(conflict.id)
    plan = decisions.plan_approval(
        project,
        candidates,
        candidate,
        local=local,
        replace=conflict_ids_by_key["r"],
        before=conflict_ids_by_key["n"],
        after=conflict_ids_by_key["o"],
    )
    if read_key("Write this? [y]es  [n]o", "yn", ["", *render_plan(plan)]) == "n":
        return None
    plan.apply()
    return Outcome.APPROVED


def _edit_draft(project: Project, candidate: Candidate) -> None:
    """Open a copy of the draft in the user's editor, until the result is valid or the user discards it."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, Path(candidate.draft_path).name)
        files.write_atomic(path, candidate.draft + "\n")
        while subprocess.run(["/bin/sh", "-c", f'{editor} "$0"', path], check=False).returncode == 0:
            try:
                decisions.edit_draft(project, candidate, files.decode_utf8(path.read_bytes(), "The draft"))
                return
            except KitError as error:
                if read_key("[e]dit again  [d]iscard the edit", "ed", [render_text(str(error), "red")]) == "d":
                    return
    draft_path = project.memory_directory / candidate.draft_path
    raise KitError(f"{editor} failed, so the draft is unchanged. Set EDITOR, or edit {draft_path}.")


def _open_session(project: Project, candidate: Candidate) -> None:
    """Show an archived session of `candidate` in a pager, scrolled to the quote. The user's quotes are preferred."""
    archived_evidence = [evidence for evidence in candidate.evidence if is_archived(project, evidence.session)]
    if not archived_evidence:
        raise KitError("The session is not archived on this machine. The turns around each quote are shown above.")
    evidence = min(archived_evidence, key=lambda evidence: evidence.speaker != "human")
    session = find_record(project, evidence.session)
    text = escape_control_characters("\n".join(format_record(session)))
    lines = text.split("\n")
    first_quote_line = escape_control_characters(evidence.quote.partition("\n")[0])
    quote_index = next((index for index, line in enumerate(lines) if first_quote_line in line), 0)
    start_index = max(quote_index - _LINES_BEFORE_QUOTE, 0)
    show_in_pager(lines, start_index)
