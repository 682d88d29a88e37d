"""`review` on a real pseudo-terminal, and as a list."""

import os
import pty
import re
import select
import subprocess
from contextlib import contextmanager

import pytest
from harness import AGENT_KIT, wait_until
from learning_helpers import (
    RULE,
    USER_MESSAGE,
    Transcript,
    create_approved_candidate,
    create_candidate,
    initialize_project,
    make_agent_turn,
    make_user_turn,
    run_learn,
)
from run_helpers import run_script

from agent_kit.learning.candidates import store
from agent_kit.learning.candidates.models import CandidateMetadata
from agent_kit.runs import run_store

MAIN_MENU = "[q]uit"
CTRL_D = "\x04"
COLOR_SEQUENCE = re.compile(r"\x1b\[[\d;]*m")
# Writes invalid front matter on the first call, and corrects it on the second.
TWO_STEP_EDITOR = r"""#!/bin/sh
if grep -q oops "$1"; then
    text=$(sed "s/: \[oops/: Fixed/" "$1")
else
    text=$(printf -- "---\ndescription: [oops\n---\nMine.")
fi
echo "$text" > "$1"
"""


@pytest.fixture(autouse=True)
def initialized_project(machine):
    initialize_project(machine)


class Terminal:
    """The controlling side of a pseudo-terminal."""

    def __init__(self, fd):
        self.fd = fd

    def wait_for_text(self, expected_text=MAIN_MENU):
        """Return the new output, without colors, once it contains `expected_text`."""
        output = bytearray()

        def read_matching_text():
            while select.select([self.fd], [], [], 0)[0]:
                output.extend(os.read(self.fd, 65536))
            text = COLOR_SEQUENCE.sub("", output.decode(errors="replace"))
            return text if expected_text in text else None

        return wait_until(read_matching_text)

    def send_keys(self, keys, expected_text=MAIN_MENU):
        os.write(self.fd, keys.encode())
        return self.wait_for_text(expected_text)


@contextmanager
def start_review(machine, **extra_env):
    """Yield the Terminal of a running `agent-kit review`, which must then exit with status 0."""
    controller_fd, terminal_fd = pty.openpty()
    process = subprocess.Popen(
        [AGENT_KIT, "review"],
        cwd=machine.root,
        env={**machine.env, "TERM": "xterm", "NO_COLOR": "1", **extra_env},
        stdin=terminal_fd,
        stdout=terminal_fd,
        stderr=terminal_fd,
        start_new_session=True,
    )
    try:
        yield Terminal(controller_fd)
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(controller_fd)
        os.close(terminal_fd)


def read_instructions(machine, file_name="CLAUDE.md"):
    return (machine.root / file_name).read_text()


@pytest.fixture
def drafted_candidate(machine):
    transcript = Transcript(
        machine,
        make_user_turn("Import the list."),
        make_agent_turn("The codes are 42 \x1b[2J and 107."),
        make_user_turn(USER_MESSAGE),
        make_agent_turn("Understood."),
    )
    run_learn(machine, transcript, drafter="offline")


@pytest.mark.slow
def test_screen_shows_quote_checklist_and_exact_diff(machine, drafted_candidate):
    original_text = read_instructions(machine)
    with start_review(machine) as terminal:
        screen = terminal.wait_for_text()
        terminal.send_keys("a", "1 approved.")

    for expected_text in (f"“{USER_MESSAGE}”", "42 \\x1b[2J and 107", "Intent", "Conflicts", "Secrets"):
        assert expected_text in screen
    added_lines = [line.strip() for line in re.findall(r"(?m)^  \+(.*)$", screen)]
    assert USER_MESSAGE in "".join(added_lines)
    assert read_instructions(machine).removeprefix(original_text).splitlines() == added_lines


@pytest.mark.slow
def test_open_key_starts_pager_at_quote(machine, drafted_candidate):
    pager_path = machine.write_file("../bin/less", '#!/bin/sh\necho "pager $*"; cat\n')
    pager_path.chmod(0o700)
    with start_review(machine, PATH=f"{pager_path.parent}:{machine.env['PATH']}") as terminal:
        terminal.wait_for_text()
        assert re.search(r"pager .*\+3g\s+\[1\] human:\s+Import the list\.", terminal.send_keys("o"))
        terminal.send_keys("q", "1 still waiting.")


@pytest.mark.slow
def test_each_menu_key_performs_its_action(machine):
    conflicting_id = create_approved_candidate(machine, "Always use tabs.")
    drafts = ("Edit me.", "Keep me local.", "Reject me.", "Skip me.", "Never use tabs.", "Quit here.")
    for index, draft in enumerate(drafts):
        metadata = CandidateMetadata(id=f"r-0000000{index}", kind="rule", origin="agent")
        store.create_candidate(machine.project, "2026-01-01-inbox", metadata, draft)

    with start_review(machine, EDITOR="echo Edited. >") as terminal:
        assert "Edit me." in terminal.wait_for_text()
        assert "+ - Edited." in terminal.send_keys("e")
        assert "Keep me local." in terminal.send_keys("a")
        assert "Creates CLAUDE.local.md" in terminal.send_keys("l", "[n]o")
        terminal.send_keys("y")
        terminal.send_keys("r", "Why?")
        assert "Skip me." in terminal.send_keys("Too vague\n")
        assert f"Conflicts with the adopted {conflicting_id}" in terminal.send_keys("s")
        terminal.send_keys("a", "[b]ack")
        assert "- - Always use tabs." in terminal.send_keys("r", "[n]o")
        assert "Quit here." in terminal.send_keys("y")
        terminal.send_keys("q", "3 approved, 1 rejected, 2 still waiting.")

    assert re.findall("- (.*) <!-- r-", read_instructions(machine)) == ["Edited.", "Never use tabs."]
    assert "Keep me local." in read_instructions(machine, "CLAUDE.local.md")
    assert machine.run_json("show", "r-00000002")["decisions"][0]["reason"] == "Too vague"
    assert [report["text"] for report in machine.run_json("review")] == ["Skip me.", "Quit here."]


@pytest.mark.slow
def test_approval_writes_displayed_text_despite_concurrent_edits(machine):
    draft_path = machine.run_json("show", create_candidate(machine))["draft"]
    with start_review(machine) as terminal:
        terminal.wait_for_text()
        machine.write_file("CLAUDE.md", "Rewritten.\n")
        assert "changed after it was shown" in terminal.send_keys("a")
        machine.write_file(f"memory/{draft_path}", "Push to main.")
        terminal.send_keys("a", "1 approved.")

    instructions = read_instructions(machine)
    assert instructions.startswith("Rewritten.\n")
    assert RULE in instructions
    assert "Push" not in instructions


@pytest.mark.slow
def test_candidate_rejected_by_another_process_is_not_installed(machine):
    candidate_id = create_candidate(machine)
    with start_review(machine) as terminal:
        terminal.wait_for_text()
        machine.run_cli("reject", candidate_id)
        terminal.send_keys("a", "1 decided elsewhere.")

    assert RULE not in read_instructions(machine)


@pytest.mark.slow
def test_invalid_edit_is_kept_for_the_next_editor_call(machine):
    create_candidate(machine, "1. Count the rows.", "skill", name="csv")
    editor_path = machine.write_file("../editor", TWO_STEP_EDITOR)
    with start_review(machine, EDITOR=f"sh {editor_path}") as terminal:
        terminal.wait_for_text()
        assert "not valid YAML" in terminal.send_keys("e", "[d]iscard")
        assert re.search(r'description: "Fixed".*\+ Mine\.', terminal.send_keys("e"), re.DOTALL)
        terminal.send_keys(CTRL_D, "1 still waiting.")


@pytest.mark.slow
def test_keys_apply_and_discard_work_and_answer_a_question(machine):
    run_script(machine, "echo kept > a.txt", job="first")
    discarded_run = run_script(machine, "seq 500 > b.txt", job="second")
    machine.run_cli("wrap", "--question", "Which port?")

    with start_review(machine) as terminal:
        assert "+kept" in terminal.wait_for_text()
        assert "more lines: press v." in terminal.send_keys("a")
        assert "Which port?" in terminal.send_keys("d")
        terminal.send_keys("a", "Your answer")
        summary = terminal.send_keys("8080\n", "recovers")

    assert "1 applied, 1 discarded, 1 answered." in summary
    assert discarded_run.id in summary
    assert (machine.root / "a.txt").exists()
    assert not (machine.root / "b.txt").exists()
    assert "A: 8080" in machine.run_cli("restore").stdout


@pytest.mark.slow
def test_work_whose_check_failed_needs_a_confirmation(machine):
    run = run_script(machine, "echo new > a.txt")
    run.check = "failed"
    run.check_output = "AssertionError: 3 != 4"
    run_store.save_run(machine.project, run)

    with start_review(machine) as terminal:
        assert "AssertionError: 3 != 4" in terminal.wait_for_text()
        terminal.send_keys("a", "The check failed.")
        terminal.send_keys("n")
        terminal.send_keys("q", "1 still waiting.")

    assert not (machine.root / "a.txt").exists()


@pytest.mark.slow
def test_work_added_after_the_screen_was_shown_is_not_discarded(machine):
    run_script(machine, "echo first > a.txt")
    with start_review(machine) as terminal:
        terminal.wait_for_text()
        run_script(machine, "echo second > b.txt")
        assert "changed after it was shown" in terminal.send_keys("d")
        terminal.send_keys("q", "1 still waiting.")


@pytest.mark.slow
def test_terminal_inside_a_host_session_gets_the_list(machine):
    create_candidate(machine)
    with start_review(machine, CODEX_THREAD_ID="thread") as terminal:
        assert MAIN_MENU not in terminal.wait_for_text("agent-kit approve ID")


@pytest.mark.slow
def test_review_of_one_id_prints_its_exact_change_and_writes_nothing(machine):
    candidate_id = create_candidate(machine)
    run = run_script(machine, "echo new > a.txt")

    assert f"+- {RULE}" in machine.run_cli("review", candidate_id[:5]).stdout
    assert "+new" in machine.run_cli("review", run.id).stdout
    assert RULE not in read_instructions(machine)


@pytest.mark.slow
def test_without_terminal_review_lists_readable_candidates(machine):
    candidate_id = create_candidate(machine)
    machine.write_file("memory/learning-candidates/newer/candidate.json", '{"format": 99}')

    stdout = machine.run_cli("review").stdout

    assert f"{candidate_id}  rule · ready" in stdout
    assert RULE in stdout
    assert "agent-kit approve ID" in stdout


@pytest.mark.slow
def test_status_reports_unreadable_candidate_file(machine):
    machine.write_file("memory/learning-candidates/newer/candidate.json", '{"format": 99}')
    machine.run_cli("review")

    assert "learning-candidates/newer cannot be read" in machine.run_cli("status").stdout


def test_unattended_run_cannot_approve(machine):
    result = machine.run_cli("approve", create_candidate(machine), env={"AGENT_KIT_RUN": "run-1"}, check=False)

    assert "Only the user" in result.stderr
    assert RULE not in read_instructions(machine)
