"""Every case, in the order in which they run."""

from speed import command_cases, hook_cases, host_cases, page_cases, tool_cases

CASES_BY_GROUP = {
    "hook": hook_cases.CASES,
    "command": [*command_cases.CASES, *host_cases.CASES, tool_cases.START_CASE, *page_cases.START_CASES],
    "MCP tool": tool_cases.CASES,
    "page": page_cases.CASES,
}
