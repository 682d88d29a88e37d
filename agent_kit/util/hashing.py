"""Content hashes of JSON values."""

import json
from typing import Any
lazy from hashlib import sha256


def compute_digest(value: Any, length: int = 12) -> str:
    """Return the first `length` hex digits of the SHA-256 of `value` as JSON. Stored IDs depend on the result."""
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
