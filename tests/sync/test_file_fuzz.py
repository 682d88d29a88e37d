"""Mutated memory files, segments and journal files lose no entry and break no reader."""

import shutil

import pytest
from memory_helpers import forget_id, format_experience_lines
from mutation import iter_generators, mutate_content

from agent_kit import search
from agent_kit.memory import layout, reader
from agent_kit.services import memory_commands
from agent_kit.services.briefing import build_briefing
from agent_kit.sync import file_merge, transaction
from agent_kit.sync.merge_context import FileVersions, MergeContext

pytestmark = pytest.mark.slow


def wrap_entries(project, text):
    document = {"summary": text, "questions": [text], "diary": text, "experiences": [text]}
    memory_commands.wrap_session(project, document | {"goals": {"add": [text]}, "knowledge": {"topic": [text]}})


def list_entry_ids(project):
    return {entry.id for name in layout.ENTRY_KINDS for entry in reader.read_entries(project, name)}


def mutate_file(generator, path):
    return mutate_content(generator, path.read_bytes(), by_line=path.suffix != ".json")


def test_merge_of_a_mutated_file_keeps_every_entry(project):
    for text in ("first", "二番目"):
        wrap_entries(project, text)
    for generator in iter_generators(300):
        name = generator.choice(layout.MEMORY_FILES)
        path = project.memory_directory / name
        data = path.read_bytes()
        versions = FileVersions(name, data, data, mutate_file(generator, path))
        merged = file_merge.merge_file(MergeContext(set()), versions)
        assert file_merge.merge_file(MergeContext(set()), FileVersions(name, merged, merged, merged)) == merged
        if name in layout.ENTRY_KINDS:
            expected_ids = {entry.id for entry in reader.parse_entries(name, data)}
            assert expected_ids <= {entry.id for entry in reader.parse_entries(name, merged)}


@pytest.mark.usefixtures("small_segments")
def test_commit_after_a_mutation_keeps_every_entry(machine, project, monkeypatch, tmp_path):
    machine.write_file("memory/experiences.jsonl", format_experience_lines(range(25)))
    forget_id(project, memory_commands.remember_entry(project, "obsolete"))
    memory_commands.remember_entry(project, "corrected", replaces=memory_commands.remember_entry(project, "wrong"))
    wrap_entries(project, "committed")
    monkeypatch.setattr(transaction, "start_committer", lambda _: None)
    wrap_entries(transaction.defer_commits(project), "pending")
    expected_ids = list_entry_ids(project)
    paths = [*project.memory_directory.glob("[!.]*.*"), *project.memory_directory.glob("experiences/*")]
    paths = sorted([*paths, *project.pending_directory.glob("*/*")])
    paths.remove(project.memory_directory / layout.FORMAT_FILE)  # a higher version is refused
    backup_directory = shutil.copytree(machine.root, tmp_path / "backup")
    for generator in iter_generators(5):
        path = generator.choice(paths)
        path.write_bytes(mutate_file(generator, path))
        build_briefing(project)
        memory_commands.sync_memory(project)
        assert expected_ids <= list_entry_ids(project), path
        assert search.search_memory(project, "word3x word4x committed")
        build_briefing(project)
        shutil.rmtree(machine.root)
        shutil.copytree(backup_directory, machine.root)
