"""Parse the transcripts of Claude Code 1.0 and newer.

Recent versions mark the author of each record. In older ones the author is inferred from the text.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts.transcript_prompts import get_element_text, parse_prompt
from agent_kit.hosts.transcript_records import (
    Header,
    Record,
    as_dict,
    as_list,
    compute_turn_id,
    count_unknown_record,
    get_string,
    get_text_blocks,
    get_timestamp,
    read_records,
)
from agent_kit.hosts.turns import Speaker, Turn

_METADATA_RECORD_TYPE = re.compile(
    "summary|system|progress|last-prompt|(?:permission-)?mode|file-history-(?:snapshot|delta)|(?:ai|custom)-title|tag"
    "|(?:cost|worktree)-state|tools-used|call-started|declined-call|atis-latch|api-request(?:-blob|-route|-shape)?"
    "|agent-(?:name|color|setting)|pr-link|bridge-session|queue-operation|attachment"
)
_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_NON_PROMPT_FLAGS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "planContent", "sourceToolUseID")
_REJECTION_FEEDBACK_PREFIX = re.compile(
    r"The user doesn't want to proceed with this tool use\.[^\n]{0,200}?"
    r"(?:the user said:|reason for the rejection:)(?!\s*User chose to stay in plan mode)"
)
_FIRST_VERSION_WITH_MID_TURN_RECORDS = (2, 1, 100)
_FIRST_VERSION_WITH_FEEDBACK_FIELD = (2, 1, 358)
_MAX_QUESTION_OPTIONS = 20


def read_header(path: Path) -> Header | None:
    """Return the session that `path` belongs to, or None if it is not a Claude Code transcript.

    A resumed session's file can begin with records of its predecessor, so its session id is the one that matches the
    file name, or else the last one.
    """
    file_stem = Path(path.name.removesuffix(".zst")).stem
    header = None
    empty_session_header = None
    has_foreign_messages = False
    for record in read_records(path):
        session_id = get_string(record, "sessionId")
        cwd = get_string(record, "cwd")
        if session_id and _is_message(record):
            if record.get("isSidechain"):
                if not header and (agent_id := get_string(record, "agentId")):
                    return Header(f"agent-{agent_id}", cwd, is_subagent=True)
                header = header or Header(session_id, cwd, is_subagent=True)
                continue
            if not header or header.is_subagent or session_id != header.session_id:
                header = Header(session_id, cwd, is_subagent=False)
            if session_id == file_stem:
                break
        elif "message" in record:
            has_foreign_messages = True
        elif _is_session_metadata(record):
            empty_session_header = Header(session_id or file_stem, cwd, is_subagent=False)
    return header or (None if has_foreign_messages else empty_session_header)


def _is_message(record: Record) -> bool:
    if record.get("type") not in ("user", "assistant"):
        return False
    return isinstance(as_dict(record.get("message")).get("content"), str | list)


def _is_session_metadata(record: Record) -> bool:
    has_session_key = not record.keys().isdisjoint(("sessionId", "leafUuid", "messageId"))
    return has_session_key and bool(_METADATA_RECORD_TYPE.fullmatch(get_string(record, "type")))


class _ToolCall(NamedTuple):
    tool: str = ""
    command: str = ""
    edited_path: str = ""
    skill: str = ""


class Parser:
    """Converts the records of one transcript, in file order, to turns."""

    def __init__(self, header: Header, skipped_records: Counter[str]) -> None:
        self._header = header
        self._skipped_records = skipped_records
        self._pending_calls: dict[str, _ToolCall] = {}  # by call id
        self._record_index = -1
        self._host_version: tuple[int, ...] = ()
        self._last_prompt_speaker: Speaker = "human"
        self._shell_command = ""  # typed after `!`; its output is the next record
        self._expects_expansion = False  # the model has invoked a skill or command, whose expansion looks typed
        self._input_queue: deque[Record] = deque()
        self._mid_turn_messages: dict[str, Record] = {}  # removed from the input queue during a turn, by text
        self._yielded_mid_turn_texts: set[str] = set()

    def parse_record(self, record: Record) -> Iterator[Turn]:
        """Yield the turns in `record`."""
        self._record_index += 1
        record_type = get_string(record, "type")
        record_key = get_string(record, "uuid") or f"{self._header.session_id} {self._record_index}"
        if _is_message(record):
            self._host_version = _parse_version(get_string(record, "version")) or self._host_version
            if record_type == "user":
                yield from self._parse_user_message(record, record_key)
            else:
                yield from self._parse_assistant_message(record, record_key)
        elif record_type == "attachment" and get_string(record, "attachment", "type") == "queued_command":
            yield from self._parse_mid_turn_attachment(record, record_key)
        elif record_type == "system" and record.get("subtype") == "local_command":
            yield from self._parse_input(record, record_key, [get_string(record, "content")], commands_only=True)
        elif record_type == "queue-operation":
            self._apply_queue_operation(record)
        elif not _METADATA_RECORD_TYPE.fullmatch(record_type):
            count_unknown_record(self._skipped_records, record_type)

    def _parse_assistant_message(self, record: Record, record_key: str) -> Iterator[Turn]:
        content = record["message"]["content"]
        for block in as_list(content):
            if get_string(block, "type") == "tool_use":
                self._pending_calls[get_string(block, "id")] = _parse_tool_call(block)
        if record.get("isSidechain") and not self._header.is_subagent:
            return
        yield from self._flush_mid_turn_messages(record_key)
        self._expects_expansion = False
        if record.get("isApiErrorMessage") or get_string(record, "message", "model") == "<synthetic>":
            return
        text = "\n".join(get_text_blocks(content)).strip()
        if text not in ("", "(no content)"):
            yield Turn(compute_turn_id(record_key, text), "agent", text, get_timestamp(record))

    def _flush_mid_turn_messages(self, default_key: str) -> Iterator[Turn]:
        for text, record in self._mid_turn_messages.items():
            record_key = get_string(record, "timestamp") or default_key
            yield from self._parse_input(record, record_key, get_text_blocks(record.get("content")))
            self._yielded_mid_turn_texts.add(text)
        self._mid_turn_messages.clear()

    def _parse_user_message(self, record: Record, record_key: str) -> Iterator[Turn]:
        content = record["message"]["content"]
        result_blocks = [block for block in as_list(content) if get_string(block, "type") == "tool_result"]
        for block in result_blocks:
            yield from self._parse_tool_result(record, record_key, block)
        if result_blocks or "toolUseResult" in record:
            return
        blocks = get_text_blocks(content)
        if record.get("turnOrigin") == "scheduled" and record.get("promptSource"):
            yield from parse_prompt(record_key, "scheduler", blocks, get_timestamp(record))
        elif not any(record.get(flag) for flag in _NON_PROMPT_FLAGS):
            self._mid_turn_messages.pop("".join(blocks), None)
            yield from self._parse_input(record, record_key, blocks)

    def _parse_tool_result(self, record: Record, record_key: str, block: Record) -> Iterator[Turn]:
        """Yield the tool's turn, then whatever the user typed to reject the call or to answer its questions."""
        call_id = get_string(block, "tool_use_id")
        call = self._pending_calls.pop(call_id, _ToolCall())
        failed = block.get("is_error") is True
        turn = Turn(
            id=compute_turn_id(record_key, call_id),
            speaker="tool",
            text="\n".join(get_text_blocks(block.get("content"))),
            time=get_timestamp(record),
            tool=call.tool,
            command=call.command,
            failed=failed,
            files=(call.edited_path,) if call.edited_path and not failed else (),
            skill="" if failed else call.skill,
        )
        if turn.skill:
            self._expects_expansion = True
        yield turn

        typed_texts = [self._get_rejection_feedback(record, turn)]
        if call.tool == "AskUserQuestion":
            typed_texts += _extract_typed_answers(as_dict(record.get("toolUseResult")))
        if any(typed_texts) and (speaker := self._get_speaker(record)):
            yield from parse_prompt(record_key, speaker, typed_texts, turn.time)

    def _get_rejection_feedback(self, record: Record, tool_turn: Turn) -> str:
        feedback = get_string(record, "userFeedback")
        if feedback or not tool_turn.failed or self._host_version >= _FIRST_VERSION_WITH_FEEDBACK_FIELD:
            return feedback
        if prefix := _REJECTION_FEEDBACK_PREFIX.match(tool_turn.text):
            return tool_turn.text[prefix.end() :].partition("\n\nNote: The user's next message")[0]
        return ""

    def _parse_mid_turn_attachment(self, record: Record, record_key: str) -> Iterator[Turn]:
        attachment = record["attachment"]
        blocks = get_text_blocks(attachment.get("prompt"))
        text = "".join(blocks)
        self._mid_turn_messages.pop(text, None)
        if text in self._yielded_mid_turn_texts:
            self._yielded_mid_turn_texts.remove(text)
        elif attachment.get("commandMode", "prompt") == "prompt" and not attachment.get("isMeta"):
            yield from self._parse_input({**record, "origin": attachment.get("origin")}, record_key, blocks)

    def _apply_queue_operation(self, record: Record) -> None:
        """Track the input queue: older versions record a mid-turn message only as `enqueue`, then `remove`."""
        operation = record.get("operation")
        if self._host_version >= _FIRST_VERSION_WITH_MID_TURN_RECORDS or operation == "popAll":
            self._input_queue.clear()
        elif operation == "enqueue":
            self._input_queue.append(record)
        elif operation in ("dequeue", "remove") and self._input_queue:
            message = self._input_queue.popleft()
            if record.get("content") and record["content"] != message.get("content"):
                message = record
            text = "".join(get_text_blocks(message.get("content")))
            if operation == "remove" and not text.startswith(("/", '{"')):
                self._mid_turn_messages[text] = message

    def _get_speaker(self, record: Record) -> Speaker | None:
        """Return the author of the input in `record`, or None if the host or another agent wrote it."""
        if self._header.is_subagent or record.get("isSidechain") or record.get("rowSource") in ("harness", "hook"):
            return None
        if record.get("origin") is not None:
            return "human" if get_string(record, "origin", "kind") == "human" else None
        if record.get("promptSource") == "system":
            return None
        if _is_from_program(record):
            return "scheduler"
        return "human" if get_string(record, "entrypoint") else self._last_prompt_speaker

    def _parse_input(
        self, record: Record, record_key: str, blocks: list[str], *, commands_only: bool = False
    ) -> Iterator[Turn]:
        """Yield the turns in a slash command, a `!` command, a `#` memory or, unless `commands_only`, a prompt."""
        speaker = self._get_speaker(record)
        if not speaker:
            return
        self._last_prompt_speaker = speaker
        timestamp = get_timestamp(record)
        text = _find_first_input_block(blocks)
        if text.startswith(("<command-name>", "<command-message>")):
            if not self._expects_expansion or record.get("origin"):
                arguments = get_element_text(text, "command-args")
                yield from parse_prompt(record_key, speaker, [arguments], timestamp, _get_invoked_skill(text))
        elif text.startswith("<bash-input>"):
            self._shell_command = get_element_text(text, "bash-input")
        elif text.startswith(("<bash-stdout>", "<bash-stderr>")):
            streams = (get_element_text(text, "bash-stdout"), get_element_text(text, "bash-stderr"))
            output = "\n".join(filter(None, streams))
            yield Turn(compute_turn_id(record_key), "tool", output, timestamp, tool="Bash", command=self._shell_command)
        elif text.startswith("<user-memory-input>"):
            yield from parse_prompt(record_key, speaker, [get_element_text(text, "user-memory-input")], timestamp)
        elif not commands_only:
            yield from parse_prompt(record_key, speaker, blocks, timestamp)


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)))


def _is_from_program(record: Record) -> bool:
    """Return whether a program submitted the prompt. Editors use the SDK too, but with their own entry points."""
    entrypoint = get_string(record, "entrypoint")
    if entrypoint in ("", "cli"):
        return record.get("promptSource") == "sdk"
    return entrypoint.startswith("sdk") or entrypoint in ("mcp", "claude-code-github-action")


def _find_first_input_block(blocks: list[str]) -> str:
    """Return the first block that is neither editor context nor a system reminder."""
    return next((block for block in map(str.lstrip, blocks) if not block.startswith(("<ide_", "<system-"))), "")


def _get_invoked_skill(command_text: str) -> str:
    """Return the name of a skill or custom command. Only built-in commands are recorded with their name first."""
    if command_text.startswith("<command-name>"):
        return ""
    return get_element_text(command_text, "command-name").lstrip("/")


def _parse_tool_call(block: Record) -> _ToolCall:
    tool = get_string(block, "name")
    arguments = block.get("input")
    if tool in _EDIT_TOOLS:
        return _ToolCall(tool, edited_path=get_string(arguments, "file_path") or get_string(arguments, "notebook_path"))
    if tool in ("Skill", "SlashCommand"):
        invocation = get_string(arguments, "skill") or get_string(arguments, "command")
        return _ToolCall(tool, skill=invocation.lstrip("/").partition(" ")[0])
    if tool in ("Bash", "PowerShell"):
        return _ToolCall(tool, command=get_string(arguments, "command"))
    return _ToolCall(tool)


def _extract_typed_answers(result: Record) -> Iterator[str]:
    """Yield the free text in an AskUserQuestion `result`. Selected options are omitted: the model wrote them."""
    separator = ", "
    for question in as_list(result.get("questions")):
        question_text = get_string(question, "question")
        answer = separator + get_string(result, "answers", question_text) + separator
        for option in as_list(as_dict(question).get("options"))[:_MAX_QUESTION_OPTIONS]:
            answer = answer.replace(separator + get_string(option, "label") + separator, separator, 1)
        yield answer[len(separator) : -len(separator)]
        yield get_string(result, "annotations", question_text, "notes")
