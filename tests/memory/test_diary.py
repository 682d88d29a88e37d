"""A diary that is read and extended in blocks behaves as one that is parsed whole."""

import json
import random
import shutil

import pytest

from agent_kit import search
from agent_kit.memory import briefing_cache, diary, json_lists, reader, writer
from agent_kit.memory.json_files import CorruptFileError
from agent_kit.reports.record_lookup import find_record
from agent_kit.services import memory_commands
from agent_kit.util import files

ENTRY_COUNT = 30
ORIGIN = writer.WriteOrigin("agent")
LAYOUTS = {
    "written by agent-kit": files.encode_json,
    "one line": lambda entries: json.dumps(entries).encode(),
    "CRLF": lambda entries: files.encode_json(entries).replace(b"\n", b"\r\n"),
    "BOM": lambda entries: b"\xef\xbb\xbf" + files.encode_json(entries),
    "blank lines": lambda entries: files.encode_json(entries).replace(b"\n]", b"\n\n]\n\n"),
    "in an object": lambda entries: b'{"entries": ' + files.encode_json(entries) + b"}",
    "nested objects unindented": lambda entries: files.encode_json(entries).replace(b"\n      ", b"\n  "),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_lists, "BLOCK_BYTES", 400)


def create_entries(seed=0):
    """Return entries whose dates are unordered, and often equal."""
    generator = random.Random(seed)
    return [
        {
            "id": f"d-{index:012x}",
            "date": f"2026-01-{generator.randrange(1, 9):02}",
            "content": f"walrus{index} 記録",
            "links": [{"to": 1}, {"to": 2}],
        }
        for index in range(ENTRY_COUNT)
    ]


def write_diary(project, data):
    files.write_atomic(project.memory_directory / "diary.json", data, durable=False)


def read_diary_views(project):
    summary = briefing_cache.load_file_summary(project, "diary.json")
    return summary, [find_record(project, "diary", limit) for limit in (1, 7, 100)]


@pytest.mark.parametrize("encode_entries", LAYOUTS.values(), ids=LAYOUTS)
def test_added_entry_follows_the_others_in_any_layout(project, encode_entries):
    entries = create_entries()
    write_diary(project, encode_entries(entries))

    entry_id = writer.add_diary_entry(project, ORIGIN, {"content": "narwhal"})

    *old_values, new_value = (entry.value for entry in reader.read_entries(project, "diary.json"))
    assert old_values == entries
    assert (new_value["id"], new_value["content"]) == (entry_id, "narwhal")
    assert [hit.id for hit in search.search_memory(project, "narwhal")] == [entry_id]
    assert [hit.id for hit in search.search_memory(project, "walrus7")] == [entries[7]["id"]]


@pytest.mark.parametrize("invalid_text", [b'"walrus3 \n', b'"", "content": "walrus3 '])
def test_nothing_is_added_to_a_diary_with_an_error_in_an_early_block(project, invalid_text):
    data = files.encode_json(create_entries())
    diary.split_blocks(project, data)
    invalid_data = data.replace(b'"walrus3 ', invalid_text)
    write_diary(project, invalid_data)

    with pytest.raises(CorruptFileError, match=r"diary\.json is not valid JSON"):
        writer.add_diary_entry(project, ORIGIN, {"content": "narwhal"})

    assert reader.read_memory_file(project, "diary.json") == invalid_data


def test_uncommitted_copy_of_an_entry_in_another_block_has_its_own_id(project):
    entries = create_entries()
    write_diary(project, files.encode_json(entries))
    search.update_index(project)
    write_diary(project, files.encode_json([*entries, entries[1] | {"content": "narwhal", "date": "2026-02-01"}]))

    copy_id = reader.read_entries(project, "diary.json")[-1].id

    assert copy_id != entries[1]["id"]
    assert [hit.id for hit in search.search_memory(project, "narwhal")] == [copy_id]
    assert briefing_cache.load_file_summary(project, "diary.json").items[0].entry_id == copy_id


@pytest.mark.parametrize("seed", range(5))
def test_briefing_and_show_do_not_depend_on_the_blocks(project, monkeypatch, seed):
    entries = create_entries(seed)
    entries[seed]["id"] = "handwritten"
    data = files.encode_json(entries)
    write_diary(project, data)
    for entry in [entries[seed], *random.Random(seed).sample(entries, seed * 2)]:
        writer.record_replacement(project, entry["id"], "e-000000000001")
    assert len(diary.split_blocks(project, data)) > 5
    views = read_diary_views(project)

    monkeypatch.setattr(json_lists, "BLOCK_BYTES", len(data))
    shutil.rmtree(project.cache_directory)

    assert read_diary_views(project) == views


@pytest.mark.slow
def test_wrap_parses_only_the_end_of_the_diary(project, monkeypatch):
    write_diary(project, files.encode_json(sorted(create_entries(), key=lambda entry: entry["date"])))
    memory_commands.sync_memory(project)
    search.update_index(project)
    first_entry = reader.read_entries(project, "diary.json")[0]
    decoded_texts = []
    decode_json = json.JSONDecoder.decode

    def record_decoding(decoder, text):
        decoded_texts.append(text)
        return decode_json(decoder, text)

    monkeypatch.setattr(json.JSONDecoder, "decode", record_decoding)

    memory_commands.wrap_session(project, {"diary": "narwhal"})

    assert any("narwhal" in text for text in decoded_texts)
    assert not any(first_entry.id in text for text in decoded_texts)
    assert len(search.search_memory(project, "narwhal")) == 1
