"""`init` and `uninstall`."""

import json
import os
import shutil
import stat

import pytest

MEMORY_FILES = {"working_memory.md", "experiences.jsonl", "diary.json", "knowledge.json", "goals.json"}


def read_file_tree(root):
    return {
        str(path.relative_to(root)): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and ".git" not in path.parts
    }


@pytest.mark.slow
def test_init_creates_private_memory_repository_and_reports_quota_use(machine):
    stdout = machine.run_cli("init").stdout
    assert set(machine.run_git("-C", "memory", "ls-files").split()) == MEMORY_FILES | {"format.json"}
    assert machine.run_git("status", "--porcelain") == "?? CLAUDE.md"
    assert "quota" in stdout
    assert "$10" in stdout
    assert "Fill in CLAUDE.md" in stdout
    assert "Commit CLAUDE.md" in stdout
    assert len(stdout.splitlines()) < 10
    for private_directory in (machine.root / "memory", machine.project.state_directory):
        assert stat.S_IMODE(private_directory.stat().st_mode) == 0o700


@pytest.mark.slow
def test_dry_run_writes_nothing_even_outside_git(machine, tmp_path):
    (directory := tmp_path / "plain").mkdir()
    assert "agent-kit.yaml" in machine.run_cli("init", "--dry-run", cwd=directory).stdout
    assert not list(directory.iterdir())
    machine.run_cli("init", cwd=directory)
    assert machine.run_git("rev-parse", "--show-toplevel", cwd=directory) == str(directory)


@pytest.mark.slow
def test_init_is_idempotent(machine):
    machine.run_cli("init")
    assert machine.run_json("init")["changed"] == []


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex", "both"])
def test_uninstall_removes_exactly_what_init_added(machine, agent):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    machine.write_file(
        ".claude/settings.local.json", json.dumps(hooks | {"permissions": {"allow": ["Bash(ls)"]}}, indent=4)
    )
    machine.write_file("CLAUDE.md", "Mine.\n")
    machine.write_file("AGENTS.md", "Ours.\n")
    files_before = read_file_tree(machine.root)
    machine.run_cli("init", "--agent", agent)
    entry_id = machine.run_json("remember", "Keep me")["id"]
    machine.run_cli("uninstall")
    assert {
        name: data for name, data in read_file_tree(machine.root).items() if not name.startswith("memory/")
    } == files_before
    assert not (machine.root / ".codex").exists()
    assert machine.run_json("show", entry_id)["text"] == "Keep me"
    assert "memory" not in machine.run_git("status", "--porcelain")


@pytest.mark.slow
def test_settings_file_that_uninstall_keeps_stays_excluded(machine):
    machine.run_cli("init")
    settings_path = machine.root / ".claude/settings.local.json"
    settings = json.loads(settings_path.read_text()) | {"env": {"ANTHROPIC_API_KEY": "dummy-key"}}
    settings_path.write_text(json.dumps(settings))
    machine.run_cli("uninstall")
    assert "dummy-key" in settings_path.read_text()
    assert machine.run_git("status", "--porcelain") == "?? CLAUDE.md"


def test_new_identity_file_never_shadows_agents_md(machine, claude):
    machine.write_file("AGENTS.md", "Our house style is terse.\n")
    machine.run_cli("init", "--no-learning")
    claude.run_session("Hello")
    assert "Our house style is terse." in claude.get_sent_text(0)


@pytest.mark.slow
def test_unrelated_memory_directory_is_refused_and_dir_option_selects_another(machine):
    machine.write_file("memory/allocator.c", "int main;")
    result = machine.run_cli("init", check=False)
    assert result.returncode == 1
    assert "--dir" in result.stderr
    assert read_file_tree(machine.root) == {"memory/allocator.c": b"int main;"}
    machine.run_cli("init", "--dir", "notes/agent")
    machine.run_cli("remember", "Elsewhere")
    assert "Elsewhere" in (machine.root / "notes/agent/experiences.jsonl").read_text()
    assert "notes" not in machine.run_git("status", "--porcelain")


def test_invalid_settings_stop_init_before_it_writes(machine):
    machine.write_file(".claude/settings.local.json", '{"hooks": }')
    assert "settings.local.json" in machine.run_cli("init", check=False).stderr
    assert not (machine.root / "memory").exists()


@pytest.mark.slow
def test_japanese_templates_and_briefing(machine):
    machine.run_cli("init", "--language", "ja")
    assert "わたしについて" in (machine.root / "CLAUDE.md").read_text()
    assert "## 作業記憶" in machine.run_cli("restore").stdout


@pytest.mark.slow
def test_init_after_git_clean_restores_everything_but_the_opt_in(machine):
    machine.run_cli("init")
    machine.write_file("agent-kit.yaml", "limits:\n  day_usd: 3\n")
    machine.write_file("memory/todo.md", "- a thing\n")
    machine.run_cli("wrap", "--summary", "Half way", "--diary", "Dear diary", "--goal", "Finish")
    machine.run_cli("propose", "Lint first")
    machine.run_cli("status")
    files_before = {
        name: data for name, data in read_file_tree(machine.root / "memory").items() if not name.startswith(".local")
    }
    machine.run_git("clean", "-ffdxq")
    assert "agent-kit init" in machine.run_cli("status").stdout
    machine.run_cli("init")
    assert files_before.items() <= read_file_tree(machine.root / "memory").items()
    assert "day_usd: 3" in (machine.root / "agent-kit.yaml").read_text()
    assert not (machine.root / "ALLOW_LEARNING").exists()
    machine.run_cli("init", "--learning")
    assert (machine.root / "ALLOW_LEARNING").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agent-kit.yaml", "ALLOW_LEARNING"])
def test_tracked_config_or_opt_in_file_is_refused(machine, name):
    machine.run_cli("init")
    machine.run_git("add", "-f", name)
    for command in ("run", "learn", "init"):
        assert f"git rm --cached {name}" in machine.run_cli(command, check=False).stderr


def test_project_moved_to_path_with_special_characters_is_reported_and_repaired(machine, claude):
    machine.run_cli("init", "--no-learning")
    machine.run_cli("remember", "Before the move")
    new_root = machine.root.with_name("""私の "it's" $HOME [1] 100%""")
    machine.root = shutil.move(machine.root, new_root)
    assert "agent-kit init" in machine.run_cli("status", cwd=new_root).stdout
    machine.run_cli("init", cwd=new_root)
    claude.queue_command("agent-kit remember 'After the move'").run_session("Hello", cwd=new_root)
    assert "Before the move" in claude.get_sent_text(0)
    assert "After the move" in machine.run_cli("restore", cwd=new_root).stdout


@pytest.mark.slow
def test_global_git_config_and_inherited_git_variables_do_not_block_commits(machine):
    hook = machine.home / "hooks" / "reference-transaction"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    (machine.home / "ignore").write_text("*.json\n")
    (machine.home / ".gitconfig").write_text(
        f"[commit]\ngpgsign = true\n[core]\nhooksPath = {hook.parent}\nautocrlf = true\n"
        f"excludesFile = {machine.home}/ignore\n[user]\nuseConfigOnly = true\n"
    )
    index = (machine.root / ".git/index").read_bytes()
    inherited_env = {"GIT_INDEX_FILE": machine.root / ".git/index", "GIT_DIR": machine.root / ".git"}
    machine.run_cli("init", env=inherited_env)
    machine.run_cli("wrap", "--summary", "Signed by nobody", "--diary", "Hello", env=inherited_env)
    assert machine.run_git("-C", "memory", "log", "-1", "--format=%s") == "Wrap up: Signed by nobody"
    assert "diary.json" in machine.run_git("-C", "memory", "ls-files")
    assert (machine.root / ".git/index").read_bytes() == index


@pytest.mark.slow
def test_non_utf8_locale_preserves_japanese_text(machine):
    legacy_env = {"LANG": "C", "LC_ALL": "POSIX", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    machine.root = shutil.move(machine.root, machine.root.with_name("相棒"))
    machine.run_cli("init", env=legacy_env)
    assert str(machine.project.hook_script_path) in (machine.root / ".claude/settings.local.json").read_text()
    entry_id = machine.run_json("remember", "同期を直した")["id"]
    assert machine.run_json("show", entry_id, env=legacy_env)["text"] == "同期を直した"
    machine.run_cli("status", env=legacy_env)
    assert (
        "同期を直した"
        in machine.run_command(machine.project.hook_script_path, "start", "claude", input="{}", env=legacy_env).stdout
    )
    machine.run_cli("remember", "記憶も直した", env=legacy_env)
    assert "記憶も直した" in (machine.root / "memory/experiences.jsonl").read_text()


@pytest.mark.slow
def test_help_version_completion_and_usage_errors_work_before_init(machine):
    help_text = machine.run_cli("--help").stdout
    assert all(word in help_text for word in ("Setup", "Review", "Memory", "Learning", "Unattended runs", "Examples"))
    assert machine.run_cli("--version").stdout.startswith("agent-kit 0.")
    completion_env = {"_AGENT_KIT_COMPLETE": "complete_bash", "COMP_WORDS": "agent-kit rem", "COMP_CWORD": "1"}
    assert machine.run_cli(env=completion_env).stdout.split() == ["remember"]
    assert machine.run_cli("remember", check=False).returncode == 2
    assert "agent-kit init" in machine.run_cli("status", check=False).stderr
    assert not os.path.exists(machine.root / ".git/agent-kit")
