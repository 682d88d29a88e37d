"""The cases for the MCP server: its start, and one call of each tool on a running server."""

import json
from functools import cache

from agent_kit.services import memory_commands
from speed.measurement import Case
from speed.scenario import OLD_EXPERIENCE_ID, QUERY, generate_text

_HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "0"}}


def _send_message(server, **fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), file=server.stdin, flush=True)


def _send_request(server, method, params):
    _send_message(server, id=1, method=method, params=params)
    response = json.loads(server.stdout.readline())
    if "error" in response or response["result"].get("isError"):
        raise RuntimeError(f"{method} {params} failed: {response}")


def _initialize_server(server):
    _send_request(server, "initialize", _HANDSHAKE)
    _send_message(server, method="notifications/initialized")


@cache
def _get_server(scenario):
    server = scenario.start_shared_server("mcp")
    _initialize_server(server)
    return server


def _time_server_start(scenario):
    def start_server():
        with scenario.start_server("mcp") as server:
            _initialize_server(server)

    return scenario.timer.time_call(start_server)


def _time_tool(scenario, name, **arguments):
    params = {"name": name, "arguments": arguments}
    return scenario.timer.time_call(_send_request, _get_server(scenario), "tools/call", params)


def _time_pin(scenario):
    fact_id = scenario.create_fact()
    measurement = _time_tool(scenario, "pin", id=fact_id)
    memory_commands.set_pinned(scenario.project, fact_id, pinned=False)  # the space for pinned facts is limited
    return measurement


def _time_wrap(scenario):
    return _time_tool(scenario, "wrap", summary=generate_text(), diary={"content": generate_text()})


START_CASE = Case("mcp, until it responds", _time_server_start)
CASES = [
    Case("restore", lambda scenario: _time_tool(scenario, "restore")),
    Case("recall", lambda scenario: _time_tool(scenario, "recall", query=QUERY)),
    Case("show", lambda scenario: _time_tool(scenario, "show", id=OLD_EXPERIENCE_ID)),
    Case("remember", lambda scenario: _time_tool(scenario, "remember", text=generate_text())),
    Case("pin", _time_pin),
    Case("unpin", lambda scenario: _time_tool(scenario, "unpin", id=scenario.create_fact(pin=True))),
    Case("wrap", _time_wrap),
    Case("goal", lambda scenario: _time_tool(scenario, "goal", action="add", text=generate_text())),
    Case("propose", lambda scenario: _time_tool(scenario, "propose", text=generate_text())),
]
