"""What the start hook prints and records. The worker and the committer render it in advance, for `start_cache`."""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_kit.memory import layout
from agent_kit.memory.briefing_cache import load_file_summary
from agent_kit.project import Project, session_state
from agent_kit.project.branches import list_head_paths, read_branch
from agent_kit.project.discovery import list_linked_worktrees
from agent_kit.services.briefing_marks import apply_marks, load_marked_texts
from agent_kit.services.briefing_selection import list_branch_handoffs
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.fingerprints import InputState
lazy from agent_kit.hosts import registry, review_skill
lazy from agent_kit.hosts.protocol import Host
lazy from agent_kit.learning.install import inbox_summary
lazy from agent_kit.project import alerts, paths, resources
lazy from agent_kit.project.user_scope import find_user_scope
lazy from agent_kit.services import start_cache
lazy from agent_kit.services.briefing import build_briefing

_FINGERPRINTED_SUFFIX_LENGTH = 60
_START_FAILURE_ALERT = "hook-start"


def read_newest_handoff(project: Project) -> tuple[str, str]:
    """Return the fingerprint and the text of the branch's newest handoff, or two empty strings."""
    summary = apply_marks(load_file_summary(project, layout.WORKING_MEMORY_FILE), load_marked_texts(project))
    handoffs = list_branch_handoffs(summary, read_branch(project.checkout))
    if not handoffs:
        return "", ""
    text = handoffs[0].text
    # The drafter later prepends a summary, which must not change the fingerprint.
    checksum = zlib.crc32(text[-_FINGERPRINTED_SUFFIX_LENGTH:].encode(errors="replace"))
    return f"{handoffs[0].entry_id} {checksum}", text


def format_briefing_marker(project: Project, epoch_seconds: str) -> str:
    fingerprint, _ = read_newest_handoff(project)
    return f"{session_state.BRIEFING_MARKER_PREFIX}{epoch_seconds} {fingerprint}"


def format_start_output(context: str, user_message: str) -> str:
    """Return `context` for the model. Both hosts show `user_message` to the user, and do not send it to the model."""
    if not user_message:
        return context
    hook_output = {"hookEventName": "SessionStart", "additionalContext": context}
    return json.dumps({"systemMessage": user_message, "hookSpecificOutput": hook_output}, ensure_ascii=False)


def _iter_directory_inputs(directory: Path) -> Iterator[Path]:
    """Yield `directory`, which changes when a file is added, and its entries other than the hidden ones."""
    yield directory
    yield from directory.glob("[!.]*")


def iter_project_inputs(project: Project) -> Iterator[Path]:
    """Yield the paths that both the briefing and the worker depend on."""
    yield paths.get_installation_path(paths.get_user_scope_state_directory())
    for memory in filter(None, (project, find_user_scope())):
        yield from _iter_directory_inputs(memory.memory_directory)
    yield project.memory_directory / layout.AUTO_MEMORY_INDEX_FILE
    yield from (project.installation_path, project.config_path, project.pause_path, project.last_sync_path)
    yield from _iter_directory_inputs(project.alerts_directory)


def iter_start_inputs(project: Project, host: Host) -> Iterator[Path]:
    """Yield every path that the start hook's output depends on. A test compares them with what it reads."""
    yield from iter_project_inputs(project)
    yield from _iter_directory_inputs(project.run_summaries_directory)
    yield from _iter_directory_inputs(project.prompt_overrides_directory)
    yield from resources.list_installation_directories()
    yield from inbox_summary.list_input_paths(project)
    yield from list_head_paths(project.checkout)
    yield review_skill.get_skill_path(host, project.checkout)


def _get_cache_path(project: Project, host: Host) -> Path:
    return Path(start_cache.get_start_path(project.state_directory, host, project.checkout))


def _render_start(project: Project, host: Host) -> None:
    input_state = InputState(iter_start_inputs(project, host))
    current_alerts = alerts.list_alerts(project)
    if any(alert.key == _START_FAILURE_ALERT for alert in current_alerts):  # only a complete start hook clears it
        return
    briefing = build_briefing(project, host.name, start_cache.SESSION_ID_PLACEHOLDER, is_hook=True)
    shown_ids = {*briefing.entry_ids, format_briefing_marker(project, start_cache.TIME_PLACEHOLDER)}
    rendered_start = {
        "output": format_start_output(briefing.text, briefing.user_message),
        "session_state": session_state.encode_session_state(read_branch(project.checkout), shown_ids).decode(),
        "session_state_directory": str(project.session_state_directory),
        "bin_directory": str(project.bin_directory),
    }
    key = start_cache.get_start_key(project.state_directory, host, project.checkout)
    expiry_time = min((alert.expiry_time for alert in current_alerts if alert.expiry_time), default=None)
    data = input_state.encode_value(key, rendered_start, expiry_time)
    files.write_atomic(_get_cache_path(project, host), data, durable=False)


def request_rendered_start(project: Project, host: Host) -> None:
    """Make `refresh_rendered_starts` include the checkout of `project`, which may be a linked worktree."""
    _get_cache_path(project, host).touch(files.PRIVATE_FILE_MODE)


def _iter_rendered_checkouts(project: Project, host: Host) -> Iterator[Project]:
    """Yield `project` in its main checkout, and in each linked worktree in which `host` has started a session."""
    for checkout in filter(Path.is_dir, [project.root, *list_linked_worktrees(project.state_directory)]):
        checkout_project = Project(project.state_directory, project.installation, checkout)
        if checkout == project.root or _get_cache_path(checkout_project, host).exists():
            yield checkout_project


def refresh_rendered_starts(project: Project) -> None:
    """Render the start of a new session for each host and checkout, unless that is still current."""
    unused_paths = set(project.state_directory.glob("start-*.cache"))
    for host in registry.list_hosts(project):
        for checkout_project in _iter_rendered_checkouts(project, host):
            with suppress(KitError, OSError):  # the start hook then renders it, and reports the failure
                if start_cache.read_rendered_start(project.state_directory, host, checkout_project.checkout) is None:
                    _render_start(checkout_project, host)
                unused_paths.discard(_get_cache_path(checkout_project, host))
    for path in unused_paths:
        path.unlink(missing_ok=True)
