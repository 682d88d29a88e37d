"""Parse the transcripts (rollouts) of Codex 0.47 and newer.

Messages are read from the events that the interface displayed. The model's own history repeats them among AGENTS.md,
hook output and summaries, so it is read only for tool calls and skills.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agent_kit.hosts.codex import transcript_tools
from agent_kit.hosts.codex.transcript_tools import ToolCall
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
    "turn_context|world_state|token_usage_record|compacted|inter_agent_communication(?:_metadata)?"
    "|response_item/(?:reasoning|additional_tools|agent_message|ghost_snapshot|(?:context_)?compaction"
    "|(?:web_search|tool_search|image_generation)_(?:call|output))"
    r"|event_msg/(?:token_count|task_complete|turn_(?:aborted|complete)|context_compacted|agent_reasoning\w*|error"
    r"|thread_\w+|\w+_end|dynamic_tool_call_\w+|view_image_tool_call|sub_agent_activity|undo_completed)"
    "|item/(?:Reasoning|HookPrompt|SubAgentActivity|ContextCompaction|WebSearch|ImageView|ImageGeneration|Extension"
    "|(?:Mcp|Dynamic|CollabAgent)ToolCall)"
)
_USER_TRIGGERS = ("user", "composer", "edit_user_message", "goal")  # a goal's own prompt is not a user message
_EDITOR_CONTEXT = re.compile(r"\s*# (?:Context from my IDE|Files mentioned|Files pasted|Selected text|In app browser)")
_REQUEST_HEADING = re.compile(r"^#{1,2} My request(?: for Codex)?:", re.MULTILINE)
_MIN_UNIQUE_TURN_ID_LENGTH = 32  # older versions use a counter, which is not unique across threads


def read_header(path: Path) -> Header | None:
    """Return the session that `path` belongs to, or None if it is not a Codex rollout.

    The first record describes the file. In a fork's or a subagent's file, the parent's `session_meta` follows.
    """
    record = next(read_records(path), {})
    if record.get("type") != "session_meta":
        return None
    metadata = as_dict(record.get("payload"))
    source = as_dict(metadata.get("source"))
    is_subagent = "subagent" in source or "internal" in source or metadata.get("thread_source") == "subagent"
    return Header(get_string(metadata, "id"), get_string(metadata, "cwd"), is_subagent)


class Parser:
    """Converts the records of one thread, in file order, to turns.

    A fork rewrites the timestamps of the records that it copies. A message's id is therefore a hash chain over Codex's
    id of the task (one prompt and the work on it) and the messages in that task so far.
    """

    def __init__(self, header: Header, skipped_records: Counter[str]) -> None:
        self._header = header
        self._skipped_records = skipped_records
        self._timestamp = ""
        self._thread_id = ""
        self._task_id = ""
        self._task_trigger = ""
        self._chain_hash = ""
        self._is_unattended = False
        self._is_in_review = False
        self._last_message_text = ""
        self._last_message_category = ""  # "event_msg" or "item"
        self._pending_calls: dict[str, ToolCall] = {}  # by call id
        self._script_has_items = False  # the current script's commands and patches have their own records
        self._running_commands: dict[str, str] = {}  # commands that outlived their call, by process id

    def parse_record(self, record: Record) -> Iterator[Turn]:
        """Yield the turns in `record`."""
        self._timestamp = get_timestamp(record)
        record_type, payload = _unwrap_record(record)
        match record_type:
            case "event_msg/user_message" | "item/UserMessage":
                yield from self._parse_user_message(record_type, payload)
            case "event_msg/agent_message" | "item/AgentMessage" | "item/Plan":
                if text := self._consume_message(record_type, payload):
                    yield Turn(self._chain_hash, "agent", text, self._timestamp)
            case "response_item/message":
                yield from self._parse_injected_message(payload)
            case "response_item/function_call_output" | "response_item/custom_tool_call_output":
                yield from self._parse_output(payload)
            case "item/CommandExecution" | "item/FileChange":
                yield from self._parse_item(payload)
            case _:
                self._update_state(record_type, payload)

    def _update_state(self, record_type: str, payload: Record) -> None:
        match record_type:
            case "session_meta":
                self._start_thread(payload)
            case "event_msg/task_started" | "event_msg/turn_started":
                self._start_task(payload)
            case "event_msg/entered_review_mode" | "item/EnteredReviewMode":
                self._is_in_review = True
            case "event_msg/exited_review_mode" | "item/ExitedReviewMode" | "event_msg/turn_aborted":
                self._is_in_review = False
            case "response_item/function_call" | "response_item/custom_tool_call" | "response_item/local_shell_call":
                call = transcript_tools.parse_tool_call(payload, self._running_commands)
                self._pending_calls[get_string(payload, "call_id")] = call
                self._script_has_items = False
            case _ if not _METADATA_RECORD_TYPE.fullmatch(record_type):
                count_unknown_record(self._skipped_records, record_type)

    def _start_thread(self, metadata: Record) -> None:
        thread_id = get_string(metadata, "id")
        if thread_id != self._thread_id:
            self._thread_id = thread_id
            self._chain_hash = thread_id
            self._task_id = ""
        self._is_unattended |= (
            metadata.get("source") in ("exec", "mcp")
            or metadata.get("thread_source") not in (None, "user")
            or get_string(metadata, "originator").startswith(("codex_exec", "codex_sdk", "Claude Code"))
        )

    def _start_task(self, payload: Record) -> None:
        self._task_trigger = get_string(payload, "turn_attribution", "turn_trigger")
        task_id = get_string(payload, "turn_id")
        if len(task_id) >= _MIN_UNIQUE_TURN_ID_LENGTH and task_id != self._task_id:
            self._task_id = task_id
            self._chain_hash = task_id

    def _get_speaker(self) -> Speaker | None:
        """Return the author of the current prompt, or None if Codex wrote it for a subagent or a review."""
        if self._header.is_subagent or self._is_in_review:
            return None
        if self._task_trigger:
            return "human" if self._task_trigger in _USER_TRIGGERS else "scheduler"
        return "scheduler" if self._is_unattended else "human"

    def _consume_message(self, record_type: str, payload: Record) -> str:
        """Return the message's text and advance the hash chain to its id.

        Some versions record each message as both an event and an item. Return an empty string for the second copy.
        """
        text = get_string(payload, "message") or get_string(payload, "text")
        text = (text or "\n".join(get_text_blocks(payload.get("content")))).strip()
        category = record_type.partition("/")[0]
        if text == self._last_message_text and category != self._last_message_category:
            return ""
        self._chain_hash = compute_turn_id(self._chain_hash, text)
        self._last_message_text = text
        self._last_message_category = category
        return text

    def _parse_user_message(self, record_type: str, payload: Record) -> Iterator[Turn]:
        text = self._consume_message(record_type, payload)
        speaker = self._get_speaker()
        if text and speaker:
            yield from parse_prompt(self._chain_hash, speaker, [_remove_editor_context(text)], self._timestamp)

    def _parse_injected_message(self, payload: Record) -> Iterator[Turn]:
        """Yield the skill invocation or `!` command that Codex added to the model's history with the user role."""
        if payload.get("role") != "user":
            return
        text = "".join(get_text_blocks(payload.get("content")))
        if text.startswith("<skill>"):
            if skill := get_element_text(text.partition("<path>")[0], "name"):
                turn_id = self._compute_task_scoped_id("skill", skill)
                yield Turn(turn_id, "tool", f"${skill}", self._timestamp, tool="Skill", skill=skill)
        elif text.startswith("<user_shell_command>"):
            call = ToolCall("shell", get_element_text(text, "command"))
            result = get_element_text(text, "result")
            yield self._create_tool_turn(text, call, result, failed=transcript_tools.is_failure_output(result))

    def _parse_output(self, payload: Record) -> Iterator[Turn]:
        call_id = get_string(payload, "call_id")
        call = self._pending_calls.pop(call_id, ToolCall())
        output = transcript_tools.parse_tool_output(payload.get("output"))
        failed = output.failed
        if call.tool == transcript_tools.SCRIPT_TOOL and not failed:
            if self._script_has_items:
                return
            failed = transcript_tools.has_failed_script_command(output.text)
        if process_id := transcript_tools.find_running_process_id(output.text):
            self._running_commands[process_id] = call.command
        yield self._create_tool_turn(call_id or output.text, call, output.text, failed=failed)

        if call.tool == "request_user_input" and (speaker := self._get_speaker()):
            message_key = compute_turn_id(self._chain_hash, call_id)
            yield from parse_prompt(message_key, speaker, _extract_typed_answers(output.fields), self._timestamp)

    def _parse_item(self, item: Record) -> Iterator[Turn]:
        """Yield a command or patch that has no output record, because a script ran it or it outlived its call."""
        item_id = get_string(item, "id")
        if item_id in self._pending_calls or item.get("source") == "user_shell":
            return
        self._script_has_items = True
        call, output = transcript_tools.parse_tool_item(item)
        yield self._create_tool_turn(f"item {item_id}", call, output.text, failed=output.failed)

    def _create_tool_turn(self, call_key: str, call: ToolCall, text: str, *, failed: bool) -> Turn:
        return Turn(
            id=self._compute_task_scoped_id("tool", call_key),
            speaker="tool",
            text=text,
            time=self._timestamp,
            tool=call.tool,
            command=call.command,
            failed=failed,
            files=() if failed else call.patched_paths,
            skill="" if failed else transcript_tools.find_skill_name(call.command),
        )

    def _compute_task_scoped_id(self, namespace: str, key: str) -> str:
        return compute_turn_id(self._task_id or self._chain_hash, namespace, key)


def _unwrap_record(record: Record) -> tuple[str, Record]:
    """Return the qualified type of `record`, such as `event_msg/user_message` or `item/Plan`, and its payload."""
    payload = as_dict(record.get("payload"))
    record_type = "/".join(filter(None, (get_string(record, "type"), get_string(payload, "type"))))
    if record_type != "event_msg/item_completed":
        return record_type, payload
    item = as_dict(payload.get("item"))
    return f"item/{get_string(item, 'type')}", item


def _remove_editor_context(text: str) -> str:
    """Remove the open files and selections that editors and the desktop app prepend to the typed text."""
    sections = _REQUEST_HEADING.split(text)
    if len(sections) > 1 and text.startswith("# "):
        return sections[-1]
    return "" if _EDITOR_CONTEXT.match(text) else text


def _extract_typed_answers(result: Record) -> Iterator[str]:
    """Yield the free text in a `request_user_input` result. Selected options are omitted: the model wrote them."""
    for answer in as_dict(result.get("answers")).values():
        for line in as_list(as_dict(answer).get("answers")):
            yield get_string(line).partition("user_note: ")[2]
