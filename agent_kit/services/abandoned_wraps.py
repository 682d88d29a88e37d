"""Save `wrap` input files that the agent wrote, but was stopped before passing to the command."""

import time
from pathlib import Path

from agent_kit.memory import layout, reader, wrap
from agent_kit.memory.writer import WriteOrigin
from agent_kit.project import Project, session_state
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import redact

IDLE_SECONDS = 300


def _quarantine_input(project: Project, data: bytes) -> None:
    text = redact(data.decode(errors="replace"))
    file_name = f"wrap.{compute_digest(text, 8)}.txt"
    files.write_atomic(project.memory_directory / layout.QUARANTINE_PREFIX / file_name, text)


def _save_input(project: Project, path: Path, origin: WriteOrigin, branch: str) -> None:
    """Save and delete the input file `path`. An invalid one is quarantined, and one of a forgotten session dropped."""
    with open_transaction(project, "Save an abandoned wrap input"):
        data = files.read_if_exists(path)
        if data is None:  # `wrap` consumed it while this process waited for the lock
            return
        try:
            if layout.format_session_tombstone(origin.session) not in reader.read_tombstones(project):
                document = wrap.parse_wrap_input(data, path.name)
                wrap.save_wrap(project, wrap.validate_wrap_input(document), origin, branch)
        except KitError:
            _quarantine_input(project, data)
        path.unlink(missing_ok=True)


def list_input_paths(project: Project) -> list[Path]:
    """Return the default input file, which may not exist, and those of the sessions."""
    default_path = project.memory_directory / layout.get_wrap_name("")
    return [default_path, *project.memory_directory.glob(layout.get_wrap_name("*"))]


def save_abandoned_inputs(project: Project, *, run_ended: bool, run_branch: str = "") -> None:
    """Save each input file that is `IDLE_SECONDS` old. With `run_ended`, save at once those that a run can write."""
    for path in list_input_paths(project):
        if path.is_symlink() or not path.is_file():
            continue
        session_id = layout.parse_wrap_session(path.name)
        has_run_id = session_id.startswith("run-")
        is_from_run = has_run_id or (run_ended and not session_id)
        if (run_ended and is_from_run) or time.time() - path.stat().st_mtime >= IDLE_SECONDS:
            origin = WriteOrigin("agent", "" if has_run_id else session_id, scheduled=is_from_run)
            branch = run_branch if is_from_run else session_state.get_session_branch(project, session_id)
            _save_input(project, path, origin, branch)
