"""Parsing the output of `codex exec --json` into progress events, token usage and outcome."""

import re
from collections.abc import Mapping

from agent_kit.hosts.codex.rollout_monitor import RolloutMonitor, count_tokens
from agent_kit.hosts.json_values import JsonObject, format_as_text, parse_json_object
from agent_kit.hosts.model_calls import describe_process_failure
from agent_kit.hosts.protocol import CallResult, EventHandler, ModelCall, Outcome, SessionCall, StreamEvent
from agent_kit.util.processes import ProcessResult

# A failed turn has no error code, only Codex's own message. The model's text is never matched.
_FAILURE_PATTERNS: dict[Outcome, str] = {
    "auth": r"unexpected status 40[13]|Missing environment variable|Your access token|Quota exceeded",
    "rate_limited": r"exceeded retry limit, last status: 429|You.ve hit your usage limit",
}
_SKILL_FILE_PATTERN = re.compile(r"skills/(?:[^\s/]+/)*([^\s/]+)/SKILL\.md")
_ESTIMATED_BYTES_PER_TOKEN = 3
_RESPONSE_HEADROOM = 2  # one response may already be in progress when the previous one is read from the rollout


class StreamParser:
    """The state of one `codex exec` call, updated from its stdout and its rollout. Create it before Codex starts.

    `invoked_skill` is the installed skill that the prompt invokes by name.
    """

    def __init__(
        self, call: ModelCall, on_event: EventHandler, env: Mapping[str, str], invoked_skill: str | None = None
    ) -> None:
        self._call = call
        self._on_event = on_event
        self._result = CallResult(outcome="failed", loaded_skills=[invoked_skill] if invoked_skill else [])
        self._is_completed = False
        self._has_reached_token_limit = False
        self._failure_message = ""
        self._reported_item_ids: set[str] = set()
        self._is_resumed = isinstance(call, SessionCall) and bool(call.resume_session_id)
        self._monitor: RolloutMonitor | None = None  # an ephemeral call has no rollout
        if isinstance(call, SessionCall) and call.persist:
            self._monitor = RolloutMonitor(call, on_event, env)

    def parse_line(self, line: str) -> None:
        """Process one line of stdout. Unknown record types are ignored."""
        record = parse_json_object(line)
        match record.get("type"):
            case "thread.started":
                self._result.session_id = record["thread_id"]
                self._on_event(StreamEvent("session", record["thread_id"]))
            case "item.started" | "item.completed":
                self._handle_item(record["item"])
            case "turn.failed":
                self._failure_message = record["error"]["message"]
            case "turn.completed":
                self._handle_completed_turn(record)

    def poll_rollout(self) -> bool:
        """Read the rollout and emit a `tick` event. Return True if Codex must be stopped at the token limit."""
        self._read_rollout()
        self._on_event(StreamEvent("tick"))
        headroom = _RESPONSE_HEADROOM * self._monitor.next_response_tokens if self._monitor else 0
        if self._result.tokens + headroom >= self._call.max_tokens and not self._is_completed:
            self._has_reached_token_limit = True
        return self._has_reached_token_limit

    def build_result(self, process: ProcessResult) -> CallResult:
        """Return the result of the call after `process` has exited."""
        result = self._result
        if self._monitor:
            result.denials = self._monitor.denials
            result.subscription = self._monitor.subscription
        if self._is_completed and not process.timed_out:
            result.outcome = "denied" if result.denials else "ok"
        elif process.timed_out or self._has_reached_token_limit:
            result.outcome = "budget" if self._has_reached_token_limit else "timeout"
            if result.session_id and not self._monitor:  # no usage was reported, so charge for the prompt
                self._update_token_count(len(self._call.prompt.encode(errors="replace")) // _ESTIMATED_BYTES_PER_TOKEN)
        else:
            result.outcome = _classify_failure(self._failure_message)
            result.text = self._failure_message or describe_process_failure("codex", process)
        if result.outcome == "rate_limited" and result.subscription:
            result.resets_at = result.subscription.resets_at
        result.loaded_skills = list(dict.fromkeys(result.loaded_skills))
        return result

    def _handle_item(self, item: JsonObject) -> None:
        if item["type"] == "tool_call" and item.get("tool") == "exec":
            return  # the JavaScript wrapper of commands and patches, which have items of their own
        if item["type"] == "agent_message":
            self._result.text = item["text"]
            self._on_event(StreamEvent("text", item["text"]))
        elif item["type"] not in ("error", "reasoning") and item["id"] not in self._reported_item_ids:
            self._reported_item_ids.add(item["id"])
            detail = format_as_text(item.get("command") or item.get("changes") or item)
            self._on_event(StreamEvent("tool", item["type"], detail))
        if item.get("exit_code") == 0:  # the model loads a skill by reading its file
            self._result.loaded_skills += _SKILL_FILE_PATTERN.findall(item.get("command", ""))

    def _handle_completed_turn(self, record: JsonObject) -> None:
        self._is_completed = True
        self.poll_rollout()
        # After a resume, this usage covers the whole thread, so it is only a fallback.
        if not self._is_resumed or not self._result.tokens:
            self._update_token_count(count_tokens(record.get("usage", {})))

    def _read_rollout(self) -> None:
        if self._monitor:
            self._monitor.read_new_records(self._result.session_id)
            self._update_token_count(self._monitor.token_count)

    def _update_token_count(self, token_count: int) -> None:
        if token_count > self._result.tokens:
            self._result.tokens = token_count
            self._on_event(StreamEvent("usage", tokens=token_count))


def _classify_failure(message: str) -> Outcome:
    for outcome, pattern in _FAILURE_PATTERNS.items():
        if re.match(pattern, message):
            return outcome
    return "failed"
