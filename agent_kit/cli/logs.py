"""The `logs` command."""

from contextlib import closing, suppress
from itertools import chain

from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_result, print_stderr
from agent_kit.cli.parameters import Option
from agent_kit.util.light_typing import Annotated
lazy from agent_kit.project.log_handler import get_project_log_path
lazy from agent_kit.util.log import get_user_log_path
lazy from agent_kit.util.log_reader import LogReader


def show_logs(
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep printing new records; with --json, one object per line.")
    ] = False,
    limit: Annotated[int, Option("--limit", "-n", min=1, help="The number of latest records to print.")] = 100,
    as_json: JsonOption = False,
) -> None:
    """Show the log of the worker, the scheduler, sync and model calls, with the traceback of each failure."""
    path = get_project_log_path() or get_user_log_path()
    with closing(LogReader(path)) as reader:
        entries = reader.read_records()[-limit:]
        if not entries and not as_json:
            print_stderr(f"No records in {path} yet.")
        if not follow:
            lines = (entry.format_text() for entry in entries)
            print_result([entry._asdict() for entry in entries], lines, as_json=as_json)
            return
        with suppress(KeyboardInterrupt):
            for entry in chain(entries, reader.follow_records()):
                print_result(entry._asdict(), entry.format_text(), as_json=as_json)
