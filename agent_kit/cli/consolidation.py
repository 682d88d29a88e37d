"""The `consolidate` command."""

from collections.abc import Iterator
lazy from typing import Literal

lazy import msgspec

from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_result
from agent_kit.cli.parameters import Option
from agent_kit.project import find_project
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import format_count, indent_lines, truncate_line
lazy from agent_kit.learning.candidates.reports import build_candidate_report
lazy from agent_kit.learning.drafting.drafter import OFFLINE_DRAFTER
lazy from agent_kit.services import consolidate_command

_MAX_FACT_LENGTH = 200


def consolidate_memory(
    drafter: Annotated[
        Literal["claude", "codex", "offline"] | None, Option(help="Overrides learning.drafter in the config.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Propose merges of duplicate or contradictory facts and rules, and list facts that name missing files.

    This makes one model call. Nothing changes until you approve a candidate, and `retire` undoes that.
    """
    result = consolidate_command.consolidate_memory(find_project(), drafter)
    document = {
        "candidates": [msgspec.to_builtins(build_candidate_report(candidate, {})) for candidate in result.candidates],
        "stale": [fact._asdict() for fact in result.stale_facts],
        "drafter": result.drafter,
        "omitted": result.omitted_count,
    }
    print_result(document, _format_result(result), as_json=as_json)
    if result.error:
        raise KitError(f"No merges were proposed. {result.error}")


def _format_result(result: consolidate_command.ConsolidationResult) -> Iterator[str]:
    for fact in result.stale_facts:
        yield f"{fact.id} names {', '.join(fact.missing)}, which this checkout does not have:"
        yield indent_lines(truncate_line(fact.text, _MAX_FACT_LENGTH))
    if result.stale_facts:
        yield "Correct a fact with `agent-kit remember TEXT --replaces ID`, or delete it with `agent-kit forget ID`."
    else:
        yield "No fact names a missing file."
    for candidate in result.candidates:
        yield f"{candidate.id} would replace {', '.join(candidate.metadata.supersedes)} with:"
        yield indent_lines(candidate.body)
    if result.candidates:
        yield f"{format_count(len(result.candidates), 'candidate')} to decide on: `agent-kit review`."
    elif result.drafter == OFFLINE_DRAFTER:
        yield "Duplicates and contradictions were not checked: that needs learning enabled, with a model as drafter."
    elif not result.error:
        yield "There are no new merges to propose."
    if result.omitted_count:
        yield f"{result.omitted_count} of the oldest or longest entries did not fit in the call, and were not checked."
