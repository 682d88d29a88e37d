"""Declare a command's parameters without importing Typer. `app` converts them, and `fast_parser` reads them."""

lazy from typing import Any


class Argument:
    """Stands for `typer.Argument(**settings)`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings


class Option:
    """Stands for `typer.Option(*names, **settings)`. `choices` limits the values of a repeatable option."""

    def __init__(self, *names: str, choices: tuple[str, ...] = (), **settings: Any) -> None:
        self.choices = choices
        self.names = names
        self.settings = settings
