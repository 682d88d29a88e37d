"""Finding the transcripts that the real hosts write for a project."""

import os
import time

from agent_kit.hosts.registry import get_host


def test_transcripts_are_filtered_by_project_and_modification_time(host, machine, bare_project):
    subdirectory = machine.write_file("サブ/x", "").parent
    other_repository = machine.root.with_name("project-2")
    machine.run_git("init", "-q", other_repository)
    host.run_session("Here.", cwd=subdirectory)
    host.run_session("Elsewhere.", cwd=other_repository)
    adapter = get_host(host.name)

    [path] = adapter.list_transcripts(bare_project)
    assert "Here." in path.read_text()
    os.utime(path, (1, 1))
    assert list(adapter.list_transcripts(bare_project, since=time.time() - 3600)) == []
    assert adapter.find_transcript(bare_project, "*") is None
