"""Starting Codex for an unattended session or a drafting call."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent_kit.hosts import environment, model_calls, private_repository, sandbox_policy
from agent_kit.hosts.codex import provider
from agent_kit.hosts.codex.app_server import CodexState, query_state
from agent_kit.hosts.codex.config import (
    API_KEY_VARIABLE,
    SKILLS_DIRECTORY,
    get_codex_home,
    get_user_config_path,
    read_config,
)
from agent_kit.hosts.codex.denied_commands import require_loadable_deny_rules
from agent_kit.hosts.codex.permissions import build_permission_profile
from agent_kit.hosts.codex.stream import StreamParser
from agent_kit.hosts.environment import build_host_environment, build_session_variables
from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.protocol import CallResult, CommandCall, EventHandler, ModelCall, SessionCall
from agent_kit.hosts.provider import check_provider
from agent_kit.hosts.sandbox_policy import PathModes
from agent_kit.hosts.skills import SKILL_FILE_NAME, find_invoked_skill
from agent_kit.project import Project
from agent_kit.project.unattended import WORKER_VARIABLE
from agent_kit.util import files
from agent_kit.util.processes import run_process

_WORD_JOINER = "\u2060"  # invisible; after `$`, it stops Codex from loading the skill of that name
_ALWAYS_DISABLED_FEATURES = ("memories", "goals", "unbounded_connection_retries")
_UNSANDBOXED_FEATURES = ("plugins", "apps", "image_generation", "browser_use", "computer_use")
_DRAFT_DISABLED_FEATURES = ("hooks", "shell_tool", "view_image", "sleep_tool")
_EXEC_OPTIONS = ("exec", "--json", "--skip-git-repo-check", "--thread-source=agent-kit")
_DRAFT_OPTIONS = ("--ephemeral", "--sandbox=read-only", "--ignore-rules", "--output-schema=schema.json")
_BASE_CONFIG = {
    "approval_policy": "never",
    "agents.enabled": False,  # subagents write their own rollouts, so their tokens would not be counted
}
REQUIRED_OPTIONS = (*_EXEC_OPTIONS, *_DRAFT_OPTIONS)
REQUIRED_FEATURES = (*_ALWAYS_DISABLED_FEATURES, *_UNSANDBOXED_FEATURES, *_DRAFT_DISABLED_FEATURES)


class _Invocation(NamedTuple):
    """The parts of a `codex exec` process that differ between a session and a drafting call."""

    options: list[str]
    config_overrides: JsonObject
    prompt: str
    directory: Path
    env: dict[str, str]
    state: CodexState
    prefix: Sequence[str] = ()  # the wrapper that starts Codex


def run_session(project: Project, call: SessionCall, on_event: EventHandler) -> CallResult:
    """Run an unattended session. Raise `ProviderError` or `ProcessStartError` if it cannot start."""
    env = build_host_environment(build_session_variables(project, call))
    state = _query_profile_state(project, call, call.directory, env)
    require_loadable_deny_rules(project, call, state.config)
    invoked_skill = find_invoked_skill(call.prompt, "$", call.directory / SKILLS_DIRECTORY)
    parser = StreamParser(call, on_event, env, invoked_skill if invoked_skill in state.skill_names else None)
    modes = sandbox_policy.build_path_modes(project, call.directory, call.permissions, env, has_memory=call.persist)
    mount = private_repository.prepare_mount(project, call.directory, call.permissions, env)
    with environment.create_cache_directory() as cache_directory:
        invocation = _Invocation(
            options=_build_session_options(call),
            config_overrides=_build_session_config(project, call, state, modes | mount.path_modes, cache_directory),
            prompt=_build_prompt(call, state.skill_names, invoked_skill),
            directory=call.directory,
            env=env,
            state=state,
            prefix=mount.command_prefix,
        )
        return _run_codex(project, call, invocation, parser)


def build_sandbox_prefix(call: CommandCall, modes: PathModes, env: Mapping[str, str]) -> list[str]:
    """Return the arguments that run a command in Codex's sandbox under `modes`."""
    profile = build_permission_profile(modes, call.permissions, read_config(get_user_config_path(env)))
    profile_option = f"--config=permissions.agent-kit={_format_toml_value(profile)}"
    return ["codex", "sandbox", profile_option, "--permission-profile=agent-kit", f"--cd={call.directory}", "--"]


def run_draft(project: Project, call: ModelCall, system_prompt: str, schema: JsonObject) -> CallResult:
    """Run a drafting call in an empty directory. Raise `ProviderError` or `ProcessStartError` if it cannot start."""
    env = build_host_environment({WORKER_VARIABLE: "1"})
    with TemporaryDirectory(prefix="agent-kit-") as scratch_directory:
        directory = Path(scratch_directory)
        system_prompt_path = directory / "system.md"
        files.write_atomic(system_prompt_path, system_prompt, durable=False)
        files.write_atomic(directory / "schema.json", files.encode_json(schema), durable=False)
        state = _query_profile_state(project, call, directory, env)
        invocation = _Invocation(
            options=[*_DRAFT_OPTIONS, *_format_disable_options(_DRAFT_DISABLED_FEATURES)],
            config_overrides={
                **_build_isolation_config(state),
                "model_instructions_file": str(system_prompt_path),
                "project_doc_max_bytes": 0,
                "skills.include_instructions": False,
            },
            prompt=_escape_skill_references(call.prompt, state.skill_names),
            directory=directory,
            env=env,
            state=state,
        )
        result = _run_codex(project, call, invocation, StreamParser(call, lambda _: None, env))
    if result.outcome == "ok":
        with suppress(ValueError, RecursionError):
            result.structured_output = json.loads(_unescape_skill_references(result.text))
    return model_calls.require_structured_output(result)


def _run_codex(project: Project, call: ModelCall, invocation: _Invocation, parser: StreamParser) -> CallResult:
    if call.max_tokens <= 0:
        return CallResult(outcome="budget", text="No tokens are left for this call.")
    env = _select_credentials(project, call, invocation.state, invocation.env)
    config_overrides: JsonObject = dict(_BASE_CONFIG)
    if project.find_checkout(invocation.directory) is None:
        config_overrides |= provider.export_project_config(project.checkout, env)
    config_overrides |= invocation.config_overrides

    command = ["codex", *_EXEC_OPTIONS]
    if invocation.state.profile:
        command.append(f"--profile={invocation.state.profile}")
    command += [f"--config={key}={_format_toml_value(value)}" for key, value in config_overrides.items()]
    command += _format_disable_options(_ALWAYS_DISABLED_FEATURES)
    if call.model:
        command.append(f"--model={call.model}")
    process = run_process(
        [*invocation.prefix, *command, *invocation.options, "-"],
        cwd=invocation.directory,
        env=env,
        stdin=invocation.prompt.encode(errors="replace"),
        timeout=call.timeout,
        on_line=parser.parse_line,
        on_tick=parser.poll_rollout,
        crash_recovery=call.crash_recovery,
    )
    return parser.build_result(process)


def _query_profile_state(project: Project, call: ModelCall, directory: Path, env: Mapping[str, str]) -> CodexState:
    """Return the state of Codex in `directory`, under the profile of the user's session."""
    state = query_state(directory, env)
    profile = provider.find_profile(project, env, call.source_session_id)
    if profile is None:
        return state
    return state._replace(config=provider.apply_profile(state.config, profile, env), profile=profile)


def _select_credentials(project: Project, call: ModelCall, state: CodexState, env: dict[str, str]) -> dict[str, str]:
    """Return `env`, without the API key if that would bill a subscriber. Raise `ProviderError` if it is unusable."""
    selected_provider = provider.get_provider(state.config, env)
    check_provider(project, selected_provider, env, use_api_key=call.use_api_key)
    if call.use_api_key or selected_provider.has_custom_endpoint or not state.login.get("account"):
        return env
    return {name: value for name, value in env.items() if name != API_KEY_VARIABLE}


def _build_session_options(call: SessionCall) -> list[str]:
    options = []
    if not call.persist:
        options.append("--ephemeral")
    if call.permissions == "observe":
        options.append("--ignore-rules")  # a command that the user's rules allow would run outside the sandbox
    if call.resume_session_id:
        options += ["resume", "--", call.resume_session_id]
    return options


def _build_session_config(
    project: Project, call: SessionCall, state: CodexState, modes: PathModes, cache_directory: Path
) -> JsonObject:
    has_full_access = call.permissions == "full"
    variables = build_session_variables(project, call)
    env = build_host_environment(variables)
    variables["PATH"] = f"{environment.format_tool_path(call.directory)}:{variables['PATH']}"
    if (codex_home := get_codex_home(env)).exists():
        modes.setdefault(codex_home.resolve(), "read")  # even if it is in a writable temporary directory
    if call.permissions != "observe":
        modes[cache_directory] = "write"
        variables |= environment.build_cache_variables(cache_directory)
        variables["TMPDIR"] = str(cache_directory)  # with no writable one, Python uses the worktree
    config: JsonObject = {
        "default_permissions": "agent-kit",
        "permissions.agent-kit": build_permission_profile(modes, call.permissions, state.config),
        "web_search": "live" if has_full_access else "disabled",
        "allow_login_shell": False,  # a login shell may reset PATH
        "shell_environment_policy.set": variables,
    }
    if not has_full_access:
        config |= _build_isolation_config(state) | _build_secret_config(env, state)
    if not call.persist:  # a scratch copy is not trusted, so Codex would ignore the project's config
        features = query_state(project.checkout, env).config.get("features") or {}
        if "omit_skill_descriptions" in features:
            config["features.omit_skill_descriptions"] = features["omit_skill_descriptions"]
    return config


def _build_secret_config(env: Mapping[str, str], state: CodexState) -> JsonObject:
    """Return the config that hides secrets in the environment from commands."""
    user_patterns = (state.config.get("shell_environment_policy") or {}).get("exclude") or []
    return {
        "shell_environment_policy.ignore_default_excludes": False,
        "shell_environment_policy.exclude": [
            *user_patterns,
            *environment.list_secret_variables(env),
            *sorted(provider.read_dotenv_names(env)),
        ],
        "features.shell_snapshot": False,  # a snapshot restores the variables that the user's shell profile exports
    }


def _build_isolation_config(state: CodexState) -> JsonObject:
    """Return the config that disables every tool that acts outside the sandbox."""
    server_names = state.config.get("mcp_servers") or {}
    return {
        "web_search": "disabled",
        "mcp_servers": {name: {"enabled": False} for name in server_names},
        **{f"features.{name}": False for name in _UNSANDBOXED_FEATURES},
    }


def _build_prompt(call: SessionCall, skill_names: list[str], invoked_skill: str | None) -> str:
    """Return the prompt with the briefing prepended, where it survives: compaction keeps user messages."""
    briefing_block = _escape_skill_references(model_calls.format_briefing_block(call.briefing), skill_names)
    if invoked_skill and not invoked_skill.isascii():  # `$name` is ASCII only, but a link finds a skill by its path
        link = f"[$skill]({call.directory.resolve() / SKILLS_DIRECTORY / invoked_skill / SKILL_FILE_NAME})"
        return briefing_block + link + _escape_skill_references(call.prompt.removeprefix("$"), skill_names)
    if invoked_skill:
        return briefing_block + "$" + _escape_skill_references(call.prompt.removeprefix("$"), skill_names)
    return briefing_block + _escape_skill_references(call.prompt, skill_names)


def _escape_skill_references(text: str, skill_names: list[str]) -> str:
    """Escape `$skill`, `$plugin:skill` and `[$name](path)`, which make Codex load a skill. Keep any other `$`."""
    patterns = [rf"{re.escape(name)}(?![A-Za-z0-9_-])" for name in skill_names]
    patterns.append(r"[\w-]+:\w")  # a plugin's skill
    patterns.append(r"[^\]\s]{1,200}\]\s*\(")  # a link
    return re.sub(rf"\$(?={'|'.join(patterns)})", "$" + _WORD_JOINER, text)


def _unescape_skill_references(json_text: str) -> str:
    """Reverse `_escape_skill_references`, so that the quotes in a response match the transcript."""
    return re.sub(rf"\$({_WORD_JOINER}|\\u2060)", "$", json_text)


def _format_disable_options(feature_names: tuple[str, ...]) -> list[str]:
    return [f"--disable={name}" for name in feature_names]


def _format_toml_value(value: object) -> str:
    """Format `value` as inline TOML. For scalars and lists, that is the same as JSON."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    pairs = [f"{_format_toml_value(str(key))}={_format_toml_value(item)}" for key, item in value.items()]
    return "{" + ",".join(pairs) + "}"
