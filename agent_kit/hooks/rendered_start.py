"""Start a new session from the output that the worker rendered in advance."""

import os
import time
lazy from typing import Any

from agent_kit.hooks.hook_io import print_context, write_private_file
from agent_kit.services.start_cache import (
    SESSION_ID_PLACEHOLDER,
    TIME_PLACEHOLDER,
    find_nearest_checkout,
    read_rendered_start,
)
lazy from agent_kit.hosts.protocol import Host


def _fits_placeholder(session_id: str) -> bool:
    """Return whether `session_id` resembles a UUID, and so needs no escaping in JSON or a file name."""
    is_plain = session_id.isascii() and all(part.isalnum() for part in session_id.split("-"))
    return is_plain and len(session_id) <= len(SESSION_ID_PLACEHOLDER)


def try_rendered_start(state_directory: str, host: Host, launch_directory: str, payload: dict[str, Any]) -> bool:
    """Print the briefing and record the session. Return False if the hook has to render the briefing itself."""
    session_id = str(payload.get("session_id") or "")
    if payload.get("source") != "startup" or not _fits_placeholder(session_id):
        return False
    if not os.path.isdir(launch_directory):
        return False
    start = read_rendered_start(state_directory, host, find_nearest_checkout(launch_directory))
    if start is None:
        return False
    print_context(start["output"].replace(f"-{SESSION_ID_PLACEHOLDER}.json", f"-{session_id}.json"))
    host.extend_session_path(start["bin_directory"])
    session_state = start["session_state"].replace(TIME_PLACEHOLDER, f"{time.time():.0f}")
    write_private_file(start["session_state_directory"], session_id, session_state.encode())
    return True
