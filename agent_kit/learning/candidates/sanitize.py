"""Sanitize text for an instruction file, so that a host cannot load, run or hide anything because of it."""

import re

from agent_kit.util import markdown
from agent_kit.util.redact import redact

_MAX_PASSES = 10
_SKILL_ARGUMENT_PATTERN = re.compile(r"\$(?=ARGUMENTS|\d|\{CLAUDE_)")


def _escape_skill_arguments(match: re.Match[str]) -> str:
    """Disable placeholders in a word with `!` or `@`, where an empty expansion could form a command or an import."""
    word = match[0]
    if "!" in word or "@" in word:
        return _SKILL_ARGUMENT_PATTERN.sub("＄", word)
    return word


def _escape_commands(text: str) -> str:
    """Break up !`command` and ```! blocks, which Claude Code executes when it loads a skill."""
    text = re.sub(r"\S+", _escape_skill_arguments, text)
    text = re.sub(r"(?<=```|~~~)!", " !", text)
    return re.sub(r"(?<![A-Za-z0-9`])!`", "! `", text)


def _escape_html_comments(text: str) -> str:
    """Escape comment delimiters: a comment hides text, and could forge a marker of the rules block."""
    return text.replace("<!--", "&lt;!--").replace("-->", "--&gt;")


def _sanitize_once(text: str) -> str:
    text = markdown.remove_invisible_characters(text)
    text = redact(text)
    text = _escape_html_comments(text)
    text = _escape_commands(text)
    text = markdown.escape_imports(text)
    return "\n".join(line.rstrip() for line in text.strip().split("\n"))


def sanitize_instruction(text: str) -> str:
    """Return `text` without secrets, invisible characters, comments, commands and imports.

    One step's output can match another step's pattern, so the steps repeat until the text is stable.
    """
    for _ in range(_MAX_PASSES):
        sanitized = _sanitize_once(text)
        if sanitized == text:
            break
        text = sanitized
    return text


def count_imports(text: str) -> int:
    """Count the `@` characters in `text` that could load a file, including those in code spans."""
    return len(markdown.IMPORT_PATTERN.findall(text))
