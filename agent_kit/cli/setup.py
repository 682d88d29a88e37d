"""Commands that install, check and uninstall agent-kit in a repository."""

import sys
from collections.abc import Iterator
from pathlib import Path
lazy from typing import Literal

from agent_kit.cli.confirmation import confirm_remote
from agent_kit.cli.formatting import format_status
from agent_kit.cli.options import BranchOption, JsonOption, RemoteOption, SharedRemoteOption
from agent_kit.cli.output import print_json, print_line, print_result, style_text
from agent_kit.cli.parameters import Option
from agent_kit.project import find_project
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import indent_lines
lazy from agent_kit.hosts.protocol import Problem
lazy from agent_kit.runs.workspace import remove_all_worktrees
lazy from agent_kit.setup import demo, install
lazy from agent_kit.setup.doctor import run_checks
lazy from agent_kit.setup.status import get_status


def init_project(
    agent: Annotated[
        Literal["claude", "codex", "both"] | None, Option(help="The hosts to set up. Default: those in use.")
    ] = None,
    remote: RemoteOption = None,
    branch: BranchOption = None,
    memory_directory: Annotated[
        str | None, Option("--dir", metavar="DIR", help="The memory directory. Default: memory.")
    ] = None,
    adopt: Annotated[bool, Option("--adopt", help="Use an existing, manually kept memory directory.")] = False,
    language: Annotated[Literal["en", "ja"] | None, Option(help="The language of the templates and prompts.")] = None,
    learning: Annotated[bool | None, Option(help="Archive sessions and draft candidates from them.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the changes without writing them.")] = False,
    yes: SharedRemoteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Set up memory and hooks in this repository. Run it again to repair them.

    Example: agent-kit init --remote git@example.com:you/agent-memory.git
    """
    confirm_remote(remote, assume_yes=yes)
    options = install.InitOptions(
        agent=agent,
        memory_directory=memory_directory,
        language=language,
        remote=remote,
        branch=branch,
        adopt=adopt,
        learning=learning,
        dry_run=dry_run,
    )
    report = install.init_project(Path.cwd(), options)
    print_result(report._asdict(), _format_init_report(report, dry_run=dry_run), as_json=as_json)
    if report.error:
        raise KitError(report.error)


def show_status(as_json: JsonOption = False) -> None:
    """Show what requires your action, and a summary of the last 24 hours."""
    status = get_status(find_project())
    print_result(status.to_json(), format_status(status), as_json=as_json)


def run_doctor(as_json: JsonOption = False) -> None:
    """Check the hosts, hooks, memory, merge, remote, queue and scheduler. Exit with status 1 if a check fails."""
    results = []
    for check_name, problems in run_checks(find_project()):
        serialized_problems = [{"what": description, "fix": fix} for description, fix in problems]
        results.append({"check": check_name, "ok": not problems, "problems": serialized_problems})
        if not as_json:
            _print_check_result(check_name, problems)  # at once, because a later check can be slow
    if as_json:
        print_json(results)
    if not all(result["ok"] for result in results):
        sys.exit(1)


def run_demo(
    drafter: Annotated[
        Literal["offline", "claude", "codex"], Option(help="Drafting with a host makes one model call.")
    ] = "offline",
) -> None:
    """Demonstrate the whole workflow in a temporary repository. No login is required."""
    for title, text in demo.run_demo(drafter):
        print_line(style_text(title, "bold"))
        print_line(indent_lines(text, "   "))
        print_line()


def uninstall_project(as_json: JsonOption = False) -> None:
    """Remove what init added. Memory and the agent's identity file are kept."""
    project = find_project()
    changed_paths = install.uninstall_project(project)
    run_worktrees = project.get_worktree_directory("")  # these have only copies of the checkout's files
    changed_paths = [path for path in changed_paths if run_worktrees not in (project.root / path).resolve().parents]
    kept_worktrees = remove_all_worktrees(project)
    lines = (
        f"Removed agent-kit from: {', '.join(changed_paths) or 'nothing'}",
        f"Memory is kept in {project.memory_directory}, and its history and sessions in {project.state_directory}.",
        "Approved rules and skills are kept too: `agent-kit rules` lists them, and `agent-kit retire` removes one.",
        *(
            f"Unreviewed work is kept on {worktree.branch.name}, in {worktree.directory}. "
            f"After `agent-kit runs apply {worktree.job_name}` or `runs discard`, uninstall again to remove it."
            for worktree in kept_worktrees
        ),
    )
    branch_names = [worktree.branch.name for worktree in kept_worktrees]
    print_result({"changed": changed_paths, "unreviewed": branch_names}, lines, as_json=as_json)


def _format_init_report(report: install.InitReport, *, dry_run: bool) -> Iterator[str]:
    if report.changed:
        verb = "Would write" if dry_run else "Wrote"
        yield f"{verb} in {report.root}: {', '.join(report.changed)}"
    else:
        yield f"{report.root} is already set up."
    yield from report.notes
    yield "Next:"
    for step in report.next:
        yield f"  {step}"


def _print_check_result(check_name: str, problems: list[Problem]) -> None:
    label = style_text("FAIL", "red") if problems else style_text("ok  ", "green")
    print_line(label, check_name)
    for description, fix in problems:
        print_line(f"       {description} {fix}".rstrip())
