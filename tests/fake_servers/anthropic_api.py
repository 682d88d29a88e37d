"""As much of the Anthropic Messages API as Claude Code needs."""

import json
from uuid import uuid4

ROUTE = "/v1/messages"


def is_drafting(request):
    return any(tool.get("name") == "StructuredOutput" for tool in request.get("tools", []))


def generate_events(step, request):
    tool = step.tool
    if step.shell is not None:
        tool = ("Bash", {"command": step.shell})
    if step.answer is not None:
        tool = ("StructuredOutput", step.answer)
    blocks = []
    if step.text is not None:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}))
    for _ in range(step.tool_call_count if tool else 0):
        start = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": tool[0], "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(tool[1])}))
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": request["model"]}
    usage = {"input_tokens": step.tokens, "output_tokens": 1}  # as in the real API, the true count comes last
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": step.output_tokens}}
    yield {"type": "message_stop"}
