"""The HTTP server that both stand-ins share: it records each request and answers with the next scripted step."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EMPTY_DRAFT = {"summary": {"title": "A conversation", "text": "Nothing of note.", "next": []}, "candidates": []}


@dataclass
class Step:
    """One reply of the model, and the requests that may take it."""

    text: str | None = None
    shell: str | None = None
    tool: tuple[str, object] | None = None  # any other tool of the host: its name and input
    tool_call_count: int = 1  # parallel calls of that tool, in the Anthropic API
    answer: object = None  # a drafting call's structured answer
    status: int = 200
    error: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    delay: float = 0
    tokens: int = 100  # input tokens, which drive the cost
    output_tokens: int = 10
    drafting: bool | None = False  # for drafting calls, for sessions, or (None) for either
    when: str = ""  # only for a request that holds this text
    repeat: bool = False  # never used up


def join_strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(filter(None, map(join_strings, value)))
    return value if isinstance(value, str) else ""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send_reply(self, status, text, content_type="application/json", headers=None):
        data = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send_reply(404, "{}")

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.partition("?")[0] != server.api.ROUTE:
            return self.do_GET()
        request = json.loads(body)
        step = server.pop_step(request, self.headers.get("x-api-key") or self.headers.get("authorization", ""))
        server.closing.wait(step.delay)
        if step.status != 200:
            error = {"type": "api_error", "message": "scripted error", **step.error}
            return self.send_reply(step.status, json.dumps({"type": "error", "error": error}), headers=step.headers)
        events = "".join(
            f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in server.api.generate_events(step, request)
        )
        return self.send_reply(200, events, "text/event-stream", step.headers)


class FakeModelServer(ThreadingHTTPServer):
    """Serves `api`, a module with ROUTE, is_drafting and generate_events, from a thread for the length of a `with`."""

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), Handler)
        self.api = api
        self.steps = []
        self.requests = []
        self.keys = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A host that was stopped resets its connection."""

    def pop_step(self, request, key):
        drafting = self.api.is_drafting(request)
        text = join_strings(request)
        with self.lock:
            self.requests.append(request)
            self.keys.append(key.removeprefix("Bearer "))
            for index, step in enumerate(self.steps):
                if step.drafting in (None, drafting) and step.when in text:
                    return step if step.repeat else self.steps.pop(index)
        return Step(answer=EMPTY_DRAFT) if drafting else Step(text="OK")
