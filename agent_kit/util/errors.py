"""The base class of the failures that agent-kit explains to the user."""


class KitError(Exception):
    """A failure whose message names the cause and the next step. Commands print it and exit 1."""


def describe_exception(error: Exception) -> str:
    """Return the message of `error`, with its type unless it is a KitError. Surrogates are escaped."""
    text = str(error) if isinstance(error, KitError) else f"{type(error).__name__}: {error}"
    return text.encode(errors="backslashreplace").decode()
