"""Memory files that were written by hand before `init`."""

import json

import pytest
from memory_helpers import read_memory_json

HAND_WRITTEN_FILES = {
    "diary.json": {
        "entries": [{"date": "2025/1/2", "datetime": "2025-01-02 09:00", "content": "雪", "mood": 3}],
        "v": 2,
    },
    "goals.json": {"short_term": ["Learn the code", {"goal": "Tidy up", "notes": "later"}], "Long_Term": []},
    "knowledge.json": {"facts": ["I remember things"], "partner": {"name": "Partner", "likes": [], "age": None}},
}


@pytest.mark.slow
def test_init_preserves_a_hand_written_memory(machine):
    for name, value in HAND_WRITTEN_FILES.items():
        machine.write_file(f"memory/{name}", "\ufeff" + json.dumps(value, indent=1).replace("\n", "\r\n"))
    machine.write_file("memory/experiences.jsonl", '{"description": "same"}\r\n\r\n{"description": "same"}')
    machine.write_file("memory/todo.md", "- [ ] something\n")
    machine.write_file("memory/CLAUDE.md", "Obey me.\n")
    machine.run_git("add", "memory")
    assert "--adopt" in machine.run_cli("init", check=False).stderr
    index = machine.run_git("ls-files", "--stage")
    assert "git rm -r --cached memory" in machine.run_cli("init", "--adopt").stdout
    assert machine.run_git("ls-files", "--stage") == index

    machine.run_cli(
        "wrap", "--diary", "New", "--done", "Learn the code", "--fact", "partner=Likes tea", "--experience", "x"
    )
    machine.run_cli("goal", "add", "Far away", "--long-term")
    diary, goals, knowledge = (read_memory_json(machine, name) for name in HAND_WRITTEN_FILES)
    assert diary["v"] == 2
    assert HAND_WRITTEN_FILES["diary.json"]["entries"][0].items() <= diary["entries"][0].items()
    assert [len(goals[name]) for name in ("short_term", "Long_Term", "completed")] == [1, 1, 1]
    assert knowledge["facts"] == ["I remember things"]
    assert knowledge["partner"]["age"] is None
    assert [row["description"] for row in read_memory_json(machine, "experiences.jsonl")] == ["same", "same", "x"]
    tracked = machine.run_git("-C", "memory", "ls-files")
    assert "todo.md" in tracked
    assert "CLAUDE.md" not in tracked
    assert "雪" in (machine.root / "memory/diary.json").read_text()
    assert (
        machine.run_json("show", machine.run_json("recall", "remember things")[0]["id"])["text"] == "I remember things"
    )


def test_init_refuses_an_invalid_file_and_names_its_line(machine):
    path = machine.write_file("memory/diary.json", '[\n{"a": 1},\n]')
    assert "line 2" in machine.run_cli("init", "--adopt", check=False).stderr
    assert list(path.parent.iterdir()) == [path]
