"""Commands that show, apply and discard the work that runs delivered."""

from agent_kit.cli.options import JsonOption
from agent_kit.cli.output import print_json, print_line, print_lines, print_result, style_text
from agent_kit.cli.parameters import Argument
from agent_kit.project import find_project
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import format_count
lazy from agent_kit.cli.formatting import format_diff
lazy from agent_kit.project import Project
lazy from agent_kit.project.config import load_config_with_fallback
lazy from agent_kit.runs import review
lazy from agent_kit.runs.formatting import format_check_result
lazy from agent_kit.runs.recovery import recover_killed_run
lazy from agent_kit.runs.run_store import Run, serialize_run

RunArgument = Annotated[
    str | None,
    Argument(metavar="ID", help="A run, or a job for its latest run. Default: the only unreviewed work."),
]


def _load_run(name: str | None) -> tuple[Project, Run]:
    project = find_project()
    recover_killed_run(project)
    return project, review.resolve_run(project, name)


def show_diff(name: RunArgument = None, as_json: JsonOption = False) -> None:
    """Show the work of a run, with that of the unreviewed runs that it builds on."""
    try:
        project, run = _load_run(name)
    except review.NoUnreviewedWorkError as error:
        print_result({"diff": ""}, str(error), as_json=as_json)
        return
    diff = review.read_diff(project, run)
    if as_json:
        print_json({**serialize_run(run), "diff": diff})
        return
    if not run.review:
        print_line(f"{run.id} changed no file in the project.")
        return
    print_line(style_text(f"{run.id}  {run.branch} · {run.review} · {format_check_result(run)}", "bold"))
    print_lines(format_diff(diff))


def apply_work(name: RunArgument = None, as_json: JsonOption = False) -> None:
    """Commit the work that `runs diff` shows to your current branch. On a conflict, nothing changes."""
    project, run = _load_run(name)
    runs = review.apply_run(project, run.id)
    text = f"Applied {format_count(len(runs), 'run')} of {run.branch} ({format_check_result(run)})."
    print_result({"id": run.id, "review": "applied", "runs": [item.id for item in runs]}, text, as_json=as_json)


def discard_work(name: RunArgument = None, as_json: JsonOption = False) -> None:
    """Discard all unreviewed work of the run's job. `runs apply` can recover it until `retention_days` have passed."""
    project, run = _load_run(name)
    runs = review.discard_run(project, run.id)
    days = format_count(load_config_with_fallback(project).retention_days, "day")
    text = (
        f"Discarded {format_count(len(runs), 'run')} of {run.branch}. "
        f"For {days}, `agent-kit runs apply {runs[-1].id}` recovers the work."
    )
    print_result({"id": run.id, "review": "discarded", "runs": [item.id for item in runs]}, text, as_json=as_json)
