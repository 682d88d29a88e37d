"""Print commands.md, generated from the CLI's help text. `make docs` saves the output."""

import inspect
import textwrap

from typer.main import get_command

from agent_kit.cli.app import build_app
from agent_kit.cli.command_table import GROUPS

MAX_LINE_LENGTH = 130
INTRODUCTION = """\
# Commands

Generated from the command line by `make docs`. See also [JSON output and exit codes](json.md).
`agent-kit --install-completion` sets up shell completion. `--verbose`, before or after any command name, also prints
the log on stderr. An id that agent-kit generated can be shortened to an unambiguous prefix of at least four
characters; `forget` needs six."""


def wrap_paragraph(text):
    return textwrap.fill(text, MAX_LINE_LENGTH, break_long_words=False, break_on_hyphens=False)


def print_command(name, command):
    if subcommands := getattr(command, "commands", None):
        for subcommand_name, subcommand in subcommands.items():
            print_command(f"{name} {subcommand_name}", subcommand)
        return
    context = command.make_context(name, [], resilient_parsing=True)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
    description, _, example = inspect.cleandoc(command.help).partition("\n\nExample: ")
    if example:
        description += f" Example: `{example}`"
    paragraphs = "\n\n".join(map(wrap_paragraph, description.split("\n\n")))
    print(f"\n### `{usage}`\n\n{paragraphs}\n")
    for parameter in command.params:
        if parameter.name != "verbose":
            print_parameter(parameter, context)


def print_parameter(parameter, context):
    signature, help_text = parameter.get_help_record(context)
    if help_text and signature != "--json":
        print(f"- `{signature}` {' '.join(help_text.split())}")
    else:
        print(f"- `{signature}`")


def main():
    print(INTRODUCTION)
    for group in GROUPS:
        print(f"\n## {group.title}")
        for name in group.attributes_by_command:
            print_command(name, get_command(build_app(name)).commands[name])


if __name__ == "__main__":
    main()
