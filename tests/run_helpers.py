"""Runs without a host: a test changes the worktree's files itself, between the real start and end of a run."""

from contextlib import contextmanager

from agent_kit.project.config import Config, RunConfig
from agent_kit.runs import outcome, run_store, workspace


def commit_files(machine, texts_by_name, message="Change"):
    for name, text in texts_by_name.items():
        machine.write_file(name, text)
    machine.run_git("add", "--", *texts_by_name)
    machine.run_git("commit", "-qm", message)
    return machine.run_git("rev-parse", "HEAD")


@contextmanager
def open_run(machine, job="default", **settings):
    """Yield a run and its worktree's directory. Leaving the block commits the changes."""
    project = machine.project
    run = run_store.create_run(job=job, host="claude", text="Did the work.")
    worktree = workspace.start_run(project, Config(run=RunConfig(**settings)), run)
    yield run, worktree.directory
    run.outcome = "ok"
    outcome.save_final_record(project, run)
    outcome.close_run(project, run)


def run_script(machine, script, job="default", **settings):
    """Return the record of a run whose agent executes the shell `script`."""
    with open_run(machine, job, **settings) as (run, directory):
        machine.run_command("sh", "-ec", script, cwd=directory)
    return run


def read_checkout(machine):
    """Return HEAD, the index, and the content of each file in the checkout outside memory."""
    contents = {}
    for path in machine.root.rglob("*"):
        relative_path = path.relative_to(machine.root)
        if relative_path.parts[0] not in (".git", "memory") and path.is_file():
            contents[str(relative_path)] = path.read_bytes()
    head = machine.run_git("rev-parse", "--verify", "--quiet", "HEAD", check=False)
    return head, machine.run_git("ls-files", "--stage"), contents


def list_branch_files(machine, job="default"):
    return machine.run_git("ls-tree", "-r", "--name-only", f"agent-kit/{job}").splitlines()
