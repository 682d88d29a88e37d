"""Keeping the index in sync with the memory files, and recovering when it is corrupt or read-only."""

import sqlite3
import threading
from contextlib import closing
from tempfile import TemporaryDirectory
from unittest import mock

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from search_helpers import SearchProject

from agent_kit.memory import json_lists, reader
from agent_kit.search import documents, indexer, search_memory, update_index
from agent_kit.util import files
from agent_kit.util.errors import KitError

TOKEN = "ghp_" + "Zq7" * 12
PAGE_SIZE = 8192


def test_index_file_is_private(project):
    project.write_experiences("walrus")
    search_memory(project, "walrus")
    assert project.search_index_path.stat().st_mode & 0o777 == 0o600


def test_corrupt_source_keeps_its_last_indexed_state(project):
    project.write_json("diary.json", [{"id": "d", "content": "walrus"}])
    update_index(project)
    (project.memory_directory / "diary.json").write_text("[{")
    assert project.search_ids("walrus") == ["d"]


def test_deleted_text_is_erased_from_the_index_files(project):
    other_texts = [f"note number {index}" for index in range(300)]
    project.write_experiences(*other_texts, "xylophonq")
    project.write_session("c", ("human", "quetzalq"))
    update_index(project)
    assert b"xylophonq" in project.read_index_files()

    project.write_experiences(*other_texts)
    project.get_session_path("c").unlink()
    update_index(project)
    assert b"lophonq" not in project.read_index_files()
    assert b"etzalq" not in project.read_index_files()


def test_secret_in_a_manual_edit_is_not_indexed(project):
    project.write_experiences(f"walrus {TOKEN}", metadata={"password": "xq9hunter2zz"})
    project.write_json("knowledge.json", {TOKEN: ["walrus"], "password": "xq9hunter2zz"})
    assert len(project.search_ids("walrus")) == 2
    index_data = project.read_index_files()
    assert b"walrus" in index_data
    assert b"zq7" not in index_data.lower()
    assert b"hunter2" not in index_data


def test_session_edited_in_place_does_not_return_stale_text(project):
    project.write_session("c", ("human", "walrus tusks"))
    update_index(project)
    path = project.get_session_path("c")
    path.write_text(path.read_text().replace("walrus", "badger"))
    assert project.find_relevant_ids("walrus tusks") == []
    assert project.search_ids("walrus") == []


FILE_CORRUPTIONS = {
    "garbage": lambda data: b"x" * 9000,
    "truncated": lambda data: data[:9000],
    "empty": lambda data: b"",
    "overwritten_pages": lambda data: data[: 3 * PAGE_SIZE].ljust(len(data), b"x"),
}
SQL_CORRUPTIONS = {"version": "UPDATE totals SET version = 0", "postings": "DROP TABLE postings_data"}


@pytest.mark.parametrize("corruption", [*FILE_CORRUPTIONS, *SQL_CORRUPTIONS])
def test_corrupt_index_is_rebuilt(project, corruption):
    project.write_experiences("walrus tusks")
    update_index(project)
    index_path = project.search_index_path
    if corruption in FILE_CORRUPTIONS:
        index_path.write_bytes(FILE_CORRUPTIONS[corruption](index_path.read_bytes()))
    else:
        with closing(sqlite3.connect(index_path)) as connection, connection:
            connection.execute(SQL_CORRUPTIONS[corruption])
    assert project.find_relevant_ids("walrus tusks") == []
    assert project.search_ids("walrus") == ["e0"]
    assert project.find_relevant_ids("walrus tusks") == ["e0"]


@pytest.mark.parametrize("has_index", [False, True])
def test_search_works_when_the_index_is_not_writable(project, has_index):
    lock_path = project.search_lock_path
    project.write_experiences("badger")
    if has_index:
        update_index(project)
        lock_path.unlink()
    lock_path.mkdir(parents=True)  # unlike a file mode, this also blocks root
    project.write_experiences("walrus")
    assert project.search_ids("walrus") == ["e0"]
    assert project.search_ids("badger") == []
    with pytest.raises(KitError, match="Could not write"):
        update_index(project)


@pytest.mark.slow
def test_search_blocks_on_the_index_lock_and_the_hook_does_not(project):
    project.write_experiences("walrus tusks")
    update_index(project)
    project.write_experiences("badger", "walrus tusks")
    result_ids = []
    search_thread = threading.Thread(target=lambda: result_ids.extend(project.search_ids("walrus")))
    with files.acquire_file_lock(project.search_lock_path):
        search_thread.start()
        search_thread.join(timeout=0.5)
        assert search_thread.is_alive()
        assert project.find_relevant_ids("walrus tusks") == []
        assert result_ids == []
    search_thread.join()
    assert result_ids == ["e1"]


def test_edit_to_a_long_file_parses_only_nearby_lines(project, monkeypatch):
    monkeypatch.setattr(documents, "BLOCK_SIZE", 500)
    texts = [f"note {index}" for index in range(500)]
    project.write_experiences(*texts)
    update_index(project)
    parsed_data = []
    parse_entries = reader.parse_entries

    def record_and_parse(name, data):
        parsed_data.append(data)
        return parse_entries(name, data)

    monkeypatch.setattr(reader, "parse_entries", record_and_parse)
    for index in (500, 250, 0):
        texts[index : index + 1] = [f"walrus{index}"]
        project.write_experiences(*texts)
        assert project.search_ids(f"walrus{index}") == [f"e{index}"]
    assert 0 < b"".join(parsed_data).count(b"\n") < 150


TEXTS = st.lists(st.sampled_from(["walrus", "badger", "otter", "同期"]), min_size=1, max_size=3).map(" ".join)
ENTRIES = TEXTS | st.fixed_dictionaries(
    {"text": TEXTS, "speaker": st.just("human"), "session": st.sampled_from(["a", "a", "b", ""])},
    optional={"id": st.integers(0, 40).map(str)},
)
SOURCES = st.sampled_from(["experiences.jsonl"] * 5 + ["diary.json", "sessions/c.jsonl", "replaced.jsonl"])
EDITS = st.tuples(SOURCES, st.integers(0, 25), st.integers(0, 3), st.lists(ENTRIES, max_size=3))


def run_sample_queries(project):
    return [search_memory(project, query, limit=100) for query in ("walrus otter", "badger 同期")]


@pytest.mark.slow
@seed(7)
@settings(max_examples=40, deadline=None, database=None)
@given(st.lists(EDITS, min_size=1, max_size=6))
def test_incremental_updates_give_the_same_results_as_a_rebuild(edits):
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "BLOCK_SIZE", 60)
        patch.setattr(indexer, "_MTIME_RESOLUTION_SECONDS", 0)
        project = SearchProject(directory)
        experiences = [
            {"id": str(index), "text": ("walrus", "otter")[index % 2], "session": "aaab"[index % 4]}
            for index in range(20)
        ]
        project.write_json("experiences.jsonl", experiences)
        contents = {"experiences.jsonl": experiences}
        for source, index, removed_count, entries in edits:
            update_index(project)
            inserted = [{"old": str(index)}] if source == "replaced.jsonl" else entries
            contents.setdefault(source, [])[index : index + removed_count] = inserted
            project.write_json(source, contents[source])

        incremental_results = run_sample_queries(project)
        project.search_index_path.unlink()
        assert incremental_results == run_sample_queries(project)
        actual_ids = {hit.id for hits in incremental_results for hit in hits if hit.kind == "experience"}
        stored_ids = {entry.id for entry in reader.read_entries(project, "experiences.jsonl")}
        assert actual_ids == stored_ids - set(reader.read_replacements(project))


def test_only_the_changed_blocks_of_the_diary_are_reindexed(project, monkeypatch):
    monkeypatch.setattr(json_lists, "BLOCK_BYTES", 2000)
    entries = [{"id": f"d-{index}", "content": f"word{index}"} for index in range(250)]
    diary_path = project.memory_directory / "diary.json"
    files.write_atomic(diary_path, files.encode_json(entries))
    update_index(project)
    parse_threads = mock.Mock(wraps=documents.parse_threads)
    monkeypatch.setattr(documents, "parse_threads", parse_threads)

    entries.append({"id": "d-new", "content": f"walrus {TOKEN}"})
    files.write_atomic(diary_path, files.encode_json(entries))
    assert project.search_ids("walrus") == ["d-new"]
    assert sum(len(call.args[1]) for call in parse_threads.call_args_list) < 2200
    assert TOKEN.encode() not in project.read_index_files()

    files.write_atomic(diary_path, files.encode_json(entries[:5] + entries[105:]))
    assert project.search_ids("word50") == []
    assert [project.search_ids(f"word{index}") for index in (4, 105, 249)] == [["d-4"], ["d-105"], ["d-249"]]
