"""Generating a synthetic project of any size, for timing."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from agent_kit.runs import run_store
from agent_kit.util import files

_VOCABULARY_SIZE = 30_000
_JAPANESE_FRACTION = 0.2
_HISTORY_DAYS = 700
_MAX_SESSION_COUNT = 5000
_TURNS_PER_SESSION = 6

_random = random.Random(0)
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
WORDS = ["".join(_random.choices(_SYLLABLES, k=_random.randint(2, 4))) for _ in range(_VOCABULARY_SIZE)]
_KANJI_WORDS = ["".join(chr(0x4E00 + _random.randrange(2000)) for _ in range(2)) for _ in range(_VOCABULARY_SIZE)]
_ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, _VOCABULARY_SIZE + 1)))


def generate_sentence(word_count):
    """Return a sentence whose word frequencies follow Zipf's law."""
    if _random.random() < _JAPANESE_FRACTION:
        return "の".join(_random.choices(_KANJI_WORDS, cum_weights=_ZIPF_CUMULATIVE_WEIGHTS, k=word_count // 2)) + "。"
    return " ".join(_random.choices(WORDS, cum_weights=_ZIPF_CUMULATIVE_WEIGHTS, k=word_count)) + "."


def format_experience_id(index):
    return f"e-{index:08x}0000"  # a prefix of it is unique too


def populate_project(project, experience_count):
    """Write `experience_count` experiences, and other records in proportion.

    From 100,000 experiences on, there are 5,000 diary entries, 5,000 sessions, 1,000 candidates and 1,500 runs.
    """
    session_count = min(experience_count // 20, _MAX_SESSION_COUNT)
    _write_experiences(project, experience_count)
    _write_diary(project, session_count)
    goals = [{"id": f"g-{index:012x}", "goal": generate_sentence(8)} for index in range(20)]
    _write_json(project.memory_directory / "goals.json", {"short_term": goals})
    facts_per_topic = session_count // 250 + 1
    knowledge = {topic: [generate_sentence(12) for _ in range(facts_per_topic)] for topic in WORDS[:30]}
    _write_json(project.memory_directory / "knowledge.json", knowledge)
    for index in range(session_count):
        _write_session(project, index, _format_time(index, session_count))
    for index in range(session_count // 5):
        _write_candidate(project, index, _format_time(index, session_count))
    for index in range(session_count * 3 // 10):
        start_time = datetime.now(UTC) - timedelta(minutes=30 * index)
        run_store.save_run(project, run_store.create_run(start_time, outcome="ok", text=generate_sentence(20)))


def _write_experiences(project, count):
    experiences = (
        {
            "id": format_experience_id(index),
            "timestamp": _format_time(index, count),
            "type": "decision" if index % 2 else "lesson",
            "description": generate_sentence(18),
            "metadata": {},
            "author": "agent",
        }
        for index in range(count)
    )
    _write_json_lines(project.memory_directory / "experiences.jsonl", experiences)


def _write_diary(project, count):
    entries = [
        {
            "id": f"d-{index:012x}",
            "date": _format_time(index, count)[:10],
            "title": generate_sentence(4),
            "content": generate_sentence(70),
        }
        for index in range(count)
    ]
    _write_json(project.memory_directory / "diary.json", entries)


def _write_session(project, index, start_time):
    session_id = f"session-{index}"
    header = {"format": 1, "session": session_id, "host": "claude", "started": start_time}
    turns = [
        {"id": f"{index}{turn_index}", "speaker": "agent" if turn_index % 2 else "human", "text": generate_sentence(25)}
        for turn_index in range(_TURNS_PER_SESSION)
    ]
    _write_json_lines(project.get_session_path(session_id), [header, *turns])


def _write_candidate(project, index, time):
    candidate_id = f"r-{index:08x}"
    evidence = {
        "id": f"v-{index}",
        "item": candidate_id,
        "session": f"session-{index}",
        "time": time,
        "speaker": "human",
        "quote": generate_sentence(12),
        "lasting": index % 20 == 0,
        "context": [{"speaker": "agent", "text": generate_sentence(25)}],
    }
    metadata = {"id": candidate_id, "kind": "rule", "file": "rule-01.md"}
    directory = project.candidates_directory / f"2027-01-01-{index:08x}"
    _write_json(directory / "candidate.json", {"format": 1, "items": [metadata], "evidence": [evidence]})
    files.write_atomic(directory / "rule-01.md", generate_sentence(15), durable=False)


def _format_time(index, count):
    """Return the time of record `index`, of `count` that are spread evenly over the history."""
    age = timedelta(days=_HISTORY_DAYS * (1 - index / count))
    return (datetime.now(UTC) - age).isoformat(timespec="seconds")


def _write_json(path, value):
    files.write_atomic(path, files.encode_json(value), durable=False)


def _write_json_lines(path, records):
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    files.write_atomic(path, text, durable=False)
