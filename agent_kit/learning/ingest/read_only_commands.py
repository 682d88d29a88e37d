"""Recognizing shell commands that change nothing. This decides only whether a session leaves a handoff."""

import re

_READ_ONLY_COMMAND_PATTERN = (
    r"(?:\S*/)?(?:agent-kit|cat|cd|date|diff|du|echo|file|find(?!.* -(?:delete|exec))|grep|head|jq|ls|nl|printf|pwd|rg"
    r"|sed -n|sleep|sort|stat|tail|test|tree|true|uniq|wc|which|pytest|(?:npm|pnpm|yarn|cargo|go|make) test"
    r"|git (?:--no-pager )?(?:blame|diff|grep|log|ls-files|rev-parse|show|status|branch(?= --show| -[arv]|$))"
    r"|gh \w+ (?:checks|diff|list|status|view))(?:\s|$)"
)
# Quoted arguments, and redirections that write no file.
_IGNORED_PATTERN = r"""'[^']*'|"[^"]*"|\d?>&\d|[\d&]?>\s*/dev/null"""


def is_read_only(command: str) -> bool:
    """Return whether every part of `command` is known to only read. An empty `command` is read-only."""
    command = re.sub(_IGNORED_PATTERN, "", command)
    parts = filter(None, map(str.strip, re.split(r"[;&|\n]", command)))
    return ">" not in command and all(re.match(_READ_ONLY_COMMAND_PATTERN, part) for part in parts)
