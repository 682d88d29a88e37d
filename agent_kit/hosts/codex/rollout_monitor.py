"""Following the rollout of a running call. Unlike stdout, it has token usage and denials as they occur."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts.codex.permissions import find_required_level
from agent_kit.hosts.codex.rollouts import find_rollout
from agent_kit.hosts.json_values import JsonObject, format_as_text, parse_json_object
from agent_kit.hosts.protocol import (
    EventHandler,
    PermissionDenial,
    SessionCall,
    StreamEvent,
    SubscriptionUsage,
    UsageWindow,
)
from agent_kit.util.processes import LineTailer

_PATCH_NAME = "patch"  # identifies a file change in place of a command
_DENIAL_PATTERN = re.compile(r"Read-only file system|Operation not permitted|patch rejected|Rejected\(")
_COMMAND_ARGUMENT_PATTERN = re.compile(r'cmd"?:\s*("(?:\\.|[^"\\])*")')
# Codex 0.182 records this instead of the output of a command that it suspects was denied.
_DENIAL_PLACEHOLDER = "Command denied by sandbox"
_EXHAUSTED_PERCENT = 100


class _ToolCall(NamedTuple):
    tool: str
    tool_input: str


def count_tokens(usage: JsonObject) -> int:
    """Return the tokens in a usage record that count against the limits."""
    return int(usage.get("input_tokens", 0) + usage.get("output_tokens", 0))


class RolloutMonitor:
    """Reads the records that `call` appends to its rollout. Create it before Codex starts."""

    def __init__(self, call: SessionCall, on_event: EventHandler, env: Mapping[str, str]) -> None:
        self.token_count = 0
        self.next_response_tokens = 0  # an estimate; 0 if the last response called no tool
        self.subscription: SubscriptionUsage | None = None
        self.denials: list[PermissionDenial] = []
        self._permissions = call.permissions
        self._on_event = on_event
        self._env = env
        self._pending_tool_calls: dict[str, _ToolCall] = {}  # those for which Codex has recorded no execution
        self._suspected_commands: list[str] = []  # those with _DENIAL_PLACEHOLDER, until the tool output arrives
        self._has_new_tool_call = False  # since the last usage record
        self._path = self._find_plain_rollout(call.resume_session_id)
        self._tailer = LineTailer(self._path.stat().st_size if self._path else 0)
        # Resuming decompresses a compressed rollout, whose old records are then skipped by their timestamp.
        self._start_timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")

    def read_new_records(self, session_id: str | None) -> None:
        """Process the records appended since the last call. `session_id` is None until Codex has reported it."""
        if self._path is None:
            self._path = self._find_plain_rollout(session_id)
        if self._path is None:
            return
        with suppress(FileNotFoundError), self._path.open("rb") as rollout_file:
            for record in map(parse_json_object, self._tailer.read_new_lines(rollout_file)):
                if record.get("timestamp", "") >= self._start_timestamp:
                    self._handle_record(record)

    def _find_plain_rollout(self, session_id: str | None) -> Path | None:
        path = find_rollout(session_id, self._env)
        return path if path and path.suffix == ".jsonl" else None

    def _handle_record(self, record: JsonObject) -> None:
        payload = record.get("payload") or {}
        payload_type = str(payload.get("type"))
        if record.get("type") == "token_usage_record":
            response_tokens = count_tokens(payload.get("usage") or {})
            self.token_count += response_tokens
            self.next_response_tokens = response_tokens if self._has_new_tool_call else 0
            self._has_new_tool_call = False
        elif payload_type == "token_count":
            self.subscription = _parse_subscription(payload.get("rate_limits") or {}) or self.subscription
        elif payload_type in ("custom_tool_call", "function_call"):
            tool_input = payload.get("input") or payload.get("arguments", "")
            self._pending_tool_calls[payload["call_id"]] = _ToolCall(payload["name"], tool_input)
            self._has_new_tool_call = True
        elif payload_type == "item_completed" and payload["item"].get("type") in ("CommandExecution", "FileChange"):
            self._handle_execution(payload)
        elif payload_type.endswith("_call_output"):
            self._handle_tool_output(payload)

    def _handle_execution(self, payload: JsonObject) -> None:
        self._pending_tool_calls.clear()
        item = payload["item"]
        command = item["command"][-1] if item.get("command") else _PATCH_NAME
        # Codex 0.182 records a command that the sandbox denied as a failed command. Version 0.177 records no item.
        output = item.get("aggregated_output") or ""
        if output == _DENIAL_PLACEHOLDER:
            self._suspected_commands.append(command)
        elif item.get("exit_code") and _DENIAL_PATTERN.search(output):
            self._add_denial("command_execution", command, output)

    def _handle_tool_output(self, payload: JsonObject) -> None:
        """Detect denials in the output that a tool call returned to the model."""
        tool_call_id = payload.get("call_id", "")
        tool_call = self._pending_tool_calls.pop(tool_call_id, None)
        output = format_as_text(payload.get("output"))
        if _DENIAL_PATTERN.search(output):
            for command in self._suspected_commands:
                self._add_denial("command_execution", command, output)
            if tool_call:
                self._report_unrecorded_denial(tool_call, output)
        self._suspected_commands.clear()

    def _report_unrecorded_denial(self, tool_call: _ToolCall, output: str) -> None:
        """Report a denied tool call for which Codex has recorded no execution."""
        tool, tool_input = tool_call
        if match := _COMMAND_ARGUMENT_PATTERN.search(tool_input):
            tool = "command_execution"
            tool_input = parse_json_object(f'{{"command": {match[1]}}}').get("command", tool_input)
        self._on_event(StreamEvent("tool", tool, tool_input))  # stdout omits this call
        self._add_denial(tool, tool_input, output)

    def _add_denial(self, tool: str, tool_input: str, output: str) -> None:
        required_level = find_required_level(tool_input, output, self._permissions)
        self.denials.append(PermissionDenial(tool, tool_input, allow_rule=None, required_level=required_level))


def _parse_subscription(rate_limits: JsonObject) -> SubscriptionUsage | None:
    """Return the usage windows. A response that succeeds although one is exhausted is paid from credits."""
    windows = [
        UsageWindow(_format_window_name(window.get("window_minutes")), window["used_percent"], window.get("resets_at"))
        for window in rate_limits.values()
        if isinstance(window, dict) and window.get("used_percent") is not None
    ]
    if not windows:
        return None
    reset_times = [window.resets_at or 0 for window in windows if window.percent >= _EXHAUSTED_PERCENT]
    return SubscriptionUsage(windows, is_extra_usage=bool(reset_times), resets_at=max(reset_times, default=0) or None)


def _format_window_name(minutes: int | None) -> str:
    return f"{minutes / 60:g}-hour" if minutes else "current"
