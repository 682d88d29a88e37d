"""The spool: a directory with one JSON payload, named NAME.HOST, for each ended session that awaits ingestion."""

from pathlib import Path
from typing import NamedTuple

from agent_kit.project import Project
from agent_kit.util import files


class SpoolPayload(NamedTuple):
    """The end hook's input, or its equivalent for a scheduled run."""

    host_name: str
    session_id: str
    cwd: str
    transcript_path: str  # empty if the host did not report one
    scheduled: bool


def spool_scheduled_session(project: Project, host_name: str, session_id: str) -> None:
    """Spool the session of one of agent-kit's own runs, as the end hook does for a user's session."""
    payload = {"session_id": session_id, "cwd": str(project.root), "scheduled": True}
    files.write_atomic(project.spool_directory / f"{session_id}.{host_name}", files.encode_json(payload))


def list_spooled_payloads(project: Project) -> list[Path]:
    """Return the paths of the payloads. Hidden files are still being written, and are omitted."""
    return sorted(project.spool_directory.glob("[!.]*"))


def read_payload(project: Project, path: Path) -> SpoolPayload | None:
    """Return the payload at `path`, or None if it is malformed."""
    fields = files.read_json_state(path)
    if not isinstance(fields, dict) or not isinstance(fields.get("session_id"), str):
        return None
    transcript_path = fields.get("transcript_path")
    return SpoolPayload(
        host_name=path.suffix.removeprefix("."),
        session_id=fields["session_id"],
        cwd=str(fields.get("cwd") or project.root),
        transcript_path=transcript_path if isinstance(transcript_path, str) else "",
        scheduled=fields.get("scheduled") is True,
    )
