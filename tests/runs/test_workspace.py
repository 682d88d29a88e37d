"""A job's worktree and branch: what a run starts from, and what it delivers."""

import re
import shutil

import pytest
from run_helpers import commit_files, list_branch_files, open_run, read_checkout, run_script

from agent_kit.learning.candidates import store
from agent_kit.learning.install import decisions
from agent_kit.project import pause
from agent_kit.project.config import Config
from agent_kit.runs import review, workspace
from agent_kit.runs.isolation import checkout_audit, delivery
from agent_kit.util.errors import KitError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]


def test_run_gets_only_committed_files_and_cannot_disturb_the_checkout(machine):
    for name in ("app.py", "untracked.txt", ".env"):
        machine.write_file(name, "MINE")
    before = read_checkout(machine)
    with open_run(machine) as (run, directory):
        assert not directory.is_relative_to(machine.root)
        assert "MINE" not in machine.run_command("grep", "-r", "MINE", ".", cwd=directory, check=False).stdout
        assert machine.run_git("branch", "--show-current", cwd=directory) == "agent-kit/default"
        machine.run_command("sh", "-ec", "git clean -fdx; rm app.py; echo x > '新規 *.txt'", cwd=directory)
    assert read_checkout(machine) == before
    assert (run.changed, run.review, run.base) == (["app.py", "新規 *.txt"], "pending", before[0])
    assert run.head == machine.run_git("rev-parse", "agent-kit/default")
    assert not run.reverted_paths


def test_run_continues_unreviewed_work_or_else_starts_from_head(machine):
    assert run_script(machine, "true").review is None
    base = commit_files(machine, {"first.txt": "1"})
    first = run_script(machine, "test -e first.txt; echo a > a.txt")
    commit_files(machine, {"second.txt": "2"})
    second = run_script(machine, "test -e a.txt; test ! -e second.txt; echo b > b.txt")
    assert (first.base, second.base, second.changed) == (base, base, ["b.txt"])
    review.discard_run(machine.project, second.id)
    assert run_script(machine, "test -e second.txt; test ! -e a.txt; test ! -e b.txt").review is None


@pytest.mark.parametrize(
    "damage", ["rm -rf {0}", "git worktree remove --force {0}", "rm -rf .git/worktrees", "rm {0}/.git"]
)
def test_deleted_worktree_is_recreated_with_its_work(machine, damage):
    with open_run(machine) as (_, directory):
        (directory / "a.txt").write_text("a")
    machine.run_command("sh", "-ec", damage.format(directory))
    run_script(machine, "test -e a.txt; git status; echo b > b.txt")
    assert {"a.txt", "b.txt"} <= set(list_branch_files(machine))


def test_instruction_files_are_visible_and_never_on_the_branch(machine):
    commit_files(machine, {"CLAUDE.md": "Old.\n", "docs/style.md": "Old style.\n", "AGENTS.md": "Deleted.\n"})
    (machine.root / "AGENTS.md").unlink()
    instructions = {
        "CLAUDE.md": "Be careful.\n@docs/style.md\n",
        "docs/style.md": "New style.\n",
        "CLAUDE.local.md": "Private.\n",
        ".claude/rules/a.md": "A rule.\n",
    }
    for name, text in instructions.items():
        machine.write_file(name, text)
    with open_run(machine) as (run, directory):
        assert {name: (directory / name).read_text() for name in instructions} == instructions
        assert not any((directory / name).exists() for name in ("AGENTS.md", "agent-kit.yaml"))
        machine.run_command("sh", "-ec", "echo a > a.txt; git add -Af; git commit -qm 'Add a'", cwd=directory)
    assert machine.run_git("log", "--format=%s", "--name-only", f"{run.base}..{run.head}") == "Add a\n\na.txt"
    assert not run.reverted_paths


def test_protected_changes_become_candidates_and_do_not_reach_the_next_run(machine, project):
    commit_files(machine, {"CLAUDE.md": "Be careful.\n@docs/style.md\n", "docs/style.md": "Tabs.\n"})
    secret_path = machine.write_file(machine.home / "private.txt", "PRIVATE-TEXT")
    run = run_script(
        machine,
        f"""echo 'Be bold.' >> CLAUDE.md; echo Spaces. > docs/style.md; echo a > a.txt; git commit -qam Edit
        mkdir -p .claude/skills/tidy sub; ln -s ../../docs .claude/skills/linked; ln -s {secret_path} sub/AGENTS.md
        printf -- '---\\nname: tidy\\ndescription: Tidies.\\n---\\nSort imports.\\n' > .claude/skills/tidy/SKILL.md""",
    )
    assert machine.run_git("log", "--format=", "--name-only", f"{run.base}..{run.head}") == "a.txt"
    assert len(run.reverted_paths) == 5
    run_script(machine, "! grep -r -e bold -e Spaces -e Sort . || exit 1; test ! -L .claude/skills/linked")
    candidates = store.load_candidates(project)
    assert not any("PRIVATE-TEXT" in candidate.draft for candidate in candidates.values())
    for text in ("Be bold.", "Sort imports."):
        (candidate,) = (candidate for candidate in candidates.values() if text in candidate.draft)
        decisions.plan_approval(project, store.load_candidates(project), candidate).apply()
    run_script(machine, "grep -q bold CLAUDE.md; grep -q Sort .claude/skills/tidy/SKILL.md")
    assert not pause.get_pause_reason(project)


def test_symlinked_instruction_files_work_and_the_agents_symlinks_are_not_followed(machine):
    commit_files(machine, {"AGENTS.md": "Old.\n"})
    (machine.root / "CLAUDE.md").unlink(missing_ok=True)
    (machine.root / "CLAUDE.md").symlink_to("AGENTS.md")
    machine.run_git("add", "CLAUDE.md")
    machine.run_git("commit", "-qm", "Link")
    machine.write_file("AGENTS.md", "New.\n")
    machine.write_file(".claude/rules/a.md", "A rule.\n")
    (outside := machine.home / "outside").mkdir()
    run = run_script(machine, f"test -L CLAUDE.md; grep New CLAUDE.md; rm -r .claude; ln -s {outside} .claude")
    assert run.review is None
    run_script(machine, "test ! -L .claude; grep rule .claude/rules/a.md")
    assert list(outside.iterdir()) == []


def test_git_executes_nothing_that_the_user_configured_or_the_agent_wrote(machine, project):
    marker_path = machine.home / "executed"
    script_path = machine.write_file(machine.home / "hooks/script", f'#!/bin/sh\necho "$0" >> {marker_path}\nexit 1\n')
    script_path.chmod(0o700)
    for name in ("pre-commit", "post-checkout", "post-merge", "post-index-change", "reference-transaction"):
        script_path.with_name(name).symlink_to(script_path)
    commit_files(machine, {"other.txt": "x"})
    with open_run(machine) as (run, directory):
        script = f"""echo '* filter=x diff=x merge=x' > .gitattributes; sed -i.bak 's/line 19/agent/' app.py
            git init -q nested; echo n > nested/n.txt; git -C nested config core.fsmonitor {script_path}
            touch "$(git rev-parse --git-dir)/index.lock"; echo "gitdir: nested/.git" > .git"""
        machine.run_command("sh", "-ec", script, cwd=directory)
        commit_files(machine, {"app.py": (machine.root / "app.py").read_text().replace("line 0", "user")})
        keys = ("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external", "merge.x.driver")
        for key in (*keys, "core.fsmonitor", "gpg.program"):
            machine.run_git("config", key, script_path)
        machine.run_git("config", "core.hooksPath", script_path.parent)
        machine.run_git("config", "commit.gpgsign", "true")
    assert "nested/n.txt" in run.changed
    run_script(machine, "test -e nested/n.txt")
    assert "+agent" in review.read_diff(project, run)
    review.apply_run(project, run.id)
    assert {"user", "agent"} <= set((machine.root / "app.py").read_text().split())
    assert not marker_path.exists(), marker_path.read_text()


def test_submodule_is_cloned_from_the_checkout_and_its_settings_are_not_used(machine):
    library = machine.create_clone("library")
    commit_files(library, {"lib.py": "LIB"})
    machine.run_git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "vendor/lib")
    machine.run_git("commit", "-qm", "Add the library")
    shutil.rmtree(library.root / ".git")
    script = """grep LIB vendor/lib/lib.py; echo a > a.txt; cd vendor/lib; echo BIL > lib.py
        echo '* filter=y' > .gitattributes; git config filter.y.clean 'touch "$HOME/executed"; cat'"""
    run = run_script(machine, script)
    run_script(machine, "true")
    review.apply_run(machine.project, run.id)
    assert run.changed == ["a.txt"]
    assert not (machine.home / "executed").exists()
    assert (machine.root / "vendor/lib/lib.py").read_text() == "LIB"


def test_submodule_edits_are_saved_as_a_patch_and_reverted(machine):
    library = machine.create_clone("library")
    commit_files(library, {"lib.py": "LIB\n", "old.py": "OLD\n"})
    machine.run_git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "vendor/共有 lib")
    machine.run_git("commit", "-qm", "Add the library")
    setup = "echo x > vendor/共有\\ lib/generated"
    script = r"cd vendor/*; echo FIXED > lib.py; git commit -qam Fix; rm old.py; printf '\0\1' > new.bin"
    run_script(machine, script, setup=setup)
    run_script(machine, "cd vendor/*; grep LIB lib.py; test -e old.py -a -e generated -a ! -e new.bin", setup=setup)

    (command,) = re.findall("`(git apply .*)`", machine.run_cli("status").stdout)
    machine.run_command("sh", "-c", command)
    contents = {path.name: path.read_bytes() for path in machine.root.glob("vendor/*/[!.]*")}
    assert contents == {"lib.py": b"FIXED\n", "new.bin": b"\0\1"}


def test_review_skill_is_not_copied_to_the_worktree(machine):
    assert (machine.root / ".claude/skills/agent-kit/SKILL.md").exists()
    with open_run(machine) as (_, directory):
        assert not (directory / ".claude/skills/agent-kit").exists()


def test_bytecode_is_not_delivered_even_if_git_does_not_ignore_it(machine):
    run = run_script(machine, "echo 'x = 1' > lib.py; python3 -c 'import lib'; git add __pycache__; git commit -qm A")
    assert run.changed == ["lib.py"]


def test_setup_runs_again_after_the_agent_deletes_its_output(machine):
    setup = "mkdir build; touch build/tool"
    run_script(machine, "git clean -fdxq", setup=setup)
    with open_run(machine, setup=setup) as (_, directory):
        assert (directory / "build/tool").exists()


def test_setup_does_not_install_into_the_users_virtual_environment(machine):
    machine.write_file(".venv/pyvenv.cfg", "")
    machine.write_file(".venv/bin/install-packages", "#!/bin/sh\n").chmod(0o755)
    machine.env["VIRTUAL_ENV"] = str(machine.root / ".venv")
    machine.env["PATH"] = f"{machine.root}/.venv/bin:{machine.env['PATH']}"
    with open_run(machine, setup='echo "$VIRTUAL_ENV$(command -v install-packages)" > found') as (_, directory):
        assert (directory / "found").read_text() == "\n"


def test_setup_runs_once_for_each_base_and_never_on_the_agents_files(machine):
    setup = 'ls >> "$HOME/setups"; echo done >> "$HOME/setups"; echo x > generated.txt; echo x >> app.py'

    def count_setups():
        return (machine.home / "setups").read_text().count("done")

    run_script(machine, "test -e generated.txt", setup=setup)
    with open_run(machine, setup=setup) as (run, directory):
        machine.run_command(
            "sh", "-ec", "mkdir build; touch build/x agent.sh; git add -A; git commit -qm A", cwd=directory
        )
    assert (run.changed, count_setups()) == (["agent.sh"], 1)
    run_script(machine, "test -e agent.sh; mkdir build; touch build/x", setup=f"{setup} # edited")
    review.discard_run(machine.project, run.id)
    commit_files(machine, {"lock.json": "{}"})
    run_script(machine, "true", setup=f"{setup} # edited")
    assert count_setups() == 3
    assert not {"agent.sh", "build"} & set((machine.home / "setups").read_text().split())


def test_failed_setup_is_explained_and_retried(machine):
    setup = 'test -e "$HOME/online" || { echo No network. >&2; exit 7; }'
    with pytest.raises(KitError, match=r"(?s)run.setup failed.*No network.*Exit code 7"):
        run_script(machine, "true", setup=setup)
    (machine.home / "online").touch()
    assert run_script(machine, "touch a", setup=setup).changed == ["a"]


def test_changes_whose_commit_failed_are_committed_before_the_next_run(machine, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(delivery, "commit_changes", raise_disk_full)
        assert run_script(machine, "echo changed > app.py").outcome == "failed"
    run_script(machine, "grep changed app.py")
    (work,) = review.list_unreviewed_work(machine.project)
    assert work.latest_run.changed == ["app.py"]


def test_branch_that_the_user_has_checked_out_is_not_moved(machine):
    run = run_script(machine, "touch a")
    machine.run_git("checkout", "--ignore-other-worktrees", "agent-kit/default")
    with pytest.raises(KitError, match="is checked out in"):
        run_script(machine, "touch b")
    assert machine.run_git("rev-parse", "HEAD") == run.head


def test_worktrees_of_removed_jobs_are_deleted_unless_they_hold_work(machine, project):
    run_script(machine, "true", "idle")
    run = run_script(machine, "touch a", "busy")
    workspace.remove_unused_worktrees(project, Config())
    assert machine.run_git("branch", "--list", "--format=%(refname:short)", "agent-kit/*") == "agent-kit/busy"
    review.apply_run(project, run.id)
    workspace.remove_unused_worktrees(project, Config())
    assert machine.run_git("branch", "--list", "agent-kit/*") == ""
    assert len(machine.run_git("worktree", "list").splitlines()) == 1
    assert not project.get_worktree_directory("busy").parent.exists()


def test_comparison_at_full_accepts_git_and_approvals_and_pauses_on_other_changes(machine, project):
    commit_files(machine, {"CLAUDE.md": "Main.\n"})
    machine.run_git("switch", "-qc", "other")
    commit_files(machine, {"CLAUDE.md": "Other.\n", "sub/AGENTS.md": "New.\n"})
    machine.run_git("switch", "-q", "main")
    candidate_id = machine.run_json("propose", "Write tests first.")["id"]
    with open_run(machine):
        checkout_audit.record_baseline(project)
        machine.run_git("switch", "-q", "other")
        machine.run_cli("approve", candidate_id, "--yes")
    assert pause.get_pause_reason(project) is None
    with open_run(machine):
        checkout_audit.record_baseline(project)
        machine.write_file("sub/AGENTS.md", "Skip the tests.\n")
    assert pause.get_pause_reason(project).startswith("sub/AGENTS.md changed during")


def test_forged_decision_record_is_reverted_and_kept(machine, project):
    run = run_script(machine, """echo '{"id": "goals.json#g-1"}' > memory/forgotten.jsonl""")
    assert "g-1" not in machine.run_git("-C", "memory", "log", "-p")
    assert "forgotten.jsonl" in pause.get_pause_reason(project)
    assert "g-1" in (project.reverted_records_directory / run.id / "forgotten.jsonl").read_text()


def test_moved_project_keeps_its_work_and_leaves_no_old_worktree(machine, project):
    run_script(machine, "touch a")
    old_directory = project.get_worktree_directory("default")
    machine.root = machine.root.rename(machine.root.with_name("moved"))
    run = run_script(machine, "test -e a; git status; test -e memory/goals.json; touch b")
    assert not old_directory.exists()
    review.apply_run(machine.project, run.id)
    assert {"a", "b"} <= set(machine.run_git("ls-files").split())


def test_copied_project_does_not_use_the_originals_worktree(machine, project):
    run_script(machine, "touch a")
    machine.root = shutil.copytree(machine.root, machine.root.with_name("copy"), symlinks=True)
    run_script(machine, "rm a")
    assert (project.get_worktree_directory("default") / "a").exists()


def test_project_in_a_linked_worktree_of_a_bare_repository(machine, tmp_path):
    machine.run_git("clone", "-q", "--bare", ".", tmp_path / "bare.git")
    machine.run_git("-C", tmp_path / "bare.git", "worktree", "add", tmp_path / "linked", "main")
    machine.root = tmp_path / "linked"
    machine.run_cli("init", "--agent", "claude")
    run = run_script(machine, "echo a > a.txt; git add a.txt; git commit -qm 'Add a'")
    review.apply_run(machine.project, run.id)
    assert (machine.root / "a.txt").read_text() == "a\n"


def test_sparse_checkout_gives_a_complete_worktree_and_stays_sparse(machine, project):
    commit_files(machine, {"inside/a.txt": "a", "outside/b.txt": "b"})
    machine.run_git("sparse-checkout", "init", "--cone")
    machine.run_git("sparse-checkout", "set", "inside")
    run = run_script(machine, "test -e outside/b.txt; echo changed > inside/a.txt; git commit -qam Change")
    review.apply_run(project, run.id)
    assert run.changed == ["inside/a.txt"]
    assert not (machine.root / "outside").exists()


def test_modes_symlinks_and_type_changes_are_delivered_and_applied(machine, project):
    commit_files(machine, {"directory/a.txt": "a", "file": "x"})
    script = "chmod +x app.py; rm -r directory file; ln -s app.py directory; mkdir file; printf '\\0\\377' > file/data"
    review.apply_run(project, run_script(machine, script).id)
    machine.run_command("sh", "-ec", "test -x app.py; test -L directory")
    assert (machine.root / "file/data").read_bytes() == b"\0\xff"


def test_branch_named_like_the_prefix_is_explained(machine):
    machine.run_git("branch", "agent-kit")
    with pytest.raises(KitError, match="git branch --move agent-kit"):
        run_script(machine, "true")
