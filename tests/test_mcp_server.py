"""The MCP server, with the SDK's client and with the real Claude Code."""

import asyncio
import json
import subprocess
import sys

import pytest
from harness import AGENT_KIT
from mcp import Client, StdioServerParameters

from agent_kit import mcp_server
from agent_kit.learning.candidates.store import load_candidates
from agent_kit.reports.record_lookup import find_record
from agent_kit.services.memory_commands import remember_entry
from agent_kit.setup.install import InitOptions, init_project


@pytest.fixture
def project(machine):
    init_project(machine.root, InitOptions(agent="claude"))
    return machine.project


async def call_tool(client, tool_name, *, expect_error=False, **arguments):
    result = await client.call_tool(tool_name, arguments)
    assert result.is_error == expect_error, result.content
    return result.content[0].text


async def call_json_tool(client, tool_name, **arguments):
    return json.loads(await call_tool(client, tool_name, **arguments))


async def call_every_tool(server_parameters):
    """Return the id of the proposed rule, and the ids of the written entries."""
    async with Client(server_parameters) as client:
        tool_names = {tool.name for tool in (await client.list_tools()).tools}
        assert tool_names == {"restore", "recall", "show", "remember", "pin", "unpin", "wrap", "goal", "propose"}

        fact = await call_json_tool(client, "remember", text="請求書は月末に送る", topic="billing")
        hits = await call_json_tool(client, "recall", query="請求書")
        assert hits[0]["id"] == fact["id"]
        assert "月末" in await call_tool(client, "show", id=fact["id"])
        assert (await call_json_tool(client, "unpin", id=fact["id"][:6]))["id"] == fact["id"]
        assert "月末" in await call_tool(client, "show", id=fact["id"][:6])

        goal = await call_json_tool(client, "goal", action="add", text="Ship it")
        open_goals = await call_json_tool(client, "goal", action="list")
        assert [open_goal["id"] for open_goal in open_goals] == [goal["id"]]
        await call_tool(client, "goal", action="done", text=goal["id"][:6])

        wrap_ids = await call_json_tool(client, "wrap", summary="Half done", diary={"title": "Day", "content": "Good."})
        assert "Half done" in await call_tool(client, "restore")

        rule = await call_json_tool(client, "propose", text="Use tabs.", why="Asked twice")
        assert "no tool 'approve'" in await call_tool(client, "approve", id=rule["id"], expect_error=True)
        return rule["id"], [fact["id"], goal["id"], *wrap_ids["diary"], *wrap_ids["hand_off"]]


@pytest.mark.slow
def test_client_writes_are_attributed_to_the_agent(machine, project):
    server_parameters = StdioServerParameters(
        command=str(AGENT_KIT), args=["mcp", "--project", str(machine.root)], env=dict(machine.env), cwd=machine.home
    )

    rule_id, entry_ids = asyncio.run(call_every_tool(server_parameters))

    assert {find_record(project, entry_id).author for entry_id in entry_ids} == {"agent"}
    candidate = load_candidates(project)[rule_id]
    assert candidate.state == "waiting"
    assert candidate.metadata.origin == "agent"
    assert candidate.evidence[0].speaker == "agent"
    assert "Use tabs." not in (machine.root / "CLAUDE.md").read_text()
    assert not machine.run_git("status", "--porcelain", cwd=project.memory_directory)


@pytest.mark.parametrize(
    ("tool_name", "arguments", "expected_text"),
    [
        ("wrap", {"summary": "Lost", "next_steps": ["This"]}, "next_steps"),
        ("show", {"id": "missing"}, "No record has the id 'missing'"),
    ],
)
def test_invalid_arguments_return_error_result(project, tool_name, arguments, expected_text):
    result = mcp_server.execute_tool(project, tool_name, arguments)

    assert result.is_error
    assert expected_text in result.content[0].text


@pytest.mark.slow
def test_stdout_contains_only_protocol_messages(machine, project):
    machine.write_file("memory/diary.json", "{broken")  # repairing it produces a warning
    client_info = {"name": "test", "version": "0"}
    initialize_params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info}
    with subprocess.Popen(
        [AGENT_KIT, "mcp"], cwd=machine.root, env=machine.env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:

        def send_message(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send_message(id=1, method="initialize", params=initialize_params)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "agent-kit"
        send_message(method="notifications/initialized")
        send_message(id=2, method="tools/call", params={"name": "remember", "arguments": {"text": "A note"}})
        assert not json.loads(server.stdout.readline())["result"]["isError"]
        assert server.communicate(timeout=60)[0] == ""
    assert server.returncode == 0


def test_missing_extra_prints_install_command(machine):
    script = "import sys; sys.modules['mcp'] = None; from agent_kit.__main__ import main; main()"

    result = machine.run_command(sys.executable, "-c", script, "mcp", check=False)

    assert result.returncode == 1
    assert "agent-kit[mcp]" in result.stderr
    assert not result.stdout


def test_claude_code_calls_recall_and_wrap(machine, claude, project):
    project.opt_in_path.unlink()
    remember_entry(project, "The warehouse closes at 16:45")
    newer_experiences = [f"--experience=Step {number} is done" for number in range(20)]
    machine.run_cli("wrap", *newer_experiences)  # these displace the entry from the briefing
    claude.queue_step(tool=("mcp__memory__recall", {"query": "warehouse"}))
    claude.queue_step(tool=("mcp__memory__wrap", {"diary": {"title": "Hours", "content": "Written over MCP."}}))
    mcp_config = json.dumps({"mcpServers": {"memory": {"command": str(AGENT_KIT), "args": ["mcp"]}}})

    claude.run_session("Hello", "--mcp-config", mcp_config, "--allowedTools", "mcp__memory")

    assert "16:45" not in claude.get_sent_text(0)
    assert "16:45" in claude.get_sent_text(1)
    (entry,) = find_record(project, "diary").entries
    assert entry.text == "Written over MCP."
    assert entry.author == "agent"
