"""Redirecting Claude Code's auto memory to `memory/auto/`, and copying its files in and out."""

import os
import re
import struct
import unicodedata
from pathlib import Path

from agent_kit.hosts.claude import settings
from agent_kit.hosts.settings_files import is_tracked
from agent_kit.memory import working_memory
from agent_kit.project import Project
from agent_kit.sync import text_merge
from agent_kit.util import files
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import redact
from agent_kit.util.text import format_count

DIRECTORY_SETTING = "autoMemoryDirectory"
_ENABLED_SETTING = "autoMemoryEnabled"
_DISABLE_VARIABLE = "CLAUDE_CODE_DISABLE_AUTO_MEMORY"
_TRUE_VALUES = ("1", "true", "yes", "on")
_MAX_DIRECTORY_NAME_LENGTH = 200
_BASE_36_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def _hash_code_units(code_units: list[int]) -> str:
    """Return the absolute value of the signed 32-bit polynomial hash of `code_units`, in base 36."""
    value = 0
    for code_unit in code_units:
        value = (value * 31 + code_unit) % 2**32
    value = min(value, 2**32 - value)
    digits = ""
    while value:
        value, remainder = divmod(value, len(_BASE_36_DIGITS))
        digits = _BASE_36_DIGITS[remainder] + digits
    return digits or "0"


def get_project_directory(checkout: Path) -> Path:
    """Return the directory in which Claude Code stores the transcripts and default auto memory of `checkout`."""
    encoded_path = unicodedata.normalize("NFC", str(checkout.resolve())).encode("utf-16-le", "replace")
    code_units = [code_unit for (code_unit,) in struct.iter_unpack("<H", encoded_path)]
    name = re.sub("[^a-zA-Z0-9]", "-", "".join(map(chr, code_units)))
    if len(name) > _MAX_DIRECTORY_NAME_LENGTH:
        name = f"{name[:_MAX_DIRECTORY_NAME_LENGTH]}-{_hash_code_units(code_units)}"
    return settings.get_config_directory() / "projects" / name


def _get_default_directory(project: Project) -> Path:
    return get_project_directory(project.root) / "memory"


def find_redirect_obstacle(project: Project) -> str | None:
    """Return why auto memory must not be redirected to `project.auto_memory_directory`, or None if it may be."""
    is_enabled = True
    disable_value = os.environ.get(_DISABLE_VARIABLE)
    for path, _, document in settings.read_settings_files(project, project.root, os.environ):
        if document.get(DIRECTORY_SETTING) not in (None, project.installation.auto_memory_setting):
            return f"{path} sets `{DIRECTORY_SETTING}`"
        is_enabled = document.get(_ENABLED_SETTING, is_enabled)
        if isinstance(variables := document.get("env"), dict):
            disable_value = variables.get(_DISABLE_VARIABLE, disable_value)
    if not is_enabled or str(disable_value).strip().lower() in _TRUE_VALUES:
        return "it is turned off"
    if is_tracked(project.root / settings.LOCAL_SETTINGS_PATH):
        return f"Git tracks {settings.LOCAL_SETTINGS_PATH}, and `{DIRECTORY_SETTING}` must be an absolute path"
    return None


def read_directory(directory: Path) -> dict[str, bytes]:
    """Return the content of each file under `directory`, by relative path. Hidden files are skipped."""
    paths = {str(path.relative_to(directory)): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in sorted(paths.items()) if "/." not in f"/{name}"}


def _compute_file_digest(data: bytes) -> str:
    """Return a digest that redacting `data` does not change."""
    return compute_digest(redact(data.decode(errors="surrogateescape")))


def _merge_lines(name: str, target_data: bytes, source_data: bytes) -> bytes:
    """Return the lines of both versions of the file `name`. Raise KitError if one is not UTF-8."""
    ours = working_memory.parse_sections(target_data, name)
    theirs = working_memory.parse_sections(source_data, name)
    merged, _ = text_merge.merge_sections({}, ours, theirs)
    return working_memory.serialize_sections(merged.values(), target_data).encode()


def _copy_files(project: Project, source: Path, target: Path, *, restore_deleted: bool) -> int:
    """Copy the files that changed in `source` since the last copy in either direction. Return their number.

    A file that also changed in `target` gets the lines of both. Nothing is deleted.
    """
    copied_digests = files.read_json_state(project.auto_memory_digests_path, {})
    source_files = read_directory(source)
    copied_count = 0
    for name, data in source_files.items():
        previous_digest = copied_digests.get(name)
        copied_digests[name] = _compute_file_digest(data)
        is_unchanged = copied_digests[name] == previous_digest
        target_data = files.read_if_exists(target / name)
        new_data = data
        if target_data is None:
            if is_unchanged and not restore_deleted:
                continue
        elif is_unchanged or (target_digest := _compute_file_digest(target_data)) == copied_digests[name]:
            continue
        elif target_digest != previous_digest:
            new_data = _merge_lines(str(target / name), target_data, data)
        files.write_atomic(target / name, new_data)
        copied_count += 1
    if source_files:
        files.write_atomic(project.auto_memory_digests_path, files.encode_json(copied_digests))
    return copied_count


def import_files(project: Project) -> list[str]:
    """Copy the host's auto memory into memory if it is redirected there. Return messages for the user."""
    label = os.path.relpath(project.auto_memory_directory, project.root)
    source = _get_default_directory(project)
    if obstacle := find_redirect_obstacle(project):
        return [f"Claude Code's auto memory is not redirected to {label}/: {obstacle}."]
    files.make_private_directory(project.auto_memory_directory)
    if copied_count := _copy_files(project, source, project.auto_memory_directory, restore_deleted=False):
        return [f"Copied {format_count(copied_count, 'file')} of Claude Code's auto memory from {source} to {label}/."]
    return []


def export_files(project: Project) -> list[str]:
    """Copy `memory/auto/` to the host's default directory. Return that directory if it changed."""
    target = _get_default_directory(project)
    copied_count = _copy_files(project, project.auto_memory_directory, target, restore_deleted=True)
    return [str(target)] if copied_count else []
