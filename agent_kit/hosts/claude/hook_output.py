"""Claude Code's limit on the output of a hook."""

MAX_LENGTH = 10_000


def measure_length(text: str) -> int:
    """Return the length of `text` in UTF-16 code units, as JavaScript counts it."""
    return len(text.encode("utf-16-le", "replace")) // 2
