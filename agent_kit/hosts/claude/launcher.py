"""Starting Claude Code for an unattended session or a drafting call."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent_kit.hosts import environment, model_calls
from agent_kit.hosts.claude import hook_output, provider, sandbox, sessions, settings
from agent_kit.hosts.claude.permissions import UnattendedPolicy
from agent_kit.hosts.claude.stream import StreamParser
from agent_kit.hosts.environment import build_host_environment, build_session_variables
from agent_kit.hosts.json_values import JsonObject, format_as_text, parse_json_object
from agent_kit.hosts.protocol import CallResult, EventHandler, ModelCall, PermissionDenial, SessionCall
from agent_kit.hosts.provider import check_provider
from agent_kit.hosts.setup_checks import CHECK_TIMEOUT_SECONDS
from agent_kit.hosts.skills import find_invoked_skill
from agent_kit.project import Project
from agent_kit.project.unattended import WORKER_VARIABLE
from agent_kit.util import files
from agent_kit.util.processes import run_process

_STREAM_OPTIONS = (
    "--print",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--permission-mode=dontAsk",
)
_DRAFT_OPTIONS = (
    "--safe-mode",
    "--tools=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--max-turns=3",
    "--no-session-persistence",
)
REQUIRED_OPTIONS = (
    *_STREAM_OPTIONS,
    *_DRAFT_OPTIONS,
    "--max-budget-usd=1",
    "--settings={}",
    "--managed-settings={}",
    "--system-prompt-file=system.md",
    "--json-schema={}",
)
_DISABLED_FEATURES_ENV = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # otherwise `@path` in a prompt attaches that file
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Subagents run one at a time, because the budget is checked only between responses.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "1",
}
_SESSION_BUDGET_FRACTION = 0.8  # Claude Code stops only after the response that exceeds its limit


class _Invocation(NamedTuple):
    """The parts of a `claude --print` process that differ between a session and a drafting call."""

    options: list[str]
    prompt: str
    directory: Path
    env: dict[str, str]
    prefix: Sequence[str] = ()  # the wrapper that starts Claude Code


def is_logged_in(env: Mapping[str, str], checkout: Path) -> bool:
    """Return whether Claude Code has a login or another credential under `env`."""
    process = run_process(["claude", "auth", "status"], env=env, cwd=checkout, timeout=CHECK_TIMEOUT_SECONDS)
    return process.exit_code == 0


def run_session(project: Project, call: SessionCall, on_event: EventHandler) -> CallResult:
    """Run an unattended session. Raise `ProviderError` or `ProcessStartError` if it cannot start."""
    checkout = project.find_checkout(call.directory)  # None for a scratch copy
    env = build_host_environment(build_session_variables(project, call))
    env = _select_credentials(project, checkout or project.checkout, call, env)
    policy = UnattendedPolicy(project, call, env)
    session_settings = _build_policy_settings(policy)
    if checkout is None:
        session_settings |= provider.export_provider_settings(project, project.checkout, env)

    invoked_skill = find_invoked_skill(call.prompt, "/", call.directory / settings.SKILLS_DIRECTORY)
    parser = StreamParser(on_event, _read_session_cost(call.resume_session_id), invoked_skill, call.max_usd)
    use_briefing_hook = _can_use_briefing_hook(project, call, env)
    prompt = _build_prompt(call.prompt, "" if use_briefing_hook else call.briefing, invoked_skill)

    with (
        TemporaryDirectory(prefix="agent-kit-") as scratch_directory,
        environment.create_cache_directory() as cache_directory,
    ):
        secret_names = _list_secret_variables(project, call, env) if policy.is_isolated else []
        env["CLAUDE_ENV_FILE"] = str(_write_environment_script(call, secret_names, Path(scratch_directory, "env.sh")))
        if policy.is_isolated:
            session_settings["sandbox"] = {"autoAllowBashIfSandboxed": False}
        if policy.is_sandboxed:
            env |= environment.build_cache_variables(cache_directory)
            modes = dict(policy.path_modes)
            modes[cache_directory] = "write"
            session_settings["sandbox"] = sandbox.build_settings(project, modes, secret_names)
        if use_briefing_hook:
            session_settings["hooks"] = _write_briefing_hook(call.briefing, Path(scratch_directory, "notes.json"))
        settings_path = Path(scratch_directory, "settings.json")
        settings_path.write_bytes(files.encode_json(session_settings))
        options = [*_build_session_options(call, policy, session_settings), f"--settings={settings_path}"]
        with sandbox.delete_placeholders_on_exit(call.directory):
            result = _run_claude(
                call, _Invocation(options, prompt, call.directory, env, policy.mount.command_prefix), parser
            )
    result.denials = [_convert_denial(denial, policy) for denial in parser.permission_denials]
    return result


def run_draft(project: Project, call: ModelCall, system_prompt: str, schema: JsonObject) -> CallResult:
    """Run a drafting call. Raise `ProviderError` or `ProcessStartError` if it cannot start.

    It starts in the source session's checkout, so that Claude Code resolves the same provider. `--safe-mode` excludes
    the project's context.
    """
    checkout = sessions.find_session_checkout(project, call.source_session_id)
    env = build_host_environment({WORKER_VARIABLE: "1"})
    env.setdefault("CLAUDE_CODE_MAX_RETRIES", "2")
    env = _select_credentials(project, checkout, call, env)
    supported_schema = {key: value for key, value in schema.items() if key != "$schema"}
    with TemporaryDirectory(prefix="agent-kit-") as scratch_directory:
        system_prompt_path = Path(scratch_directory, "system.md")
        files.write_atomic(system_prompt_path, system_prompt, durable=False)
        options = [
            *_DRAFT_OPTIONS,
            f"--system-prompt-file={system_prompt_path}",
            "--json-schema",
            json.dumps(supported_schema),
            f"--settings={json.dumps({'env': _DISABLED_FEATURES_ENV})}",  # overrides `env` in the project's settings
        ]
        parser = StreamParser(on_event=lambda _: None)
        result = _run_claude(call, _Invocation(options, call.prompt, checkout, env), parser)
    if result.outcome == "budget" and result.structured_output is not None:  # the response is complete and paid for
        result.outcome = "ok"
    return model_calls.require_structured_output(result)


def _run_claude(call: ModelCall, invocation: _Invocation, parser: StreamParser) -> CallResult:
    if call.max_usd <= 0:
        return CallResult(outcome="budget", usd=0.0, text="No budget is left for this call.")
    max_usd = call.max_usd * _SESSION_BUDGET_FRACTION if isinstance(call, SessionCall) else call.max_usd
    command = ["claude", *_STREAM_OPTIONS, f"--max-budget-usd={max_usd:.8f}", *invocation.options]
    if call.model:
        command.append(f"--model={call.model}")
    prompt = invocation.prompt
    if prompt.lstrip().startswith("/") and not parser.invoked_skill:
        prompt = f"Message:\n{prompt}"  # otherwise Claude Code executes it as a slash command
    process = run_process(
        [*invocation.prefix, *command],
        cwd=invocation.directory,
        env=invocation.env | _DISABLED_FEATURES_ENV,
        stdin=prompt.encode(errors="replace"),
        timeout=call.timeout,
        on_line=parser.parse_line,
        on_tick=parser.emit_tick,
        crash_recovery=call.crash_recovery,
    )
    return parser.build_result(process)


def _select_credentials(project: Project, checkout: Path, call: ModelCall, env: dict[str, str]) -> dict[str, str]:
    """Return `env`, without the API key if that would bill a subscriber. Raise `ProviderError` if it is unusable."""
    provider.require_usable_settings(project, checkout, env)
    selected_provider = provider.get_provider(project, checkout, env)
    check_provider(project, selected_provider, env, use_api_key=call.use_api_key)
    if call.use_api_key or not provider.may_prefer_login(selected_provider, env):
        return env
    env_without_key = {name: value for name, value in env.items() if name != provider.API_KEY_VARIABLE}
    return env_without_key if is_logged_in(env_without_key, checkout) else env


def _build_policy_settings(policy: UnattendedPolicy) -> JsonObject:
    return {"permissions": policy.rules, "autoMemoryEnabled": False}


def _list_secret_variables(project: Project, call: SessionCall, env: Mapping[str, str]) -> list[str]:
    """Return the names of the secrets in `env` and in the `env` of Claude Code's settings files."""
    variables = dict(env)
    for settings_file in settings.read_settings_files(project, call.directory, env):
        variables |= {name: str(value) for name, value in settings_file.document.get("env", {}).items()}
    return environment.list_secret_variables(variables)


def _write_environment_script(call: SessionCall, secret_names: list[str], script_path: Path) -> Path:
    """Write the script that Claude Code sources before each command. It also applies where there is no sandbox."""
    lines = [environment.format_tool_path_export(call.directory), *(f"unset {name}\n" for name in secret_names)]
    script_path.write_bytes(os.fsencode("".join(lines)))
    return script_path


def _build_session_options(call: SessionCall, policy: UnattendedPolicy, session_settings: JsonObject) -> list[str]:
    options = []
    if call.resume_session_id:
        options.append(f"--resume={call.resume_session_id}")
    if not call.persist:
        options.append("--no-session-persistence")
    if policy.is_isolated:
        # Allow rules accumulate across settings files, and only managed settings can exclude the others.
        # These are visible in the process list, so they must not include the provider settings.
        managed_settings = {"allowManagedPermissionRulesOnly": True, **_build_policy_settings(policy)}
        managed_settings["sandbox"] = session_settings["sandbox"]
        options += ["--managed-settings", json.dumps(managed_settings)]
    return options


def _can_use_briefing_hook(project: Project, call: SessionCall, env: Mapping[str, str]) -> bool:
    """Return whether a start hook can deliver the briefing. That is preferred, as it runs again after compaction."""
    if not call.briefing or hook_output.measure_length(call.briefing) > hook_output.MAX_LENGTH:
        return False
    return settings.find_file_disabling_hooks(project, call.directory, env) is None


def _write_briefing_hook(briefing: str, output_path: Path) -> JsonObject:
    """Write `briefing` to `output_path` as hook output, and return the `hooks` setting that prints that file."""
    output = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": briefing}}
    output_path.write_bytes(files.encode_json(output))
    hook = {"type": "command", "command": shlex.join(["cat", str(output_path)])}
    return {"SessionStart": [{"hooks": [hook]}]}


def _build_prompt(prompt: str, briefing: str, invoked_skill: str | None) -> str:
    briefing_block = model_calls.format_briefing_block(briefing)
    if invoked_skill:  # the invocation must come first
        return f"{prompt}\n\n{briefing_block}".rstrip()
    return briefing_block + prompt


def _read_session_cost(session_id: str | None) -> float:
    """Return the cost of `session_id` so far. On resume, Claude Code adds it to the total but not to the budget."""
    transcript_path = sessions.find_transcript(session_id)
    total_usd = 0.0
    if transcript_path:
        with transcript_path.open("rb") as transcript_file:
            for line in transcript_file:
                if b'"cost-state"' in line:
                    total_usd = parse_json_object(line).get("totalCostUSD", total_usd)
    return total_usd


def _convert_denial(denial: JsonObject, policy: UnattendedPolicy) -> PermissionDenial:
    tool = denial["tool_name"]
    tool_input = denial.get("tool_input") or {}
    detail = tool_input.get("command") or tool_input.get("file_path") or tool_input.get("url") or tool_input
    return PermissionDenial(tool, format_as_text(detail), policy.suggest_allow_rule(tool, tool_input))
