"""Measure `recall` and the prompt hook on real coding sessions.

python benchmarks/sessions.py DATA --split tuning --unrelated-transcripts other-project/*.jsonl

DATA has `transcripts/*.jsonl` and `questions.jsonl`, whose rows are {kind, text, evidence: [{session, answer}]}.
The rows of each kind, `question` and `task`, alternate between the tuning split and the held-out split.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_kit import search
from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.learning.ingest.transcript_archive import append_turns
from agent_kit.project import Project
from agent_kit.project.installation import Installation
from agent_kit.services.related_entries import build_task_context

type Case = dict[str, Any]

SPLITS = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2), "all": slice(None)}
HIT_COUNT = 5


def load_project(data_directory: Path, work_directory: Path) -> Project:
    """Archive and index the transcripts in `work_directory`, unless an earlier call did."""
    project = Project(work_directory / ".git" / "agent-kit", Installation(machine_id="benchmark"))
    if not project.sessions_directory.exists():
        for path in sorted(data_directory.glob("transcripts/*.jsonl")):
            transcript = read_transcript(path)
            append_turns(project, transcript.session_id, transcript.host, transcript.turns)
    search.update_index(project)
    return project


def load_cases(data_directory: Path, kind: str, split: slice) -> list[Case]:
    rows = map(json.loads, (data_directory / "questions.jsonl").read_bytes().splitlines())
    return [row for row in rows if row["kind"] == kind][split]


def iter_written_prompts() -> Iterator[str]:
    """Yield the English prompts of prompts.jsonl, which are about other, fictional projects."""
    for case in map(json.loads, Path(__file__).with_name("prompts.jsonl").read_bytes().splitlines()):
        if case["language"] == "en":
            yield from case["prompts"]


def has_answer(case: Case, hits: list[search.SearchHit]) -> bool:
    answers = [" ".join(evidence["answer"].split()) for evidence in case["evidence"]]
    return any(answer in hit.excerpt for answer in answers for hit in hits)


def has_session(case: Case, text: str) -> bool:
    return any(evidence["session"] in text for evidence in case["evidence"])


def print_rate(label: str, results: list[bool]) -> None:
    if results:
        print(f"{label}: {sum(results)} of {len(results)} ({sum(results) / len(results):.0%})")


def evaluate_recall(project: Project, label: str, cases: list[Case]) -> None:
    results = [(case, search.search_memory(project, case["text"], limit=HIT_COUNT)) for case in cases]
    print_rate(f"{label}, five hits print the answer", [has_answer(case, hits) for case, hits in results])
    session_matches = [has_session(case, " ".join(hit.id for hit in hits)) for case, hits in results]
    print_rate(f"{label}, five hits include the session", session_matches)


def evaluate_hook(project: Project, tasks: list[Case], unrelated_prompts: dict[str, list[str]]) -> None:
    contexts = [(task, build_task_context(project, task["text"], "en")) for task in tasks]
    print_rate("Tasks, the hook names the session", [has_session(task, context) for task, context in contexts])
    print(f"Longest hook output: {max(len(context) for _, context in contexts)} characters")
    for label, prompts in unrelated_prompts.items():
        print_rate(f"Silent on {label}", [not search.find_relevant_entries(project, text, set()) for text in prompts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="tuning")
    parser.add_argument("--work-directory", type=Path, help="keep the archive and the index here, for reuse")
    parser.add_argument("--unrelated-transcripts", type=Path, nargs="+", default=[], help="of other projects")
    options = parser.parse_args()

    split = SPLITS[options.split]
    turns = [turn for path in sorted(options.unrelated_transcripts) for turn in read_transcript(path).turns]
    unrelated_prompts = {
        "written prompts": list(iter_written_prompts())[split],
        "other projects' prompts": [turn.text for turn in turns if turn.speaker == "human"][split],
    }
    with TemporaryDirectory() as temporary_directory:
        project = load_project(options.data, options.work_directory or Path(temporary_directory))
        tasks = load_cases(options.data, "task", split)
        evaluate_recall(project, "Questions", load_cases(options.data, "question", split))
        evaluate_recall(project, "Tasks", tasks)
        evaluate_hook(project, tasks, unrelated_prompts)


if __name__ == "__main__":
    main()
