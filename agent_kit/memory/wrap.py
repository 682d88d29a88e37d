"""Parsing, validating and saving the input of `wrap`: one JSON or YAML document with the five closing steps."""

from typing import Any, NamedTuple

import msgspec
lazy import yaml

from agent_kit.memory import goals, handoffs, json_files, layout, pins, reader, working_memory, writer
from agent_kit.memory.entry_fields import normalize_key
from agent_kit.project import Project
from agent_kit.util import files
from agent_kit.util.errors import KitError

MAX_INPUT_BYTES = layout.MAX_TEXT_LENGTH * 4  # UTF-8 needs up to four bytes per character

_Texts = list[str] | str | None


# The names and docstrings of these structs appear in the input schema of the MCP tool.
class Diary(msgspec.Struct, forbid_unknown_fields=True):
    title: str = ""
    time_period: str = ""
    content: str = ""


class Experience(msgspec.Struct, forbid_unknown_fields=True):
    description: str
    type: str = "note"
    metadata: dict[str, Any] | None = None


class Goals(msgspec.Struct, forbid_unknown_fields=True):
    add: _Texts = None
    add_long_term: _Texts = None
    done: _Texts = None


class Wrap(msgspec.Struct, forbid_unknown_fields=True):
    diary: Diary | str | None = None
    summary: str | None = None
    next: _Texts = None
    questions: _Texts = None
    experiences: list[Experience | str] | None = None
    goals: Goals | None = None
    knowledge: dict[str, list[str | dict[str, Any]] | str] | None = None


class _NormalizedWrap(NamedTuple):
    """A `Wrap` with its shorthand forms expanded and its blank items removed."""

    diary: Diary
    summary: str
    next_steps: list[str]
    questions: list[str]
    experiences: list[Experience]
    new_goals: dict[str, bool]  # whether each text is a long-term goal
    completed_goals: list[str]  # ids or texts
    facts: list[tuple[str, dict[str, Any]]]  # the topic and stored fields of each


def _convert_yaml_node(node: yaml.Node) -> Any:
    """Convert `node` with every scalar as a string, so that `no`, `1.10` and `0042` keep their spelling."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_convert_yaml_node(item) for item in node.value]
    return json_files.build_unique_dict([(str(key.value), _convert_yaml_node(item)) for key, item in node.value])


def _parse_yaml(text: str, input_name: str) -> Any:
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
            raise ValueError("aliases (*name) are not supported")
        node = yaml.compose(text, yaml.SafeLoader)
        return None if node is None else _convert_yaml_node(node)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise KitError(f"{input_name} is neither JSON nor YAML: {cause}. Nothing was saved.") from None


def parse_wrap_input(data: bytes, input_name: str) -> dict[str, Any]:
    """Parse `data` as a JSON or YAML object, and normalize its top-level keys. Errors name `input_name`."""
    if len(data) > MAX_INPUT_BYTES:
        raise KitError(f"{input_name} is over {MAX_INPUT_BYTES // layout.BYTES_PER_MEGABYTE} MB. Shorten it.")
    text = files.decode_utf8(data, input_name)
    try:
        document = json_files.parse_json(data, input_name)
    except json_files.CorruptFileError:
        # The round trip through JSON applies the same nesting limit to YAML.
        document = json_files.parse_json(files.encode_json(_parse_yaml(text, input_name)), input_name)
    if document is None:
        return {}
    if not isinstance(document, dict):
        raise KitError(f"{input_name} must be an object with keys such as summary, next and diary. Nothing was saved.")
    return {normalize_key(key): value for key, value in document.items()}


def validate_wrap_input(document: dict[str, Any]) -> Wrap:
    """Convert `document` to a `Wrap`, or raise a KitError that names the invalid key."""
    try:
        return msgspec.convert(document, Wrap)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise KitError(
            f"wrap's input is invalid: {error}. Nothing was saved; `agent-kit wrap --help` shows the format."
        ) from None


def _list_non_blank_items(value: list[Any] | str | None) -> list[Any]:
    items = [value] if isinstance(value, str) else value or []
    return [item for item in items if str(item).strip()]


def _normalize_fact(fact: str | dict[str, Any]) -> dict[str, Any]:
    """Return the stored fields of `fact`. It is never pinned, because only `pin` checks the limit and the author."""
    if isinstance(fact, str):
        return {"text": fact}
    return {key: value for key, value in fact.items() if normalize_key(key) != pins.PINNED_FIELD}


def _normalize_wrap(wrap: Wrap) -> _NormalizedWrap:
    goal_changes = wrap.goals or Goals()
    short_term_goals = [writer.require_text(text, "goal") for text in _list_non_blank_items(goal_changes.add)]
    long_term_goals = [writer.require_text(text, "goal") for text in _list_non_blank_items(goal_changes.add_long_term)]
    experiences = _list_non_blank_items(wrap.experiences)
    return _NormalizedWrap(
        diary=Diary(content=wrap.diary) if isinstance(wrap.diary, str) else wrap.diary or Diary(),
        summary=(wrap.summary or "").strip(),
        next_steps=_list_non_blank_items(wrap.next),
        questions=_list_non_blank_items(wrap.questions),
        experiences=[Experience(item) if isinstance(item, str) else item for item in experiences],
        new_goals={text: text in long_term_goals for text in (*short_term_goals, *long_term_goals)},
        completed_goals=_list_non_blank_items(goal_changes.done),
        facts=[
            (topic, _normalize_fact(fact))
            for topic, facts in (wrap.knowledge or {}).items()
            for fact in _list_non_blank_items(facts)
        ],
    )


def _check_preconditions(project: Project, wrap: _NormalizedWrap) -> None:
    """Raise a KitError if a goal to complete does not exist, or a file to edit is corrupt.

    The diary is not parsed here: it is written first, so its own failure precedes every write.
    """
    for id_or_text in set(wrap.completed_goals) - wrap.new_goals.keys():
        goals.find_goal(project, id_or_text)
    working_memory.load_sections(project)
    if wrap.facts:
        json_files.parse_tree(layout.KNOWLEDGE_FILE, reader.read_memory_file(project, layout.KNOWLEDGE_FILE))


def _save_diary(project: Project, origin: writer.WriteOrigin, diary: Diary) -> list[str]:
    if not diary.title.strip() and not diary.content.strip():
        return []
    return [writer.add_diary_entry(project, origin, msgspec.structs.asdict(diary))]


def _save_handoff(project: Project, origin: writer.WriteOrigin, branch: str, wrap: _NormalizedWrap) -> list[str]:
    if not wrap.summary and not wrap.next_steps:
        return []
    return [handoffs.write_handoff(project, origin, branch, wrap.summary, wrap.next_steps)]


def _save_experiences(project: Project, origin: writer.WriteOrigin, experiences: list[Experience]) -> list[str]:
    rows = [
        {"type": item.type, "description": item.description, "metadata": item.metadata or {}} for item in experiences
    ]
    return writer.add_experiences(project, origin, rows) if rows else []


def _add_goals(project: Project, origin: writer.WriteOrigin, new_goals: dict[str, bool]) -> list[str]:
    return [goals.add_goal(project, origin, text, long_term=is_long_term) for text, is_long_term in new_goals.items()]


def _complete_goals(project: Project, ids_or_texts: list[str]) -> list[str]:
    goal_ids = []
    for id_or_text in ids_or_texts:
        goal = goals.find_goal(project, id_or_text)
        goals.close_goal(project, goal, "completed")
        goal_ids.append(goal.id)
    return goal_ids


def save_wrap(project: Project, wrap: Wrap, origin: writer.WriteOrigin, branch: str) -> dict[str, list[str]]:
    """Write each non-empty step of `wrap`, and return the entry ids by step. Validation precedes the first write."""
    steps = _normalize_wrap(wrap)
    _check_preconditions(project, steps)
    ids_by_step = {
        "diary": _save_diary(project, origin, steps.diary),
        "hand_off": _save_handoff(project, origin, branch, steps),
        "questions": working_memory.add_questions(project, steps.questions) if steps.questions else [],
        "experiences": _save_experiences(project, origin, steps.experiences),
        "goals": _add_goals(project, origin, steps.new_goals),
        "done": _complete_goals(project, steps.completed_goals),
        "knowledge": writer.add_knowledge(project, origin, steps.facts) if steps.facts else [],
    }
    # Questions that redaction leaves blank have no id, but are not an empty input.
    saved_ids = {step: ids for step, ids in ids_by_step.items() if ids or (step == "questions" and steps.questions)}
    if not saved_ids:
        raise KitError(
            "There is nothing to wrap up. Give at least --summary; `agent-kit wrap --help` shows the format."
        )
    return saved_ids
