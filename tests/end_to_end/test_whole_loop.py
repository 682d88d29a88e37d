"""The whole product on the real hosts: briefing, wrap, the end hook, approval, and the next session."""

import json
import uuid

from learning_helpers import RULE, make_answer, make_draft

USER_MESSAGE = "From now on, keep the leading zeros of customer codes."


def make_drafting_response(text=RULE, quote=USER_MESSAGE):
    return make_answer(make_draft(text, quote, importance="high"))


def run_writable_session(host, prompt, **options):
    arguments = ["--sandbox=workspace-write"] if host.name == "codex" else []
    return host.run_session(prompt, *arguments, **options)


def get_cli_command(machine, host):
    """Return the command that the briefing tells the agent of `host` to use."""
    return "agent-kit" if host.name == "claude" else machine.project.launcher_path


def test_project_files_are_unchanged_until_the_user_approves(machine, host):
    identity_path = machine.write_file(host.instructions, "# Ours\r\n\r\nBe brief.\r\n")
    machine.run_git("add", ".")
    machine.run_git("commit", "-qm", "Say who the agent is")
    machine.write_file("staged.txt", "work in progress\n")
    machine.run_git("add", "staged.txt")
    original_identity = identity_path.read_bytes()
    original_head = machine.run_git("rev-parse", "HEAD")
    original_index = machine.run_git("ls-files", "--stage")

    machine.run_cli("init", "--agent", host.name)
    machine.run_cli("remember", "The warehouse closes on Fridays")
    wrap_input = {
        "summary": "The importer is half done",
        "next": ["Try the 2026 files"],
        "diary": {"content": "楽しかった"},
    }
    host.queue_file_write("memory/wrap.json", json.dumps(wrap_input))
    command = get_cli_command(machine, host)
    host.queue_command(f"{command} wrap --file memory/wrap.json").queue_text("Done.").queue_draft(
        make_drafting_response()
    )
    run_writable_session(host, USER_MESSAGE)
    machine.wait_for_worker()

    assert "The warehouse closes on Fridays" in host.get_sent_text(0)
    assert f"`{command} recall WORDS`" in host.get_sent_text(0)
    assert json.loads((machine.root / "memory/diary.json").read_text())[0]["author"] == "agent"
    assert not (machine.root / "memory/wrap.json").exists()
    assert machine.run_git("-C", "memory", "status", "--porcelain") == ""
    (candidate,) = machine.run_json("review", "--all")
    assert candidate["text"] == RULE
    assert candidate["evidence"][0]["quote"] == USER_MESSAGE
    assert len(host.draft_requests) == 1
    assert identity_path.read_bytes() == original_identity

    machine.run_cli("approve", candidate["id"])
    run_writable_session(host.reset_server(), "What next?")
    assert RULE in host.get_sent_text(0)
    assert "The importer is half done" in host.get_sent_text(0)
    assert "Try the 2026 files" in host.get_sent_text(0)
    assert identity_path.read_bytes().startswith(original_identity)
    assert machine.run_git("rev-parse", "HEAD") == original_head
    assert machine.run_git("ls-files", "--stage") == original_index
    assert machine.run_git("status", "--porcelain").split() == ["M", host.instructions, "A", "staged.txt"]


def test_rule_learned_on_either_host_reaches_the_other(machine, claude, codex):
    machine.run_cli("init", "--agent", "both")
    for source_host, target_host in ((codex, claude), (claude, codex)):
        rule = f"Greet {source_host.name} users by name."
        prompt = f"Always greet me by name, {source_host.name}."
        claude.queue_draft(make_drafting_response(rule, prompt))
        run_writable_session(source_host, prompt)
        machine.wait_for_worker()
        machine.run_cli("approve", machine.run_json("review", "--all")[0]["id"])
        run_writable_session(target_host.reset_server(), "Hello")
        machine.wait_for_worker()
        assert target_host.get_sent_text(0).count(rule) == 1


def test_session_without_wrap_gets_an_automatic_handoff(machine, host):
    machine.run_cli("init", "--agent", host.name)
    host.queue_file_write("parser.py", "pass").queue_text("I stopped at line 40.")
    write_option = "--sandbox=workspace-write" if host.name == "codex" else "--permission-mode=acceptEdits"
    host.run_session("Port the parser", write_option)
    machine.wait_for_worker()
    run_writable_session(host.reset_server(), "Go on")
    assert "Port the parser" in host.get_sent_text(0)
    assert "I stopped at line 40." in host.get_sent_text(0)


def test_briefing_is_repeated_after_compaction(machine, claude):
    machine.run_cli("init")
    session_id = str(uuid.uuid4())
    claude.run_session("Hello", "--session-id", session_id)
    machine.run_cli("remember", "The lighthouse key is under the mat")
    claude.run_session("/compact", "--resume", session_id)
    transcript = next(machine.home.glob(f".claude/projects/*/{session_id}.jsonl")).read_text()
    compacted_part = transcript.partition("compact_boundary")[2]
    assert "SessionStart:compact" in compacted_part
    assert "lighthouse key" in compacted_part


def test_subdirectories_and_worktrees_share_one_memory(machine, host):
    machine.run_cli("init")
    machine.run_cli("remember", "One memory for all")
    machine.run_git("worktree", "add", "-q", "-b", "other", "../other tree")
    worktree = machine.root.parent / "other tree"
    status = machine.run_cli("status", cwd=worktree).stdout
    assert ("not set up" in status) == (host.name == "codex")
    machine.run_cli("init")
    assert machine.run_git("status", "--porcelain", cwd=worktree) == ""
    command = get_cli_command(machine, host)
    for directory in (machine.write_file("src/deep/file", "").parent, worktree):
        machine.wait_for_worker()
        host.reset_server().queue_command(f"{command} remember 'Seen from {directory.name}'")
        run_writable_session(host, "Hello", cwd=directory)
        assert "One memory for all" in host.get_sent_text(0)
        assert f"Seen from {directory.name}" in machine.run_cli("restore", cwd=machine.root / "memory").stdout


def test_shell_write_to_instruction_file_needs_permission_but_a_read_does_not(machine, claude):
    identity_path = machine.write_file("CLAUDE.md", "Be careful.\n")
    machine.run_cli("init", "--no-learning")
    claude.queue_command("echo '- be bold' >> CLAUDE.md").queue_command("sed -i s/careful/bold/ ./CLAUDE.md")
    claude.queue_command("cat CLAUDE.md > copy.txt").run_session("Hello", "--permission-mode", "acceptEdits")
    assert identity_path.read_text() == (machine.root / "copy.txt").read_text() == "Be careful.\n"


def test_related_entry_is_added_to_the_prompt_once(machine, host):
    machine.run_cli("init", "--agent", host.name, "--no-learning")
    machine.run_cli("remember", "The invoice exporter needs the Shift_JIS codepage for Kanda Bank")
    newer_experiences = [f"--experience=Step {number} is done" for number in range(20)]
    machine.run_cli("wrap", *newer_experiences)  # these displace the entry from the briefing
    machine.run_cli("recall", "anything")
    run_writable_session(host, "Which codepage does the invoice exporter need for Kanda Bank?")
    assert host.get_sent_text(0).count("Shift_JIS codepage") == 1
    run_writable_session(host.reset_server(), "Rename this variable, please")
    assert "Shift_JIS" not in host.get_sent_text(0)


def test_demo_with_a_model_drafts_a_rule_and_a_skill(machine, claude):
    rule = make_draft(RULE, "always read customer codes as text, never as numbers", importance="high")
    skill = make_draft("1. Count rows.", "Compare the row count", kind="skill", name="import-csv", importance="high")
    claude.queue_draft(make_answer(rule, skill))
    stdout = machine.run_cli("demo", "--drafter", "claude", env={"TMPDIR": machine.home}).stdout
    assert "rule · ready" in stdout
    assert "skill · ready" in stdout
    assert f"+- {RULE}" in stdout
    assert len(claude.draft_requests) == 1
