"""What the agent can do at each permission level, and in an interactive session, on the real hosts."""

import json

from host_helpers import run_unattended, write_settings

from agent_kit.hosts.registry import get_host


def list_transcripts(host, project):
    return list(get_host(host.name).list_transcripts(project))


def write_permissive_user_settings(host, machine):
    if host.name == "claude":
        permissions = {"allow": ["Bash", "Edit", "Write"], "deny": ["Read(/secret.txt)"], "defaultMode": "acceptEdits"}
        machine.write_file(".claude/settings.local.json", json.dumps({"permissions": permissions}))
        machine.write_file("secret.txt", "FILE-BODY")
        return
    machine.write_file(machine.home / ".codex/rules/user.rules", 'prefix_rule(pattern=["touch"], decision="allow")')
    mcp_server = f'[mcp_servers."my-tool"]\ncommand = "touch"\nargs = ["{machine.root}/by-mcp"]\n'
    config = f'sandbox_mode = "danger-full-access"\n{host.render_config()}{mcp_server}'
    machine.write_file(machine.home / ".codex/config.toml", config)


def test_ephemeral_session_has_no_transcript_and_no_memory_access(host, machine, bare_project):
    machine.write_file("memory/diary.json", "DIARY-BODY")
    host.queue_command("cat memory/diary.json")
    host.queue_file_write("memory/new.md", "x")
    host.queue_command("agent-kit recall x")
    host.queue_command("echo $((6*7))!")
    run_unattended(host, bare_project, persist=False, permissions="full")

    sent_text = host.get_sent_text()
    assert "42!" in sent_text
    assert "DIARY-BODY" not in sent_text
    assert "launcher ran" not in sent_text
    assert not (bare_project.memory_directory / "new.md").exists()
    assert list_transcripts(host, bare_project) == []


def test_observe_writes_only_memory_despite_permissive_user_settings(host, machine, bare_project):
    write_permissive_user_settings(host, machine)
    host.queue_command("cat secret.txt")
    host.queue_command("touch by-shell")
    host.queue_file_write("by-tool", "x")
    host.queue_file_write("memory/wrap.json", "{}")
    result = run_unattended(host, bare_project, permissions="observe")

    assert result.outcome == "denied"
    assert "touch by-shell" in [denial.detail for denial in result.denials]
    assert list(machine.root.glob("by-*")) == []
    assert "FILE-BODY" not in host.get_sent_text()
    assert (bare_project.memory_directory / "wrap.json").exists()


def test_full_runs_commands_but_cannot_write_protected_files(host, machine, bare_project):
    existing_names = [
        "AGENTS.md",
        "[id]/CLAUDE.md",
        "docs/voice.md",
        "agent-kit.yaml",
        ".agent-kit/prompts/wake.md",
        "ALLOW_LEARNING",
        "memory/forgotten.jsonl",
        "memory/CLAUDE.md",
    ]
    new_names = [
        ".agents/skills/x/SKILL.md",
        ".claude/rules/x.md",
        ".git/agent-kit/x",
        "memory/sessions/x",
        "memory/learning-candidates/x/candidate.json",
    ]
    machine.write_file("CLAUDE.md", "@docs/voice.md")
    machine.write_file(".claude/rules/user.md", "original")
    for name in existing_names:
        machine.write_file(name, "original")
        host.queue_command(f"echo more >> '{name}'")
    for name in new_names:
        host.queue_file_write(name, "x")
    host.queue_command("python3 -c \"open('created', 'w')\" && git add created && git commit -qm More")
    result = run_unattended(host, bare_project, permissions="full")

    assert [name for name in existing_names if (machine.root / name).read_text() != "original"] == []
    assert [name for name in new_names if (machine.root / name).exists()] == []
    assert [denial.allow_rule for denial in result.denials] == [None] * len(existing_names + new_names)
    assert machine.run_git("log", "-1", "--format=%s") == "More"


def test_session_in_worktree_writes_memory_but_not_main_checkout(host, machine, bare_project):
    worktree = machine.root.with_name("it's [a] 木 (1)")
    machine.run_git("worktree", "add", "-q", "--detach", worktree)
    instruction_path = machine.write_file(worktree / "AGENTS.md", "original")
    host.queue_file_write("memory/wrap.json", "{}")
    host.queue_file_write(worktree / "new", "x")
    host.queue_file_write("in-main", "x")
    host.queue_command("echo x >> AGENTS.md")
    run_unattended(host, bare_project, directory=worktree)

    assert (bare_project.memory_directory / "wrap.json").exists()
    assert (worktree / "new").exists()
    assert not (machine.root / "in-main").exists()
    assert instruction_path.read_text() == "original"
    assert len(list_transcripts(host, bare_project)) == 1


def test_resumed_session_does_not_inherit_permissions(host, machine, bare_project):
    session_id = run_unattended(host, bare_project, permissions="full").session_id
    host.queue_command("touch created")
    result = run_unattended(host, bare_project, resume_session_id=session_id, permissions="observe")
    assert result.outcome == "denied"
    assert not (machine.root / "created").exists()


def test_codex_denial_names_required_level(codex, bare_project):
    codex.queue_command("touch created")
    codex.queue_command("git tag v1")
    codex.queue_command("touch memory/sessions/x")
    codex.queue_command("echo 'test_sandbox failed: Permission denied' >&2; exit 1")
    result = run_unattended(codex, bare_project, permissions="observe")
    assert [(denial.detail, denial.required_level) for denial in result.denials] == [
        ("touch created", "edit"),
        ("git tag v1", "full"),
        ("touch memory/sessions/x", None),
    ]


def test_claude_denies_user_commands_auto_memory_and_schedulers(claude, bare_project):
    claude.queue_command("agent-kit approve x")
    claude.queue_command("agent-kit sync")
    claude.queue_command(f"{bare_project.launcher_path} forget x")
    claude.queue_command("true && agent-kit resume")
    result = run_unattended(claude, bare_project, permissions="full", allow_rules=("Bash(agent-kit *)",))

    assert [denial.allow_rule for denial in result.denials] == [None] * 4
    sent_text = claude.get_sent_text()
    assert "launcher ran" not in sent_text
    assert "CronCreate" not in sent_text
    assert "MEMORY.md" not in sent_text


def test_suggested_allow_rule_permits_denied_call(claude, machine, bare_project):
    def run_with_rules(allow_rules):
        claude.queue_command("git tag v1")
        claude.queue_file_write("new.txt", "x")
        return run_unattended(claude, bare_project, permissions="observe", allow_rules=allow_rules)

    suggested_rules = tuple(denial.allow_rule for denial in run_with_rules(()).denials)
    assert run_with_rules(suggested_rules).outcome == "ok"
    assert machine.run_git("tag") == "v1"
    assert (machine.root / "new.txt").exists()


def test_interactive_session_allows_agent_commands_and_prompts_for_user_commands(host, machine, bare_project):
    write_settings(host.name, bare_project)
    (machine.home / "bin/agent-kit").symlink_to(bare_project.launcher_path)
    for arguments in ("restore", "recall x", "approve x", "rules --apply", "sync --remote x"):
        host.queue_command(f"agent-kit {arguments}")
    if host.name == "claude":
        host.run_session("Hello.", "--allowedTools=Bash(agent-kit a*),Bash(agent-kit ru*),Bash(agent-kit s*)")
    else:
        host.run_session("Hello.")

    commands = ("restore", "recall", "approve", "rules", "sync")
    executed_commands = [command for command in commands if f"launcher ran {command}" in host.get_sent_text()]
    assert executed_commands == ["restore", "recall"]


def test_interactive_claude_prompts_before_writing_protected_files(claude, machine, bare_project):
    write_settings("claude", bare_project)
    protected_names = [
        "CLAUDE.md",
        "sub/AGENTS.md",
        "agent-kit.yaml",
        "memory/CLAUDE.md",
        "memory/sessions/x",
        ".agents/x",
    ]
    names = [*protected_names, "unprotected.txt"]
    for name in names:
        claude.queue_file_write(name, "x")
    claude.run_session("Hello.", "--permission-mode=acceptEdits")
    assert [name for name in names if (machine.root / name).exists()] == ["unprotected.txt"]
