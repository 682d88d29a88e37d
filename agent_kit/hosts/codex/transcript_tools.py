"""Parse the tool calls and tool outputs in a Codex rollout."""

import re
import shlex
from typing import Any, NamedTuple

from agent_kit.hosts.transcript_records import (
    Record,
    as_dict,
    as_list,
    get_string,
    get_text_blocks,
    parse_embedded_object,
)

_PATCHED_PATH = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)")
_SCRIPT_COMMAND = re.compile(r"""exec_command\(\{\s*"?cmd"?:\s*("(?:[^"\\\n]|\\.)*+")""")
_SCRIPT_FAILURE = re.compile(r'"exit_code":-?[1-9]')
_SKILL_READ_COMMAND = re.compile(
    r"\b(?:cat|sed(?! -i)|head|nl|less|bat|Get-Content) [^\n|;&>]{0,300}?([^\s/'\"]{1,64})/SKILL\.md"
)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)", re.MULTILINE)
_RUNNING_PROCESS = re.compile(r"^Process running with session ID (\d+)", re.MULTILINE)
_FAILURE_MESSAGE = re.compile(
    r"Script (?:failed|error)|aborted|[\w ]{0,40}\b(?:failed|rejected|error)(?::| in sandbox| by user)"
)

SCRIPT_TOOL = "exec"  # runs JavaScript that calls the other tools


class ToolCall(NamedTuple):
    """A tool's name, with the shell command that it ran and the paths that it patched."""

    tool: str = ""
    command: str = ""
    patched_paths: tuple[str, ...] = ()


class ToolOutput(NamedTuple):
    """The result of a tool call."""

    text: str
    failed: bool
    fields: Record  # the output as a JSON object; empty if it is plain text


def parse_tool_call(payload: Record, running_commands: dict[str, str]) -> ToolCall:
    """Parse a call record. `running_commands` maps process ids to the commands that `write_stdin` can refer to."""
    tool = get_string(payload, "name") or "shell"
    raw_input = get_string(payload, "input")
    arguments = parse_embedded_object(get_string(payload, "arguments")) or as_dict(payload.get("action"))
    process_id = arguments.get("session_id")
    if tool == "write_stdin" and isinstance(process_id, int):
        command = running_commands.get(str(process_id), "")
    elif tool == SCRIPT_TOOL:
        command = _extract_script_commands(raw_input)
        raw_input = raw_input.replace("\\n", "\n")
    else:
        command = _format_command(arguments.get("cmd") or arguments.get("command"))

    patch = raw_input or get_string(arguments, "input")
    if not patch and "apply_patch" in command:
        patch = command
    patched_paths = tuple(dict.fromkeys(path.strip() for path in _PATCHED_PATH.findall(patch)))
    return ToolCall(tool, "" if command.startswith("apply_patch") else command, patched_paths)


def parse_tool_output(output: Any) -> ToolOutput:
    """Parse the `output` field of an output record, which is text, content blocks or JSON, depending on the version."""
    text = "\n".join(get_text_blocks(output)) or get_string(output, "content")
    fields = parse_embedded_object(text)
    exit_code = as_dict(fields.get("metadata")).get("exit_code")
    if isinstance(exit_code, int):
        return ToolOutput(get_string(fields, "output"), exit_code != 0, fields)
    failed = is_failure_output(text) or as_dict(output).get("success") is False
    return ToolOutput(text, failed, fields)


def parse_tool_item(item: Record) -> tuple[ToolCall, ToolOutput]:
    """Parse a `CommandExecution` or `FileChange` item, which holds both a call and its output."""
    command = _format_command(item.get("command"))
    call = ToolCall("exec_command" if command else "apply_patch", command, tuple(as_dict(item.get("changes"))))
    text = get_string(item, "aggregated_output") or get_string(item, "stdout") + get_string(item, "stderr")
    failed = bool(item.get("exit_code")) or item.get("status") in ("failed", "declined")
    return call, ToolOutput(text, failed, {})


def is_failure_output(text: str) -> bool:
    """Return whether the output `text` reports a non-zero exit code or starts with a failure message."""
    if exit_code := _EXIT_CODE.search(_get_preamble(text)):
        return exit_code[1] != "0"
    return bool(_FAILURE_MESSAGE.match(text))


def has_failed_script_command(text: str) -> bool:
    """Return whether a script's output `text` reports a non-zero exit code of a command that it ran."""
    return bool(_SCRIPT_FAILURE.search(text))


def find_running_process_id(text: str) -> str:
    """Return the id of the process that the output `text` reports as still running, or an empty string."""
    match = _RUNNING_PROCESS.search(_get_preamble(text))
    return match[1] if match else ""


def find_skill_name(command: str) -> str:
    """Return the name of the skill whose SKILL.md `command` reads, or an empty string."""
    if "/SKILL.md" not in command:  # much faster than the pattern
        return ""
    match = _SKILL_READ_COMMAND.search(command)
    return match[1] if match else ""


def _extract_script_commands(script: str) -> str:
    arguments = [parse_embedded_object(f'{{"cmd":{literal}}}') for literal in _SCRIPT_COMMAND.findall(script)]
    return "\n".join(get_string(argument, "cmd") for argument in arguments)


def _format_command(command: Any) -> str:
    """Return `command`, a string or an argument list, as a command line without the `bash -lc` wrapper."""
    match [get_string(argument) for argument in as_list(command)]:
        case [_, "-lc" | "-c", script]:
            return script
        case arguments:
            return get_string(command) or shlex.join(arguments)


def _get_preamble(text: str) -> str:
    """Return the status lines that Codex wrote before the command's own output."""
    return text.partition("\nOutput:")[0]
