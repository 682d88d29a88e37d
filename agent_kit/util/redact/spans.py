"""The result type of every detector."""

from typing import NamedTuple

MARK = "[REDACTED]"


class Span(NamedTuple):
    """The secret at `text[start:end]`. `kind` is shown to the user."""

    start: int
    end: int
    kind: str
