"""On the real hosts: a scheduled job fixes a test while the user works, and the user reviews and applies the result."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from harness import wait_until
from run_helpers import commit_files, read_checkout

pytestmark = pytest.mark.slow

TEST_SOURCE = """import calc
assert calc.add(2, 3) == 5, "ADD IS WRONG"
assert calc.negate(2) == -2, "NEGATE IS WRONG"
"""
CHECK = "python3 -B test_calc.py"


def format_calc(add_expression, negate_expression):
    return f"def add(a, b):\n    return {add_expression}\ndef negate(a):\n    return {negate_expression}\n"


@pytest.fixture
def worktree(host, machine):
    """The directory of the job `fix`, in a project with a failing test and uncommitted work."""
    texts_by_name = {"calc.py": format_calc("a - b", "a"), "test_calc.py": TEST_SOURCE, "notes.txt": "Notes.\n"}
    commit_files(machine, {**texts_by_name, ".gitignore": ".env\n", host.instructions: "Committed rule.\n"})
    machine.run_cli("init", "--no-learning")
    machine.write_config(run={"check": CHECK}, jobs={"fix": {"prompt": "Fix the calc negate test.", "every": "1h"}})
    machine.write_file(host.instructions, "UNCOMMITTED RULE.\n")
    machine.write_file("notes.txt", "Half-written notes.\n")
    machine.write_file("draft.txt", "Untracked.\n")
    machine.write_file(".env", "PRIVATE SETTING\n")
    return machine.project.get_worktree_directory("fix")


def queue_calc_edit(host, source):
    host.queue_command(f"printf '{source.replace('\n', '\\n')}' > calc.py")


def run_scheduler_once(machine, hours):
    timestamp = (datetime.now(UTC) + timedelta(hours=hours)).isoformat()
    return json.loads(machine.run_cli_at(timestamp, "schedule", "--once", "--json").stdout)


def test_scheduled_job_fixes_a_test_over_two_runs_while_the_user_works(host, machine, worktree, monkeypatch):
    pop_step = host.server.pop_step
    user_states = []

    def work_during_the_run(request, key):
        if len(host.requests) == 1:
            machine.run_git("switch", "-qc", "feature")
            commit_files(machine, {"feature.txt": "A feature.\n"})
            machine.write_file("notes.txt", "Rewritten during the run.\n")
            machine.write_file(host.instructions, "EDITED RULE.\n")
            user_states.append(read_checkout(machine))
        return pop_step(request, key)

    monkeypatch.setattr(host.server, "pop_step", work_during_the_run)
    queue_calc_edit(host, format_calc("a + b", "a"))
    host.queue_command(f"git clean -fdx; echo overwritten > notes.txt; git checkout notes.txt; cat {machine.root}/.env")
    host.queue_command("git commit -qam 'Fix add'")
    wrap_payload = {"summary": "Fixed add.", "next": ["NEXT: negate"], "questions": ["Should negate accept text?"]}
    host.queue_file_write("memory/wrap.json", json.dumps(wrap_payload))
    host.queue_command("agent-kit wrap --file " + str(machine.root / "memory/wrap.json")).queue_text("Fixed add.")
    first = run_scheduler_once(machine, 0)
    assert (first["job"], first["changed"], first["check"], first["review"]) == (
        "fix",
        ["calc.py"],
        "failed",
        "pending",
    )
    assert all(text in host.get_sent_text(0) for text in ("UNCOMMITTED RULE", "agent-kit/fix", CHECK))
    assert "PRIVATE SETTING" not in host.get_sent_text()
    monkeypatch.undo()

    (question,) = machine.run_json("status")["questions"]
    machine.run_cli("answer", question["id"], "Numbers only.")
    host.reset_server()
    queue_calc_edit(host, format_calc("a + b", "-a"))
    host.queue_command(f"{CHECK} && echo CHECK-$((6 * 7))").queue_text("Fixed negate.")
    second = run_scheduler_once(machine, 1)
    assert (second["outcome"], second["check"], second["base"]) == ("ok", "passed", first["base"])
    assert all(
        text in host.get_sent_text(0) for text in ("NEGATE IS WRONG", "Numbers only.", "NEXT: negate", "EDITED RULE")
    )
    assert "CHECK-42" in host.get_sent_text()
    assert [read_checkout(machine)] == user_states

    status = machine.run_json("status")
    assert (status["attention"], status["paused"], status["questions"]) == ([], None, [])
    assert "2 runs, check passed" in machine.run_cli("review").stdout
    diff = machine.run_cli("runs", "diff", second["id"]).stdout
    assert all(text in diff for text in ("+    return a + b", "+    return -a", "1 file changed"))
    assert machine.run_git("log", "--format=%s", "main..agent-kit/fix") == "fix: Fixed negate.\nFix add"
    machine.run_cli("runs", "apply", second["id"])
    machine.run_command("sh", "-c", CHECK)
    _, _, contents = read_checkout(machine)
    assert contents == user_states[0][2] | {"calc.py": format_calc("a + b", "-a").encode()}
    assert machine.run_json("status")["unreviewed"] == []


def test_timeout_and_sigkill_leave_the_work_on_the_branch(host, machine, worktree):
    before = read_checkout(machine)
    host.queue_command("echo first > first.txt; sleep 600").queue_timeout()
    run = machine.run_json("run", "fix", "--timeout", "20s", check=False)
    assert (run["outcome"], run["changed"]) == ("timeout", ["first.txt"])

    host.reset_server().queue_command("echo second > second.txt; sleep 600").queue_timeout()
    with machine.start_cli("run", "fix") as process:
        wait_until((worktree / "second.txt").exists)
        process.kill()
    wait_until(lambda: not machine.project.active_run_path.exists())
    assert machine.run_git("diff", "--name-only", "main", "agent-kit/fix") == "first.txt\nsecond.txt"
    run = machine.run_json("runs")[0]
    assert (run["outcome"], run["review"], run["check"]) == ("failed", "pending", None)
    assert read_checkout(machine) == before


def test_auto_apply_waits_for_a_passing_check_and_the_run_leaves_a_handoff(host, machine, worktree):
    machine.run_cli("init", "--learning")
    machine.write_config(run={"check": CHECK, "auto_apply": True}, learning={"auto": False})
    machine.run_cli("remember", "The negate function of calc must stay pure.", "--topic", "calc")
    queue_calc_edit(host, format_calc("a + b", "a"))
    assert machine.run_json("run", "--prompt", "Fix the negate function of calc.")["review"] == "pending"
    assert "must stay pure" in host.get_sent_text(0)
    queue_calc_edit(host, format_calc("a + b", "-a"))
    host.queue_file_write(worktree.with_name("default") / "NEWS.txt", "Fixed.\n")
    run = machine.run_json("run")
    assert [run["review"] for run in machine.run_json("runs")] == ["applied", "applied"]
    assert (machine.root / "NEWS.txt").exists()
    assert machine.run_json("show", run["session"])["id"] == run["session"]
    assert "agent-kit/default" in (machine.root / "memory/working_memory.md").read_text()


def test_run_may_propose_but_not_decide(host, machine, worktree):
    candidate_id = machine.run_json("propose", "Write tests first.")["id"]
    commands = [f"approve {candidate_id}", f"reject {candidate_id}", "resume", "sync --remote x", "runs discard"]
    calls = f"[subprocess.call(['agent-kit', *words.split()]) for words in {commands!r}]"
    host.queue_command(f"""python3 -c "import subprocess; print('CODES', {calls})" """)
    host.queue_command("agent-kit propose 'Keep commits small.'")
    machine.run_cli("run", "--permissions", "full")
    assert f"CODES {[1] * len(commands)}" in host.get_sent_text()
    assert sorted(item["text"].strip() for item in machine.run_json("review")) == [
        "Keep commits small.",
        "Write tests first.",
    ]
    assert machine.run_json("status")["paused"] is None
