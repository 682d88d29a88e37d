"""A denied command that the agent proposes through MCP is shown on the page before approval."""

import json

import pytest

from agent_kit.mcp_server import execute_tool


@pytest.mark.slow
def test_page_shows_the_deny_rule_in_the_exact_change(machine, project, client):
    result = execute_tool(project, "propose", {"text": "Use pnpm.", "deny_commands": ["npm install"]})
    rule_id = json.loads(result.content[0].text)["id"]
    assert "Bash(npm install *)" in client.get("item", id=rule_id).text
    settings_path = machine.root / ".claude/settings.local.json"
    assert "npm" not in settings_path.read_text()

    client.post(client.find_form("Approve", id=rule_id))
    assert "Bash(npm install *)" in settings_path.read_text()
    client.post(client.find_form("Retire", id=rule_id, action="retire"))
    assert "npm" not in settings_path.read_text()
