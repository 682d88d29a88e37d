"""Helpers for tests of instruction files: generated Markdown, file snapshots, and the context that a host loads."""

from hypothesis import settings
from hypothesis import strategies as st

SKILL_STEPS = "1. Read every code column as text.\n2. Compare the row counts."
QUICK_SETTINGS = settings(max_examples=300, derandomize=True, deadline=None, database=None)
_SPECIAL_CHARACTERS = "`\n\r *_[]()<>\\|!@$a1#-\t\ufeff\u200b\ufe0f\u3000\u2028☀"
_FRAGMENTS = [*_SPECIAL_CHARACTERS, "```", "<!--", "-->", "$ARGUMENTS", "token="]
MARKDOWN_TEXTS = st.lists(st.sampled_from(_FRAGMENTS) | st.characters(codec="utf-8"), max_size=30).map("".join)


def read_file(machine, name):
    """Return the file's text without newline translation."""
    return (machine.root / name).read_bytes().decode()


def snapshot_markdown_files(machine):
    """Return the content of each Markdown file outside memory, by path."""
    paths = (path for path in machine.root.rglob("*.md") if path.is_file())
    return {path: path.read_bytes() for path in paths if not path.is_relative_to(machine.root / "memory")}


def capture_context(host, prompt="Hello", *arguments):
    """Return what a new session sends to the model. Hooks are disabled, so only instruction files contribute."""
    host.reset_server().run_session(prompt, *arguments, env={"AGENT_LEARNING_WORKER": "1"})
    return host.get_sent_text()


def format_skill_prompt(host, skill_name):
    prefix = "/" if host.name == "claude" else "$"
    return prefix + skill_name
