"""Mutated transcripts are read, or refused with an explanation."""

import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from memory_helpers import initialize_project
from mutation import iter_generators, mutate_content

from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.hosts.turns import Turn
from agent_kit.learning.ingest import ingestion
from agent_kit.learning.ingest.job_queue import open_job_queue
from agent_kit.util import log
from agent_kit.util.errors import KitError

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "transcripts"


@pytest.mark.slow
def test_mutated_transcript_gives_valid_turns_or_an_explained_error(tmp_path):
    samples = [path.read_bytes() for path in sorted(FIXTURE_DIRECTORY.glob("*.jsonl"))]
    path = tmp_path / "transcript.jsonl"
    for generator in iter_generators(300):
        path.write_bytes(mutate_content(generator, generator.choice(samples), by_line=True))
        with suppress(KitError):
            turns = list(read_transcript(path).turns)
            assert msgspec.json.decode(msgspec.json.encode(turns), type=list[Turn]) == turns


@pytest.mark.slow
def test_mutated_transcript_is_ingested_without_a_crash(machine, tmp_path, monkeypatch):
    project = initialize_project(machine)
    errors = []
    monkeypatch.setattr(log, "log_failure", lambda _logger, _action, error: errors.append(error))
    samples = [path.read_bytes() for path in sorted(FIXTURE_DIRECTORY.glob("*.jsonl"))]
    path = tmp_path / "transcript.jsonl"
    for generator in iter_generators(10):
        path.write_bytes(mutate_content(generator, generator.choice(samples), by_line=True))
        project.queue_path.unlink(missing_ok=True)  # so that every turn is new
        shutil.rmtree(project.transcripts_directory, ignore_errors=True)
        with open_job_queue(project) as queue:
            ingestion.ingest_transcript(project, queue, path)
            ingestion.write_pending_handoffs(project, queue)
        assert [error for error in errors if not isinstance(error, KitError)] == []
