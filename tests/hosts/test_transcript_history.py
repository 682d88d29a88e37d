"""Compressed, rewound, forked and compacted transcripts yield only their active history."""

import json
import random
import uuid
from compression import zstd

import pytest

from agent_kit.hosts import transcript_records
from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.util.errors import KitError


def make_record(name, parent, role="user", content=None, **fields):
    record = {"type": role, "uuid": name, "parentUuid": parent, "sessionId": "one", "cwd": "/app"}
    return {**record, "message": {"content": content or name}, **fields}


def make_exchange(name, parent):
    return [make_record(name, parent), make_record(f"{name}-reply", name, "assistant")]


def make_event(event_type, **fields):
    return {"type": "event_msg", "payload": {"type": event_type, **fields}}


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


COMPACTION = [
    {"type": "system", "subtype": "compact_boundary", "uuid": "boundary", "parentUuid": None, "sessionId": "one"},
    make_record("summary", "boundary", isCompactSummary=True),
]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        pytest.param([*make_exchange("c", "a-reply")], "a c", id="rewind"),
        pytest.param([*make_exchange("c", None)], "c", id="first prompt edited"),
        pytest.param([*make_exchange("c", "a-reply"), *make_exchange("d", "b-reply")], "a b d", id="rewind undone"),
        pytest.param([*COMPACTION, *make_exchange("c", "summary")], "a b c", id="compaction"),
        pytest.param(
            [*make_exchange("c", "a-reply"), *COMPACTION, *make_exchange("d", "summary")],
            "a c d",
            id="rewind before compaction",
        ),
        pytest.param([*make_exchange("c", "missing")], "a b c", id="parent missing"),
        pytest.param(
            [make_record("c", None, sessionId="two"), make_record("c-reply", "c", "assistant")], "a b c", id="copy"
        ),
        pytest.param(
            [*make_exchange("c", "a-reply"), *make_exchange("d", "b-reply"), *make_exchange("e", "c-reply")],
            "a b c d e",
            id="two terminals",
        ),
        pytest.param(
            [make_record("exit", "a-reply", content="<command-name>/exit</command-name>")], "a b", id="command"
        ),
    ],
)
def test_claude_transcript_yields_active_branch(tmp_path, records, expected):
    path = write_records(tmp_path / "one.jsonl", [*make_exchange("a", None), *make_exchange("b", "a-reply"), *records])
    expected_texts = [text for name in expected.split() for text in (name, f"{name}-reply")]
    assert [turn.text for turn in read_transcript(path).turns] == expected_texts


def test_parallel_tool_results_are_not_abandoned(tmp_path):
    results = [
        make_record(name, "a-reply", content=[{"type": "tool_result", "tool_use_id": name, "content": name}])
        for name in ("first", "second")
    ]
    path = write_records(tmp_path / "one.jsonl", [*make_exchange("a", None), *results, make_record("b", "second")])
    assert [turn.text for turn in read_transcript(path).turns] == ["a", "a-reply", "first", "second", "b"]


@pytest.mark.parametrize("seed", range(20))
def test_random_rewinds_leave_same_history_on_both_hosts(tmp_path, seed):
    generator = random.Random(seed)
    active = []
    claude_records = []
    codex_records = [{"type": "session_meta", "payload": {"id": "one", "cwd": "/app", "source": "cli"}}]
    for name in map(str, range(15)):
        if active and generator.random() < 0.4:
            turn_count = generator.randint(1, len(active))
            del active[-turn_count:]
            codex_records.append(make_event("thread_rolled_back", num_turns=turn_count))
        claude_records += make_exchange(name, f"{active[-1]}-reply" if active else None)
        if seed % 2:
            codex_records.append(make_event("task_started", turn_id=str(uuid.UUID(int=generator.getrandbits(128)))))
        codex_records += [
            make_event("user_message", message=name),
            make_event("agent_message", message=f"{name}-reply"),
        ]
        active.append(name)
    for records in (claude_records, codex_records):
        transcript = read_transcript(write_records(tmp_path / "one.jsonl", records))
        assert [turn.text for turn in transcript.turns] == [text for name in active for text in (name, f"{name}-reply")]
        assert len(transcript.abandoned_ids) == 2 * (15 - len(active))


def test_size_limit_applies_to_decompressed_transcript(tmp_path, monkeypatch):
    path = tmp_path / "one.jsonl.zst"
    path.write_bytes(zstd.compress(json.dumps(make_record("a", None)).encode() + b"\n" * 2000))
    monkeypatch.setattr(transcript_records, "MAX_FILE_BYTES", 1000)
    with pytest.raises(KitError, match=r"one\.jsonl\.zst decompresses to more than"):
        list(read_transcript(path).turns)
