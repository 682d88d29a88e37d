"""Parsing and upgrading format.json, and refusing a memory whose format is newer than this version supports."""

from typing import Any

from agent_kit.memory import json_files, layout
from agent_kit.project import Project
from agent_kit.project.installation import require_supported_format
from agent_kit.util import files

MEMORY_FORMAT_VERSION = 2  # Version 2 added the segments of the experience log.


def parse_format_file(data: bytes | None) -> dict[str, Any]:
    """Return the object in format.json, or an empty one if the file is missing or corrupt."""
    try:
        tree, _ = json_files.parse_tree(layout.FORMAT_FILE, data)
    except json_files.CorruptFileError:
        return {}
    return tree


def upgrade_format_file(data: bytes) -> bytes:
    """Return `data`, the content of format.json, with the current version, which makes older programs refuse it."""
    fields = parse_format_file(data)
    if fields.get("format") == MEMORY_FORMAT_VERSION:
        return data
    return files.encode_json(fields | {"format": MEMORY_FORMAT_VERSION})


def require_supported_format_file(data: bytes | None, location: object) -> None:
    """Raise a KitError that names `location` if `data`, the content of format.json, has an unsupported version."""
    require_supported_format(parse_format_file(data).get("format", 1), location, MEMORY_FORMAT_VERSION)


def require_supported_memory(project: Project) -> None:
    """Raise a KitError if the memory directory of `project` has an unsupported format version."""
    data = files.read_if_exists(project.memory_directory / layout.FORMAT_FILE)
    require_supported_format_file(data, project.memory_directory)


def upgrade_memory(project: Project) -> None:
    """Refuse an unsupported format, and mark an older one as current. The caller holds the lock, and then commits."""
    path = project.memory_directory / layout.FORMAT_FILE
    data = files.read_if_exists(path)
    require_supported_format_file(data, project.memory_directory)
    if data is not None and (upgraded_data := upgrade_format_file(data)) != data:
        files.write_atomic(path, upgraded_data)
