"""File names and size limits of the memory directory, and which paths are committed.

Every `path` is relative to the memory directory and uses forward slashes.
"""

lazy import re

WORKING_MEMORY_FILE = "working_memory.md"
EXPERIENCES_FILE = "experiences.jsonl"
DIARY_FILE = "diary.json"
KNOWLEDGE_FILE = "knowledge.json"
GOALS_FILE = "goals.json"
MEMORY_FILES = (WORKING_MEMORY_FILE, EXPERIENCES_FILE, DIARY_FILE, KNOWLEDGE_FILE, GOALS_FILE)

FORMAT_FILE = "format.json"
TOMBSTONES_FILE = "forgotten.jsonl"
REPLACEMENTS_FILE = "replaced.jsonl"
SEGMENTS_PREFIX = "experiences/"  # the older lines of EXPERIENCES_FILE, which is the head of the log
QUARANTINE_PREFIX = "set-aside/"
SESSIONS_PREFIX = "sessions/"
CANDIDATES_PREFIX = "learning-candidates/"
AUTO_MEMORY_PREFIX = "auto/"  # Claude Code's auto memory
INDEX_FILE = "MEMORY.md"  # the entry point of a Markdown memory
AUTO_MEMORY_INDEX_FILE = AUTO_MEMORY_PREFIX + INDEX_FILE
BRIEFED_INDEX_FILES = (INDEX_FILE, INDEX_FILE.lower(), AUTO_MEMORY_INDEX_FILE)

ENTRY_KINDS = {EXPERIENCES_FILE: "experience", DIARY_FILE: "diary", KNOWLEDGE_FILE: "knowledge", GOALS_FILE: "goal"}

BYTES_PER_MEGABYTE = 1_000_000
MAX_FILE_BYTES = 500 * BYTES_PER_MEGABYTE
MAX_EXTRA_FILE_BYTES = 50 * BYTES_PER_MEGABYTE  # for files that the user adds; Git hosts reject much larger ones
MAX_HEAD_BYTES = 2 * BYTES_PER_MEGABYTE  # of EXPERIENCES_FILE after a commit, and of each segment
MAX_TEXT_LENGTH = 1_000_000  # characters in one `remember` or `wrap`
MAX_NESTING_DEPTH = 50

SESSION_TOMBSTONE_PREFIX = "session#"
UNSCANNED_SUFFIX = ".unread"  # marks a quarantined file that could not be scanned for secrets
LOCAL_ONLY_SUFFIXES = (UNSCANNED_SUFFIX, "~", "#", ".bak", ".orig", ".swp")  # backups may contain forgotten entries

_SEGMENT_PATTERN = SEGMENTS_PREFIX + r"[0-9]{6}-[0-9a-f]{8}\.jsonl"
_DEFAULT_WRAP_FILE = "wrap.json"
_LOCAL_ONLY_NAMES = {
    # Instructions and permissions, which a remote must not be able to supply.
    "claude.md",
    "claude.local.md",
    "agents.md",
    "agents.override.md",
    "agent-kit.yaml",
    "allow_learning",
    # The agent's input to `wrap`.
    _DEFAULT_WRAP_FILE,
    "wrap.yaml",
}


def get_wrap_name(session: str) -> str:
    """Return the name of the file in which `session` writes its input to `wrap`. Hidden files are never committed."""
    return f".wrap-{session}.json" if session else _DEFAULT_WRAP_FILE


def parse_wrap_session(file_name: str) -> str:
    """Return the session id in a `file_name` from `get_wrap_name`."""
    return "" if file_name == _DEFAULT_WRAP_FILE else file_name.removeprefix(".wrap-").removesuffix(".json")


def format_entry_tombstone(path: str, entry_id: str) -> str:
    """Return the tombstone that deletes one entry of the file at `path`."""
    return f"{path}#{entry_id}"


def format_session_tombstone(session: str) -> str:
    """Return the tombstone that deletes the archive of `session` and every entry written in it."""
    return SESSION_TOMBSTONE_PREFIX + session


def is_syncable(path: str) -> bool:
    """Return whether `path` may be committed or checked out: not hidden, outside memory, or an instruction file."""
    is_hidden = "/." in f"/{path}"
    if is_hidden or path.endswith(LOCAL_ONLY_SUFFIXES):
        return False
    parts = path.casefold().split("/")
    return all(parts) and _LOCAL_ONLY_NAMES.isdisjoint(parts)


def is_segment(path: str) -> bool:
    """Return whether `path` is a segment of the experience log. Other files in its directory are the user's."""
    return path.startswith(SEGMENTS_PREFIX) and bool(re.fullmatch(_SEGMENT_PATTERN, path))


def is_log_file(path: str) -> bool:
    """Return whether `path` is the head or a segment of the experience log."""
    return path == EXPERIENCES_FILE or is_segment(path)


def format_segment_path(previous_path: str | None, digest: str) -> str:
    """Return the path of the segment after `previous_path`. `digest` keeps the segments of two machines apart."""
    previous_number = int(previous_path.removeprefix(SEGMENTS_PREFIX).partition("-")[0]) if previous_path else 0
    return f"{SEGMENTS_PREFIX}{(previous_number + 1) % 10**6:06}-{digest[:8]}.jsonl"


def is_entry_file(path: str) -> bool:
    """Return whether `path` is merged by entry and field, rather than as text."""
    is_candidate_record = path.startswith(CANDIDATES_PREFIX) and path.endswith("/candidate.json")
    return is_candidate_record or is_segment(path) or path in (*ENTRY_KINDS, TOMBSTONES_FILE, REPLACEMENTS_FILE)


def is_index_file(path: str) -> bool:
    """Return whether `path` is the index of a Markdown memory, which a host may load. File systems may ignore case."""
    return path.rpartition("/")[2].casefold() == INDEX_FILE.casefold()


def is_decision_file(path: str) -> bool:
    """Return whether `path` stores the user's decisions, which an unattended run must not write."""
    return path.startswith(CANDIDATES_PREFIX) or path == TOMBSTONES_FILE


def is_restored_on_delete(path: str) -> bool:
    """Return whether `path` is restored from history after a manual deletion. The user may delete any other file."""
    is_candidate_file = path.startswith(CANDIDATES_PREFIX) and not path.endswith("/error.json")
    return is_candidate_file or is_entry_file(path) or path in (WORKING_MEMORY_FILE, FORMAT_FILE)
