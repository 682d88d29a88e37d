"""Reduce help text, JSON output and stored files to the names and types that must stay."""

import gzip
import json
import re
from collections import defaultdict
from pathlib import Path

from format_1 import read_queue_jobs

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
STORED_FILE_PATTERNS = [
    "memory/format.json",
    "memory/diary.json",
    "memory/experiences.jsonl",
    "memory/knowledge.json",
    "memory/goals.json",
    "memory/forgotten.jsonl",
    "memory/replaced.jsonl",
    "memory/sessions/*.jsonl",
    "memory/learning-candidates/*/candidate.json",
    "memory/learning-candidates/*/error.json",
    "memory/.local/notices/*",
    ".git/agent-kit/project.json",
    ".git/agent-kit/conversations/*",
    ".git/agent-kit/failures",
    ".git/agent-kit/queue.db",
    ".git/agent-kit/runs/*.json",
    ".git/agent-kit/slot",
    ".git/agent-kit/spend/*.json",
    ".git/agent-kit/transcripts/*.jsonl.gz",
    ".git/agent-kit/verified.json",
    "site/site.json",
]
_JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


def load_expected(name):
    return json.loads((EXPECTED_DIRECTORY / f"{name}.json").read_text())


def read_help(machine, command):
    return machine.run_cli(*command.split(), "--help", env={"TYPER_USE_RICH": "0"}).stdout


def parse_options(help_text):
    """Return each option in `help_text`, and `--option=choice` for each of its choices."""
    options = []
    for declaration in re.findall(r"(?m)^  (-\S+(?: \S+)*)", help_text):
        names = re.findall(r"(?<!\S)--?[a-z][a-z-]*", declaration)
        options += names
        if choices := re.search(r"<(\w+(?:\|\w+)+)>", declaration):
            options += [f"{names[-1]}={choice}" for choice in choices[1].split("|")]
    return options


def _walk_value(value, path):
    """Yield `(path, type)` pairs. A key that is a generated id becomes `*`; a list of mixed types is a tuple."""
    yield path, _JSON_TYPES.get(type(value))
    if isinstance(value, dict):
        for key, child in value.items():
            name = "*" if re.search("[0-9a-f]{8}", key) else key
            yield from _walk_value(child, f"{path}.{name}")
    elif isinstance(value, list):
        is_tuple = len({type(child) for child in value}) > 1
        for index, child in enumerate(value):
            yield from _walk_value(child, f"{path}[{index}]" if is_tuple else f"{path}[]")


def infer_schema(values):
    """Map each key path in `values` to its types other than null, separated by spaces."""
    types_by_path = defaultdict(set)
    for value in values:
        for path, type_name in _walk_value(value, "$"):
            types_by_path[path].add(type_name)
    return {path: " ".join(sorted(types - {None})) for path, types in sorted(types_by_path.items())}


def _read_stored_values(path):
    if path.name == "queue.db":
        return read_queue_jobs(path)
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if ".jsonl" in path.suffixes:
        return [json.loads(line) for line in data.splitlines()]
    return [json.loads(data)]


def infer_stored_schemas(root):
    return {
        pattern: infer_schema(value for path in root.glob(pattern) for value in _read_stored_values(path))
        for pattern in STORED_FILE_PATTERNS
    }


def infer_output_schemas(outputs):
    return {command: infer_schema(values) for command, values in sorted(outputs.items())}


def find_missing_keys(expected_schemas, actual_schemas):
    """List each key path of `expected_schemas` that is absent from `actual_schemas` or has lost a type."""
    missing_keys = []
    for name, expected_schema in expected_schemas.items():
        actual_schema = actual_schemas.get(name, {})
        for path, types in expected_schema.items():
            if path not in actual_schema or not set(types.split()) <= set(actual_schema[path].split()):
                missing_keys.append(f"{name}: {path} {types}")
    return missing_keys
