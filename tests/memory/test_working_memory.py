"""Handoffs and questions in working_memory.md."""

import os

import pytest
from memory_helpers import (
    forget_id,
    read_entry_text,
)

from agent_kit.services import memory_commands


@pytest.mark.usefixtures("project")
@pytest.mark.slow
def test_three_handoffs_are_kept_including_the_latest_attended_one(machine):
    original_text = "# Mine\r\n\r\nTop text.\r\n\r\n## Partner\r\nIn Osaka.\r\n"
    path = machine.write_file("memory/working_memory.md", original_text)
    machine.run_cli("wrap", "--summary", "attended\n## Forged heading")
    for number in range(4):
        machine.run_cli(
            "wrap", "--summary", f"run {number}", env={"AGENT_KIT_RUN": "x", "CLAUDE_CODE_SESSION_ID": number}
        )
    text = path.read_bytes().decode()
    assert [word in text for word in ("attended", "run 1", "run 2", "run 3")] == [True, False, True, True]
    assert text.startswith("# Mine\r\n\r\nTop text.\r\n")
    assert text.endswith("## Partner\r\nIn Osaka.\r\n")
    assert text.count("\n## ") == 4


@pytest.mark.slow
def test_wrap_after_forgetting_its_handoff_and_question_is_stored(project):
    os.environ["CLAUDE_CODE_SESSION_ID"] = "session-1"
    for _ in range(3):
        saved = memory_commands.wrap_session(project, {"summary": "Ported", "questions": ["Deploy?"]})
        entry_ids = [*saved["hand_off"], *saved["questions"]]
        assert [read_entry_text(project, entry_id) for entry_id in entry_ids] == ["Ported", "Deploy?"]
        for entry_id in entry_ids:
            forget_id(project, entry_id)
