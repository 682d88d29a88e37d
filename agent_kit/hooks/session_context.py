"""The hooks that add context to a session: the briefing at its start, and related entries with each prompt."""

import json
import time
from contextlib import suppress
from pathlib import Path
lazy from typing import Any

from agent_kit.hooks.hook_io import print_context
from agent_kit.project import Project, alerts, load_project, session_state
from agent_kit.services.hook_config import load_hook_config
lazy from agent_kit import search
lazy from agent_kit.hosts.protocol import Host
lazy from agent_kit.project import resources
lazy from agent_kit.services import session_start
lazy from agent_kit.services.briefing import build_briefing
lazy from agent_kit.services.related_entries import format_related_hits
lazy from agent_kit.services.user_message import get_start_failure_message
lazy from agent_kit.sync.transaction import start_committer

_MAX_HANDOFF_LENGTH = 2_000
_MAX_END_HOOK_DELAY_SECONDS = 120  # Codex fires its end hook a minute after the user has quit


def _print_start_failure(project: Project) -> None:
    language = "en"
    with suppress(Exception):  # the config may be what fails
        language = load_hook_config(project).language
    print_context(json.dumps({"systemMessage": get_start_failure_message(language)}))


def _handle_start(project: Project, host: Host, session_id: str, source: object) -> None:
    try:
        briefing = build_briefing(project, host.name, session_id, is_hook=True)
    except Exception:
        _print_start_failure(project)
        raise
    user_message = "" if source == "compact" else briefing.user_message
    # This precedes any write, which fails on a full disk.
    print_context(session_start.format_start_output(briefing.text, user_message))
    host.extend_session_path(project.bin_directory)
    shown_ids = set(briefing.entry_ids)
    if source != "startup":
        shown_ids |= session_state.get_shown_entry_ids(project, session_id)
    shown_ids.add(session_start.format_briefing_marker(project, f"{time.time():.0f}"))
    session_state.save_session_state(project, session_id, shown_ids)
    session_start.request_rendered_start(project, host)


def _pop_late_handoff(project: Project, shown_ids: set[str]) -> str | None:
    """Return a handoff that was written after the briefing, as happens after `/clear` or a quick restart of Codex.

    The briefing markers are removed from `shown_ids` once one is returned or none can be expected any more.
    """
    markers = {marker for marker in shown_ids if marker.startswith(session_state.BRIEFING_MARKER_PREFIX)}
    if not markers:
        return None
    briefed_at, _, briefed_fingerprint = max(markers).removeprefix(session_state.BRIEFING_MARKER_PREFIX).partition(" ")
    fingerprint, text = session_start.read_newest_handoff(project)
    is_late = fingerprint not in ("", briefed_fingerprint)
    if is_late or time.time() - float(briefed_at) > _MAX_END_HOOK_DELAY_SECONDS:
        shown_ids.difference_update(markers)
    return text[:_MAX_HANDOFF_LENGTH] if is_late else None


def _finish_pending_writes(project: Project) -> None:
    """Index and commit the writes of a sandboxed command, which can start no committer or one that is killed."""
    directories = (project.pending_directory, project.sandbox_pending_directory)
    if any(directory.is_dir() and any(directory.iterdir()) for directory in directories):
        search.try_update_index(project)
        start_committer(project)


def _handle_prompt(project: Project, session_id: str, prompt: str) -> None:
    _finish_pending_writes(project)
    shown_ids = session_state.get_shown_entry_ids(project, session_id)
    config = load_hook_config(project)
    if config.on_prompt:
        lines = []
        if late_handoff := _pop_late_handoff(project, shown_ids):
            lines.append(late_handoff)
        hits = search.find_relevant_entries(project, prompt, shown_ids | {session_id})
        lines += format_related_hits(hits)
        if lines:
            print_context(resources.render_prompt(project, "notes", config.language, notes="\n".join(lines)).strip())
        shown_ids.update(hit.id for hit in hits)
    session_state.save_session_state(project, session_id, shown_ids)


def handle_context_event(
    state_directory: str, event: str, host: Host, launch_directory: str, payload: dict[str, Any]
) -> bool:
    """Print the context for a `start` or `prompt` event. Return False if the session is in another project."""
    project = load_project(Path(state_directory))
    checkout = project.find_checkout(launch_directory)
    if checkout is None:
        return False
    project.checkout = checkout
    session_id = str(payload.get("session_id") or "")
    alerts.clear_alert(project, f"hook-{event}")
    if event == "start":
        _handle_start(project, host, session_id, payload.get("source"))
    elif isinstance(prompt := payload.get("prompt"), str):
        _handle_prompt(project, session_id, prompt)
    return True
