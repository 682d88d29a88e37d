"""The cached file summaries, as the briefing shows them."""

import json
import shutil

import pytest


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("host_name", ["claude", "codex"])
@pytest.mark.parametrize("filler", ["word ", "記憶", "🧠"])
@pytest.mark.slow
def test_truncated_briefing_keeps_the_first_of_each_section_and_counts_the_rest(machine, host_name, filler):
    long_text = filler * 1500

    def create_rows(count, key, kind):
        return [
            {key: f"{kind}{n:04} {long_text}", "date": f"{2000 + n // 12}-{n % 12 + 1:02}-01"} for n in range(count)
        ]

    machine.write_file("memory/diary.json", json.dumps(create_rows(100, "content", "diary")))
    machine.write_file("memory/goals.json", json.dumps({"short_term": create_rows(100, "goal", "goal")}))
    machine.write_file(
        "memory/experiences.jsonl", "".join(json.dumps(row) + "\n" for row in create_rows(300, "description", "event"))
    )
    machine.write_file("memory/knowledge.json", json.dumps({f"topic{n}": [long_text] for n in range(300)}))
    machine.write_file("memory/working_memory.md", "".join(f"## Part {n}\n{long_text}\n" for n in range(100)))
    text = machine.run_command(machine.project.hook_script_path, "start", host_name, input="{}").stdout
    assert 8000 < (len(text.encode()) if host_name == "codex" else len(text.encode("utf-16-le")) // 2) <= 10_000
    assert all(newest in text for newest in ("diary0099", "goal0000", "event0299", "Part 0", "topic299", "propose"))
    shown_count = text.count(" note: event")
    assert f"({300 - shown_count} more" in text
    assert "`agent-kit show experiences`" in text
    assert len(machine.run_json("show", "experiences", "--limit", "300")["entries"]) == 300


@pytest.mark.usefixtures("project")
@pytest.mark.slow
def test_caches_can_be_deleted_or_corrupted(machine):
    machine.run_cli("remember", "Cached once")
    machine.run_cli("recall", "cached")
    for corrupt_text in ("junk", "{}", '{"key": 1, "value": 2}', None):
        if corrupt_text is None:
            shutil.rmtree(machine.project.local_directory)
        for path in machine.project.local_directory.rglob("*"):
            if path.is_file():
                path.write_text(corrupt_text)
        assert "Cached once" in machine.run_cli("restore").stdout
        assert "Cached" in machine.run_cli("recall", "cached").stdout
