"""The export and scoring of benchmarks/drafting.py."""

import json
import sys
from pathlib import Path

import pytest
from learning_helpers import create_transcript, make_answer, make_draft

SCRIPT_PATH = Path(__file__).parents[3] / "benchmarks" / "drafting.py"


@pytest.mark.slow
def test_benchmark_exports_no_label_and_scores_verified_candidates(machine, tmp_path):
    transcripts = [create_transcript(machine, "Run the linter. Update the docs.") for _ in range(3)]
    lessons = [
        {"id": f"LABEL{quote}", "occurrences": [{"session": each.id, "quote": quote} for each in sessions]}
        for quote, sessions in (("Run the linter", transcripts), ("zzzzzz", transcripts[:2]))
    ]
    lessons_path = machine.write_file("lessons.jsonl", "\n".join(map(json.dumps, lessons)))
    command = (sys.executable, SCRIPT_PATH, transcripts[0].path.parent, "--lessons", lessons_path)
    machine.run_command(*command, "--export", tmp_path)
    (request_path,) = tmp_path.glob("requests/recurring-*.txt")
    assert "LABEL" not in request_path.read_text()

    drafts = [make_draft(text, text) for text in ("Run the linter.", "Update the docs.", "An invented quote.")]
    (tmp_path / f"{request_path.stem}.json").write_text(json.dumps(make_answer(*drafts)))
    output = machine.run_command(*command, "--answers", tmp_path).stdout
    assert f"recurring pass: 1 requests, {request_path.stat().st_size} bytes" in output
    assert "match a lesson: 1 of 2 (50%)" in output
    assert "repeats covered by ready candidates: 2 of 3 (67%)" in output
