"""Command classes whose help pages and usage errors have no Python type names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

_METAVARS_BY_TYPE = {"<bool>": "", "<str>": "TEXT", "<list[str]>": "TEXT", "<int range>": "N", "<path>": "PATH"}
_MESSAGE_REWRITES = {
    r"^Value error, ": "",
    r"^Input should be a valid integer.*": "it must be a whole number.",
    r"^Input should be (.*)": r"it must be \1.",
    r"^(Got unexpected extra argument.*)": r"\1. Put a text that has spaces in quotes.",
}


def _set_metavars(parameters: list[Any], context: Any) -> list[Any]:
    for parameter in parameters:
        if parameter.param_type_name == "argument":
            parameter.metavar = parameter.metavar or parameter.name.upper()
            parameter.display_type_rich = lambda ctx: None  # Typer has no setting that hides an argument's type
        elif parameter.metavar is None:
            type_label = parameter.display_type(context)
            parameter.metavar = _METAVARS_BY_TYPE.get(type_label, type_label)
    return parameters


@contextmanager
def _rewrite_usage_errors() -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        for pattern, replacement in _MESSAGE_REWRITES.items():
            error.message = re.sub(pattern, replacement, error.message)
        raise


def _format_argument(argument: Any) -> str:
    name = argument.metavar if argument.nargs == 1 else f"{argument.metavar}..."
    return str(name) if argument.required else f"[{name}]"


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _set_metavars(super().get_params(ctx), ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.get_params(ctx) if parameter.param_type_name == "argument"]
        return ["[OPTIONS]", *map(_format_argument, arguments)]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _rewrite_usage_errors():
            return super().parse_args(ctx, args)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _set_metavars(super().get_params(ctx), ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _rewrite_usage_errors():
            return super().parse_args(ctx, args)
