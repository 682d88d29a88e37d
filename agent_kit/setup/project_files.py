"""The files that `init` writes into a checkout: the config, the opt-in file and the identity files."""

import os
import re
from contextlib import suppress
from pathlib import Path

from agent_kit.hosts import registry
from agent_kit.project import Project, resources
from agent_kit.project.config import parse_config, require_untracked_config
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.setup.project_commands import insert_suggestions
from agent_kit.util import files

type FileChanges = dict[Path, bytes | None]  # the new content of each file; None deletes it

_OPT_IN_TEXT = b"While this file exists, agent-kit archives this project's sessions and drafts candidates from them.\n"
_CLAUDE_MD_REFERENCE = b"Read CLAUDE.md in this directory first. It says who you are, and applies to you.\n"
_AGENTS_MD_IMPORT = b"@AGENTS.md\n"
_LANGUAGE_SETTING_PATTERN = rb"(?im)^((?:\xef\xbb\xbf)?language:\s*)\S+"  # the first line may start with a BOM


def build_config_file(project: Project, language: str | None) -> bytes:
    """Return the existing config, else its backup, else the template, with `language` set if given."""
    if (project.git_directory / "HEAD").exists():
        require_untracked_config(project)
    data = files.read_if_exists(project.config_path)
    if data is None:
        template = Path(__file__).with_name(CONFIG_FILE_NAME).read_text()
        data = files.read_if_exists(project.config_backup_path) or insert_suggestions(template, project.root).encode()
    if language and parse_config(data).language != language:
        data, replacement_count = re.subn(_LANGUAGE_SETTING_PATTERN, rb"\1" + language.encode(), data)
        if not replacement_count:
            data += f"\nlanguage: {language}\n".encode()
    return data


def build_opt_in_file(project: Project) -> bytes:
    """Return the content of the existing opt-in file, else the default text."""
    data = files.read_if_exists(project.opt_in_path)
    return _OPT_IN_TEXT if data is None else data


def read_identity_template(language: str) -> bytes:
    """Return the template of the instruction file that says who the agent is."""
    return resources.read_resource("CLAUDE.ja.md.example" if language == "ja" else "CLAUDE.md.example").encode()


def build_identity_files(project: Project, template: bytes) -> FileChanges:
    """Return an instruction file for each host that has none. A new CLAUDE.md never shadows an AGENTS.md."""
    agents_path = project.root / "AGENTS.md"
    claude_path = project.root / "CLAUDE.md"
    paths = [host.select_instruction_file(project.root) for host in registry.list_hosts(project)]
    missing_names = {path.name for path in paths if not os.path.lexists(path)}
    if len(missing_names) > 1:
        return {agents_path: template, claude_path: _AGENTS_MD_IMPORT}
    if missing_names == {agents_path.name} and claude_path.exists():
        return {agents_path: _CLAUDE_MD_REFERENCE}
    if missing_names == {claude_path.name} and agents_path.exists():
        return {claude_path: _AGENTS_MD_IMPORT}
    return {project.root / name: template for name in missing_names}


def apply_file_changes(project: Project, changes: FileChanges, *, dry_run: bool = False) -> list[str]:
    """Write or delete each file that differs from `changes`, and return those paths relative to the project root."""
    changes = {path: data for path, data in changes.items() if files.read_if_exists(path) != data}
    if not dry_run:
        for path, data in changes.items():
            if data is None:
                _delete_with_empty_parents(path)
            else:
                files.write_user_file(path, data)
    return [os.path.relpath(path, project.root) for path in changes]


def _delete_with_empty_parents(path: Path) -> None:
    path.unlink()
    with suppress(OSError):  # `rmdir` fails at the first directory that is not empty
        for directory in path.parents:
            if (directory / ".git").exists():
                return
            directory.rmdir()
