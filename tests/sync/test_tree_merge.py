"""Merging the remote's commits, whatever they contain."""

import json

import pytest
from memory_helpers import read_memory_text, replace_memory_text, sync_machines


def push_from_plain_clone(machine, remote_path, script):
    """Run the shell `script` in an ordinary clone of the remote, then commit and push."""
    directory = machine.root.parent / "plain"
    machine.run_git("clone", "-q", "-b", "agent-memory", remote_path, directory)
    machine.run_command(
        "sh", "-ec", f"{script}; git add -Af; git commit -qm Change --allow-empty; git push -q", cwd=directory
    )


@pytest.mark.slow
def test_unrelated_histories_merge_and_init_reports_the_counts(machine, remote_path):
    other = machine.create_clone("other")
    for member in (machine, other):
        member.run_cli("init")
        member.run_cli("wrap", "--summary", f"at {member.root}", "--diary", str(member.root), "--experience", "same")
    assert "on this machine only" in machine.run_cli("status").stdout
    machine.run_cli("propose", "Lint first")
    machine.run_cli("sync", "--remote", remote_path)
    assert (
        "2 experiences, 2 diary pages, 0 goals, 0 facts, 1 candidate"
        in other.run_cli("init", "--remote", remote_path).stdout
    )
    sync_machines(machine, other)
    assert read_memory_text(machine, "working_memory.md").count("## Hand-off") == 2
    assert "last synced just now" in machine.run_cli("status").stdout


@pytest.mark.parametrize("extra_fields", [{}, {"mood": 1}])
@pytest.mark.slow
def test_joining_with_a_stale_copy_duplicates_and_restores_nothing(machine, remote_path, extra_fields):
    other = machine.create_clone("other")
    for member, fields in ((machine, {}), (other, extra_fields)):
        member.write_file(
            "memory/diary.json", json.dumps([{"date": "2025-01-01", "content": content} | fields for content in "ab"])
        )
        member.write_file("memory/working_memory.md", "## Now\n- kept\n- pruned\n")
    machine.run_cli("init", "--adopt", "--remote", remote_path)
    machine.run_cli("forget", machine.run_json("show", "diary")["entries"][0]["id"])
    replace_memory_text(machine, "working_memory.md", "- pruned\n", "")
    machine.write_file("memory/diary.json~", "a backup")
    machine.run_cli("sync")
    other.run_cli("init", "--adopt", "--remote", remote_path)
    assert [entry["content"] for entry in json.loads(read_memory_text(other, "diary.json"))] == ["a"]
    assert read_memory_text(other, "working_memory.md") == "## Now\n- kept\n"
    assert not (other.root / "memory/diary.json~").exists()


@pytest.mark.slow
def test_decisions_are_synced(machines):
    machine, other = machines
    candidate_id = machine.run_json("propose", "Lint first")["id"]
    sync_machines(machine, other)
    other.run_cli("approve", candidate_id)
    sync_machines(other, machine)
    assert machine.run_json("review") == []
    assert "rules --apply" in machine.run_cli("restore").stdout
    assert "Lint first" not in (machine.root / "CLAUDE.md").read_text()


@pytest.mark.parametrize("rewrite", ["update-ref -d refs/heads/agent-memory", "empty", "older", "wiped"])
@pytest.mark.slow
def test_emptied_or_rewritten_remote_loses_nothing(machines, remote_path, rewrite):
    machine, other = machines
    machine.write_file("memory/todo.md", "- keep\n")
    machine.run_cli("remember", "Precious")
    sync_machines(machine, other)
    if rewrite == "wiped":
        push_from_plain_clone(machine, remote_path, "git rm -rq .")
    elif rewrite in ("empty", "older"):
        empty_commit = machine.run_git(
            "-C", remote_path, "commit-tree", "-m", "Nothing", machine.run_git("-C", remote_path, "mktree")
        )
        machine.run_git(
            "-C",
            remote_path,
            "update-ref",
            "refs/heads/agent-memory",
            empty_commit if rewrite == "empty" else "agent-memory~2",
        )
    else:
        machine.run_git("-C", remote_path, *rewrite.split())
    sync_machines(machine, other)
    assert machine.run_git("-C", remote_path, "show", "agent-memory:todo.md") == "- keep"
    assert "Precious" in machine.run_git("-C", remote_path, "show", "agent-memory:experiences.jsonl")


@pytest.mark.slow
def test_remote_symlinks_instruction_files_and_outside_paths_are_not_checked_out(machines, remote_path):
    machine, _ = machines
    outside = machine.root.parent / "outside"
    outside.mkdir()
    (machine.root / "memory/linked").symlink_to(outside)
    script = "mkdir -p .claude linked sub; echo x | tee CLAUDE.md sub/Agents.MD .claude/settings.json linked/f fine.md"
    push_from_plain_clone(
        machine, remote_path, f"{script}; ln -sf ../CLAUDE.md diary.json; ln -s .. up; echo '{{' > goals.json"
    )
    blob = machine.run_git("-C", remote_path, "hash-object", "-w", "--stdin", input="x")
    subtree = machine.run_git("-C", remote_path, "mktree", input=f"100644 blob {blob}\tescaped\n")
    rows = (
        machine.run_git("-C", remote_path, "ls-tree", "agent-memory")
        + f"\n040000 tree {subtree}\t..\n040000 tree {subtree}\t.git\n"
    )
    commit = machine.run_git(
        "-C",
        remote_path,
        "commit-tree",
        "-m",
        "x",
        "-p",
        "agent-memory",
        machine.run_git("-C", remote_path, "mktree", input=rows),
    )
    machine.run_git("-C", remote_path, "update-ref", "refs/heads/agent-memory", commit)
    machine.run_cli("sync")
    names = {path.name for path in machine.root.rglob("*")} - {"CLAUDE.md"}
    assert "fine.md" in names
    assert not names & {"Agents.MD", "settings.json", "up", "escaped"}
    assert not list(outside.iterdir())
    assert not (machine.root / "memory/CLAUDE.md").exists()
    assert json.loads(read_memory_text(machine, "diary.json")) == []
    assert json.loads(read_memory_text(machine, "goals.json"))["completed"] == []


@pytest.mark.slow
def test_source_branch_and_newer_format_are_refused(machines, remote_path):
    machine, other = machines
    machine.write_file("code.py", "")
    machine.run_command("sh", "-ec", f"git add code.py; git commit -qm Code; git push -q {remote_path} main")
    assert "other than memory" in machine.run_cli("sync", "--branch", "main", check=False).stderr
    assert machine.run_git("-C", remote_path, "rev-parse", "main") == machine.run_git("rev-parse", "HEAD")
    push_from_plain_clone(machine, remote_path, """echo '{"format": 3}' > format.json""")
    assert "Upgrade agent-kit" in other.run_cli("sync", check=False).stderr
