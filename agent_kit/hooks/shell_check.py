"""The tool hook: ask the user before a shell command writes to an instruction or config file.

Claude Code's own `ask` rules do not cover a shell command's redirections.
"""

import json
import re

from agent_kit.hooks.hook_io import parse_payload

_PROTECTED_FILE = r"(?:(?:CLAUDE|AGENTS)(?:\.\w+)?\.md|agent-kit\.yaml|ALLOW_LEARNING|\.agents/|\.agent-kit/)"
_WRITING_COMMAND = r"(?:^|[;&|\n])\s*(?:tee|cp|mv|rm|ln|touch|truncate|(?:sed|perl)\s(?:[^;&|\n]{0,200}\s)?-\w*i)\b"
_REDIRECTION_TO_FILE = rf">\s*[^\s;&|>]{{0,500}}{_PROTECTED_FILE}"
_COMMAND_ON_FILE = rf"{_WRITING_COMMAND}[^\n]{{0,2000}}{_PROTECTED_FILE}"


def check_shell_command(payload: bytes) -> None:
    """Print an `ask` decision if the command in the PreToolUse `payload` may write to a protected file."""
    tool_input = parse_payload(payload).get("tool_input")
    command = str(tool_input.get("command")) if isinstance(tool_input, dict) else ""
    if re.search(f"{_REDIRECTION_TO_FILE}|{_COMMAND_ON_FILE}", command):
        decision = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "ask",
            "permissionDecisionReason": "This may change the agent's instructions. It can `propose` instead.",
        }
        print(json.dumps({"hookSpecificOutput": decision}), flush=True)
