"""The run that `demo` shows. A fixed edit stands in for the model; the worktree, commit and diff are real."""

from agent_kit.project import Project
from agent_kit.project.config import Config
from agent_kit.runs import outcome, review, run_store, summaries, workspace
from agent_kit.runs.formatting import format_run_details
from agent_kit.runs.isolation.safe_git import SafeGit
from agent_kit.runs.isolation.worktree import JobWorktree
from agent_kit.util import git

_FILE_NAME = "importer.py"
_ORIGINAL_SOURCE = """def parse_customer(row):
    return {"code": int(row["code"]), "name": row["name"].strip()}
"""


def deliver_demo_run(project: Project, host_name: str) -> str:
    """Commit a faulty file, fix it in a run, and return the run's report with its diff."""
    _commit_original_file(project)
    run = run_store.create_run(host=host_name, scheduled=True, permissions="edit", tool_call_count=1)
    worktree = JobWorktree(project, run.job)
    # Keep it in the temporary directory, so that the demo leaves nothing in the user's home.
    worktree.directory = project.root.with_name(f"{project.root.name}-worktrees").joinpath(
        *worktree.directory.parts[-2:]
    )
    worktree.save_state("")
    workspace.start_run(project, Config(), run)
    (worktree.directory / _FILE_NAME).write_text(_ORIGINAL_SOURCE.replace('int(row["code"])', 'row["code"].strip()'))
    run.outcome = "ok"
    run.text = "Keep the leading zeros of customer codes."
    outcome.save_final_record(project, run)
    summaries.save_summaries(project)
    return "\n".join([*format_run_details(run), "", review.read_diff(project, run)])


def _commit_original_file(project: Project) -> None:
    (project.root / _FILE_NAME).write_text(_ORIGINAL_SOURCE)
    safe_git = SafeGit(project)
    git.run_git(project.root, *safe_git.build_options(), "add", _FILE_NAME)
    tree = safe_git.write_tree(project.git_directory / "index")
    safe_git.run("update-ref", "HEAD", safe_git.create_commit(tree, None, b"Add the importer\n"))
