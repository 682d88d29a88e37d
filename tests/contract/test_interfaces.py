"""Commands, exit codes, MCP tools, config keys, prompts and hook definitions."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest
from harness import AGENT_KIT
from mcp import Client, StdioServerParameters

from contract import schemas
from contract.scenario import CONFIG

PROMPT_DIRECTORY = Path(__file__).parents[2] / "prompts"
PROMPT_VARIABLES = {
    "autonomy-1": set(),
    "autonomy-2": set(),
    "autonomy-3": set(),
    "autonomy-4": set(),
    "briefing": {"attention", "diary", "experiences", "goals", "kit", "knowledge", "memory", "working"},
    "draft": set(),
    "notes": {"notes"},
    "wake": {"autonomy", "deadline", "now", "permissions", "wrap_by"},
}
MCP_ARGUMENTS = {
    "restore": set(),
    "recall": {"query", "limit"},
    "show": {"id", "limit"},
    "remember": {"text", "type", "topic", "replaces"},
    "wrap": {"diary", "summary", "next", "questions", "experiences", "goals", "knowledge"},
    "goal": {"action", "text", "long_term"},
    "propose": {"text", "kind", "name", "when", "why", "replaces"},
}
MCP_REQUIRED_ARGUMENTS = {
    "recall": {"query"},
    "show": {"id"},
    "remember": {"text"},
    "goal": {"action"},
    "propose": {"text"},
}


@pytest.fixture(scope="module")
def initialized_box(shared_machine):
    shared_machine.run_cli("init", "--agent", "both", "--no-learning")
    return shared_machine


def override_prompt(machine, name):
    """Replace the prompt `name` with one line for each of its variables."""
    lines = [f"Override of {name}.", *(f"{variable}=<${variable}>" for variable in sorted(PROMPT_VARIABLES[name]))]
    machine.write_file(f".agent-kit/prompts/{name}.md", "\n".join(lines))


def assert_prompt_is_rendered(text, name):
    assert f"Override of {name}." in text
    for variable in PROMPT_VARIABLES[name]:
        assert f"{variable}=<" in text
        assert f"{variable}=<$" not in text


@pytest.mark.parametrize(("command", "expected_options"), schemas.load_expected("options").items())
def test_command_keeps_its_options(shared_machine, command, expected_options):
    assert set(expected_options) <= set(schemas.parse_options(schemas.read_help(shared_machine, command)))


@pytest.mark.parametrize(
    ("command_line", "exit_code"),
    [
        ("status", 0),
        ("recall unmatched", 0),
        ("show e-000000000000", 1),
        ("approve r-00000000", 1),
        ("unknown-command", 2),
        ("status --unknown-option", 2),
        ("remember", 2),
        ("run --timeout soon", 2),
    ],
)
def test_exit_code(initialized_box, command_line, exit_code):
    result = initialized_box.run_cli(*command_line.split(), check=False)
    assert result.returncode == exit_code
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_mcp_tools_keep_their_arguments(initialized_box):
    server = StdioServerParameters(
        command=str(AGENT_KIT), args=["mcp"], env=initialized_box.env, cwd=initialized_box.root
    )

    async def list_input_schemas():
        async with Client(server) as client:
            return {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}

    input_schemas = asyncio.run(list_input_schemas())
    for name, arguments in MCP_ARGUMENTS.items():
        assert arguments <= set(input_schemas[name].get("properties", ())), name
        assert set(input_schemas[name].get("required", ())) <= MCP_REQUIRED_ARGUMENTS.get(name, set()), name


@pytest.mark.slow
def test_every_config_key_is_accepted(machine):
    """One unknown key would make `status` report the default limits."""
    machine.run_cli("init", "--agent", "claude")
    machine.write_file("agent-kit.yaml", CONFIG.format(host="claude"))
    limits = machine.run_json("status")["limits"]
    assert limits.items() >= {"day_usd": 7.5, "day_tokens": 5_000_000, "day_runs": 24, "day_drafts": 15}.items()


@pytest.mark.parametrize("language_directory", [".", "ja"])
@pytest.mark.parametrize("name", PROMPT_VARIABLES)
def test_shipped_prompt_keeps_its_file_name(name, language_directory):
    assert (PROMPT_DIRECTORY / language_directory / f"{name}.md").is_file()


def test_prompt_overrides_are_rendered(machine, claude):
    machine.run_cli("init", "--agent", "claude")
    machine.write_config(auth="api_key", run={"autonomy": 4})
    for name in PROMPT_VARIABLES:
        override_prompt(machine, name)
    machine.run_cli("run")
    for name in ("briefing", "wake", "autonomy-4"):
        assert_prompt_is_rendered(claude.get_sent_text(drafting=False), name)

    machine.run_cli("remember", "The invoice exporter needs the Shift_JIS codepage for Kanda Bank", "--topic", "banks")
    machine.run_cli("recall", "codepage")
    payload = {"session_id": "one", "prompt": "Which codepage does the invoice exporter need for Kanda Bank?"}
    result = machine.run_command(
        machine.root / ".git/agent-kit/bin/agent-kit-hook", "prompt", "claude", input=json.dumps(payload)
    )
    assert_prompt_is_rendered(result.stdout, "notes")

    machine.run_cli("learn", Path(__file__).parents[1] / "fixtures/transcripts/claude-interactive.jsonl")
    assert_prompt_is_rendered(claude.get_sent_text(drafting=True), "draft")


def test_command_entry_point(shared_machine):
    result = shared_machine.run_command(
        sys.executable, "-c", "from agent_kit.__main__ import main; main()", "--version"
    )
    assert re.fullmatch(r"agent-kit \d\S+\n", result.stdout)


def test_hook_entry_point(initialized_box):
    arguments = [initialized_box.root / ".git/agent-kit", "tool", "claude"]
    payload = json.dumps({"tool_input": {"command": "echo text >> CLAUDE.md"}})
    result = initialized_box.run_command(
        sys.executable, "-c", "from agent_kit.hooks import main; main()", *arguments, input=payload
    )
    assert json.loads(result.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"


@pytest.mark.parametrize(
    ("host_name", "path", "event", "argument", "timeout"),
    [
        ("claude", ".claude/settings.local.json", "SessionStart", "start", 30),
        ("claude", ".claude/settings.local.json", "UserPromptSubmit", "prompt", 10),
        ("claude", ".claude/settings.local.json", "PreToolUse", "tool", 10),
        ("claude", ".claude/settings.local.json", "SessionEnd", "end", 5),
        ("codex", ".codex/hooks.json", "SessionStart", "start", 30),
        ("codex", ".codex/hooks.json", "UserPromptSubmit", "prompt", 10),
        ("codex", ".codex/hooks.json", "SessionEnd", "end", 3),
    ],
)
def test_hook_definition_is_unchanged(initialized_box, host_name, path, event, argument, timeout):
    """Codex trusts a hook by the hash of its definition, so any change disables it until the user trusts it again."""
    command = f"{initialized_box.root}/.git/agent-kit/bin/agent-kit-hook {argument} {host_name}"
    expected_group = {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}
    if event == "PreToolUse":
        expected_group["matcher"] = "Bash"
    assert json.loads((initialized_box.root / path).read_text())["hooks"][event] == [expected_group]
