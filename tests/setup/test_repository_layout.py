"""All checkouts share one memory, however Git arranges the repository and its worktrees."""

import shutil

import pytest

LAYOUTS = ["standard", "bare", "dot_bare", "bare_dot_git", "separate_git_dir", "submodule"]


def create_layout(machine, layout):
    """Create a repository with two checkouts. Return the directory that contains `main` and `feature`."""
    (directory := machine.root.parent / "layout").mkdir()
    main = directory / "main"
    if bare_name := {"bare": "project.git", "dot_bare": ".bare", "bare_dot_git": ".git"}.get(layout):
        machine.run_git("clone", "-q", "--bare", machine.root, directory / bare_name)
        if layout == "dot_bare":
            machine.write_file(directory / ".git", "gitdir: ./.bare\n")
        machine.run_git("--git-dir", directory / bare_name, "worktree", "add", "-q", main, "main")
    elif layout == "submodule":
        machine.run_git("init", "-q", directory)
        machine.run_git(
            "-c", "protocol.file.allow=always", "submodule", "-q", "add", machine.root, "main", cwd=directory
        )
    else:
        options = ["--separate-git-dir", directory / "project.git"] if layout == "separate_git_dir" else []
        machine.run_git("clone", "-q", *options, machine.root, main)
    machine.run_git("worktree", "add", "-q", "-b", "feature", directory / "feature", cwd=main)
    return directory


@pytest.mark.parametrize("layout", LAYOUTS)
def test_init_from_a_linked_worktree_briefs_sessions_in_every_checkout(machine, host, layout):
    directory = create_layout(machine, layout)
    checkouts = [directory / "main", directory / "feature"]
    machine.root = directory / "feature"
    machine.run_cli("init", "--no-learning")
    if layout == "separate_git_dir":  # Git cannot name the main checkout from a linked worktree
        assert "agent-kit init" in machine.run_cli("status", cwd=directory / "main").stdout
        machine.run_cli("init", cwd=directory / "main")
    machine.run_cli("remember", "One memory for all", cwd=directory / "main")
    has_main_checkout = layout in ("standard", "submodule")
    assert machine.project.root == directory / ("main" if has_main_checkout else "feature")
    if host.name == "codex":
        for machine.root in (directory, directory / "main"):
            host.trust_project()
    for machine.root in checkouts:
        host.reset_server().run_session("Hello")
        assert host.get_sent_text(0).count("One memory for all") == 1
        assert machine.run_json("status")["attention"] == []
        assert set(machine.run_git("status", "--porcelain").splitlines()) <= {f"?? {host.instructions}"}
    machine.run_cli("uninstall")
    assert not [*directory.glob("**/.codex"), *directory.glob("**/settings.local.json")]


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "start"), [("bare", "project.git"), ("dot_bare", "."), ("bare_dot_git", ".")])
def test_init_in_a_bare_repository_uses_worktree_of_default_branch(machine, layout, start):
    directory = create_layout(machine, layout)
    assert machine.run_json("init", cwd=directory / start)["root"] == str(directory / "main")


def test_bare_repository_without_a_worktree_is_refused(machine, tmp_path):
    machine.run_git("init", "-q", "--bare", bare_directory := tmp_path / "project.git")
    paths_before = set(bare_directory.rglob("*"))
    assert "git worktree add" in machine.run_cli("init", cwd=bare_directory, check=False).stderr
    assert set(bare_directory.rglob("*")) == paths_before


@pytest.mark.slow
def test_status_reports_a_new_worktree_that_has_no_hooks(machine):
    directory = create_layout(machine, "bare")
    machine.root = directory / "main"
    machine.run_cli("init")
    machine.run_git("worktree", "add", "-q", new_worktree := directory / "new")
    assert "SessionStart hook" in machine.run_cli("status", cwd=new_worktree).stdout
    machine.run_cli("init", cwd=new_worktree)
    assert "SessionStart hook" not in machine.run_cli("status", cwd=new_worktree).stdout


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["bare", "separate_git_dir"])
def test_memory_follows_its_moved_checkout(machine, layout):
    directory = create_layout(machine, layout)
    machine.run_cli("init", cwd=directory / "main")
    machine.run_cli("remember", "Before the move", cwd=directory / "main")
    (directory / "nested").mkdir()
    machine.root = shutil.move(directory / "main", directory / "nested" / "moved")
    machine.run_cli("remember", "After the move")
    briefing = machine.run_cli("restore", cwd=directory / "feature").stdout
    assert "Before the move" in briefing
    assert "After the move" in briefing
    assert "After the move" in machine.run_git("-C", "memory", "show", "HEAD:experiences.jsonl")
    assert machine.run_json("init")["root"] == str(machine.root)
    assert not (directory / "main").exists()


@pytest.mark.slow
def test_init_restores_memory_after_its_worktree_is_removed(machine):
    directory = create_layout(machine, "dot_bare")
    machine.run_cli("init", cwd=directory / "main")
    machine.run_cli("remember", "Before the removal", cwd=directory / "main")
    machine.root = directory / "feature"
    machine.run_git("worktree", "remove", "--force", directory / "main")
    assert "agent-kit init" in machine.run_cli("remember", "Refused", check=False).stderr
    machine.run_command(directory / ".bare/agent-kit/bin/agent-kit-hook", "start", "claude", input="{}")
    assert not (directory / "main").exists()
    machine.run_cli("init")
    assert "Before the removal" in (machine.root / "memory/experiences.jsonl").read_text()


@pytest.mark.slow
def test_worktree_of_a_moved_repository_suggests_git_worktree_repair(machine):
    directory = create_layout(machine, "standard")
    machine.run_cli("init", cwd=directory / "main")
    machine.run_cli("remember", "Before the move", cwd=directory / "main")
    new_directory = shutil.move(directory / "main", directory / "moved")
    machine.root = directory / "feature"
    for command in ("status", "init"):
        assert "git worktree repair" in machine.run_cli(command, check=False).stderr
    assert not (directory / "main").exists()
    machine.run_git("worktree", "repair", cwd=new_directory)
    machine.run_cli("init")
    assert "Before the move" in machine.run_cli("restore").stdout


@pytest.mark.slow
def test_submodule_uses_the_memory_of_its_superproject(machine):
    machine.root = create_layout(machine, "submodule")
    machine.run_cli("init", "--no-learning")
    machine.run_cli("remember", "Written in the submodule", cwd=machine.root / "main")
    assert "Written in the submodule" in (machine.root / "memory/experiences.jsonl").read_text()
