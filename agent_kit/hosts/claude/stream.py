"""Parsing Claude Code's `stream-json` output into progress events, cost and outcome."""

import math
from collections import defaultdict

from agent_kit.hosts.json_values import JsonObject, format_as_text, parse_json_object
from agent_kit.hosts.model_calls import describe_process_failure
from agent_kit.hosts.protocol import CallResult, EventHandler, Outcome, StreamEvent, SubscriptionUsage, UsageWindow
from agent_kit.util.processes import ProcessResult

# Only the last line reports the cost. Until then it is estimated from these prices; the first match applies.
_USD_PER_MILLION_INPUT_TOKENS = {
    "haiku-5": 0.1,
    "haiku": 1.0,
    "sonnet-5-6": 2.0,
    "sonnet": 3.0,
    "opus-5-6": 4.0,
    "opus": 5.0,
}
_DEFAULT_USD_PER_MILLION_INPUT_TOKENS = 10.0
_PRICE_MULTIPLIERS = {
    "input_tokens": 1,
    "cache_creation_input_tokens": 2,
    "cache_read_input_tokens": 0.1,
    "output_tokens": 5,
}
_NEXT_RESPONSE_FACTOR = 1.2  # the next response is assumed to cost this much more than the most expensive one
_USD_TOLERANCE = 1e-9
_USD_DECIMAL_PLACES = 8
_OUTCOME_BY_ERROR: dict[str | None, Outcome] = {
    "authentication_failed": "auth",
    "billing_error": "auth",
    "rate_limit": "rate_limited",
}
_OUTCOME_BY_HTTP_STATUS: dict[int | None, Outcome] = {401: "auth", 403: "auth", 429: "rate_limited"}


class StreamParser:
    """The state of one `claude --print` call, updated from each line of its stdout.

    `previous_usd` is the cost of a resumed session before this call. `invoked_skill` is the skill that the prompt
    invokes by name. The call is to be stopped when another response could exceed `max_usd`.
    """

    def __init__(
        self,
        on_event: EventHandler,
        previous_usd: float = 0,
        invoked_skill: str | None = None,
        max_usd: float = math.inf,
    ) -> None:
        self._max_usd = max_usd
        self._has_reached_limit = False
        self._response_costs: dict[str, float] = defaultdict(float)  # by message id
        self.invoked_skill = invoked_skill
        self._on_event = on_event
        self._previous_usd = previous_usd
        self._result = CallResult(outcome="failed", usd=0.0)
        self._result_record: JsonObject = {}
        self._error_code: str | None = None
        self._estimated_costs: dict[tuple[str, str], float] = {}  # by message id and token type
        self._partial_messages: dict[str | None, JsonObject] = {}  # by the subagent's tool call id; None: the agent
        self._skill_by_tool_call_id: dict[str, str] = {}

    @property
    def permission_denials(self) -> list[JsonObject]:
        """The denied tool calls that the final record lists."""
        return list(self._result_record.get("permission_denials", []))

    def parse_line(self, line: str) -> bool:
        """Process one line of stdout, ignoring unknown record types. Return True if the call must be stopped."""
        record = parse_json_object(line)
        match record.get("type"):
            case "system":
                self._handle_system_record(record)
            case "stream_event":
                self._handle_partial_message(record)
            case "assistant":
                self._handle_assistant_message(record)
            case "user":
                self._handle_user_message(record)
            case "rate_limit_event":
                self._handle_rate_limit(record["rate_limit_info"])
            case "result":
                self._handle_result_record(record)
        return self._has_reached_limit

    def emit_tick(self) -> None:
        """Emit the periodic `tick` event."""
        self._on_event(StreamEvent("tick"))

    def build_result(self, process: ProcessResult) -> CallResult:
        """Return the result of the call after `process` has exited."""
        record = self._result_record
        result = self._result
        result.structured_output = record.get("structured_output")
        if process.timed_out:
            result.outcome = "timeout"
        elif record.get("subtype") == "error_max_budget_usd" or self._has_reached_limit:
            result.outcome = "budget"
        elif record and not record.get("is_error") and process.exit_code == 0:
            result.outcome = "denied" if record.get("permission_denials") else "ok"
            result.text = record.get("result") or result.text
        else:
            result.outcome = self._classify_failure()
            result.text = self._get_error_message() or describe_process_failure("claude", process)
        if result.outcome != "rate_limited":
            result.resets_at = None
        return result

    def _classify_failure(self) -> Outcome:
        if self._error_code in _OUTCOME_BY_ERROR:
            return _OUTCOME_BY_ERROR[self._error_code]
        return _OUTCOME_BY_HTTP_STATUS.get(self._result_record.get("api_error_status"), "failed")

    def _get_error_message(self) -> str:
        record = self._result_record
        if not record.get("is_error"):
            return ""
        return record.get("result") or "; ".join(record.get("errors", []))

    def _handle_system_record(self, record: JsonObject) -> None:
        if record.get("subtype") == "init" and not self._result.session_id:
            self._result.session_id = record["session_id"]
            self._on_event(StreamEvent("session", record["session_id"]))
            if self.invoked_skill and self.invoked_skill in record.get("skills", []):
                self._result.loaded_skills.append(self.invoked_skill)

    def _handle_rate_limit(self, info: JsonObject) -> None:
        if info.get("status") == "rejected":
            self._result.resets_at = info.get("resetsAt")
        windows = {info.get("rateLimitType") or "current": info} | (info.get("unifiedWindows") or {})
        usage_windows = [
            UsageWindow(name.replace("_", "-"), 100 * window["utilization"], window.get("resetsAt"))
            for name, window in windows.items()
            if isinstance(window, dict) and window.get("utilization") is not None
        ]
        is_extra_usage = bool(info.get("isUsingOverage"))
        self._result.subscription = SubscriptionUsage(usage_windows, is_extra_usage, info.get("resetsAt"))

    def _handle_partial_message(self, record: JsonObject) -> None:
        parent_id = record.get("parent_tool_use_id")
        event = record["event"]
        message = event.get("message") or self._partial_messages.get(parent_id, {})
        self._partial_messages[parent_id] = message
        self._estimate_cost(message, event.get("usage") or message.get("usage") or {})
        if event.get("delta", {}).get("stop_reason") == "tool_use":
            self._check_limit()

    def _handle_assistant_message(self, record: JsonObject) -> None:
        message = record["message"]
        self._error_code = record.get("error")
        self._estimate_cost(message, message.get("usage") or {})
        for block in message.get("content", []):
            if block.get("type") == "text":
                self._on_event(StreamEvent("text", block["text"]))
                self._result.text = block["text"]
            elif block.get("type") == "tool_use":
                self._start_tool_call(block)
        if record.get("parent_tool_use_id"):
            self._check_limit()

    def _handle_user_message(self, record: JsonObject) -> None:
        blocks = record["message"].get("content")
        if isinstance(blocks, list):
            for block in blocks:
                self._finish_tool_call(block)

    def _handle_result_record(self, record: JsonObject) -> None:
        self._result_record = record
        total_usd = record.get("total_cost_usd")
        if not total_usd:
            return
        includes_previous_cost = total_usd > self._previous_usd - _USD_TOLERANCE
        self._set_cost(total_usd - self._previous_usd if includes_previous_cost else total_usd)

    def _start_tool_call(self, block: JsonObject) -> None:
        self._on_event(StreamEvent("tool", block["name"], format_as_text(block["input"])))
        if block["name"] == "Skill":
            self._skill_by_tool_call_id[block["id"]] = str(block["input"].get("skill"))

    def _finish_tool_call(self, block: JsonObject) -> None:
        tool_call_id = str(block.get("tool_use_id"))
        if not block.get("is_error") and tool_call_id in self._skill_by_tool_call_id:
            self._result.loaded_skills.append(self._skill_by_tool_call_id[tool_call_id])

    def _check_limit(self) -> None:
        """Check whether the budget covers another response. Call this only if another request will follow."""
        next_usd = _NEXT_RESPONSE_FACTOR * max(self._response_costs.values(), default=0)
        if (self._result.usd or 0) + next_usd > self._max_usd:
            self._has_reached_limit = True

    def _estimate_cost(self, message: JsonObject, usage: JsonObject) -> None:
        """Add the part of `usage` that is new. The stream repeats a message's cumulative token counts."""
        input_price = _get_input_price(message.get("model", ""))
        additional_usd = 0.0
        for token_type, multiplier in _PRICE_MULTIPLIERS.items():
            key = (message.get("id", ""), token_type)
            token_count = usage.get(token_type) or 0
            cost = token_count * multiplier * input_price / 1_000_000
            previous_cost = self._estimated_costs.get(key, 0)
            if cost > previous_cost:
                additional_usd += cost - previous_cost
                self._estimated_costs[key] = cost
        if additional_usd:
            self._response_costs[message.get("id", "")] += additional_usd
            self._set_cost((self._result.usd or 0) + additional_usd)

    def _set_cost(self, usd: float) -> None:
        self._result.usd = max(0.0, round(usd, _USD_DECIMAL_PLACES))
        self._on_event(StreamEvent("usage", usd=self._result.usd))


def _get_input_price(model: str) -> float:
    """Return the price of `model`, in USD per million input tokens."""
    for family, price in _USD_PER_MILLION_INPUT_TOKENS.items():
        if family in model:
            return price
    return _DEFAULT_USD_PER_MILLION_INPUT_TOKENS
