"""Which instruction files Claude Code loads in a checkout, and which of them approved rules go to.

Claude Code loads AGENTS.md files only if neither the checkout nor any ancestor directory has a non-empty CLAUDE.md,
.claude/CLAUDE.md or CLAUDE.local.md. The user's own ~/.claude/CLAUDE.md does not count.
"""

import re
from contextlib import suppress
from pathlib import Path

from agent_kit.hosts.claude import settings
from agent_kit.hosts.instruction_files import expand_imports, read_text_or_empty
from agent_kit.hosts.settings_files import read_settings
from agent_kit.hosts.skills import SKILL_FILE_NAME, parse_skill_front_matter
from agent_kit.util.errors import KitError

_SHARED_FILE_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md")
_CLAUDE_FILE_NAMES = (*_SHARED_FILE_NAMES, "CLAUDE.local.md")
_AGENTS_FILE_NAMES = ("AGENTS.md", ".claude/AGENTS.md")
_HTML_COMMENT_PATTERN = re.compile(r"<!--.*?-->", re.DOTALL)
_MAX_SKILL_DESCRIPTION_LENGTH = 1536


def select_rule_file(checkout: Path, *, local: bool) -> Path:
    """Return a file that Claude Code loads once it holds a rule, and whose creation overrides no other file."""
    if _uses_agents_files(checkout):
        return checkout / (".claude/rules/agent-kit.local.md" if local else "AGENTS.md")
    if local:
        return checkout / "CLAUDE.local.md"
    for name in _SHARED_FILE_NAMES:
        if (checkout / name).exists():
            return checkout / name
    return checkout / "CLAUDE.md"


def list_loaded_files(checkout: Path) -> set[Path]:
    """Return the resolved paths of the files in `checkout` that Claude Code loads, including imports."""
    names = _CLAUDE_FILE_NAMES if _find_overriding_file(checkout) else _AGENTS_FILE_NAMES
    paths = [checkout / name for name in names]
    paths.extend(checkout.glob(".claude/rules/**/*.md"))
    exclude_patterns = _read_exclude_patterns(checkout)
    included_paths = [path for path in paths if not any(map(path.full_match, exclude_patterns))]
    return expand_imports(included_paths, checkout)


def list_load_warnings(checkout: Path, path: Path, content: bytes) -> list[str]:
    """Return the reasons why writing `content` to `path` would not take full effect."""
    if path.name == SKILL_FILE_NAME:
        return _list_skill_warnings(path.parent.name, content)
    if path in (checkout / name for name in _CLAUDE_FILE_NAMES):
        if _uses_agents_files(checkout) and b"AGENTS.md" not in content:
            return [f"Once {path.name} exists, Claude Code stops reading AGENTS.md. Add `@AGENTS.md` to it."]
    elif path.name == "AGENTS.md":
        overriding_file = _find_overriding_file(checkout)
        if overriding_file and path.resolve() not in list_loaded_files(checkout):
            return [f"Claude Code does not read AGENTS.md because of {overriding_file}. Add `@AGENTS.md` to CLAUDE.md."]
    return []


def _list_skill_warnings(skill_name: str, content: bytes) -> list[str]:
    front_matter = parse_skill_front_matter(content)
    warnings = []
    if len(str(front_matter.get("description", ""))) > _MAX_SKILL_DESCRIPTION_LENGTH:
        warnings.append(
            f"Claude Code shows only the first {_MAX_SKILL_DESCRIPTION_LENGTH:,} characters of the description."
        )
    if front_matter.get("disable-model-invocation"):
        warnings.append(f"Claude Code uses this skill only when you type /{skill_name}.")
    if (settings.get_config_directory() / "skills" / skill_name / SKILL_FILE_NAME).exists():
        warnings.append(f"Your personal skill {skill_name} has the same name, and Claude Code prefers it.")
    return warnings


def _uses_agents_files(checkout: Path) -> bool:
    """Return whether Claude Code loads AGENTS.md files in `checkout`, which a new CLAUDE.md would override."""
    if _find_overriding_file(checkout):
        return False
    return (checkout / "AGENTS.md").exists() or bool(_list_inherited_files(checkout, _AGENTS_FILE_NAMES))


def _find_overriding_file(checkout: Path) -> Path | None:
    """Return the nearest file that stops Claude Code from loading AGENTS.md in `checkout`."""
    paths = _list_inherited_files(checkout, _CLAUDE_FILE_NAMES)
    return paths[0] if paths else None


def _list_inherited_files(checkout: Path, names: tuple[str, ...]) -> list[Path]:
    """Return the non-empty files called `names` in `checkout` and its ancestors, nearest first."""
    paths = [directory / name for directory in (checkout, *checkout.parents) for name in names]
    return [path for path in paths if _has_content(path) and path.parent != settings.get_config_directory()]


def _has_content(path: Path) -> bool:
    """Return whether `path` has more than whitespace and HTML comments, which Claude Code strips."""
    return bool(_HTML_COMMENT_PATTERN.sub("", read_text_or_empty(path)).strip())


def _read_exclude_patterns(checkout: Path) -> list[str]:
    settings_paths = (
        settings.get_user_settings_path(),
        checkout / settings.SHARED_SETTINGS_PATH,
        checkout / settings.LOCAL_SETTINGS_PATH,
    )
    patterns: list[str] = []
    for path in settings_paths:
        with suppress(KitError, OSError):
            excludes = read_settings(path).get("claudeMdExcludes")
            if isinstance(excludes, list):
                patterns.extend(map(str, excludes))
    return patterns
