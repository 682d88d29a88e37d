"""Build the briefing that starts a session. It always fits the host's limit, and each memory file gets a share."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress

from agent_kit.hosts.registry import get_host, get_strictest_host
from agent_kit.learning.install.inbox_summary import InboxSummary, load_inbox_summary
from agent_kit.memory import briefing_items, layout
from agent_kit.memory.briefing_cache import FileSummary, list_pinned_items, load_file_summary
from agent_kit.memory.briefing_items import SummaryItem
from agent_kit.project import Project, alerts, resources, session_state
from agent_kit.project.branches import read_branch
from agent_kit.project.pause import get_pause_reason
from agent_kit.project.user_scope import include_user_scope
from agent_kit.services.briefing_layout import (
    Briefing,
    Measure,
    SectionContent,
    allocate_section_lengths,
    measure_items,
    render_section,
    truncate_text,
)
from agent_kit.services.briefing_marks import apply_marks, load_marked_texts
from agent_kit.services.briefing_selection import select_working_content
from agent_kit.services.hook_config import load_hook_config
from agent_kit.services.start_cache import is_cli_on_path
from agent_kit.services.user_message import WaitingCounts, count_unreviewed_jobs, format_user_message
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import NamedTuple
from agent_kit.util.text import escape_control_characters, format_count, truncate_line
lazy from agent_kit.hosts.protocol import Host
lazy from agent_kit.sync.transaction import repair_files

MAX_BRIEFING_LENGTH = 9_900  # the hosts truncate at 10,000: Claude Code in UTF-16 code units, Codex in bytes
_MAX_WARNING_COUNT = 6
_MAX_WARNING_LENGTH = 300
_MAX_WARNINGS_TOTAL_LENGTH = 1_000
_MIN_WARNINGS_TOTAL_LENGTH = 300
_MAX_WARNINGS_AND_PINS_LENGTH = 5_500
_MIN_UNPINNED_LENGTH = 1_000  # pinned facts that a sync took past their limit still leave this much for the rest
_MAX_TOPIC_LIST_LENGTH = 400
_TOPIC_LIST_SHARE = 3  # the topics take at most one part in this many of the knowledge section
_INDEX_WEIGHT = 4
_EMPTY_SECTION_TEXT = "(none)"


class _Section(NamedTuple):
    variable: str  # in prompts/briefing.md
    file_name: str
    weight: int
    show_name: str  # the argument of `agent-kit show`


_SECTIONS = (
    _Section("working", layout.WORKING_MEMORY_FILE, 7, "working-memory"),
    _Section("diary", layout.DIARY_FILE, 3, "diary"),
    _Section("goals", layout.GOALS_FILE, 3, "goals"),
    _Section("experiences", layout.EXPERIENCES_FILE, 2, "experiences"),
    _Section("knowledge", layout.KNOWLEDGE_FILE, 5, "knowledge"),
)


def describe_sync_status(project: Project, format_time: Callable[[str], str] = clock.format_relative_time) -> str:
    if not project.remote_url:
        command = "agent-kit sync --global" if project.is_user_scope else "agent-kit sync"
        return f"Memory exists on this machine only. `{command} --remote URL` keeps a copy in a private repository."
    timestamp = files.read_if_exists(project.last_sync_path)
    if not timestamp:
        return "Memory has not been synced yet."
    return f"Memory was last synced {format_time(timestamp.decode())}."


def describe_ready_candidates(count: int) -> str:
    return f"{format_count(count, 'candidate')} waiting for review: `agent-kit review`."


def list_warnings(project: Project, inbox: InboxSummary | None = None) -> list[str]:
    """Return messages about what needs the user's action. Only checks that are quick enough for a hook are made."""
    inbox = inbox or load_inbox_summary(project)
    warnings = []
    if project.memory_directory.is_symlink() and not project.memory_directory.is_dir():
        warnings.append(f"Memory is unavailable: {project.memory_directory} is a dangling symlink. Restore its target.")
    if pause_reason := get_pause_reason(project):
        warnings.append(f"agent-kit is paused: {pause_reason} Run `agent-kit resume` to continue.")
    if inbox.unapplied_count:
        decisions = format_count(inbox.unapplied_count, "unapplied decision")
        warnings.append(f"This checkout has {decisions} on rules: `agent-kit rules --apply`.")
    warnings += load_file_summary(project, layout.KNOWLEDGE_FILE).warnings
    warnings += [alert.text for alert in alerts.list_alerts(project)]
    return warnings


def _list_all_pinned_items(memories: list[Project], knowledge: FileSummary) -> list[SummaryItem]:
    """Return the pinned facts of the user scope among `memories`, and then those of the project's `knowledge`."""
    items = []
    with suppress(KitError, OSError):  # the worker reports a corrupt user scope, which must not cost the briefing
        for user_scope in memories[1:]:
            items += list_pinned_items(user_scope)
    return items + [item for item in knowledge.items if item.role == briefing_items.PINNED_FACT]


def _list_index_sections(project: Project) -> list[_Section]:
    """Return a section for each index of a Markdown memory. These have no variable in the template."""
    # A symlink is skipped: a sandboxed run could point it at a file that the run may not read.
    file_names = [
        name for name in layout.BRIEFED_INDEX_FILES if (project.memory_directory / name).is_file(follow_symlinks=False)
    ]
    if layout.INDEX_FILE in file_names and layout.INDEX_FILE.lower() in file_names:  # the file system ignores case
        file_names.remove(layout.INDEX_FILE.lower())
    return [_Section(name, name, _INDEX_WEIGHT, name) for name in file_names]


def _load_index_summaries(
    project: Project, marked_texts: dict[str, str], *, is_auto_memory_loaded: bool
) -> dict[_Section, FileSummary]:
    """Return the indexes to show. Of the one that the host loads itself, only the lines that need a mark remain."""
    summaries = {}
    for section in _list_index_sections(project):
        summary = load_file_summary(project, section.file_name)
        if is_auto_memory_loaded and section.file_name == layout.AUTO_MEMORY_INDEX_FILE:
            marked_items = [item for item in summary.items if item.text in marked_texts]
            if not marked_items:
                continue
            summary = summary._replace(items=marked_items, omitted_count=0)
        summaries[section] = summary
    return summaries


def _select_contents(summaries: dict[str, FileSummary], branch: str, user_branch: str) -> dict[str, SectionContent]:
    """Return the content of each section by template variable, except for the pinned facts."""
    contents = {}
    for variable, summary in summaries.items():
        items = [item for item in summary.items if item.role not in (briefing_items.ANSWER, briefing_items.PINNED_FACT)]
        contents[variable] = SectionContent(items, summary.omitted_count)
    contents["working"] = select_working_content(summaries["working"], summaries["experiences"], branch, user_branch)
    return contents


def _reserve_topic_list(content: SectionContent, max_length: int, measure: Measure) -> SectionContent:
    """Shorten the list of topics in `content`, if it has one, to its share of `max_length`, and make it required."""
    topic_list_length = min(_MAX_TOPIC_LIST_LENGTH, max_length // _TOPIC_LIST_SHARE)
    items = [
        item._replace(text=truncate_text(item.text, topic_list_length, measure), is_required=True)
        if item.role == briefing_items.TOPIC_LIST
        else item
        for item in content.items
    ]
    return content._replace(items=items)


def _render_sections(
    sections: list[_Section], contents: dict[str, SectionContent], max_length: int, measure: Measure
) -> dict[str, Briefing]:
    """Render `contents` within `max_length` in total. Return the sections by template variable."""
    lengths = allocate_section_lengths(
        [contents[section.variable] for section in sections],
        [section.show_name for section in sections],
        [section.weight for section in sections],
        max_length,
        measure,
    )
    rendered_sections = {}
    # What a section leaves unused goes to the next one, and finally to the handoffs.
    unused_length = 0
    for section, length in reversed(list(zip(sections, lengths, strict=True))):
        section_length = length + unused_length
        content = _reserve_topic_list(contents[section.variable], section_length, measure)
        rendered = render_section(content, section.show_name, section_length, measure)
        unused_length = section_length - measure(rendered.text or _EMPTY_SECTION_TEXT)
        rendered_sections[section.variable] = rendered
    return dict(reversed(rendered_sections.items()))


def _render_warnings(project: Project, warnings: list[str], pinned_length: int, measure: Measure) -> str:
    """Return the list of `warnings`. It is shorter where the pinned facts, of `pinned_length`, need the space."""
    lines = warnings[:_MAX_WARNING_COUNT]
    if len(warnings) > _MAX_WARNING_COUNT:
        lines.append(f"{len(warnings) - _MAX_WARNING_COUNT} more: `agent-kit status`.")
    if project.remote_url:
        lines.append(describe_sync_status(project, clock.format_timestamp))  # a briefing is rendered in advance
    text = "".join(f"- {truncate_line(line, _MAX_WARNING_LENGTH)}\n" for line in lines)
    max_length = min(_MAX_WARNINGS_TOTAL_LENGTH, _MAX_WARNINGS_AND_PINS_LENGTH - pinned_length)
    return truncate_text(text, max(max_length, _MIN_WARNINGS_TOTAL_LENGTH), measure)


def _get_cli_command(project: Project, host: Host) -> str:
    """Return the command with which the agent calls agent-kit: its name if it is on PATH, otherwise the launcher."""
    return "agent-kit" if is_cli_on_path(host) else shlex.quote(str(project.launcher_path))


def _get_wrap_path(project: Project, session_id: str) -> str:
    if not re.fullmatch(session_state.SESSION_ID_PATTERN, session_id):
        session_id = ""
    return str(project.memory_directory / layout.get_wrap_name(session_id))


def _try_repair_files(project: Project) -> None:
    with suppress(OSError):  # on a full disk, even the lock file may not be created
        repair_files(project)


def build_briefing(
    project: Project, host_name: str | None = None, session_id: str = "", job_branch: str = "", *, is_hook: bool = False
) -> Briefing:
    """Return the briefing for `host_name`, by default for the host with the strictest limit.

    `session_id` is a session or run id. It names the input file for `wrap`, so that parallel sessions share none.
    A run gets the handoffs of its `job_branch`, and the last written one of the checkout's branch.
    With `is_hook`, auto memory is left out if the host's session loads it itself, and there is a `user_message`.
    """
    host = get_host(host_name) if host_name else get_strictest_host(project)
    measure = host.measure_hook_output
    # Loading may repair a file and post an alert, so it precedes the warnings.
    summaries = {
        section.variable: load_file_summary(project, section.file_name, lambda: _try_repair_files(project))
        for section in _SECTIONS
    }
    is_loaded_by_host = is_hook and host.loads_auto_memory and bool(project.installation.auto_memory_setting)
    memories = include_user_scope(project)
    marked_texts = load_marked_texts(project, memories)
    index_summaries = _load_index_summaries(project, marked_texts, is_auto_memory_loaded=is_loaded_by_host)
    index_sections = list(index_summaries)
    summaries |= {section.variable: summary for section, summary in index_summaries.items()}
    summaries = {variable: apply_marks(summary, marked_texts) for variable, summary in summaries.items()}
    config = load_hook_config(project)
    pinned_content = SectionContent(_list_all_pinned_items(memories, summaries["knowledge"]), 0)
    pinned_length = sum(measure_items(pinned_content.items, measure))
    inbox = load_inbox_summary(project)
    warnings = list_warnings(project, inbox)
    if config.error:
        warnings.insert(0, config.error)
    user_message = ""
    if is_hook:
        question_count = summaries["working"].question_count
        alert_count = len(warnings) + sum(summary.conflict_count > 0 for summary in summaries.values())
        counts = WaitingCounts(count_unreviewed_jobs(project), question_count, len(inbox.ready_ids), alert_count)
        user_message = format_user_message(project, host, config.language, counts)
    if inbox.ready_ids:
        warnings.append(describe_ready_candidates(len(inbox.ready_ids)))
    variables = {
        "attention": _render_warnings(project, warnings, pinned_length, measure),
        "kit": _get_cli_command(project, host),
        "memory": str(project.memory_directory),
        "wrap_file": _get_wrap_path(project, session_id or session_state.get_current_session_id()),
    }

    def render_template(section_texts: dict[str, str]) -> str:
        return resources.render_prompt(project, "briefing", config.language, **variables, **section_texts).strip()

    template_length = measure(render_template({section.variable: "" for section in _SECTIONS}))
    index_headings = {section.variable: f"\n\n## {section.file_name}\n" for section in index_sections}
    max_length = MAX_BRIEFING_LENGTH - template_length - measure("".join(index_headings.values()))
    pinned = render_section(pinned_content, "knowledge", max_length - _MIN_UNPINNED_LENGTH, measure)
    user_branch = read_branch(project.checkout)
    contents = _select_contents(summaries, job_branch or user_branch, user_branch)
    sections = _render_sections(
        [*_SECTIONS, *index_sections], contents, max_length - measure(pinned.text + "\n"), measure
    )
    section_texts = {variable: section.text or _EMPTY_SECTION_TEXT for variable, section in sections.items()}
    section_texts["knowledge"] = f"{pinned.text}\n{section_texts['knowledge']}".strip()
    for variable, heading in index_headings.items():
        section_texts["knowledge"] += heading + section_texts.pop(variable)
    text = render_template(section_texts)
    if pinned.text not in text:  # an overridden template may lack `$knowledge`
        text = f"{text}\n\n{pinned.text}"
    shown_sections = [section for section in (*sections.values(), pinned) if section.text.strip() in text]
    text = truncate_text(escape_control_characters(text), MAX_BRIEFING_LENGTH, measure)
    return Briefing(text, [*section.entry_ids for section in shown_sections], user_message)
