"""Measure the recall of `agent-kit recall`, and the hit and false-positive rates of the prompt hook.

python benchmarks/retrieval.py locomo locomo10.json --conversations 3 4
python benchmarks/retrieval.py jsquad valid-v1.3.json
python benchmarks/retrieval.py prompts --filler sentences.txt --size 100000 --transcripts */*.jsonl
"""

import argparse
import json
import random
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from agent_kit import search
from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.memory.layout import EXPERIENCES_FILE
from agent_kit.project import Project
from agent_kit.project.installation import Installation
from agent_kit.util import files

SPLITS = {"even": 0, "odd": 1}
LOCOMO_ADVERSARIAL_CATEGORY = 5
SHORT_WORD_SAMPLE_SIZE = 300


@contextmanager
def create_indexed_project(experiences: Iterable[dict[str, Any]]) -> Iterator[Project]:
    with TemporaryDirectory() as directory:
        project = Project(Path(directory, ".git", "agent-kit"), Installation(machine_id="benchmark"))
        data = b"".join(files.encode_json(experience, None) for experience in experiences)
        files.write_atomic(project.memory_directory / EXPERIENCES_FILE, data)
        search.update_index(project)
        yield project


def search_ids(project: Project, query: str, limit: int) -> set[str]:
    return {hit.id for hit in search.search_memory(project, query, limit=limit)}


def find_relevant_ids(project: Project, prompt: str) -> list[str]:
    return [hit.id for hit in search.find_relevant_entries(project, prompt, set())]


def convert_locomo_turns(conversation: dict[str, Any], *, include_captions: bool) -> Iterator[dict[str, Any]]:
    """Yield each turn of a LoCoMo conversation as an experience."""
    for session in filter(re.compile(r"session_\d+").fullmatch, conversation):
        timestamp = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").isoformat()
        for turn in conversation[session]:
            yield {
                "id": turn["dia_id"],
                "timestamp": timestamp,
                "author": turn["speaker"],
                "session": session,
                "description": turn["text"],
                "metadata": {"image": turn["blip_caption"]} if include_captions and "blip_caption" in turn else {},
            }


def evaluate_locomo(options: argparse.Namespace) -> None:
    """Measure the mean recall@10 of evidence turns: categories 1-4, with one memory for each conversation."""
    samples = json.loads(options.data.read_bytes())
    recalls = []
    for index in options.conversations or range(len(samples)):
        sample = samples[index]
        turns = list(convert_locomo_turns(sample["conversation"], include_captions=not options.no_captions))
        turn_ids = {turn["id"] for turn in turns}
        with create_indexed_project(turns) as project:
            for question in sample["qa"]:
                expected_ids = turn_ids.intersection(re.findall(r"D\d+:\d+", " ".join(question["evidence"])))
                if expected_ids and question["category"] != LOCOMO_ADVERSARIAL_CATEGORY:
                    actual_ids = search_ids(project, question["question"], limit=10)
                    recalls.append(len(expected_ids & actual_ids) / len(expected_ids))
    print(f"LoCoMo turn recall@10: {mean(recalls):.1%} of {len(recalls)} questions")


def evaluate_jsquad(options: argparse.Namespace) -> None:
    """Measure paragraph recall@5, and whether a short word matches every text that contains it."""
    articles = json.loads(options.data.read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    texts = [paragraph["context"].replace(" [SEP] ", "\n") for paragraph in paragraphs]
    with create_indexed_project({"id": str(index), "description": text} for index, text in enumerate(texts)) as project:
        for split_name, parity in SPLITS.items():
            results = [
                str(index) in search_ids(project, question["question"], limit=5)
                for index in range(parity, len(paragraphs), 2)
                for question in paragraphs[index]["qas"]
            ]
            print(f"JSQuAD recall@5, {split_name} paragraphs: {mean(results):.1%} of {len(results)} questions")
        for length in (1, 2):
            all_words = sorted(set(re.findall(f"[ぁ-んァ-ヶ一-龥]{{{length}}}", "\n".join(texts))))
            words = random.Random(0).sample(all_words, SHORT_WORD_SAMPLE_SIZE)
            complete_count = 0
            for word in words:
                expected_ids = {str(index) for index, text in enumerate(texts) if word in text}
                if expected_ids <= search_ids(project, word, limit=len(texts)):
                    complete_count += 1
            print(f"{length}-character words that match every text containing them: {complete_count} of {len(words)}")


def evaluate_prompts(options: argparse.Namespace) -> None:
    """Measure how often the prompt hook returns the expected entry, and nothing for an unrelated prompt.

    prompts.jsonl is model-written and model-labelled. Its even lines were used for tuning, and its odd lines were not.
    """
    lines = Path(__file__).with_name("prompts.jsonl").read_bytes().splitlines()
    cases = {index: case for index, case in enumerate(map(json.loads, lines)) if case["language"] == options.language}
    entries = {str(index): case["note"] for index, case in cases.items() if case["note"]}
    filler_lines = (line for path in options.filler for line in path.read_text().splitlines())
    filler_count = max(0, options.size - len(entries))
    entries |= {f"f{index}": text for index, text in enumerate(islice(filler_lines, filler_count))}
    turns = [turn for path in options.transcripts for turn in read_transcript(path).turns]
    transcript_prompts = [turn.text for turn in turns if turn.speaker == "human"]
    with create_indexed_project({"id": entry_id, "description": text} for entry_id, text in entries.items()) as project:
        for split_name, parity in SPLITS.items():
            actual_ids = [
                (str(index), find_relevant_ids(project, prompt))
                for index, case in cases.items()
                if index % 2 == parity
                for prompt in case["prompts"]
            ]
            results = {
                "expected entry": [case_id in ids for case_id, ids in actual_ids if case_id in entries],
                "silent": [not ids for case_id, ids in actual_ids if case_id not in entries],
                "silent on transcripts": [
                    not find_relevant_ids(project, prompt) for prompt in transcript_prompts[parity::2]
                ],
            }
            summary = ", ".join(f"{metric} {sum(values)}/{len(values)}" for metric, values in results.items() if values)
            print(f"{options.language}, {len(entries):,} entries, {split_name} half: {summary}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(required=True)

    locomo = subparsers.add_parser("locomo", help=evaluate_locomo.__doc__)
    locomo.set_defaults(evaluate=evaluate_locomo)
    locomo.add_argument("data", type=Path)
    locomo.add_argument("--conversations", type=int, nargs="+")
    locomo.add_argument("--no-captions", action="store_true", help="omit image captions")

    jsquad = subparsers.add_parser("jsquad", help=evaluate_jsquad.__doc__)
    jsquad.set_defaults(evaluate=evaluate_jsquad)
    jsquad.add_argument("data", type=Path)

    prompts = subparsers.add_parser("prompts", help=evaluate_prompts.__doc__)
    prompts.set_defaults(evaluate=evaluate_prompts)
    prompts.add_argument("--language", choices=("en", "ja"), default="en")
    prompts.add_argument("--size", type=int, default=0, help="pad memory with filler to this many entries")
    prompts.add_argument("--filler", type=Path, nargs="+", default=[], help="text files with one entry per line")
    prompts.add_argument("--transcripts", type=Path, nargs="+", default=[], help="additional unrelated prompts")

    options = parser.parse_args()
    options.evaluate(options)


if __name__ == "__main__":
    main()
