"""Parsing of skill invocations and of SKILL.md files."""

import os
import re
from pathlib import Path

lazy import yaml

from agent_kit.hosts.json_values import JsonObject

SKILL_FILE_NAME = "SKILL.md"


def find_invoked_skill(prompt: str, sigil: str, skills_directory: Path) -> str | None:
    """Return the skill in `skills_directory` whose name follows `sigil` at the start of `prompt`."""
    match = re.match(rf"{re.escape(sigil)}([\w-]{{1,80}})(?:\s|$)", prompt)
    if match and os.path.isfile(skills_directory / match[1] / SKILL_FILE_NAME):
        return match[1]
    return None


def parse_skill_front_matter(content: bytes) -> JsonObject:
    """Return the front matter of a SKILL.md, or an empty object if it is missing or invalid."""
    match = re.match(rb"---\r?\n(.*?)\n---", content, re.DOTALL)
    if not match:
        return {}
    try:
        front_matter = yaml.safe_load(match[1])
    except yaml.YAMLError:
        return {}
    return front_matter if isinstance(front_matter, dict) else {}
