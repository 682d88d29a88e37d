"""The `agent-kit` skill, with which the user goes through the inbox inside a host. The start hook loads this module."""

from pathlib import Path
from string import Template

from agent_kit.project import Project, resources
from agent_kit.util import files
lazy from agent_kit.hosts import checkouts, registry
lazy from agent_kit.hosts.protocol import Host
lazy from agent_kit.hosts.settings_files import is_tracked

_NAME = "agent-kit"
_MARKER = b"Written by `agent-kit init`, which replaces this file."  # on users' disks, so it must not change
_SKILL_PATH = f"{_NAME}/SKILL.md"
# Codex's equivalent of `disable-model-invocation`. Both hosts get it, because their directories may be one.
_POLICY_PATH = f"{_NAME}/agents/openai.yaml"
_POLICY_CONTENT = b"# " + _MARKER + b"\npolicy:\n  allow_implicit_invocation: false\n"


def is_managed_file(path: Path) -> bool:
    """Return whether `path` is a file of the skill that `init` wrote."""
    is_skill_path = path.match(_SKILL_PATH) or path.match(_POLICY_PATH)
    return is_skill_path and path.is_file() and _MARKER in (files.read_if_exists(path) or b"")


def get_skill_path(host: Host, checkout: Path) -> Path:
    return host.get_skills_directory(checkout) / _SKILL_PATH


def find_prompt(host: Host, checkout: Path) -> str | None:
    """Return what the user types to invoke the skill, or None if it is not installed in `checkout`."""
    is_installed = is_managed_file(get_skill_path(host, checkout))
    return host.format_skill_prompt(_NAME) if is_installed else None


def _can_replace(path: Path, checkout: Path) -> bool:
    """Return whether the resolved `path` is agent-kit's or unused, and is in `checkout`, not in a shared directory."""
    if not path.is_relative_to(checkout) or any(parent.is_file() for parent in path.parents):
        return False
    return not path.exists() or (is_managed_file(path) and not is_tracked(path))


def _list_user_checkouts(project: Project) -> list[Path]:
    """Return the checkouts except the jobs' worktrees, in which a new file would count as a run's change."""
    worktrees_directory_name = project.get_worktree_directory(_NAME).parent.name
    directories = filter(Path.is_dir, checkouts.list_checkouts(project))
    return sorted(directory for directory in directories if directory.parent.name != worktrees_directory_name)


def build_skill_files(project: Project, language: str | None) -> dict[Path, bytes | None]:
    """Return the skill's files in `language`, or their deletion if it is None. A skill of the user's is left out."""
    contents: dict[str, bytes | None] = dict.fromkeys((_SKILL_PATH, _POLICY_PATH))
    if language:
        template = Template(resources.read_resource("prompts/review-skill.md", language))
        text = template.safe_substitute(marker=_MARKER.decode())
        contents = {_SKILL_PATH: text.encode(), _POLICY_PATH: _POLICY_CONTENT}
    changes: dict[Path, bytes | None] = {}
    for checkout in _list_user_checkouts(project):
        for host in registry.list_hosts(project):
            directory = host.get_skills_directory(checkout).resolve()
            skill_files = {directory / name: content for name, content in contents.items()}
            if all(path.resolve() == path and _can_replace(path, checkout.resolve()) for path in skill_files):
                changes |= skill_files
    return changes
