"""Which existing directories `init --adopt` accepts, and what it reports about them."""

import pytest

from agent_kit.services import briefing
from agent_kit.setup import install
from agent_kit.util.errors import KitError

NOTE = "\ufeff# Notes\r\n\r\n- The ranker is frozen.\r\n"


def init_project(machine, *, adopt=True):
    return install.init_project(machine.root, install.InitOptions(agent="codex", adopt=adopt))


@pytest.mark.parametrize(
    "names",
    [
        ["MEMORY.md", "2026-01-05.md"],
        ["memory.md", "search.py", "index.py"],
        ["daily/2026-01-05.md", "state.json", "README.md"],
        ["話題/設計.MD"],
    ],
)
def test_markdown_memory_is_adopted_unchanged(machine, names):
    paths = [machine.write_file(f"memory/{name}", NOTE) for name in names]
    with pytest.raises(KitError, match="--adopt"):
        init_project(machine, adopt=False)
    assert "Markdown file" in " ".join(init_project(machine).notes)
    assert {path.read_bytes() for path in paths} == {NOTE.encode()}
    assert set(names) <= set(machine.run_git("-C", "memory", "ls-files").splitlines())


@pytest.mark.parametrize("names", [["README.md", "store.py"], ["design.md", "store.py", "cache.py"], ["data.json"]])
def test_source_directory_is_refused(machine, names):
    for name in names:
        machine.write_file(f"memory/{name}", NOTE)
    with pytest.raises(KitError, match="other files"):
        init_project(machine)


def test_briefing_holds_start_of_long_indexes_within_cap(machine):
    for name in ("MEMORY.md", "auto/MEMORY.md"):
        machine.write_file(f"memory/{name}", "".join(f"## {name} の項目 {number}\r\n" for number in range(3000)))
    init_project(machine)
    text = briefing.build_briefing(machine.project, "codex", is_hook=True).text
    assert len(text.encode()) <= briefing.MAX_BRIEFING_LENGTH
    assert "\n## MEMORY.md\n- MEMORY.md の項目 0\n" in text
    assert "\n## auto/MEMORY.md\n- auto/MEMORY.md の項目 0\n" in text
    assert text.endswith("Only the user approves.")


def test_briefing_does_not_follow_symlinked_index(machine):
    init_project(machine)
    (machine.root / "memory/MEMORY.md").symlink_to(machine.write_file(".env", "PRIVATE-TEXT"))
    assert "PRIVATE-TEXT" not in briefing.build_briefing(machine.project).text
