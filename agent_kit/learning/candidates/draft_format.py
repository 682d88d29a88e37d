"""Render and parse the text of rule and skill drafts."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

lazy import yaml

from agent_kit.learning.candidates import deny_commands
from agent_kit.learning.candidates.sanitize import sanitize_instruction
from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line

MAX_DRAFT_LENGTH = 20_000
_MAX_SLUG_LENGTH = 64
_MAX_FILE_NAME_BYTES = 255
_MAX_DESCRIPTION_LENGTH = 900
_MAX_YAML_ERROR_LENGTH = 200
# The line that states the order between two conflicting candidates.
PRECEDENCE_LINE_PATTERN = re.compile(
    r'(?m)\n[ \t]*(?:Where this conflicts with ".*", (?:this|that) comes first\.'
    r"|「.*」と矛盾する場合は、[こそ]ちらを優先する。)[ \t]*$"
)
LABELED_LINE_PATTERN = re.compile(r"\n\s*(?:When|Check|条件|確認): .*")
BULLET_PATTERN = re.compile(r"[-*+•] +|・ *")
_OTHER_FIELD_PATTERN = re.compile(r"(?m)^(?!(?:name|description|metadata):)[\w-]+:.*\n(?:[ \t-].*\n)*")
_KANA_PATTERN = re.compile("[\u3040-\u30ff]")


class ParsedSkill(NamedTuple):
    name: str
    description: str
    body: str


def slugify(name: str, fallback: str) -> str:
    """Convert `name` to a valid skill name. Return `fallback` if it has no letter or digit."""
    words = re.findall(r"[^\W_]+", sanitize_instruction(unicodedata.normalize("NFKC", name)).lower())
    slug = "-".join(words)[:_MAX_SLUG_LENGTH].encode()[:_MAX_FILE_NAME_BYTES].decode(errors="ignore")
    return slug.strip("-") or fallback


def is_japanese(text: str) -> bool:
    return bool(_KANA_PATTERN.search(text))


def _render_labeled_lines(text: str, when: str | None, check: str | None) -> str:
    """Return the `When:` and `Check:` lines to append to `text`, with labels in its language."""
    labels = ("条件", "確認") if is_japanese(text) else ("When", "Check")
    return "".join(f"\n{label}: {value}" for label, value in zip(labels, (when, check), strict=True) if value)


def render_rule(text: str, when: str | None = None, check: str | None = None, denied: Iterable[str] = ()) -> str:
    """Return the draft of a rule. `denied` are the command prefixes that the hosts are to refuse."""
    rule = sanitize_instruction(text.strip() + _render_labeled_lines(text, when, check))
    return rule + deny_commands.format_lines(denied)


def _sanitize_description(description: str) -> str:
    description = truncate_line(sanitize_instruction(description), _MAX_DESCRIPTION_LENGTH)
    description = re.sub("-{3,}", "—", description)  # `---` would end the front matter
    return sanitize_instruction(description)


def render_skill(candidate_id: str, name: str, description: str, steps: str, check: str | None = None) -> str:
    """Return a complete SKILL.md. The front matter is always generated, so a draft cannot add tools or hooks."""
    description = _sanitize_description(description or steps) or candidate_id
    body = sanitize_instruction(f"{steps.strip()}\n{_render_labeled_lines(steps, None, check)}")
    return (
        "---\n"
        f'name: "{slugify(name, candidate_id)}"\n'
        f"description: {json.dumps(description, ensure_ascii=False)}\n"
        "metadata:\n"
        f'  agent-kit: "{candidate_id}"\n'
        "---\n"
        f"\n{body}"
    )


def _get_string_field(front_matter: object, key: str) -> str:
    value = front_matter.get(key) if isinstance(front_matter, dict) else None
    return value if isinstance(value, str) else ""


def parse_skill(text: str) -> ParsedSkill:
    """Parse the SKILL.md content `text`. A missing field is an empty string."""
    match = re.match(r"(?s)\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", text)
    if not match:
        return ParsedSkill(name="", description="", body=text)
    try:
        front_matter = yaml.load(match[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = truncate_line(str(error), _MAX_YAML_ERROR_LENGTH)
        raise KitError(f"The skill's front matter is not valid YAML: {cause}. Correct it.") from None
    return ParsedSkill(
        name=_get_string_field(front_matter, "name"),
        description=_get_string_field(front_matter, "description"),
        body=match[2].strip(),
    )


def get_draft_body(kind: str, text: str) -> str:
    """Return `text` without a skill's front matter, or a rule's denied commands."""
    if kind == "rule":
        return deny_commands.remove_lines(text)
    if kind != "skill":
        return text
    return re.sub(r"(?s)\A---\n.*?\n---\n", "", text).strip()


def remove_precedence_lines(text: str) -> str:
    return PRECEDENCE_LINE_PATTERN.sub("", text).strip()


def compute_wording_key(text: str) -> str:
    """Return what remains of `text` without indentation, bullets, blank or repeated lines, and precedence lines."""
    lines = (line.strip() for line in remove_precedence_lines(text).split("\n"))
    contents = (line[bullet.end() :] if (bullet := BULLET_PATTERN.match(line)) else line for line in lines)
    return "\n".join(dict.fromkeys(filter(None, contents)))


def split_other_fields(skill_text: str) -> tuple[str, str]:
    """Return a SKILL.md without the front matter fields that `render_skill` never writes, and those fields."""
    front_matter, separator, body = skill_text.partition("\n---")
    if not separator:
        return skill_text, ""
    other_fields = "".join(_OTHER_FIELD_PATTERN.findall(front_matter + "\n"))
    return _OTHER_FIELD_PATTERN.sub("", front_matter + "\n") + "---" + body, other_fields


def render_approved_text(candidate_id: str, kind: str, name: str, draft: str) -> str:
    """Return the text that approving `draft` installs. Anyone may have edited it, so it is sanitized again."""
    if len(draft) > MAX_DRAFT_LENGTH:
        raise KitError(f"The draft of {candidate_id} is over {MAX_DRAFT_LENGTH:,} characters. Shorten it.")
    if kind != "skill":
        return sanitize_instruction(get_draft_body(kind, draft))
    skill = parse_skill(draft)
    return render_skill(candidate_id, skill.name or name, skill.description, skill.body)
