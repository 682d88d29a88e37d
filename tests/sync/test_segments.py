"""The experience log across segments: sealing, hand edits, `forget`, sync and interrupted commits."""

import json
from collections import Counter
from contextlib import closing
from itertools import count

import pytest
from memory_helpers import (
    forget_id,
    format_experience_id,
    format_experience_lines,
    list_files_containing,
    read_entry_text,
    recall_ids,
    run_with_crash,
    sync_machines,
    sync_projects,
)

from agent_kit import search
from agent_kit.memory import briefing_cache, layout, reader, segments
from agent_kit.project import alerts
from agent_kit.reports import record_lookup
from agent_kit.search import database
from agent_kit.services import memory_commands
from agent_kit.services.deletion import plan_deletion
from agent_kit.setup import doctor
from agent_kit.sync import transaction
from agent_kit.sync.repository import MemoryRepository
from agent_kit.util.errors import KitError
from agent_kit.web.catalog import load_catalog

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_segments")]


def get_head_path(project):
    return project.memory_directory / layout.EXPERIENCES_FILE


def append_text(project, text):
    with get_head_path(project).open("a") as file:
        file.write(text)


def commit_lines(project, numbers, **options):
    append_text(project, format_experience_lines(numbers, **options))
    transaction.repair_files(project)


def read_segments(project):
    return {path: segments.read_segment(project, path) for path in segments.list_segment_paths(project)}


def list_texts(project):
    return [entry.text for entry in reader.read_entries(project, layout.EXPERIENCES_FILE)]


def assert_entries(project, numbers):
    """Assert that the log has exactly the entries `numbers`, in files of bounded size that are all committed."""
    assert Counter(list_texts(project)) == Counter(f"word{number}x" for number in numbers)
    contents = [get_head_path(project).read_bytes(), *read_segments(project).values()]
    assert max(map(len, contents)) <= layout.MAX_HEAD_BYTES
    assert MemoryRepository(project).run_git("status", "--porcelain") == b""


def list_alert_texts(project):
    return [alert.text for alert in alerts.list_alerts(project) if alert.key.startswith(("healed-", "commit"))]


@pytest.fixture
def sealed_project(project):
    """A project with 40 experiences, most of them in segments."""
    commit_lines(project, range(40))
    assert len(read_segments(project)) > 2
    return project


def test_sealing_keeps_the_order_and_never_changes_a_segment(sealed_project):
    old_segments = read_segments(sealed_project)
    commit_lines(sealed_project, range(40, 60))
    assert old_segments.items() < read_segments(sealed_project).items()
    assert list_texts(sealed_project) == [f"word{number}x" for number in range(60)]
    assert_entries(sealed_project, range(60))
    assert list_alert_texts(sealed_project) == []


def test_line_longer_than_a_segment_gets_its_own(project):
    long_text = "long " * layout.MAX_HEAD_BYTES
    commit_lines(project, [0])
    entry_id = memory_commands.remember_entry(project, long_text)
    assert get_head_path(project).read_bytes() == b""
    assert [data.count(b"\n") for data in read_segments(project).values()] == [1, 1]
    assert read_entry_text(project, entry_id) == long_text.strip()
    assert len(briefing_cache.load_file_summary(project, layout.EXPERIENCES_FILE).items) == 2


def test_sealed_entries_are_shown_listed_counted_and_recalled(sealed_project):
    assert read_entry_text(sealed_project, format_experience_id(1)) == "word1x"
    assert recall_ids(sealed_project, "word1x") == [format_experience_id(1)]
    expected_ids = [format_experience_id(number) for number in reversed(range(40))]
    assert [entry.id for entry in record_lookup.find_record(sealed_project, "experiences").entries] == expected_ids
    assert [header.id for header in load_catalog(sealed_project).headers_by_kind["experience"]] == expected_ids
    summary = briefing_cache.load_file_summary(sealed_project, layout.EXPERIENCES_FILE)
    assert [item.entry_id for item in summary.items] == expected_ids[:10]
    assert summary.entry_count == 40


def test_web_list_sorts_an_old_entry_of_the_head_among_the_sealed_ones(project):
    commit_lines(project, range(1, 40, 2))
    load_catalog(project)
    commit_lines(project, [4])
    catalog = load_catalog(project)
    expected_ids = [format_experience_id(number) for number in sorted([4, *range(1, 40, 2)], reverse=True)]
    assert [header.id for header in catalog.headers_by_kind["experience"]] == expected_ids
    assert catalog.day_counts.total() == 21


@pytest.fixture
def read_paths(sealed_project, monkeypatch):
    """The paths of the segments that are read from here on."""
    memory_commands.sync_memory(sealed_project)
    monkeypatch.setattr(briefing_cache, "_EXPERIENCE_TAIL_BYTES", 0)
    paths = []
    read_segment = segments.read_segment

    def record_read(project, path):
        paths.append(path)
        return read_segment(project, path)

    monkeypatch.setattr(segments, "read_segment", record_read)
    return paths


def test_lookup_by_prefix_reads_only_the_segments_that_have_it(sealed_project, read_paths):
    assert reader.list_stored_experience_ids(sealed_project, "e-ffff") == []
    assert read_paths == []
    assert reader.list_stored_experience_ids(sealed_project, format_experience_id(1)) == [format_experience_id(1)]
    assert read_paths == segments.list_segment_paths(sealed_project)[:1]


def test_segment_lookup_omits_only_the_forgotten_entry(sealed_project):
    plan_deletion(sealed_project, format_experience_id(1)).apply()

    assert list(reader.find_entries(sealed_project, format_experience_id(1))) == []
    assert reader.list_stored_experience_ids(sealed_project, format_experience_id(1)) == []
    assert read_entry_text(sealed_project, format_experience_id(2)) == "word2x"


def test_write_and_lookup_read_only_the_segment_that_they_need(sealed_project, read_paths):
    memory_commands.remember_entry(sealed_project, "new")
    read_entry_text(sealed_project, format_experience_id(1))
    assert read_paths == segments.list_segment_paths(sealed_project)[:1]


def test_sealing_does_not_reinsert_documents_in_the_index(project):
    def select_documents():
        search.update_index(project)
        with closing(database.open_connection(project)) as connection:
            return connection.execute("SELECT id, document_id FROM documents WHERE kind = 'experience'").fetchall()

    commit_lines(project, range(5))
    old_documents = select_documents()
    commit_lines(project, range(5, 40))
    new_documents = select_documents()
    assert set(old_documents) < set(new_documents)
    assert len(new_documents) == 40


def test_sealed_entry_can_be_corrected(sealed_project):
    new_id = memory_commands.remember_entry(sealed_project, "word1x is obsolete", replaces=format_experience_id(1))
    assert recall_ids(sealed_project, "word1x") == [new_id]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("old_count", [9, 40])
def test_stale_whole_copy_adds_only_its_new_line(project, has_ids, old_count):
    commit_lines(project, range(60), has_ids=has_ids)
    old_segments = read_segments(project)
    get_head_path(project).write_text(format_experience_lines([*range(old_count), 99], has_ids=has_ids))
    transaction.repair_files(project)
    assert_entries(project, [*range(60), 99])
    assert read_segments(project) == old_segments


def test_stale_whole_copy_applies_its_edit_and_keeps_a_forgotten_entry_out(sealed_project):
    forget_id(sealed_project, format_experience_id(2))
    get_head_path(sealed_project).write_text(format_experience_lines(range(40)).replace("word1x", "word77x"))
    transaction.repair_files(sealed_project)
    assert_entries(sealed_project, [0, 77, *range(3, 40)])
    assert list_texts(sealed_project)[:2] == ["word0x", "word77x"]


def test_stale_whole_copy_is_not_briefed_as_the_latest(project):
    commit_lines(project, range(300))
    briefing_cache.refresh_briefing_cache(project)
    get_head_path(project).write_text(format_experience_lines(range(200)))
    summary = briefing_cache.load_file_summary(
        project, layout.EXPERIENCES_FILE, lambda: transaction.repair_files(project)
    )
    assert (summary.items[0].entry_id, summary.entry_count) == (format_experience_id(299), 300)


@pytest.mark.parametrize("separator", ["\n", "\r\n"])
def test_new_line_with_the_id_of_a_sealed_entry_is_renamed(sealed_project, separator):
    text = get_head_path(sealed_project).read_text() + json.dumps(
        {"id": format_experience_id(1), "description": "word99x"}
    )
    get_head_path(sealed_project).write_text(text, newline=separator)
    transaction.repair_files(sealed_project)
    assert_entries(sealed_project, [*range(40), 99])
    assert read_entry_text(sealed_project, format_experience_id(1)) == "word1x"


def test_appended_repeat_of_a_sealed_line_is_a_new_entry_only_without_an_id(project):
    commit_lines(project, [0], has_ids=False)
    commit_lines(project, range(1, 40))
    commit_lines(project, [0], has_ids=False)
    commit_lines(project, [1])
    assert_entries(project, [0, *range(40)])


@pytest.mark.parametrize("damage", ["delete file", "delete line", "truncate", "append garbage"])
def test_damaged_segment_is_restored(sealed_project, damage):
    old_segments = read_segments(sealed_project)
    path, data = min(old_segments.items())
    target = sealed_project.memory_directory / path
    contents = {"delete line": data.partition(b"\n")[2], "truncate": b"", "append garbage": data + b"{oops\n"}
    target.unlink()
    if damage in contents:
        target.write_bytes(contents[damage])
    transaction.repair_files(sealed_project)
    assert read_segments(sealed_project) == old_segments
    assert len(list_alert_texts(sealed_project)) == 1


def test_doctor_reports_an_invalid_line_in_a_segment(sealed_project):
    path = segments.list_segment_paths(sealed_project)[1]
    assert list(doctor._check_memory(sealed_project)) == []
    (sealed_project.memory_directory / path).write_text("{oops\n")
    assert [problem.what for problem in doctor._check_memory(sealed_project)] == [
        f"{path} has a line that is not valid JSON."
    ]


def test_secret_typed_into_a_segment_is_redacted(sealed_project):
    secret = "ghp_" + "a1B2c3" * 6
    path = sealed_project.memory_directory / segments.list_segment_paths(sealed_project)[0]
    path.write_text(path.read_text().replace("word1x", secret))
    transaction.repair_files(sealed_project)
    assert secret not in MemoryRepository(sealed_project).run_git_text("log", "--patch")
    assert secret not in path.read_text()


def test_other_files_in_the_segment_directory_are_the_users(sealed_project):
    (sealed_project.memory_directory / "experiences" / "trip.jsonl").write_text('{"text": "zeppelin"}\n')
    transaction.repair_files(sealed_project)
    assert_entries(sealed_project, range(40))
    assert recall_ids(sealed_project, "zeppelin") == ["experiences/trip.jsonl"]


def test_symlinked_segment_directory_is_reported_and_not_written(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.memory_directory / "experiences").symlink_to(tmp_path / "outside")
    commit_lines(project, range(40))
    assert list((tmp_path / "outside").iterdir()) == []
    assert len(list_texts(project)) == 40
    assert any("Rename or remove it" in text for text in list_alert_texts(project))


def test_forget_rewrites_one_segment_on_every_machine(projects):
    local, other = projects
    commit_lines(local, range(40))
    sync_projects(*projects)
    old_segments = read_segments(local)
    for project in projects:
        search.update_index(project)
    forget_id(local, format_experience_id(12))
    commit_lines(other, [40])
    sync_projects(*projects)
    for project in projects:
        assert_entries(project, set(range(41)) - {12})
        assert len(old_segments.items() - read_segments(project).items()) == 1
        assert list_files_containing(project, "word12x") == []


def test_forgetting_a_session_deletes_its_emptied_segments(projects):
    local, other = projects
    commit_lines(local, range(30), session="talk")
    commit_lines(local, range(30, 50))
    sync_projects(*projects)
    forget_id(local, "talk")
    sync_projects(*projects)
    assert_entries(other, range(30, 50))
    assert read_segments(local) == read_segments(other)
    assert all(read_segments(other).values())
    with pytest.raises(KitError, match="No record"):
        read_entry_text(other, format_experience_id(1))


@pytest.mark.parametrize(("local_count", "other_count"), [(3, 0), (0, 3), (3, 25), (25, 3), (25, 25)])
def test_machines_that_seal_at_different_points_converge(machines, local_count, other_count):
    local, other = (machine.project for machine in machines)
    commit_lines(local, range(9))
    sync_machines(*machines)
    local_numbers = range(100, 100 + local_count)
    other_numbers = range(200, 200 + other_count)
    commit_lines(local, local_numbers)
    commit_lines(other, other_numbers)
    assert read_segments(local) != read_segments(other)
    sync_machines(*machines)
    for project in (local, other):
        assert_entries(project, [*range(9), *local_numbers, *other_numbers])
        assert list_alert_texts(project) == []


def test_edit_and_forget_apply_to_entries_that_the_other_machine_sealed(projects):
    local, other = projects
    commit_lines(local, range(9))
    sync_projects(*projects)
    commit_lines(local, range(9, 40))
    get_head_path(other).write_text(format_experience_lines(range(9)).replace("word1x", "word77x"))
    forget_id(other, format_experience_id(2))
    sync_projects(*projects)
    for project in projects:
        assert_entries(project, [0, 77, *range(3, 40)])


@pytest.mark.parametrize("has_ids", [True, False])
def test_seal_survives_a_crash_at_every_step(project, monkeypatch, has_ids):
    for step in count():
        numbers = range(step * 25, step * 25 + 25)
        append_text(project, format_experience_lines(numbers, has_ids=has_ids))
        has_crashed = run_with_crash(monkeypatch, step, lambda: transaction.repair_files(project))
        transaction.repair_files(project)
        assert_entries(project, range(numbers.stop))
        if not has_crashed:
            break
    assert step > 9
    assert list_alert_texts(project) == []


def test_merge_of_different_seals_survives_a_crash(projects, monkeypatch):
    local, other = projects
    for step in count():
        start = step * 30
        commit_lines(local, range(start, start + 6))
        for project in (local, other):
            memory_commands.sync_memory(project)
        commit_lines(local, range(start + 6, start + 18))
        commit_lines(other, range(start + 18, start + 30))
        memory_commands.sync_memory(local)
        has_crashed = run_with_crash(monkeypatch, step * 5, lambda: memory_commands.sync_memory(other))
        memory_commands.sync_memory(other)
        assert_entries(other, range(start + 30))
        if not has_crashed:
            break
    assert step > 4
