"""Converting agent-kit.yaml to nested structs, with errors that name the line and the key.

The YAML is composed, not loaded: each scalar is converted by its field's type, so `no` and `22:00` keep their meaning.
"""

import re
from annotationlib import get_annotations
from collections.abc import Collection
from typing import Any, NamedTuple
lazy import difflib

import msgspec
import yaml

from agent_kit.project import config_values
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.util import files
from agent_kit.util.errors import KitError

MAX_CONFIG_BYTES = 100_000
_MAX_NAMED_SECTIONS = 50
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_VALIDATORS_BY_FIELD = {
    "timeout": config_values.parse_duration,
    "every": config_values.parse_duration,
    "quiet_hours": config_values.parse_quiet_hours,
    "timezone": config_values.validate_timezone,
    "cron": config_values.validate_cron,
}


class NamedSections(NamedTuple):
    """Annotates a field that maps names chosen by the user to sections of `section_type`."""

    section_type: type
    defaults_key: str  # an earlier field, whose settings each section inherits


def _join_key(section_key: str, name: str) -> str:
    return f"{section_key}.{name}" if section_key else name


def _build_error(node: yaml.Node, key: str, cause: str) -> KitError:
    return KitError(f"{CONFIG_FILE_NAME}, line {node.start_mark.line + 1}, {key or 'top level'}: {cause}.")


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _has_tag(node: yaml.Node) -> bool:
    """Return whether `node` starts with a tag other than a standard one such as `!!str`."""
    return bool(re.compile("!(?!!)").match(node.start_mark.buffer or "", node.start_mark.pointer or 0))


def _read_raw_value(node: yaml.Node, field_type: Any, key: str) -> list[str] | str | bool:
    """Return the scalar or sequence `node` in a form that msgspec can convert to `field_type`."""
    is_sequence = isinstance(node, yaml.SequenceNode)
    is_text = field_type in (str, str | None)
    # YAML reads the `!` of an unquoted `! npm test` as a tag, which would invert the command's meaning.
    if is_text and (is_sequence or _has_tag(node)):
        raise _build_error(node, key, "expected text; put it in quotes if it starts with `!` or `[`")
    scalar_nodes = node.value if is_sequence else [node]
    if not all(isinstance(scalar_node, yaml.ScalarNode) for scalar_node in scalar_nodes):
        raise _build_error(node, key, "expected a plain value; put it in quotes if it contains `: `")
    if is_sequence or field_type == tuple[str, ...]:
        return [scalar_node.value for scalar_node in scalar_nodes]
    text: str = node.value
    if is_text:
        return text
    if field_type is bool:
        return _BOOLEANS.get(text.lower(), text)
    return text.lower()


def _convert_value(node: yaml.Node, field_type: Any, key: str) -> Any:
    """Convert and validate the setting with the dotted name `key`."""
    raw_value = _read_raw_value(node, field_type, key)
    field_name = key.rpartition(".")[2]
    try:
        value = msgspec.convert(raw_value, field_type, strict=False)
        if validate := _VALIDATORS_BY_FIELD.get(field_name):
            validate(value)
    except (ValueError, msgspec.ValidationError) as error:
        choices = re.search(r"Literal\[(.*?)\]", str(field_type))
        raise _build_error(node, key, f"expected one of {choices[1]}" if choices else str(error)) from None
    return value


def _get_mapping_items(node: yaml.Node, key: str) -> list[tuple[yaml.Node, yaml.Node]]:
    if _is_null(node):
        return []
    if not isinstance(node, yaml.MappingNode):
        raise _build_error(node, key, "expected `key: value` lines")
    return list(node.value)


def _convert_named_sections(node: yaml.Node, struct_type: type, key: str, defaults: dict[str, Any]) -> dict[str, Any]:
    """Convert each value of the mapping `node` to `struct_type`, with `defaults` for the keys that it omits."""
    items = _get_mapping_items(node, key)
    if len(items) > _MAX_NAMED_SECTIONS:
        raise _build_error(node, key, f"has {len(items)} entries; keep at most {_MAX_NAMED_SECTIONS}")
    sections: dict[str, Any] = {}
    for name_node, section_node in items:
        try:
            name = config_values.parse_job_name(str(name_node.value))
        except ValueError as error:
            raise _build_error(name_node, key, str(error)) from None
        if name in sections:
            raise _build_error(name_node, f"{key}.{name}", "appears twice; keep one")
        sections[name] = _convert_section(section_node, struct_type, f"{key}.{name}", defaults)
    return sections


def _get_value_nodes(node: yaml.Node, field_names: Collection[str], section_key: str) -> dict[str, yaml.Node]:
    """Map each normalized key of the mapping `node` to its value. Reject unknown and duplicate keys."""
    value_nodes = {}
    for key_node, value_node in _get_mapping_items(node, section_key):
        name = str(key_node.value).lower().replace("-", "_")
        key = _join_key(section_key, name)
        if name not in field_names:
            suggestions = difflib.get_close_matches(name, field_names) or field_names
            raise _build_error(key_node, key, f"unknown key; expected {', '.join(suggestions)}")
        if name in value_nodes:
            raise _build_error(key_node, key, "appears twice; keep one")
        value_nodes[name] = value_node
    return value_nodes


def _convert_section[T](node: yaml.Node, struct_type: type[T], section_key: str, defaults: dict[str, Any]) -> T:
    """Convert the mapping `node` to `struct_type`. `section_key` is its dotted name, empty at the top level.

    An empty value clears an optional setting of `defaults`, and leaves any other setting at its default.
    """
    field_types = {name: value for base in struct_type.__mro__[::-1] for name, value in get_annotations(base).items()}
    value_nodes = _get_value_nodes(node, field_types, section_key)
    values = dict(defaults)
    for name in filter(value_nodes.__contains__, field_types):  # in field order, so `defaults_key` is converted first
        key = _join_key(section_key, name)
        value_node = value_nodes[name]
        match field_types[name]:
            case object(__metadata__=[NamedSections(section_type, defaults_key)]):
                section_defaults = msgspec.structs.asdict(values[defaults_key]) if defaults_key in values else {}
                values[name] = _convert_named_sections(value_node, section_type, key, section_defaults)
            case section_type if hasattr(section_type, "__struct_fields__"):
                values[name] = _convert_section(value_node, section_type, key, {})
            case field_type if not _is_null(value_node):
                values[name] = _convert_value(value_node, field_type, key)
            case field_type if field_type == str | None:
                values[name] = None
    return struct_type(**values)


def parse_yaml_struct[T](data: bytes, struct_type: type[T]) -> T:
    """Parse the config file's content as `struct_type`, whose fields all have defaults. Raise KitError if invalid."""
    if len(data) > MAX_CONFIG_BYTES:
        raise KitError(f"{CONFIG_FILE_NAME} is over {MAX_CONFIG_BYTES:,} bytes. Is it the right file?")
    try:
        node = yaml.compose(files.decode_utf8(data, CONFIG_FILE_NAME), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{CONFIG_FILE_NAME}, line {mark.line + 1}" if mark else CONFIG_FILE_NAME
        raise KitError(f"{location}: not valid YAML ({getattr(error, 'problem', error)}). Correct it.") from None
    if node is None:
        return struct_type()
    return _convert_section(node, struct_type, "", {})
