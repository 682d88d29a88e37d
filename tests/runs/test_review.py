"""Reviewing what runs delivered: diff, apply, discard, and the summaries that other machines see."""

import json
from datetime import timedelta

import pytest
from run_helpers import commit_files, list_branch_files, open_run, read_checkout, run_script

from agent_kit.runs import retention, review, run_store
from agent_kit.util import clock
from agent_kit.util.errors import KitError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]


def list_review_states(project):
    return [run.review for run in run_store.iter_recent_runs(project)][::-1]


def test_commands_list_show_and_apply_work_and_keep_uncommitted_files(machine, project):
    run_script(machine, "echo first > a.txt")
    run = run_script(machine, "printf 'second\\033[2J\\n' > b.txt")
    assert all(run.id in machine.run_cli(command).stdout for command in ("status", "review"))
    assert machine.run_json("review") == []
    assert [work["id"] for work in machine.run_json("status")["unreviewed"]] == [run.id]
    diff = machine.run_cli("runs", "diff", run.id).stdout
    assert all(text in diff for text in ("+first", "+second\\x1b"))
    for command in ("apply", "discard"):
        assert "Only the user" in machine.run_cli("runs", command, env={"AGENT_KIT_RUN": "x"}, check=False).stderr
    machine.write_file("staged.txt", "staged")
    machine.run_git("add", "staged.txt")
    machine.write_file("app.py", "edited")
    status = machine.run_git("status", "--porcelain")
    assert len(machine.run_json("runs", "apply")["runs"]) == 2
    assert machine.run_git("status", "--porcelain") == status
    assert machine.run_git("rev-parse", "HEAD") == run.head
    assert list_review_states(project) == ["applied", "applied"]
    assert "already applied" in machine.run_cli("runs", "apply", run.id, check=False).stderr


@pytest.mark.parametrize(
    "user_script",
    [
        "echo mine >> app.py",
        "echo mine >> app.py; git add app.py",
        "rm app.py",
        "echo mine > new.txt",
        "echo mine > .env",
        "echo mine > package",
        "mkdir build; echo mine > build/data.db",
        "echo mine > app.py; git commit -qam Mine",
        "git rm -q app.py; git commit -qm Delete",
        "git update-index --assume-unchanged app.py; echo mine >> app.py",
        "git config merge.autoStash true; echo mine >> app.py",
        "git bisect start",
    ],
)
def test_refused_apply_changes_nothing(machine, project, user_script):
    run = run_script(
        machine, "echo x | tee app.py new.txt .env build; mkdir package; touch package/a; git add -Af; git commit -qm A"
    )
    machine.run_command("sh", "-ec", user_script)
    before = read_checkout(machine)
    with pytest.raises(KitError, match="Nothing was applied"):
        review.apply_run(project, run.id)
    assert read_checkout(machine) == before
    assert list_review_states(project) == ["pending"]


def test_apply_on_another_branch_brings_only_the_runs_changes_and_follows_renames(machine, project):
    machine.run_git("switch", "-qc", "feature")
    commit_files(machine, {"feature.txt": "x"})
    run = run_script(machine, "echo agent >> app.py")
    machine.run_git("switch", "-q", "main")
    machine.run_git("mv", "app.py", "main.py")
    machine.run_git("commit", "-qm", "Rename")
    review.apply_automatically(project, run)
    assert (run.review, run.apply_error) == ("pending", "The checkout is no longer on feature.")
    review.apply_run(project, run.id)
    assert machine.run_git("show", "--name-only", "--format=%s") == "default: Did the work.\n\nmain.py"
    assert not (machine.root / "feature.txt").exists()


@pytest.mark.parametrize("commits_meanwhile", [False, True])
def test_repository_without_commits_or_identity(machine, project, commits_meanwhile):
    machine.run_git("checkout", "-q", "--orphan", "empty")
    machine.run_git("branch", "-D", "main")
    machine.run_git("config", "--global", "--remove-section", "user")
    machine.run_git("config", "user.useConfigOnly", "true")
    run = run_script(machine, "test ! -e app.py; echo a > a.txt")
    assert machine.run_git("rev-parse", "--verify", "--quiet", "HEAD", check=False) == ""
    if commits_meanwhile:
        machine.run_git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "First")
    review.apply_run(project, run.id)
    assert machine.run_git("rev-list", "--count", "HEAD") == str(1 + commits_meanwhile)
    assert {"a.txt", "app.py"} <= set(machine.run_git("ls-files").split())
    assert (machine.root / "a.txt").read_text() == "a\n"


def test_earlier_run_can_be_applied_while_the_next_one_is_in_progress(machine, project):
    first = run_script(machine, "touch a")
    with open_run(machine) as (second, directory):
        (directory / "b").touch()
        review.apply_run(project, first.id)
    assert second.base == first.head
    review.discard_run(project, second.id)
    assert list_review_states(project) == ["applied", "discarded"]
    assert list_branch_files(machine) == machine.run_git("ls-files").splitlines()


def test_discarded_work_is_recoverable_for_the_retention_period_and_pending_work_never_expires(
    machine, project, monkeypatch
):
    def expire_after(days):
        now = clock.now() + timedelta(days=days)
        monkeypatch.setattr(clock, "now", lambda: now)
        retention.delete_expired_runs(project, 30)
        machine.run_git("reflog", "expire", "--expire=now", "--all")
        machine.run_git("gc", "-q", "--prune=now")

    recovered = run_script(machine, "touch a", "first")
    expired = run_script(machine, "touch b", "second")
    expire_after(100)
    for run in (recovered, expired):
        review.discard_run(project, run.id)
    expire_after(29)
    review.apply_run(project, recovered.id)
    assert (machine.root / "a").exists()
    expire_after(2)
    assert list_review_states(project) == []
    assert machine.run_git("for-each-ref", "refs/agent-kit") == ""


def test_merging_or_deleting_the_branch_with_git_counts_as_a_review_but_viewing_it_does_not(machine, project):
    run_script(machine, "touch a", "merged")
    deleted = run_script(machine, "touch b", "deleted")
    machine.run_git("switch", "-q", "--detach", "agent-kit/merged")
    assert len(review.list_unreviewed_work(project)) == 2
    machine.run_git("switch", "-q", "main")
    machine.run_git("merge", "-q", "agent-kit/merged")
    machine.run_git("worktree", "remove", "--force", project.get_worktree_directory("deleted"))
    machine.run_git("branch", "-D", "agent-kit/deleted")
    assert review.list_unreviewed_work(project) == []
    assert list_review_states(project) == ["applied", "discarded"]
    review.apply_run(project, deleted.id)
    assert (machine.root / "b").exists()


def test_apply_inside_the_worktree_includes_the_users_commit_and_goes_to_the_checkout(machine, project):
    run_script(machine, "touch a")
    directory = project.get_worktree_directory("default")
    machine.run_command("sh", "-ec", "touch b; git add b; git commit -qm Fix", cwd=directory)
    machine.run_cli("runs", "apply", "default", cwd=directory)
    assert {"a", "b"} <= set(machine.run_git("ls-files").split())


def test_uninstall_does_not_list_the_copies_in_a_worktree(machine):
    machine.run_cli("init", "--agent", "codex")
    run_script(machine, "test -e .codex/config.toml")
    assert "worktrees" not in machine.run_cli("uninstall").stdout


def test_uninstall_names_unreviewed_work_and_removes_other_worktrees(machine):
    run_script(machine, "true", "idle")
    run = run_script(machine, "touch a", "busy")
    assert "agent-kit/busy" in machine.run_cli("uninstall").stdout
    assert "idle" not in machine.run_git("worktree", "list") + machine.run_git("branch")
    machine.run_cli("runs", "apply", run.id)
    assert (machine.root / "a").exists()


def test_another_machine_shows_runs_without_any_session_text(machine, project, tmp_path):
    remote = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", remote)
    with open_run(machine, "triage") as (run, directory):
        (directory / "a.txt").touch()
        run.text = run.check_output = "VERBATIM"
        run.check = "failed"
    machine.run_cli("sync", "--remote", remote)
    laptop = machine.create_clone("laptop")
    laptop.run_cli("init", "--agent", "claude", "--remote", remote)
    (summary,) = laptop.run_json("runs")
    assert (summary["job"], summary["changed"], summary["machine"]) == ("triage", ["a.txt"], project.machine_id)
    assert all(text in laptop.run_cli("status").stdout for text in ("1 ok", "check failed", project.machine_id))
    assert "Review: pending" in laptop.run_cli("show", run.id).stdout
    assert "Review it there" in laptop.run_cli("runs", "apply", run.id, check=False).stderr
    assert "VERBATIM" not in machine.run_git("-C", remote, "log", "--all", "-p")
    (laptop.project.run_summaries_directory / "broken.json").write_text(json.dumps([{"id": 1}]))
    assert len(laptop.run_json("runs")) == 1


@pytest.fixture
def encrypting_filter(machine):
    """A filter that stores `*.secret` files in ROT13, with one such file committed."""
    for direction in ("clean", "smudge"):
        machine.run_git("config", f"filter.rot13.{direction}", "tr a-z n-za-m")
    machine.run_git("config", "filter.rot13.required", "true")
    commit_files(machine, {".gitattributes": "*.secret filter=rot13\n", "old.secret": "old\n"})


@pytest.mark.usefixtures("encrypting_filter")
@pytest.mark.parametrize("has_head_moved", [False, True])
def test_apply_puts_no_unfiltered_content_in_the_history(machine, project, has_head_moved):
    run = run_script(machine, "echo password > new.secret; git mv old.secret moved.secret")
    if has_head_moved:
        commit_files(machine, {"other.txt": "x"})
    review.apply_run(project, run.id)
    assert "password" not in machine.run_git("log", "--patch")
    assert (machine.root / "new.secret").read_text() == "password\n"
    assert (machine.root / "moved.secret").read_text() == "old\n"
    assert machine.run_git("status", "--porcelain", "--untracked-files=no") == ""
    assert list_review_states(project) == ["applied"]


@pytest.mark.usefixtures("encrypting_filter")
def test_apply_refuses_filtered_files_together_with_changed_attributes(machine, project):
    run = run_script(machine, "echo password > new.secret; echo '*.txt text' >> .gitattributes")
    before = read_checkout(machine)
    with pytest.raises(KitError, match="--renormalize"):
        review.apply_run(project, run.id)
    assert read_checkout(machine) == before
