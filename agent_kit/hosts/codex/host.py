"""The `Host` implementation for Codex. Hooks load this module, so it imports lazily."""

import os
lazy from collections.abc import Iterator, Mapping
lazy from pathlib import Path

lazy from agent_kit.hosts import model_calls, shell_commands
lazy from agent_kit.hosts.codex import (
    config,
    hook_settings,
    instruction_files,
    launcher,
    provider,
    rollouts,
    setup_checks,
)
lazy from agent_kit.hosts.json_values import JsonObject
lazy from agent_kit.hosts.project_transcripts import filter_project_transcripts
lazy from agent_kit.hosts.protocol import CallResult, CommandCall, EventHandler, ModelCall, Problem, SessionCall
lazy from agent_kit.hosts.provider import Provider
lazy from agent_kit.project import Project
lazy from agent_kit.util.processes import ProcessResult


class CodexHost:
    """Codex. `protocol.Host` documents the attributes and methods."""

    name = "codex"
    title = "Codex"
    reports_cost = False
    hook_can_extend_path = False
    local_file_hides_shared_file = True
    loads_auto_memory = False

    def build_settings_files(self, project: Project, *, install: bool) -> dict[Path, bytes | None]:
        return hook_settings.build_settings_files(project, install=install)

    def build_deny_files(self, project: Project) -> dict[Path, bytes | None]:
        return hook_settings.build_deny_files(project)

    def import_auto_memory(self, project: Project) -> list[str]:
        """Do nothing: Codex has one store for all projects."""
        return []

    def export_auto_memory(self, project: Project) -> list[str]:
        return []

    def get_next_steps(self) -> list[str]:
        return [f"{hook_settings.TRUST_INSTRUCTIONS} Until then Codex skips them without a warning."]

    def check_setup(self, project: Project, *, thorough: bool, env: dict[str, str] | None = None) -> list[Problem]:
        return setup_checks.check_setup(project, dict(os.environ) if env is None else env, thorough=thorough)

    def has_user_data(self) -> bool:
        return (config.get_codex_home() / "auth.json").exists() or any(rollouts.list_rollouts())

    def get_provider(self, project: Project, env: Mapping[str, str]) -> Provider:
        return provider.get_provider(provider.read_user_config(project, env), env)

    def measure_hook_output(self, text: str) -> int:
        return len(text.encode(errors="replace"))

    def get_launch_directory(self) -> str | None:
        return None

    def extend_session_path(self, directory: Path | str) -> None:
        """Do nothing: a Codex hook cannot change the session's environment."""

    def select_instruction_file(self, checkout: Path, *, local: bool = False) -> Path:
        return instruction_files.select_rule_file(checkout, local=local)

    def list_loaded_files(self, checkout: Path) -> set[Path]:
        path = self.select_instruction_file(checkout)
        return {path.resolve()} if path.is_file() else set()

    def list_load_warnings(
        self, checkout: Path, path: Path, content: bytes, *, includes_shared_file: bool = False
    ) -> list[str]:
        return instruction_files.list_load_warnings(checkout, path, content, includes_shared_file=includes_shared_file)

    def get_skills_directory(self, checkout: Path) -> Path:
        return checkout / config.SKILLS_DIRECTORY

    def format_skill_prompt(self, name: str) -> str:
        return f"${name}"

    def list_transcripts(self, project: Project, since: float = 0) -> Iterator[Path]:
        return filter_project_transcripts(project, rollouts.list_rollouts(), since)

    def find_transcript(self, project: Project, session_id: str) -> Path | None:
        return rollouts.find_rollout(session_id)

    def has_sandbox(self) -> bool:
        return True  # Codex bundles its sandbox

    def run_command(self, project: Project, call: CommandCall) -> ProcessResult:
        return shell_commands.run_command(project, call, launcher.build_sandbox_prefix)

    def run_session(self, project: Project, call: SessionCall, on_event: EventHandler) -> CallResult:
        return model_calls.execute_model_call(project, lambda: launcher.run_session(project, call, on_event))

    def recover_session(self, project: Project, directory: Path) -> None:
        """Do nothing: the sandbox protects memory at every level."""

    def run_draft(self, project: Project, call: ModelCall, system_prompt: str, schema: JsonObject) -> CallResult:
        return model_calls.execute_model_call(project, lambda: launcher.run_draft(project, call, system_prompt, schema))
