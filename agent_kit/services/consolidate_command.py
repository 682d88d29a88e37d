"""The `consolidate` command, and when `status` suggests it."""

from typing import NamedTuple

from agent_kit.learning.install.fact_changes import list_current_facts
from agent_kit.learning.install.inbox_summary import load_inbox_summary
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.project import Project
from agent_kit.project.config import get_opt_in_time, load_config
from agent_kit.project.unattended import require_user
from agent_kit.util import files
from agent_kit.util.errors import KitError
lazy from agent_kit.learning.candidates.models import Candidate
lazy from agent_kit.learning.consolidation import merges
lazy from agent_kit.learning.consolidation.missing_files import StaleFact, find_stale_facts
lazy from agent_kit.learning.drafting.drafter import OFFLINE_DRAFTER
lazy from agent_kit.learning.drafting.structured_call import call_model
lazy from agent_kit.learning.install.checkout_view import load_checkout_candidates
lazy from agent_kit.sync.transaction import repair_files

_SUGGESTION_THRESHOLD = 30  # facts and rules added since the last consolidation


class ConsolidationResult(NamedTuple):
    candidates: list[Candidate]
    stale_facts: list[StaleFact]
    drafter: str
    omitted_count: int = 0  # facts and rules that did not fit in the call
    error: str | None = None  # why the model call failed


def _count_entries(project: Project) -> int:
    return len(list_current_facts(project)) + load_inbox_summary(project).approved_count


def get_suggestion(project: Project) -> str | None:
    """Return the suggestion to consolidate, if memory has grown enough since the last time on this machine."""
    try:
        entry_count = _count_entries(project)
    except CorruptFileError:  # `status` reports that by itself
        return None
    added_count = entry_count - files.read_json_state(project.consolidation_path, {}).get("entries", 0)
    if added_count < _SUGGESTION_THRESHOLD:
        return None
    return f"{added_count} new facts and rules: `agent-kit consolidate` looks for duplicate and outdated ones."


def consolidate_memory(project: Project, drafter: str | None = None) -> ConsolidationResult:
    """Find the stale facts, and propose merges with at most one model call. Facts and rules are not changed."""
    require_user("consolidate memory")
    config = load_config(project)
    if drafter is None and get_opt_in_time(project) is None:
        drafter = OFFLINE_DRAFTER
    drafter = drafter or config.learning.drafter or config.get_host_name(project)
    repair_files(project)  # commits hand edits, which gives every fact a lasting id
    facts = list_current_facts(project)
    result = ConsolidationResult([], find_stale_facts(project, facts), drafter)
    candidates = load_checkout_candidates(project)
    all_sources = merges.list_sources(facts, candidates)
    sources = merges.select_sources(all_sources)
    if drafter != OFFLINE_DRAFTER and len(sources) > 1:
        try:
            proposals = merges.parse_response(call_model(project, config, drafter, merges.build_request(sources)))
        except KitError as error:
            return result._replace(error=str(error))
        new_candidates = merges.save_proposals(project, candidates, sources, proposals)
        result = result._replace(candidates=new_candidates, omitted_count=len(all_sources) - len(sources))
    files.write_atomic(project.consolidation_path, files.encode_json({"entries": _count_entries(project)}))
    return result
