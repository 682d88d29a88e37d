"""The input and output of a hook, without the modules that take longer to import than a start hook runs."""

import _json
import os
import sys
lazy from typing import Any


class _ScannerSettings:
    """The attributes of `json.JSONDecoder` that its C scanner reads."""

    strict = True
    object_hook = None
    object_pairs_hook = None
    array_hook = None
    parse_float = float
    parse_int = int
    parse_constant = float


def parse_payload(data: bytes) -> dict[str, Any]:
    """Return the JSON object in `data`, or an empty one. This is the scanner of `json`, which itself imports `re`."""
    settings: Any = _ScannerSettings
    try:
        payload, _ = _json.make_scanner(settings)(data.decode(errors="replace").lstrip("\ufeff \t\r\n"), 0)
    except ValueError, StopIteration, RecursionError:
        return {}
    return payload if isinstance(payload, dict) else {}


def print_context(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace") + b"\n")
    sys.stdout.flush()


def write_private_file(directory: str, file_name: str, data: bytes) -> None:
    """Write `data` atomically, and create `directory` if needed."""
    temporary_path = f"{directory}/.{os.urandom(6).hex()}.tmp"
    os.makedirs(directory, mode=0o700, exist_ok=True)
    with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT, mode=0o600), "wb") as file:
        file.write(data)
    os.rename(temporary_path, f"{directory}/{file_name}")
