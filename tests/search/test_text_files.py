"""Any Markdown, text or JSON Lines file in memory is searched, and the index follows it."""

import pytest

from agent_kit.search import database, indexer, search_memory, update_index

WORKING_MEMORY = """# Working memory

## Hand-off 2026-03-01T10:00:00Z · agent · h-1

Finish the walrus.

## Questions for the person

- 2026-03-01: Keep the badger?

## Scratch

An otter.
"""


def write_file(project, path, data):
    full_path = project.memory_directory / path
    full_path.parent.mkdir(parents=True, exist_ok=True)
    full_path.write_bytes(data)
    return full_path


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("MEMORY.md", b"\xef\xbb\xbf# Notes\r\n\r\nwalrus\r\n"),
        ("daily/2026/2026-01-05.md", b"walrus"),
        ("auto/topic.MD", b"caf\xe9 walrus"),
        ("sessions/summary.md", b"walrus"),
        ("notes.txt", b"filler " * 2000 + b"walrus"),
        ("decisions.jsonl", b'{"choice": "otter"}\n\n{"text": "Tabs", "why": ["walrus"]}\n'),
        ("log.jsonl", b"walrus, not JSON\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_added_file_is_found_under_its_path(project, path, data):
    project.write_experiences("badger")
    update_index(project)
    write_file(project, path, data)
    [hit] = search_memory(project, "walrus")
    assert (hit.id, hit.kind) == (path, "file")
    assert "walrus" in hit.excerpt


@pytest.mark.parametrize(
    "path", [".local/a.md", "set-aside/a.md", "learning-candidates/r-1/rule.md", "CLAUDE.md", "a.md.bak", "a.png"]
)
def test_hidden_and_unapproved_files_are_not_searched(project, path):
    write_file(project, path, b"walrus")
    assert project.search_ids("walrus") == []


def test_symlinks_are_not_followed(project, tmp_path):
    (tmp_path / "outside.md").write_text("walrus")
    project.write_experiences("badger")
    (project.memory_directory / "file.md").symlink_to(tmp_path / "outside.md")
    (project.memory_directory / "directory").symlink_to(tmp_path)
    assert project.search_ids("walrus") == []


def test_index_follows_an_edit_in_place_and_a_deletion(project):
    path = write_file(project, "daily/2026-01-05.md", b"badger")
    update_index(project)
    path.write_text("walrus")
    assert [hit.time for hit in search_memory(project, "walrus")] == ["2026-01-05"]
    assert project.search_ids("badger") == []
    path.unlink()
    assert project.search_ids("walrus") == []
    assert b"walrus" not in project.read_index_files()


def test_query_on_unchanged_files_does_not_scan_them(project, monkeypatch):
    write_file(project, "daily/a.md", b"walrus")
    update_index(project)
    monkeypatch.setattr(indexer, "_get_changed_fingerprints", None)
    assert project.search_ids("walrus") == ["daily/a.md"]
    with database.open_snapshot(project) as connection:
        assert database.find_changed_sources(connection, project) == []


def test_secret_in_a_file_is_not_indexed(project):
    write_file(project, "a.md", b"walrus ghp_" + b"Zq7" * 12)
    assert project.search_ids("walrus") == ["a.md"]
    assert b"zq7" not in project.read_index_files().lower()


@pytest.mark.parametrize(("query", "kind"), [("walrus", "hand-off"), ("badger", "question"), ("otter", "file")])
def test_working_memory_is_searched(project, query, kind):
    write_file(project, "working_memory.md", WORKING_MEMORY.encode())
    assert [hit.kind for hit in search_memory(project, query)] == [kind]
