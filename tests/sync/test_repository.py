"""Maintenance of the memory repository."""

import random

import pytest
from harness import wait_until

from agent_kit.services import memory_commands
from agent_kit.util import files


@pytest.mark.usefixtures("sample_entries")
@pytest.mark.slow
def test_repacking_bounds_the_repository_size(machine):
    memory_commands.remember_entry(machine.project, random.Random(0).randbytes(300_000).hex())
    for number in range(60):
        memory_commands.remember_entry(machine.project, f"note {number}")
        wait_until(lambda: not files.is_locked(machine.project.repack_lock_path))
    size = sum(path.stat().st_size for path in machine.project.memory_git_directory.rglob("*") if path.is_file())
    assert size < 10_000_000  # unpacked, it would be 36 MB
