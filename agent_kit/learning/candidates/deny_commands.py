"""The command prefixes that a rule denies. A draft and an instruction file have one line for each."""

import re
from collections.abc import Iterable

from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line

LABEL = "Deny command:"
MAX_COMMAND_COUNT = 20
MAX_COMMAND_LENGTH = 200
_LINE_PATTERN = re.compile(rf"(?im)^[ \t]*{LABEL}(.*)\n?")
# No character of a word is special in a shell, in a Claude Code rule or in a Codex rule.
_COMMAND_PATTERN = re.compile(r"[\w@%+=:,./-]+(?: [\w@%+=:,./-]+)*")


def _normalize_command(command: str) -> str:
    return re.sub("[ \t\u3000]+", " ", command).strip().strip("`")


def is_valid_command(command: str) -> bool:
    command = _normalize_command(command)
    return len(command) <= MAX_COMMAND_LENGTH and bool(_COMMAND_PATTERN.fullmatch(command))


def validate_commands(commands: Iterable[str]) -> list[str]:
    """Return `commands` normalized and without duplicates. Raise KitError for one that is not a plain prefix."""
    normalized_commands = list(dict.fromkeys(map(_normalize_command, commands)))
    if len(normalized_commands) > MAX_COMMAND_COUNT:
        raise KitError(f"A rule can deny at most {MAX_COMMAND_COUNT} commands. Split it.")
    for command in normalized_commands:
        if not is_valid_command(command):
            raise KitError(
                f"Cannot deny {truncate_line(command, MAX_COMMAND_LENGTH)!r}. Give the first words of one command, "
                f"such as `git push --force`: at most {MAX_COMMAND_LENGTH} characters, and no quotes, wildcards "
                "or shell operators."
            )
    return normalized_commands


def format_lines(commands: Iterable[str]) -> str:
    """Return the lines to append to a draft. An invalid command, which a model may have written, is left out."""
    valid_commands = [command for command in commands if is_valid_command(command)]
    return "".join(f"\n{LABEL} {command}" for command in validate_commands(valid_commands[:MAX_COMMAND_COUNT]))


def parse_lines(draft: str) -> list[str]:
    """Return the commands in `draft`, not yet validated."""
    commands = _LINE_PATTERN.findall(draft.replace("\\@", "@"))  # an instruction file has `@` escaped
    return [_normalize_command(command) for command in commands]


def remove_lines(draft: str) -> str:
    return _LINE_PATTERN.sub("", draft).strip()
