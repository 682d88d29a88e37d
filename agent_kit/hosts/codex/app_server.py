"""Querying Codex's state through `codex app-server`. The queries change nothing and call no model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from agent_kit import __version__
from agent_kit.hosts.codex.config import API_KEY_VARIABLE
from agent_kit.hosts.json_values import JsonObject, parse_json_object
from agent_kit.hosts.setup_checks import CHECK_TIMEOUT_SECONDS
from agent_kit.util.processes import ProcessStartError, run_process


class CodexState(NamedTuple):
    """The config, login, skills and hooks that apply in a directory."""

    config: JsonObject  # all layers, merged
    login: JsonObject  # the stored login, regardless of a key in the environment
    skill_names: list[str]
    hooks: list[JsonObject]
    hook_warnings: list[str]
    profile: str | None = None  # the `--profile` that has been merged into `config`


def query_state(directory: Path, env: Mapping[str, str]) -> CodexState:
    """Return the state of Codex in `directory`. Raise `ProcessStartError` if a query fails."""
    parameters_by_method: dict[str, JsonObject] = {
        "config/read": {"cwd": str(directory)},
        "account/read": {},
        "skills/list": {"cwds": [str(directory)]},
        "hooks/list": {"cwds": [str(directory)]},
    }
    responses: dict[str, JsonObject] = {}

    def collect_response(line: str) -> bool:
        """Store a response. Return True, which stops the server, once all have arrived."""
        message = parse_json_object(line)
        if message.get("id") in parameters_by_method:
            responses[message["id"]] = message
        return len(responses) == len(parameters_by_method)

    process = run_process(
        ["codex", "--disable", "plugins", "--disable", "apps", "app-server"],
        cwd=directory,
        env={name: value for name, value in env.items() if name != API_KEY_VARIABLE},
        stdin=_encode_requests(parameters_by_method),
        keep_stdin_open=True,
        on_line=collect_response,
        timeout=CHECK_TIMEOUT_SECONDS,
        grace_period=1,
    )
    try:
        return _parse_state(responses)
    except LookupError, TypeError:
        cause = _get_failure_cause(responses, process.stderr)
        raise ProcessStartError(f"Codex could not report its settings ({cause}). Run `codex doctor`.") from None


def _encode_requests(parameters_by_method: dict[str, JsonObject]) -> bytes:
    """Return the handshake and the requests as JSON Lines. The id of each request is its method."""
    client_info = {"name": "agent-kit", "version": __version__}
    messages: list[JsonObject] = [
        {"id": "initialize", "method": "initialize", "params": {"clientInfo": client_info}},
        {"method": "initialized"},
    ]
    for method, parameters in parameters_by_method.items():
        messages.append({"id": method, "method": method, "params": parameters})
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


def _parse_state(responses: dict[str, JsonObject]) -> CodexState:
    skills = responses["skills/list"]["result"]["data"][0]["skills"]
    hook_listing = responses["hooks/list"]["result"]["data"][0]
    return CodexState(
        config=responses["config/read"]["result"]["config"],
        login=responses["account/read"]["result"],
        skill_names=[skill["name"] for skill in skills if skill.get("enabled", True)],
        hooks=hook_listing["hooks"],
        hook_warnings=hook_listing.get("warnings", []),
    )


def _get_failure_cause(responses: dict[str, JsonObject], stderr: str) -> str:
    """Return the last error response, or else the last line of `stderr`."""
    messages = [str(response["error"].get("message", "")) for response in responses.values() if "error" in response]
    if not messages:
        messages = stderr.strip().splitlines()
    return messages[-1] if messages else "no response"
