"""Reading a checkout's branch without Git."""

import time

import pytest

from agent_kit.project.branches import read_branch


@pytest.mark.parametrize("branch", ["feature/ranker", "機能/検索", "a`b"])
def test_branch_of_a_checkout_and_of_a_linked_worktree(machine, tmp_path, branch):
    machine.run_git("worktree", "add", "-q", "-b", branch, tmp_path / "linked")
    assert (read_branch(machine.root), read_branch(tmp_path / "linked")) == ("main", branch)
    assert read_branch(tmp_path) == ""


def test_detached_worktrees_have_distinct_names(machine, tmp_path):
    machine.run_git("worktree", "add", "-q", "--detach", tmp_path / "linked")
    machine.run_git("switch", "-q", "--detach")
    assert (read_branch(machine.root), read_branch(tmp_path / "linked")) == ("HEAD", "worktrees/linked/HEAD")


def test_interrupted_rebase_keeps_its_branch(machine):
    machine.run_git("commit", "--allow-empty", "-m", "Second")
    machine.run_git("rebase", "--exec", "false", "HEAD~", check=False)
    assert machine.run_git("branch", "--show-current") == ""
    assert read_branch(machine.root) == "main"


def test_branch_is_unknown_for_a_time_before_the_last_switch(machine):
    assert read_branch(machine.root, unchanged_since=time.time() - 60) == ""
    assert read_branch(machine.root, unchanged_since=time.time() + 60) == "main"


@pytest.mark.parametrize(
    ("newest_record", "expected_branch"),
    [
        (b"\0\x23HEAD\1\x10refs/heads/topic\0\x81\x01refs/heads/topic", "topic"),
        (b"\0\x23HEAD\x80\1\x80\x0drefs/heads/" + b"x" * 130 + b"\0", "x" * 130),
        (b"\0\x21HEAD\0" + bytes(20), "HEAD"),
        (b"\0\x79refs/heads/main\0" + bytes(20), "main"),
    ],
    ids=["symbolic", "long", "detached", "in an older table"],
)
def test_reftable_head_is_read_from_the_newest_table_that_has_it(machine, newest_record, expected_branch):
    """The tables are written here, because Git before 2.45 cannot create them."""
    machine.write_file(".git/HEAD", "ref: refs/heads/.invalid\n")
    machine.write_file(".git/reftable/tables.list", "old.ref\nnew.ref\n")
    machine.write_file(".git/reftable/old.ref", b"REFT\1\0\x23HEAD\0\x0frefs/heads/main")
    machine.write_file(".git/reftable/new.ref", b"REFT\1" + newest_record)
    assert read_branch(machine.root) == expected_branch
