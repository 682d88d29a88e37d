"""Discovery of instruction files, and the warnings for changes that a host would not load."""

import pytest

from agent_kit.hosts.instruction_files import is_instruction_path, list_instruction_files
from agent_kit.hosts.registry import get_host

SKILL_PATH = ".agents/skills/lint/SKILL.md"
SKILL_CONTENT = b"---\nname: lint\ndescription: Lints the code.\n---\n"


@pytest.fixture
def describe_warnings(machine):
    """A function that returns the load warnings for a file, in a checkout that has an AGENTS.md."""
    machine.write_file("AGENTS.md", "x")

    def join_warnings(host_name, path, content=b"x"):
        return " ".join(get_host(host_name).list_load_warnings(machine.root, machine.root / path, content))

    return join_warnings


@pytest.mark.parametrize(
    "text_by_name",
    [
        {"AGENTS.md": "", "extra.md": ""},
        {
            "AGENTS.md": "",
            "CLAUDE.md": "@docs/a.md `@extra.md`",
            "docs/a.md": "@b.md",
            "docs/b.md": "@a.md",
            "extra.md": "",
        },
        {"AGENTS.md": "", "AGENTS.override.md": "", ".claude/CLAUDE.md": "", ".claude/rules/a/b.md": ""},
    ],
    ids=["agents-file", "imports", "override-and-rules"],
)
def test_loaded_files_are_those_sent_to_model(host, machine, text_by_name):
    path_by_marker = {}
    for index, (name, text) in enumerate(text_by_name.items()):
        marker = f"MARKER-{index}"
        path_by_marker[marker] = machine.write_file(name, f"{marker}\n\n{text}\n")
    host.run_session("Hello.")

    sent_paths = {path for marker, path in path_by_marker.items() if marker in host.get_sent_text()}
    assert get_host(host.name).list_loaded_files(machine.root) == sent_paths
    assert get_host(host.name).select_instruction_file(machine.root) in sent_paths


@pytest.mark.parametrize("host_name", ["claude", "codex"])
def test_loaded_file_has_no_warning(describe_warnings, host_name):
    assert describe_warnings(host_name, "AGENTS.md") == ""


def test_claude_local_file_has_no_warning(describe_warnings, machine):
    local_path = get_host("claude").select_instruction_file(machine.root, local=True)
    assert describe_warnings("claude", local_path) == ""


def test_claude_skill_has_no_warning(describe_warnings):
    assert describe_warnings("claude", SKILL_PATH, SKILL_CONTENT) == ""


@pytest.mark.parametrize(("host_name", "path"), [("claude", "CLAUDE.md"), ("codex", "AGENTS.override.md")])
def test_new_file_that_overrides_agents_file_has_warning(describe_warnings, host_name, path):
    assert "stops reading" in describe_warnings(host_name, path)


def test_overridden_codex_file_has_warning(describe_warnings, machine):
    machine.write_file("AGENTS.override.md", "x")
    assert "instead" in describe_warnings("codex", "AGENTS.md")


def test_file_over_codex_size_limit_has_warning(describe_warnings):
    assert "32,768 bytes" in describe_warnings("codex", "AGENTS.md", "あ".encode() * 11_000)


def test_codex_skill_has_warning_unless_descriptions_are_enabled(describe_warnings, machine):
    assert "$lint" in describe_warnings("codex", SKILL_PATH, SKILL_CONTENT)
    machine.write_file(".codex/config.toml", "[features]\nomit_skill_descriptions = false\n")
    assert describe_warnings("codex", SKILL_PATH, SKILL_CONTENT) == ""


def test_instruction_files_include_subdirectories_symlinks_and_imports(machine):
    instruction_names = [
        "a/b/CLAUDE.local.md",
        ".claude/skills/x/run.sh",
        ".mcp.json",
        "ALLOW_LEARNING",
        "my voice.md",
        "common/skill/SKILL.md",
        "shared/agents.txt",
    ]
    other_names = ["README.md", "memory/diary.json", "node_modules/x/AGENTS.md", ".claude/worktrees/w/src.py"]
    for name in instruction_names + other_names:
        machine.write_file(name, "")
    machine.write_file("CLAUDE.md", "@my\\ voice.md @memory/diary.json @missing.md pat@README.md\n```\n@README.md\n```")
    (machine.root / "AGENTS.md").symlink_to("shared/agents.txt")
    (machine.root / ".claude/skills/linked").symlink_to("../../common/skill")
    (machine.root / ".claude/skills/loop").symlink_to("../..")

    expected_names = [*instruction_names, "CLAUDE.md", "AGENTS.md", ".claude/skills/linked/SKILL.md"]
    expected_paths = {machine.root / name for name in expected_names}
    assert list_instruction_files(machine.root, machine.root / "memory") == expected_paths


def test_instruction_path_matches_file_name_case_insensitively():
    assert is_instruction_path("sub/claude.MD")
    assert not is_instruction_path("docs/claude.py")
