"""Automatic handoffs."""

import os

import pytest
from learning_helpers import Transcript, initialize_project, make_agent_turn, make_tool_turn, make_user_turn
from memory_helpers import forget_id, recall_ids, write_handoff

from agent_kit.learning.ingest import ingestion, job_queue
from agent_kit.learning.ingest.read_only_commands import is_read_only
from agent_kit.memory import reader, working_memory
from agent_kit.project import session_state
from agent_kit.services.briefing import build_briefing

pytestmark = pytest.mark.slow


@pytest.fixture
def project(machine):
    initialize_project(machine, learning=False)
    return machine.project


def create_editing_session(machine, file_name):
    edit = make_tool_turn("Written", "Write", file_path=str(machine.root / file_name))
    return Transcript(machine, make_user_turn(f"Write {file_name}"), edit, make_agent_turn("Written."))


def end_sessions(project, *sessions):
    with job_queue.open_job_queue(project) as queue:
        for session in sessions:
            ingestion.ingest_transcript(project, queue, session.path)
        ingestion.write_pending_handoffs(project, queue)


def list_handoffs(project):
    return working_memory.list_handoffs(working_memory.load_sections(project))


def test_session_that_changed_nothing_leaves_no_handoff(machine, project):
    idle_turns = [
        make_agent_turn("Hello."),
        make_tool_turn("clean", command="git status && ls -l | head"),
        make_tool_turn("denied", command="rm a.py", failed=True),
        make_tool_turn("Written", "Write", file_path=str(project.memory_directory / "notes.md")),
    ]
    end_sessions(project, *(Transcript(machine, make_user_turn("Hi"), turn) for turn in idle_turns))
    assert list_handoffs(project) == []
    end_sessions(project, Transcript(machine, make_user_turn("Rename"), make_tool_turn("", command="git mv a b")))
    assert "Asked: Rename" in build_briefing(project).text


def test_sessions_that_end_together_keep_their_handoffs_and_displace_no_written_one(machine, project):
    written_ids = [write_handoff(project, f"Finish ranker {index}") for index in range(3)]
    end_sessions(project, *(create_editing_session(machine, f"module{index}.py") for index in range(10)))
    handoffs = list_handoffs(project)
    assert [handoff.id for handoff in handoffs[3:]] == written_ids[::-1]
    stored_text = "".join(entry.text for entry in (*handoffs, *reader.read_entries(project, "experiences.jsonl")))
    assert [stored_text.count(f"module{index}.py") for index in range(10)] == [1] * 10
    briefing = build_briefing(project).text
    assert briefing.index("module9.py") < briefing.index("Finish ranker 2")


def test_resumed_session_whose_handoff_was_displaced_gets_a_new_id(machine, project):
    resumed = create_editing_session(machine, "zebra.py")
    end_sessions(project, resumed)
    (first_handoff,) = list_handoffs(project)
    end_sessions(project, *(create_editing_session(machine, f"module{index}.py") for index in range(3)))
    assert first_handoff.id in recall_ids(project, "zebra")
    end_sessions(project, resumed.add(make_user_turn("Continue")))
    assert list_handoffs(project)[0].session == resumed.id
    assert list_handoffs(project)[0].id != first_handoff.id


def test_handoff_names_the_branch_of_the_session_despite_a_later_switch(machine, project):
    machine.run_git("switch", "-q", "-c", "ranker")
    session = create_editing_session(machine, "ranker.py")
    session_state.save_session_state(project, session.id, set())
    os.utime(session.path, (0, 0))
    machine.run_git("switch", "-q", "main")
    end_sessions(project, session, create_editing_session(machine, "main.py"))
    assert [working_memory.get_branch(handoff) for handoff in list_handoffs(project)] == ["main", "ranker"]


def test_forgotten_handoff_is_not_derived_again_from_the_transcript(machine, project):
    session = create_editing_session(machine, "private.py")
    os.environ["CLAUDE_CODE_SESSION_ID"] = session.id
    forget_id(project, write_handoff(project, "Private"))
    end_sessions(project, session)
    assert list_handoffs(project) == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src && git --no-pager log -3 2>/dev/null; npm test 2>&1 | tail", True),
        ("/usr/bin/agent-kit recall 'a; b > c'", True),
        ("sed -n 1,9p a.py", True),
        ("sed -i s/a/b/ a.py", False),
        ("echo text > a.py", False),
        ("git branch topic", False),
        ("ls\ngit commit -m 'ls'", False),
        ("find . -name '*.o' -delete", False),
        ("catalog --rebuild", False),
    ],
)
def test_read_only_commands(command, expected):
    assert is_read_only(command) is expected
