"""What the hooks record about each host session: its last activity, branch and end, and the entries shown to it."""

import os
import re
from pathlib import Path

from agent_kit.project import Project
from agent_kit.project.branches import read_branch
from agent_kit.util import files

SESSION_ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"
# Stored among a session's shown ids, followed by the time of the briefing and the fingerprint of its newest handoff.
BRIEFING_MARKER_PREFIX = "briefed at "


def get_current_session_id() -> str:
    """Return the ID of the host session that started this process, or an empty string."""
    session_id = os.environ.get("CODEX_THREAD_ID") or os.environ.get("CLAUDE_CODE_SESSION_ID") or ""
    return re.sub(r"[^\w.-]", "", session_id)


def _get_state_path(project: Project, session_id: str) -> Path:
    file_name = session_id if re.fullmatch(SESSION_ID_PATTERN, session_id) else "unknown"
    return project.session_state_directory / file_name


def get_shown_entry_ids(project: Project, session_id: str) -> set[str]:
    """Return the IDs of the memory entries that hooks have added to the session's context."""
    state = files.read_json_state(_get_state_path(project, session_id), {})
    return set(state.get("shown", ()))


def get_session_branch(project: Project, session_id: str) -> str:
    """Return the branch that the session was on at its last prompt, or an empty string."""
    return str(files.read_json_state(_get_state_path(project, session_id), {}).get("branch", ""))


def encode_session_state(branch: str, shown_entry_ids: set[str], *, ended: bool = False) -> bytes:
    return files.encode_json({"ended": ended, "branch": branch, "shown": sorted(shown_entry_ids)}, indent=None)


def save_session_state(project: Project, session_id: str, shown_entry_ids: set[str], *, ended: bool = False) -> None:
    """Store the session's state. The file's mtime is the session's last activity."""
    branch = get_session_branch(project, session_id) if ended else read_branch(project.checkout)
    data = encode_session_state(branch, shown_entry_ids, ended=ended)
    files.write_atomic(_get_state_path(project, session_id), data, durable=False)


def save_run_session_state(project: Project, session_id: str, branch: str) -> None:
    """Store the state of a run's ended session, in which no hook recorded the branch."""
    data = encode_session_state(branch, set(), ended=True)
    files.write_atomic(_get_state_path(project, session_id), data, durable=False)


def list_recent_sessions(project: Project, since: float) -> dict[str, tuple[float, bool]]:
    """Map the ID of each session active after `since` (epoch seconds) to its last activity and whether it ended."""
    sessions = {}
    for path in project.session_state_directory.glob("[!.]*"):
        last_activity = path.stat().st_mtime
        if last_activity > since:
            has_ended = files.read_json_state(path, {}).get("ended", False)
            sessions[path.name] = (last_activity, has_ended)
    return sessions
