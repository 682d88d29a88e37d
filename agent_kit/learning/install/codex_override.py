"""Maintain AGENTS.override.md, which holds the local rules for Codex.

It is Codex's only untracked instruction file, and it shadows AGENTS.md. It therefore begins with a copy of AGENTS.md.
"""

from agent_kit.learning.install import rules_block

OVERRIDE_FILE_NAME = "AGENTS.override.md"
SHADOWED_FILE_NAME = "AGENTS.md"
# Existing files are recognized by these two markers, so their text must not change.
_COPY_BEGIN_MARKER = (
    "<!-- agent-kit: a copy of AGENTS.md, which this file hides. Edit that, then run `agent-kit rules --apply`. -->"
)
_COPY_END_MARKER = "<!-- agent-kit: end of the copy -->"
EMPTY_OVERRIDE = f"{_COPY_BEGIN_MARKER}\n{_COPY_END_MARKER}\n"


def is_managed_override(text: str | None) -> bool:
    """Return whether `text` is an override file that agent-kit created."""
    return text is not None and text.startswith(_COPY_BEGIN_MARKER) and _COPY_END_MARKER in text


def refresh_override(text: str, shadowed_text: str | None) -> str | None:
    """Return the override `text` with a new copy of `shadowed_text`, or None if it contains only the copy."""
    local_text = text.rpartition(_COPY_END_MARKER)[2]
    if not local_text.strip():
        return None
    copy = rules_block.strip_markers(shadowed_text or "").removeprefix("\ufeff").replace("\r\n", "\n").strip()
    return f"{_COPY_BEGIN_MARKER}\n{copy}\n{_COPY_END_MARKER}{local_text}"
