"""Commands that draft, review and verify rules and skills."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
lazy from typing import Literal

lazy import msgspec
lazy import typer

from agent_kit.cli.options import IdArgument, JsonOption, YesOption
from agent_kit.cli.output import print_line, print_lines, print_result, print_stderr, print_write_result, style_text
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import Project, find_project
from agent_kit.project.unattended import require_user
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import format_count, indent_lines
lazy from agent_kit.cli.confirmation import confirm_or_exit
lazy from agent_kit.cli.formatting import (
    format_diff,
    format_job_row,
    format_rule_report,
)
lazy from agent_kit.learning.candidates.models import Candidate, CandidatesById
lazy from agent_kit.learning.candidates.proposals import ProposalRequest
lazy from agent_kit.learning.candidates.store import find_candidate
lazy from agent_kit.learning.drafting.recurring import Trigger
lazy from agent_kit.learning.install import decisions, global_approval, verify
lazy from agent_kit.learning.install.change_set import find_unapplied_candidates
lazy from agent_kit.learning.install.checkout_view import load_checkout_candidates
lazy from agent_kit.learning.install.decision_plan import DecisionPlan
lazy from agent_kit.learning.install.inbox_summary import load_inbox_summary
lazy from agent_kit.learning.install.rule_reports import RuleReport, build_rule_reports
lazy from agent_kit.reports.id_lookup import resolve_id
lazy from agent_kit.services import learn_command, propose_command
lazy from agent_kit.services.briefing import describe_ready_candidates
lazy from agent_kit.services.scopes import list_memories
lazy from agent_kit.setup.user_scope import ensure_user_scope, register_hosts

ReasonOption = Annotated[str, Option(help="The reason, which later drafting calls receive.")]
RepeatedIds = list[str] | None


def learn_from_sessions(
    transcripts: Annotated[
        list[Path] | None,
        Argument(metavar="TRANSCRIPT", exists=True, help="A transcript, or a directory of them. Default: the queue."),
    ] = None,
    drafter: Annotated[
        Literal["claude", "codex", "offline"] | None, Option(help="Overrides learning.drafter in the config.")
    ] = None,
    history: Annotated[bool, Option("--history", help="Import this project's earlier sessions.")] = False,
    recurring: Annotated[
        bool, Option("--recurring", help="Only look for instructions that recur across sessions.")
    ] = False,
    wait: Annotated[bool, Option("--wait", help="Wait for one job, process it, and exit.")] = False,
    retry: Annotated[bool, Option("--retry", help="Retry the failed jobs.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Archive finished sessions, and draft candidates from them.

    Example: agent-kit learn --history --drafter offline
    """
    if wait and (transcripts or history or recurring):
        raise typer.BadParameter(
            "cannot be combined with transcript paths, --history or --recurring", param_hint="--wait"
        )
    project = find_project()
    paths = learn_command.expand_transcript_paths(transcripts) if transcripts else None
    if history:
        history_paths, call_count = learn_command.plan_history_import(project, drafter, recurring_only=recurring)
        paths = [*(paths or ()), *history_paths]
        sessions = format_count(len(history_paths), "earlier session")
        print_stderr(f"{sessions} to import, in at most {format_count(call_count, 'model call')}.")
        confirm_or_exit("Continue?", assume_yes=yes or not call_count)
    trigger: Trigger = "history" if history else "learn"
    if recurring:
        trigger = "request"
        paths = paths or []
        print_stderr("Looking for instructions that recur across sessions. This can take a few minutes.")
    result = learn_command.learn_from_sessions(
        project, paths, drafter=drafter, retry=retry, wait=wait, trigger=trigger, progress=_show_progress
    )
    ready_count = len(load_inbox_summary(project).ready_ids)
    empty_message = "No jobs are queued."
    if history:
        empty_message = "No session is new. `agent-kit learn` drafts from those that are already queued."
    _print_learn_result(result, ready_count, empty_message, is_pass_requested=recurring, as_json=as_json)


def _print_learn_result(
    result: learn_command.LearnResult, ready_count: int, empty_message: str, *, is_pass_requested: bool, as_json: bool
) -> None:
    """Print the jobs and the cross-session pass, and exit with 1 if any of them failed."""
    rows: list[dict[str, object]] = [
        {"session": job.session_id, "state": job.state, "reason": job.reason, "skipped": job.skipped_records}
        for job in result.jobs
    ]
    lines = list(map(format_job_row, result.jobs))
    if result.recurring:
        lines.append(f"Cross-session pass  {result.recurring.state}  {result.recurring.reason}")
        if is_pass_requested or result.recurring.state == "error":
            rows.append({"session": None, **result.recurring._asdict(), "skipped": {}})
    waiting_jobs = [job for job in result.jobs if job.state == "waiting"]
    refusal_reason = next((job.reason for job in waiting_jobs if job.reason), None)
    if refusal_reason and len(waiting_jobs) > 1:  # only the row of the job whose call was refused gives the reason
        lines.append(f"{len(waiting_jobs)} sessions are waiting to be drafted. {refusal_reason}")
    if lines and ready_count:
        lines.append(describe_ready_candidates(ready_count))
    print_result(rows, lines or empty_message, as_json=as_json)
    if any(row["state"] == "error" for row in rows):
        sys.exit(1)


def approve_candidate(
    candidate_id: IdArgument,
    local: Annotated[bool, Option("--local", help="Write only to untracked files.")] = False,
    is_global: Annotated[bool, Option("--global", help="Write to your own files, for all projects.")] = False,
    replace: Annotated[RepeatedIds, Option(metavar="ID", help="Retire this conflicting rule or skill.")] = None,
    before: Annotated[RepeatedIds, Option(metavar="ID", help="Keep both; the new one takes precedence.")] = None,
    after: Annotated[RepeatedIds, Option(metavar="ID", help="Keep both; ID takes precedence.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a candidate into the agent's instructions. This also reverses a rejection or a retirement."""
    project, candidates, candidate = _load_for_decision(candidate_id)
    ordering = {"replace": replace or (), "before": before or (), "after": after or ()}
    if local and (is_global or project.is_user_scope):
        raise typer.BadParameter("cannot be used for the user scope", param_hint="--local")
    if is_global and not project.is_user_scope:
        user_scope = ensure_user_scope()
        register_hosts(user_scope, project.host_names)
        plans = [
            global_approval.plan_global_approval(user_scope, candidate, **ordering),
            global_approval.plan_project_removal(project, candidate),
        ]
    else:
        plans = [decisions.plan_approval(project, candidates, candidate, local=local, **ordering)]
    result = {"id": candidate.id, "state": "adopted"}
    _apply_plans(plans, result, f"Approved {candidate.id}.", assume_yes=yes, as_json=as_json)


def reject_candidate(candidate_id: IdArgument, reason: ReasonOption = "", as_json: JsonOption = False) -> None:
    """Reject a candidate. It is not proposed again."""
    project, _, candidate = _load_for_decision(candidate_id)
    plan = decisions.plan_rejection(project, candidate, reason)
    result = {"id": candidate.id, "state": "rejected"}
    _apply_plans([plan], result, f"Rejected {candidate.id}.", assume_yes=True, as_json=as_json)


def retire_candidate(
    candidate_id: IdArgument, reason: ReasonOption = "", yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Remove an approved candidate from the agent's instructions. This also undoes a consolidation."""
    project, _, candidate = _load_for_decision(candidate_id)
    plan = decisions.plan_retirement(project, candidate, reason)
    result = {"id": candidate.id, "state": "retired"}
    _apply_plans([plan], result, f"Retired {candidate.id}.", assume_yes=yes, as_json=as_json)


def propose_candidate(
    text: Annotated[str, Argument(help="The rule, the skill's steps, or the new passage.")],
    kind: Annotated[Literal["rule", "skill", "identity"], Option(help="What is proposed.")] = "rule",
    why: Annotated[str, Option(help="The reason for the proposal.")] = "",
    when: Annotated[str, Option(help="When it applies; for a skill, its description.")] = "",
    name: Annotated[str, Option(help="The skill's name.")] = "",
    replaces: Annotated[str, Option(metavar="TEXT", help="The passage of the identity file to replace.")] = "",
    deny_command: Annotated[
        list[str] | None,
        Option(metavar="PREFIX", help="A command that the hosts refuse once the rule is approved."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Propose a rule, a skill or a change to the identity file, for the user to review.

    Example: agent-kit propose 'Run the linter before each commit' --why 'CI failed twice on style'
    """
    request = ProposalRequest(
        text=text, kind=kind, name=name, when=when, why=why, replaces=replaces, deny_commands=deny_command or []
    )
    candidate_id, state = propose_command.propose_candidate(find_project(), request)
    if state == "waiting":
        message = f"Proposed as {candidate_id}. The user will review it."
    else:
        message = f"{candidate_id} was already {state}."
    inputs = {"text": text, "name": name, "when": when, "why": why, "replaces": replaces}
    print_write_result({"id": candidate_id, "state": state}, message, inputs, as_json=as_json)


def list_rules(
    apply: Annotated[bool, Option("--apply", help="Update this checkout to match the decisions.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the approved rules and skills, with evidence of whether they work."""
    memories = list_memories()
    if apply:
        _update_checkout(memories, assume_yes=yes, as_json=as_json)
        return
    reports = []
    stale_candidates = []
    for memory in memories:
        candidates = load_checkout_candidates(memory)
        reports += build_rule_reports(memory, candidates)
        unapproved = {candidate.id: candidate for candidate in candidates.values() if candidate.state != "adopted"}
        stale_candidates += find_unapplied_candidates(memory, unapproved)
    print_result(msgspec.to_builtins(reports), _format_rules(reports, stale_candidates), as_json=as_json)


def verify_candidate(
    candidate_id: IdArgument,
    probe: Annotated[str | None, Option(help="A task that should trigger it, without naming it.")] = None,
    agent: Annotated[Literal["claude", "codex"] | None, Option(help="Overrides the host in the config.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Test an approved rule or skill in new sessions, in a temporary copy. This makes one or two model calls."""
    project, _, candidate = _load_for_decision(candidate_id)
    result = verify.verify_candidate(project, candidate, probe=probe, agent=agent)
    serialized_result = result._asdict() | {"trials": [trial._asdict() for trial in result.trials]}
    print_result(serialized_result, _format_verification(result), as_json=as_json)
    if result.trials[-1].outcome not in ("ok", "denied"):
        raise KitError("The trial did not finish. Run `agent-kit doctor` to check the host.")


def _show_progress[T](label: str, items: Sequence[T]) -> Iterator[T]:
    """Yield `items`, showing a progress bar on a terminal and only `label` elsewhere."""
    with typer.progressbar(items, label=label, file=sys.stderr, show_pos=True, hidden=len(items) < 2) as progress_bar:
        yield from progress_bar


def _load_for_decision(candidate_id: str) -> tuple[Project, CandidatesById, Candidate]:
    """Return the project, all candidates and the requested one. Raise KitError in an unattended run."""
    require_user("decide on rules and skills")
    project, candidate_id = resolve_id(candidate_id)
    candidates = load_checkout_candidates(project)
    return project, candidates, find_candidate(candidates, candidate_id)


def _apply_plans(
    plans: list[DecisionPlan], result: dict[str, str], message: str, *, assume_yes: bool, as_json: bool
) -> None:
    """Show the diff of `plans`, confirm and apply them, then print `message` or, with `as_json`, `result`."""
    diff = "\n".join(filter(None, (plan.change_set.format_diff() for plan in plans)))
    caveats = [*plan.change_set.list_caveats() for plan in plans]
    if not as_json:
        print_lines(format_diff(diff))
        for caveat in caveats:
            print_line(style_text(f"Note: {caveat}", "yellow"))
        confirm_or_exit("Write this?", assume_yes=assume_yes or not diff)
    for plan in plans:
        plan.apply()
    print_result({**result, "diff": diff, "warnings": caveats}, message, as_json=as_json)


def _update_checkout(memories: list[Project], *, assume_yes: bool, as_json: bool) -> None:
    plans = [decisions.plan_checkout_update(memory, load_checkout_candidates(memory)) for memory in memories]
    skipped_count = sum(len(plan.change_set.warnings) for plan in plans)
    message = (
        f"Skipped {format_count(skipped_count, 'candidate')}." if skipped_count else "This checkout is up to date."
    )
    _apply_plans(plans, {}, message, assume_yes=assume_yes, as_json=as_json)
    if skipped_count:
        sys.exit(1)


def _format_rules(reports: list[RuleReport], stale_candidates: list[Candidate]) -> Iterator[str]:
    """Yield the output of `rules`. `stale_candidates` are installed in the checkout but no longer approved."""
    for report in reports:
        yield from format_rule_report(report)
    if not reports:
        yield "Nothing is approved yet."
    for candidate in stale_candidates:
        warning = f"{candidate.id} was {candidate.state}, and is still here: run `agent-kit rules --apply`."
        yield style_text(warning, "yellow")


def _format_verification(result: verify.VerificationResult) -> Iterator[str]:
    for trial in result.trials:
        yield f"Tried {trial.trial} ({trial.outcome}): {trial.prompt}"
        yield indent_lines(trial.answer)
    yield f"Check: {result.check or 'none was drafted'}"
    yield result.finding
