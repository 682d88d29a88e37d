"""The hosts as the user scope sees them: rules, skills and deny rules go to each host's user-level files."""

from pathlib import Path

from agent_kit.hosts.claude import hook_settings as claude_hook_settings
from agent_kit.hosts.claude import settings as claude_settings
from agent_kit.hosts.claude.host import ClaudeHost
from agent_kit.hosts.codex import config as codex_config
from agent_kit.hosts.codex import hook_settings as codex_hook_settings
from agent_kit.hosts.codex.host import CodexHost
from agent_kit.hosts.instruction_files import read_text_or_empty
from agent_kit.project import Project


class _UserLevelHost:
    """Overrides the parts of `protocol.Host` that concern a checkout's instruction files."""

    local_file_hides_shared_file = False

    def list_loaded_files(self, checkout: Path) -> set[Path]:
        return set()  # no host loads another one's file

    def list_load_warnings(
        self, checkout: Path, path: Path, content: bytes, *, includes_shared_file: bool = False
    ) -> list[str]:
        return []


class UserLevelClaudeHost(_UserLevelHost, ClaudeHost):
    """Claude Code, with the files that apply in every project."""

    def select_instruction_file(self, checkout: Path, *, local: bool = False) -> Path:
        return claude_settings.get_config_directory() / "CLAUDE.md"

    def get_skills_directory(self, checkout: Path) -> Path:
        return claude_settings.get_config_directory() / "skills"

    def build_deny_files(self, project: Project) -> dict[Path, bytes | None]:
        path = claude_settings.get_user_settings_path()
        settings_file = claude_hook_settings.get_managed_settings(project, project.root)._replace(path=path)
        return {path: settings_file.build_deny_content()}


class UserLevelCodexHost(_UserLevelHost, CodexHost):
    """Codex, with the files that apply in every project."""

    def select_instruction_file(self, checkout: Path, *, local: bool = False) -> Path:
        override_path = codex_config.get_codex_home() / "AGENTS.override.md"
        return override_path if read_text_or_empty(override_path).strip() else override_path.with_name("AGENTS.md")

    def get_skills_directory(self, checkout: Path) -> Path:
        return Path.home() / codex_config.SKILLS_DIRECTORY

    def build_deny_files(self, project: Project) -> dict[Path, bytes | None]:
        path = codex_config.get_codex_home() / codex_hook_settings.DENY_RULES_PATH.removeprefix(".codex/")
        return {path: codex_hook_settings.build_deny_rules(project)}
