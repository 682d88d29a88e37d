"""The inputs and side effects of file merges: tombstones, quarantined content, redactions and warnings."""

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from typing import NamedTuple

from agent_kit.memory import layout, reader
from agent_kit.memory.json_entries import JsonEntry
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.project import Project, alerts
from agent_kit.sync import quarantine, working_tree
from agent_kit.util import files
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import redact
from agent_kit.util.text import format_count, truncate_line

_ALERT_EXPIRY_DAYS = 3
_MAX_RENAME_LIST_LENGTH = 150
_MAX_QUARANTINE_STEM_LENGTH = 80
_QUARANTINE_DIGEST_LENGTH = 8
_BINARY_CHARACTER_PATTERN = "[\0\udc80-\udcff]"  # NUL, or a byte that is not valid UTF-8


class FileVersions(NamedTuple):
    """The inputs of a three-way merge of one file. None stands for a missing file.

    For a hand edit, `theirs` is the file on disk, and both `base` and `ours` are the committed version.
    """

    path: str
    base: bytes | None
    ours: bytes | None  # committed on this machine, and therefore valid and redacted
    theirs: bytes  # unvalidated

    @property
    def is_one_sided(self) -> bool:
        """Whether only `theirs` differs from `base`."""
        return self.base == self.ours


class MergeContext:
    """State shared by the file merges of one commit. Merges record their side effects here and write no file."""

    def __init__(self, tombstones: set[str], *, is_remote: bool = False) -> None:
        self.tombstones = tombstones
        self.is_remote = is_remote  # whether `theirs` comes from another machine
        self.stale_paths: set[str] = set()  # files whose `theirs` is an earlier committed version, edited or not
        self.warnings: dict[str, str] = {}  # for the user; each key identifies an alert
        self.quarantined_files: dict[str, bytes] = {}  # not yet written
        self.redacted_paths: set[str] = set()  # files in whose `theirs` a secret was replaced
        self.redaction_reports: dict[str, str] = {}

    def is_path_forgotten(self, path: str) -> bool:
        """Return whether a tombstone names `path`, its directory, or the session that it archives."""
        if not self.tombstones:
            return False
        parts = path.split("/")
        matching_tombstones = {path, "/".join(parts[:-1]), "/".join(parts[:2])}
        if path.startswith(layout.SESSIONS_PREFIX):
            matching_tombstones.add(layout.format_session_tombstone(parts[1].removesuffix(".jsonl")))
        return not self.tombstones.isdisjoint(matching_tombstones)

    def is_entry_forgotten(self, path: str, entry: JsonEntry | reader.MemoryEntry) -> bool:
        """Return whether a tombstone names `entry` of the file at `path`, or the session that wrote it."""
        if not self.tombstones:
            return False
        if layout.format_entry_tombstone(path, entry.id) in self.tombstones:
            return True
        session = reader.get_field(entry.value, "session") if isinstance(entry, JsonEntry) else entry.session
        return layout.format_session_tombstone(session) in self.tombstones

    def warn_about_renamed_ids(self, path: str, old_data: bytes, new_data: bytes) -> None:
        """Report each entry of `path` that got another id when `old_data` became `new_data`."""
        key = b'"former_id"'
        if path not in layout.ENTRY_KINDS or new_data.count(key) <= old_data.count(key):
            return
        renames = [
            f"{entry.value['former_id']} to {entry.id}"
            for entry in reader.parse_entries(path, new_data)
            if isinstance(entry.value, dict) and "former_id" in entry.value and entry.id.encode() not in old_data
        ]
        if rename_list := truncate_line(", ".join(renames), _MAX_RENAME_LIST_LENGTH):
            self.warnings[f"{path} ids"] = (
                f"Entries of {path} had the same id, so some were renamed: {rename_list}. `former_id` has the old id."
            )

    def save_earlier_wording(self, path: str, texts: list[str]) -> None:
        """Schedule a copy of `texts`, which similar strings replaced in `path`, in case they were distinct entries."""
        content = json.dumps(texts, ensure_ascii=False, indent=2) + "\n"
        file_name = path.rpartition("/")[2]
        copy_path = f"{layout.QUARANTINE_PREFIX}{file_name}.{compute_digest(content, _QUARANTINE_DIGEST_LENGTH)}.txt"
        self.quarantined_files[copy_path] = content.encode(errors="replace")
        self.warnings[f"{path} reworded"] = (
            f"{format_count(len(texts), 'item')} reworded in {path}. The earlier wording is in {copy_path}."
        )

    def quarantine_content(self, path: str, data: bytes, cause: object) -> None:
        """Schedule a redacted copy of `data`, the rejected content of `path`, for the quarantine directory."""
        if len(data) > layout.MAX_FILE_BYTES:
            max_megabytes = layout.MAX_FILE_BYTES // layout.BYTES_PER_MEGABYTE
            raise CorruptFileError(f"{path} is over {max_megabytes} MB. Move part of it out of memory.")
        if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # Redaction would miss secrets in undecoded UTF-16.
            original_text = data.decode("utf-16", "replace")
        else:
            original_text = data.decode(errors="surrogateescape")
        text = redact(original_text)
        if text != original_text:
            self.redacted_paths.add(path)
        file_name = path.rpartition("/")[2]
        text = quarantine.remove_entries(text, file_name + ".", self.tombstones)
        digest = compute_digest(text, _QUARANTINE_DIGEST_LENGTH)
        suffix = layout.UNSCANNED_SUFFIX if re.search(_BINARY_CHARACTER_PATTERN, text) else ".txt"
        quarantine_path = f"{layout.QUARANTINE_PREFIX}{file_name[:_MAX_QUARANTINE_STEM_LENGTH]}.{digest}{suffix}"
        self.quarantined_files[quarantine_path] = text.encode(errors="surrogateescape")
        self.warnings[path] = (
            f"{cause}. The last valid version was restored, and the rejected content was moved to {quarantine_path}."
        )


def write_quarantined_files(project: Project, context: MergeContext) -> dict[str, bytes]:
    """Write the pending quarantined files of `context`, and return those that may be committed."""
    pending_files = context.quarantined_files
    context.quarantined_files = {}
    for path, data in pending_files.items():
        if not working_tree.is_regular_path(project, path):
            directory = project.memory_directory / layout.QUARANTINE_PREFIX
            raise KitError(f"{directory} is not a regular directory. Move it out of memory.")
        files.write_atomic(project.memory_directory / path, data)
    return {path: data for path, data in pending_files.items() if layout.is_syncable(path)}


def post_merge_alerts(project: Project, context: MergeContext) -> None:
    """Show the warnings of `context` in `status` and the briefing."""
    for key, text in context.warnings.items():
        alerts.post_alert(project, f"healed-{compute_digest(key)}", text, expiry_days=_ALERT_EXPIRY_DAYS)
