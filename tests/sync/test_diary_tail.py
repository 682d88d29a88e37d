"""Merging only the end of a long diary gives the entries that merging all of it gives."""

import copy
import json
import random

import pytest

from agent_kit.memory import json_lists
from agent_kit.sync import diary_tail
from agent_kit.sync.file_merge import merge_file
from agent_kit.sync.merge_context import FileVersions, MergeContext
from agent_kit.util import files

ENTRY_COUNT = 12
CASE_COUNT = 400


def create_entry(name, day):
    return {"id": f"d-{name}", "date": f"2026-01-{day:02}", "content": f"text of {name}", "session": f"s-{name}"}


def edit_diary(generator, entries, side):
    entries = copy.deepcopy(entries)
    for number in range(generator.randrange(4)):
        index = max(generator.randrange(len(entries)) for _ in range(3))
        new_entry = create_entry(f"{side}{number}", generator.randrange(1, 29))
        match generator.choice(["append", "append", "append", "edit", "delete", "reuse id", "no id", "secret"]):
            case "append":
                entries.append(new_entry)
            case "edit":
                entries[index]["content"] = f"edited by {side}"
            case "delete":
                del entries[index]
            case "reuse id":
                entries.append(new_entry | {"id": generator.choice(entries).get("id")})
            case "no id":
                entries.append({"date": entries[0]["date"], "content": entries[0]["content"]})
            case "secret":
                entries.append(new_entry | {"content": "password=hunter2hunter2"})
    return files.encode_json(entries)


def merge_diaries(versions, tombstones):
    context = MergeContext(tombstones)
    entries = json.loads(merge_file(context, versions))
    return sorted(json.dumps(entry, sort_keys=True) for entry in entries), context.warnings, context.redacted_paths


@pytest.mark.slow
def test_merging_the_tail_equals_merging_the_whole_diary(monkeypatch):
    generator = random.Random(0)
    entries = [create_entry(f"old{day:02}", day) for day in range(1, ENTRY_COUNT + 1)]
    base = files.encode_json(entries)
    tail_merge_count = 0
    for _ in range(CASE_COUNT):
        monkeypatch.undo()
        ours = merge_file(
            MergeContext(set()), FileVersions("diary.json", base, base, edit_diary(generator, entries, "a"))
        )
        versions = FileVersions("diary.json", generator.choice([base, ours]), ours, edit_diary(generator, entries, "b"))
        name = f"old{generator.randrange(1, ENTRY_COUNT + 1):02}"
        tombstones = generator.choice([set(), set(), {f"diary.json#d-{name}"}, {f"session#s-{name}"}])
        expected = merge_diaries(versions, tombstones)
        monkeypatch.setattr(json_lists, "BLOCK_BYTES", 100)

        assert merge_diaries(versions, tombstones) == expected, versions
        tail_merge_count += bool(diary_tail.find_changed_tail(MergeContext(tombstones), versions))
    assert tail_merge_count > CASE_COUNT / 4


def test_forgetting_every_entry_of_the_tail_leaves_a_valid_diary(monkeypatch):
    monkeypatch.setattr(json_lists, "BLOCK_BYTES", 100)
    entries = [create_entry(name, 1) for name in ("first", "second", "third")]
    ours = files.encode_json(entries)

    merged = merge_file(MergeContext({"diary.json#d-third"}), FileVersions("diary.json", ours, ours, ours))

    assert json.loads(merged) == entries[:2]


def test_error_in_the_tail_names_its_line_in_the_whole_file(monkeypatch):
    monkeypatch.setattr(json_lists, "BLOCK_BYTES", 100)
    ours = files.encode_json([create_entry(name, 1) for name in ("first", "second", "third")])
    theirs = ours.replace(b'"text of third"', b"text of third")
    context = MergeContext(set())

    assert merge_file(context, FileVersions("diary.json", ours, ours, theirs)) == ours
    assert "line 17 " in context.warnings["diary.json"]
