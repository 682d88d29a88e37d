"""Commands that read, write and sync memory."""

import sys
from collections.abc import Iterator
from pathlib import Path
lazy from typing import Any

lazy import typer

from agent_kit.cli.options import (
    BranchOption,
    GlobalOption,
    IdArgument,
    JsonOption,
    RemoteOption,
    SharedRemoteOption,
    YesOption,
)
from agent_kit.cli.output import print_line, print_lines, print_result, print_write_result
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import Project, find_project
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import format_count
lazy from agent_kit.cli.confirmation import confirm_or_exit, confirm_remote
lazy from agent_kit.cli.search_hits import print_search_hits
lazy from agent_kit.learning.install.inbox_summary import load_inbox_summary
lazy from agent_kit.memory.layout import MAX_TEXT_LENGTH
lazy from agent_kit.memory.wrap import parse_wrap_input
lazy from agent_kit.reports import record_lookup
lazy from agent_kit.reports.formatting import format_record
lazy from agent_kit.reports.id_lookup import expand_id, resolve_id
lazy from agent_kit.reports.records import serialize_record
lazy from agent_kit.search import SEARCHABLE_KINDS
lazy from agent_kit.services import memory_commands, question_commands, remaining_copies
lazy from agent_kit.services.briefing import build_briefing, describe_sync_status
lazy from agent_kit.services.deletion import plan_deletion
lazy from agent_kit.services.scopes import list_memories, search_memories
lazy from agent_kit.setup.user_scope import ensure_user_scope, register_hosts
lazy from agent_kit.sync.remote import SyncResult
lazy from agent_kit.sync.transaction import defer_commits
lazy from agent_kit.util import clock

_MAX_UTF8_BYTES_PER_CHARACTER = 4
_MIN_FORGET_PREFIX_LENGTH = 6  # a shorter prefix with a typo could match another record
_WRAP_FILE_SUFFIXES = (".json", ".yaml", ".yml")

RepeatedValues = list[str] | None


def restore_briefing(as_json: JsonOption = False) -> None:
    """Print the briefing that starts each session."""
    briefing = build_briefing(find_project())
    print_result({"text": briefing.text, "ids": briefing.entry_ids}, briefing.text, as_json=as_json)


def remember_entry(
    text: Annotated[str, Argument(help="A lesson, a decision and its reason, or a fact.")],
    entry_type: Annotated[str, Option("--type", help="The type of the experience.")] = "note",
    topic: Annotated[str | None, Option(help="Store it as knowledge under this topic.")] = None,
    replaces: Annotated[str | None, Option(metavar="ID", help="The entry that this one corrects.")] = None,
    pin: Annotated[bool, Option("--pin", help="Store it as a fact that every briefing and run gets.")] = False,
    is_global: GlobalOption = False,
    as_json: JsonOption = False,
) -> None:
    """Record an experience or, with --topic or --pin, a fact.

    Example: agent-kit remember 'Staging is rebuilt on Mondays' --topic infrastructure
    """
    if is_global:
        project = ensure_user_scope()
        replaces = replaces and expand_id([project], replaces)
    elif replaces:
        project, replaces = resolve_id(replaces)
    else:
        project = find_project()
    defer_commits(project)
    entry_id = memory_commands.remember_entry(project, text, kind=entry_type, topic=topic, replaces=replaces, pin=pin)
    copies = remaining_copies.find_corrected_copies(project, entry_id) if replaces else []
    result = {"id": entry_id, "copies": remaining_copies.serialize_copies(copies)} if replaces else {"id": entry_id}
    inputs = {"text": text, "type": entry_type, "topic": topic}
    print_write_result(result, f"Remembered as {entry_id}.", inputs, as_json=as_json)
    if copies and not as_json:
        print_lines(remaining_copies.format_copies(copies))


def pin_fact(entry_id: IdArgument, as_json: JsonOption = False) -> None:
    """Put a fact in every briefing and run."""
    memory, entry_id = resolve_id(entry_id)
    fact_id = memory_commands.set_pinned(defer_commits(memory), entry_id, pinned=True)
    print_result({"id": fact_id, "pinned": True}, f"Pinned {fact_id}.", as_json=as_json)


def unpin_fact(entry_id: IdArgument, as_json: JsonOption = False) -> None:
    """Make a pinned fact an ordinary one."""
    memory, entry_id = resolve_id(entry_id)
    fact_id = memory_commands.set_pinned(defer_commits(memory), entry_id, pinned=False)
    print_result({"id": fact_id, "pinned": False}, f"Unpinned {fact_id}.", as_json=as_json)


def wrap_session(
    path: Annotated[Path | None, Option("--file", help="A JSON or YAML document; - reads stdin.")] = None,
    summary: Annotated[str | None, Option(help="The current state of the work.")] = None,
    next_steps: Annotated[RepeatedValues, Option("--next", help="A next step. Repeatable.")] = None,
    questions: Annotated[RepeatedValues, Option("--question", help="A question for the user. Repeatable.")] = None,
    experiences: Annotated[RepeatedValues, Option("--experience", help="An experience to record. Repeatable.")] = None,
    new_goals: Annotated[RepeatedValues, Option("--goal", help="A new goal. Repeatable.")] = None,
    completed_goals: Annotated[
        RepeatedValues, Option("--done", metavar="ID", help="A completed goal. Repeatable.")
    ] = None,
    facts: Annotated[
        RepeatedValues, Option("--fact", metavar="TOPIC=TEXT", help="A long-term fact. Repeatable.")
    ] = None,
    diary: Annotated[str | None, Option(help="A diary entry.")] = None,
    title: Annotated[str | None, Option(help="The diary entry's title.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Do the five closing steps: diary, working memory, experiences, goals and knowledge.

    The input is the options, or a document with the keys summary, next, questions, diary (title, content, time_period), experiences (type, description, metadata), goals (add, add_long_term, done) and knowledge (a list for each topic).

    Example: agent-kit wrap --summary 'The importer works' --next 'Try the 2026 files'
    """  # noqa: E501 (Typer keeps the line breaks of a paragraph)
    project = defer_commits(find_project())
    option_values = {
        "summary": summary,
        "next": next_steps,
        "questions": questions,
        "experiences": experiences,
        "goals": {"add": new_goals, "done": completed_goals} if new_goals or completed_goals else None,
        "knowledge": _parse_facts(facts or []),
        "diary": {"title": title or "", "content": diary or ""} if diary or title else None,
    }
    option_values = {key: value for key, value in option_values.items() if value}
    document, document_bytes = _read_wrap_document(path, has_options=bool(option_values))
    if duplicate_keys := document.keys() & option_values.keys():
        raise typer.BadParameter(f"{min(duplicate_keys)} is given both in the document and as an option")
    wrap_input = document | option_values
    ids_by_section = memory_commands.wrap_session(project, wrap_input)
    if path and path.suffix in _WRAP_FILE_SUFFIXES and path.parent.resolve() == project.memory_directory.resolve():
        memory_commands.discard_wrap_input(project, path.name, document_bytes)
    section_names = ", ".join(ids_by_section).replace("_", "-")
    print_write_result(ids_by_section, f"Wrapped up: {section_names}.", wrap_input, as_json=as_json)


def answer_question(
    question_id: Annotated[str, Argument(metavar="ID", help="The question's id, which `review` shows.")],
    text: Annotated[str, Argument(help="The answer.")],
    as_json: JsonOption = False,
) -> None:
    """Answer and close a question. The next session and the next run get both texts.

    Example: agent-kit answer q-3f2a9c81d04e 'Yes, drop the old column'
    """
    project = defer_commits(find_project())
    question_id = expand_id([project], question_id)
    entry_id = question_commands.answer_question(project, question_id, text)
    result = {"id": entry_id, "question": question_id}
    print_write_result(result, f"Answered {question_id}, as {entry_id}.", {"text": text}, as_json=as_json)


def search_memory(
    query: Annotated[list[str], Argument(help="Search terms, in English or Japanese.")],
    limit: Annotated[int, Option(min=1, max=10_000, help="The maximum number of hits.")] = 10,
    kinds: Annotated[
        list[str] | None,
        Option("--kind", metavar="KIND", choices=SEARCHABLE_KINDS, help=f"One of {', '.join(SEARCHABLE_KINDS)}."),
    ] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="The earliest date, inclusive.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="The latest date, inclusive.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Search memory's entries and files, archived sessions, and approved rules and skills.

    Example: agent-kit recall leading zeros --since 2027-01-01
    """
    hits = search_memories(
        list_memories(),
        " ".join(query),
        limit=limit,
        kinds=kinds or (),
        since=_parse_date_option(since, "--since"),
        until=_parse_date_option(until, "--until", end_of_day=True),
    )
    print_search_hits(hits, as_json=as_json)


def show_record(
    record_id: Annotated[
        str,
        Argument(
            metavar="ID",
            help="An id, a file in memory, or one of diary, experiences, goals, knowledge, working-memory.",
        ),
    ],
    limit: Annotated[int, Option(min=1, help="The maximum number of entries in a list.")] = 50,
    topic: Annotated[str | None, Option(help="With knowledge, list only the facts of this topic.")] = None,
    turn: Annotated[int | None, Option(min=1, help="With a session, show ten turns from this one.")] = None,
    is_global: GlobalOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show an entry, file, candidate, rule, run or session, with its sources."""
    memory, record_id = resolve_id(record_id, is_global=is_global)
    record = record_lookup.find_record(memory, record_id, limit, topic=topic, turn=turn)
    print_result(serialize_record(record), format_record(record), as_json=as_json)


def forget_record(record_id: IdArgument, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Delete an entry, or a session and everything derived from it, on every machine."""
    memory, whole_id = resolve_id(record_id)
    plan = plan_deletion(memory, whole_id)
    if whole_id != record_id and len(record_id) < _MIN_FORGET_PREFIX_LENGTH:
        raise KitError(
            f"{record_id} matches {whole_id}, but `forget` needs at least {_MIN_FORGET_PREFIX_LENGTH} characters of "
            "an id. Nothing was deleted."
        )
    if not as_json:
        print_line("Forgetting:")
        for description in plan.descriptions:
            print_line(f"  {description}")
        confirm_or_exit("Forget?", assume_yes=yes)
    plan.apply()
    note = "Forgotten here, and on other machines when they sync. Git history keeps it, as does any published copy."
    copies = remaining_copies.find_copies(plan.project, plan.entries)
    result = {"forgotten": plan.descriptions, "note": note, "copies": remaining_copies.serialize_copies(copies)}
    print_result(result, [note, *remaining_copies.format_copies(copies)], as_json=as_json)


def sync_memory(
    remote: RemoteOption = None,
    branch: BranchOption = None,
    merge_unrelated: Annotated[bool, Option("--merge-unrelated", help="Merge another project's memory.")] = False,
    is_global: GlobalOption = False,
    yes: SharedRemoteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Repair and commit memory; with a remote, also merge and push.

    Example: agent-kit sync --remote git@example.com:you/agent-memory.git
    """
    confirm_remote(remote, assume_yes=yes)
    project = ensure_user_scope() if is_global else find_project()
    if is_global:
        register_hosts(project, [])
    result = memory_commands.sync_memory(project, remote, branch, merge_unrelated=merge_unrelated)
    print_result(result._asdict(), _format_sync_result(project, result), as_json=as_json)


def _parse_facts(arguments: list[str]) -> dict[str, list[str]]:
    """Group the TOPIC=TEXT `arguments` of --fact by topic."""
    facts_by_topic: dict[str, list[str]] = {}
    for argument in arguments:
        topic, separator, text = argument.partition("=")
        if not separator:
            raise typer.BadParameter("expected TOPIC=TEXT", param_hint="--fact")
        facts_by_topic.setdefault(topic, []).append(text)
    return facts_by_topic


def _read_wrap_document(path: Path | None, *, has_options: bool) -> tuple[dict[str, Any], bytes]:
    """Return the parsed document and its bytes. Piped stdin is the default source when no option is given."""
    read_size = MAX_TEXT_LENGTH * _MAX_UTF8_BYTES_PER_CHARACTER + 1  # the extra byte reveals oversized input
    if str(path) == "-" or not (path or has_options or sys.stdin.isatty()):
        data = sys.stdin.buffer.read(read_size)
        return parse_wrap_input(data, "stdin"), data
    if path:
        with path.open("rb") as file:
            data = file.read(read_size)
        return parse_wrap_input(data, str(path)), data
    return {}, b""


def _parse_date_option(text: str | None, option_name: str, *, end_of_day: bool = False) -> float | None:
    """Convert `text` to epoch seconds. With `end_of_day`, a date without a time means its last microsecond."""
    if text is None:
        return None
    timestamp = clock.parse_timestamp(text)
    if not timestamp:
        raise typer.BadParameter(
            f"{text!r} is not a date; write it year first, like 2027-01-31", param_hint=option_name
        )
    if end_of_day and ":" not in text:  # a local day has 23 or 25 hours when daylight saving time changes
        timestamp = timestamp.replace(hour=23, minute=59, second=59, microsecond=999_999, tzinfo=None)
    return timestamp.timestamp()


def _format_sync_result(project: Project, result: SyncResult) -> Iterator[str]:
    yield from result.news
    if not result.remote:
        yield f"Committed. {describe_sync_status(project)}"
        return
    file_count = format_count(len(result.received), "file")
    push_status = "pushed" if result.pushed else "nothing to push"
    yield f"Synced with {result.remote}: received changes to {file_count}, {push_status}."
    if unapplied_count := load_inbox_summary(project).unapplied_count:
        yield f"{format_count(unapplied_count, 'decision')} on rules to apply: `agent-kit rules --apply`."
