"""The prompts and templates that ship with agent-kit, and a project's overrides of the prompts."""

from pathlib import Path
from string import Template

from agent_kit.project import Project
from agent_kit.util import files

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def _get_resource_directory() -> Path:
    """Return `agent_kit/data` in an installed wheel, or the repository's root in an editable install."""
    data_directory = _PACKAGE_DIRECTORY / "data"
    return data_directory if data_directory.is_dir() else _PACKAGE_DIRECTORY.parent


def list_installation_directories() -> list[Path]:
    """Return the directories of the code and the prompts that the agent's commands load."""
    return [_PACKAGE_DIRECTORY, _get_resource_directory() / "prompts"]


def read_resource(name: str, language: str = "en") -> str:
    """Return the shipped file `name`, such as `prompts/draft.md`, in `language` if it has that translation."""
    path = _get_resource_directory() / name
    translated_path = path.parent / language / path.name
    return (translated_path if translated_path.exists() else path).read_text()


def render_prompt(project: Project, name: str, language: str, /, **values: object) -> str:
    """Return the prompt `name`, or the project's override of it, with `values` substituted for its `$variables`."""
    override_path = project.prompt_overrides_directory / f"{name}.md"
    override = files.read_if_exists(override_path)
    if override is None:
        template = read_resource(f"prompts/{name}.md", language)
    else:
        template = files.decode_utf8(override, override_path)
    return Template(template).safe_substitute(values)
