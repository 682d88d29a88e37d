"""The `Host` implementation for Claude Code. Hooks load this module, so it imports lazily."""

import os
lazy import shlex
lazy from collections.abc import Iterator, Mapping
lazy from contextlib import nullcontext
lazy from pathlib import Path

lazy from agent_kit.hosts import model_calls, os_sandbox, shell_commands
lazy from agent_kit.hosts.claude import (
    auto_memory,
    hook_output,
    hook_settings,
    instruction_files,
    launcher,
    memory_guard,
    provider,
    sandbox,
    sessions,
    settings,
    setup_checks,
)
lazy from agent_kit.hosts.json_values import JsonObject
lazy from agent_kit.hosts.protocol import CallResult, CommandCall, EventHandler, ModelCall, Problem, SessionCall
lazy from agent_kit.hosts.provider import Provider
lazy from agent_kit.project import Project
lazy from agent_kit.util.processes import ProcessResult


class ClaudeHost:
    """Claude Code. `protocol.Host` documents the attributes and methods."""

    name = "claude"
    title = "Claude Code"
    reports_cost = True
    hook_can_extend_path = True
    local_file_hides_shared_file = False
    loads_auto_memory = True

    def build_settings_files(self, project: Project, *, install: bool) -> dict[Path, bytes | None]:
        return hook_settings.build_settings_files(project, install=install)

    def build_deny_files(self, project: Project) -> dict[Path, bytes | None]:
        return hook_settings.build_deny_files(project)

    def import_auto_memory(self, project: Project) -> list[str]:
        return auto_memory.import_files(project)

    def export_auto_memory(self, project: Project) -> list[str]:
        return auto_memory.export_files(project)

    def get_next_steps(self) -> list[str]:
        return ["Start `claude` here, and trust the folder if it asks."]

    def check_setup(self, project: Project, *, thorough: bool, env: dict[str, str] | None = None) -> list[Problem]:
        return setup_checks.check_setup(project, dict(os.environ) if env is None else env, thorough=thorough)

    def has_user_data(self) -> bool:
        directory = settings.get_config_directory()
        return (directory / ".credentials.json").exists() or any(directory.glob("projects/*/*.jsonl"))

    def get_provider(self, project: Project, env: Mapping[str, str]) -> Provider:
        return provider.get_provider(project, project.checkout, env)

    def measure_hook_output(self, text: str) -> int:
        return hook_output.measure_length(text)

    def get_launch_directory(self) -> str | None:
        return os.environ.get("CLAUDE_PROJECT_DIR")

    def extend_session_path(self, directory: Path | str) -> None:
        if env_file_path := os.environ.get("CLAUDE_ENV_FILE"):
            with open(env_file_path, "ab") as env_file:
                env_file.write(os.fsencode(f'export PATH="$PATH":{shlex.quote(str(directory))}\n'))

    def select_instruction_file(self, checkout: Path, *, local: bool = False) -> Path:
        return instruction_files.select_rule_file(checkout, local=local)

    def list_loaded_files(self, checkout: Path) -> set[Path]:
        return instruction_files.list_loaded_files(checkout)

    def list_load_warnings(
        self, checkout: Path, path: Path, content: bytes, *, includes_shared_file: bool = False
    ) -> list[str]:
        return instruction_files.list_load_warnings(checkout, path, content)

    def get_skills_directory(self, checkout: Path) -> Path:
        return checkout / settings.SKILLS_DIRECTORY

    def format_skill_prompt(self, name: str) -> str:
        return f"/{name}"

    def list_transcripts(self, project: Project, since: float = 0) -> Iterator[Path]:
        return sessions.list_transcripts(project, since)

    def find_transcript(self, project: Project, session_id: str) -> Path | None:
        return sessions.find_transcript(session_id)

    def has_sandbox(self) -> bool:
        return sandbox.is_available(os.environ)

    def run_command(self, project: Project, call: CommandCall) -> ProcessResult:
        is_sandboxed = call.permissions != "full" and os_sandbox.is_available(os.environ)
        with nullcontext() if is_sandboxed else memory_guard.revert_run_writes(project, call.directory):
            return shell_commands.run_command(project, call)

    def run_session(self, project: Project, call: SessionCall, on_event: EventHandler) -> CallResult:
        is_sandboxed = call.permissions == "edit" and sandbox.is_available(os.environ)
        with nullcontext() if is_sandboxed else memory_guard.revert_run_writes(project, call.directory):
            return model_calls.execute_model_call(project, lambda: launcher.run_session(project, call, on_event))

    def recover_session(self, project: Project, directory: Path) -> None:
        memory_guard.revert_to_snapshot(project, directory)

    def run_draft(self, project: Project, call: ModelCall, system_prompt: str, schema: JsonObject) -> CallResult:
        return model_calls.execute_model_call(project, lambda: launcher.run_draft(project, call, system_prompt, schema))
