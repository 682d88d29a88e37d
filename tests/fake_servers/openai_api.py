"""As much of the OpenAI Responses API as Codex needs."""

import json
from uuid import uuid4

ROUTE = "/v1/responses"


def is_drafting(request):
    return "format" in (request.get("text") or {})


def generate_output_items(step):
    tool = step.tool if step.shell is None else ("exec_command", {"cmd": step.shell})
    text = step.text if step.answer is None else json.dumps(step.answer, ensure_ascii=False)
    if text is not None:
        content = [{"type": "output_text", "text": text}]
        yield {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": content}
    if tool:  # Codex's models call tools from JavaScript
        call = {"type": "custom_tool_call", "id": f"ctc_{uuid4().hex}", "call_id": f"call_{uuid4().hex}"}
        yield {**call, "name": "exec", "input": f"text(await tools.{tool[0]}({json.dumps(tool[1])}));"}


def generate_events(step, request):
    response = {"id": f"resp_{uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    for item in generate_output_items(step):
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": step.tokens, "output_tokens": step.output_tokens}
    yield {
        "type": "response.completed",
        "response": {**response, "usage": {**usage, "total_tokens": sum(usage.values())}},
    }
