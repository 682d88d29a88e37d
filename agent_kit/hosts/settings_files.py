"""Parsing and serializing a host's JSON settings files."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

from agent_kit.hosts.json_values import JsonObject
from agent_kit.util import files, git
from agent_kit.util.errors import KitError

RULE_KINDS = ("allow", "ask", "deny")
_DEFAULT_INDENT = 2


def is_tracked(path: Path) -> bool:
    """Return whether Git tracks `path` or its symlink target. Such a file must hold no machine-specific path."""
    target = path.resolve()
    try:
        return target.is_file() and bool(git.list_tracked_files(target.parent, target.name))
    except git.GitError:  # not in a repository
        return False


def read_settings(path: Path) -> JsonObject:
    """Read and parse the settings file at `path`. A missing file has no settings."""
    return parse_settings(files.read_if_exists(path), path)


def parse_settings(content: bytes | None, path: Path) -> JsonObject:
    """Parse `content`, and validate the sections that agent-kit modifies. `path` is for error messages."""
    try:
        document = json.loads(files.decode_utf8(content or b"", path).rstrip() or "{}")
    except (ValueError, RecursionError) as error:
        line_number = getattr(error, "lineno", 1)
        cause = getattr(error, "msg", error)
        raise KitError(f"{path}, line {line_number}: not valid JSON ({cause}). Correct it and try again.") from None
    _validate_structure(document, path)
    return dict(document)


def _validate_structure(document: Any, path: Path) -> None:
    def require_type(value: object, expected_type: type, location: str) -> None:
        if not isinstance(value, expected_type):
            type_name = "a list" if expected_type is list else "an object"
            raise KitError(
                f"{path}: {location} must be {type_name}, or the file has no effect. Correct it and try again."
            )

    require_type(document, dict, "the top level")
    permissions = document.get("permissions", {})
    require_type(permissions, dict, "`permissions`")
    for kind in RULE_KINDS:
        require_type(permissions.get(kind, []), list, f"`permissions.{kind}`")
    groups_by_event = document.get("hooks", {})
    require_type(groups_by_event, dict, "`hooks`")
    for event, groups in groups_by_event.items():
        require_type(groups, list, f"`hooks.{event}`")
        for group in groups:
            require_type(group, dict, f"each entry of `hooks.{event}`")
            hooks = group.get("hooks", [])
            require_type(hooks, list, f"`hooks` in `hooks.{event}`")
            for hook in hooks:
                require_type(hook, dict, f"each hook of `hooks.{event}`")


def serialize_settings(document: JsonObject, previous_content: bytes) -> bytes:
    """Return `document` as JSON with the indentation, line endings and byte order mark of `previous_content`."""
    indent_match = re.search(rb'^([ \t]+)"', previous_content, re.MULTILINE)
    indent = indent_match[1].decode() if indent_match else _DEFAULT_INDENT
    text = json.dumps(document, ensure_ascii=False, indent=indent) + "\n"
    if b"\r\n" in previous_content:
        text = text.replace("\n", "\r\n")
    content = text.encode(errors="backslashreplace")
    if previous_content.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + content
    return content
