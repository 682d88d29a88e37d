"""Seeded mutation of valid files, for fuzz tests. `FUZZ_SECONDS=60` runs each test for that much CPU time."""

import json
import os
import random
import time

FUZZ_SECONDS = float(os.environ.get("FUZZ_SECONDS", "0"))

TEXTS = [
    "",
    " ",
    "\0",
    "\ud800",
    "a\u2028b\x85",
    "../../x",
    "x" * 5000,
    "日本語",
    "\r\n",
    "<private>",
    '"',
    "## A",
    "²",
]
TIMESTAMPS = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2027-02-30", "0000-00-00"]
VALUES = [None, True, 0, -1, 10**30, 1.5, float("inf"), float("nan"), [], {}, [[]], [None], [{}], {"": {}}]
FRAGMENTS = [b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b"{", b'"', b"\\", b"[" * 3000, b"9" * 5000, b"\n## "]


def iter_generators(case_count):
    """Yield a seeded random generator for each case: `case_count` of them, or as many as fit in `FUZZ_SECONDS`."""
    deadline = _get_cpu_seconds() + FUZZ_SECONDS
    seed = 0
    while seed < case_count or _get_cpu_seconds() < deadline:
        yield random.Random(seed)
        seed += 1
    print(f"{seed} cases")


def _get_cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _iter_slots(node):
    """Yield the container and the key or index of every value in `node`."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _iter_slots(node[key])


def _mutate_json(generator, data):
    root = [json.loads(data)]
    slots = list(_iter_slots(root))
    container, key = generator.choice(slots)
    other_container, other_key = generator.choice(slots)
    if container is not root and generator.random() < 0.2:
        del container[key]
    else:
        value = generator.choice([*TEXTS, *TIMESTAMPS, *VALUES, other_container[other_key]])
        container[key] = json.loads(json.dumps(value))
    return json.dumps(root[0]).encode()


def _mutate_bytes(generator, data):
    offset = generator.randint(0, len(data))
    replacement = generator.choice([b"", *FRAGMENTS])
    return data[:offset] + replacement + data[offset + generator.choice([0, 1, 20, len(data)]) :]


def _mutate_document(generator, data):
    try:
        return _mutate_json(generator, data) if generator.random() < 0.8 else _mutate_bytes(generator, data)
    except ValueError, RecursionError:
        return _mutate_bytes(generator, data)


def _mutate_lines(generator, data):
    lines = data.split(b"\n")
    index = generator.randrange(len(lines))
    choice = generator.random()
    if choice < 0.1:
        del lines[index]
    elif choice < 0.2:
        lines.insert(index, generator.choice(lines))
    else:
        lines[index] = _mutate_document(generator, lines[index])
    return b"\n".join(lines)


def mutate_content(generator, data, *, by_line=False):
    """Return `data` with one to four values, bytes or lines changed."""
    for _ in range(generator.randint(1, 4)):
        data = _mutate_lines(generator, data) if by_line else _mutate_document(generator, data)
    return data
