"""`demo`: the learning loop and a run in a temporary repository, with the real hooks and fictional sessions."""

import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_kit.learning.candidates import reports, store
from agent_kit.learning.candidates.models import Candidate
from agent_kit.learning.ingest import job_queue
from agent_kit.learning.install import decisions
from agent_kit.project import Project, find_project
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.reports.formatting import format_candidate_summary
from agent_kit.services import briefing, learn_command, memory_commands
from agent_kit.setup import demo_data, demo_run, install
from agent_kit.util import clock, files, git
from agent_kit.util.errors import KitError
from agent_kit.util.text import indent_lines

_SHOWN_SECTION_COUNT = 4  # of the briefing: its introduction, working memory, diary and goals
_WORKER_TIMEOUT_SECONDS = 240
_POLL_INTERVAL_SECONDS = 0.05
_HOST_NAME = "claude"  # the transcripts are written in its format
_SPEAKER_LABELS = {"user": "you  ", "assistant": "agent"}
_INITIAL_WRAP = {
    "diary": {"title": "A first day", "content": "A number that starts with zero is often not a number at all."},
    "goals": {"add": ["Import the customer list"]},
    "knowledge": {"people": ["Invoices are written in Japanese"]},
}
_FIRST_SESSION = (
    ("user", "Import the customers in test.csv, please."),
    ("assistant", "Imported 3 customers, with the codes 42, 107 and 9."),
    ("user", "Those were 00042, 00107 and 00009. From now on, always read customer codes as text, never as numbers."),
    ("assistant", "I imported them again as text, and the leading zeros are back."),
    (
        "user",
        "Every time you import a CSV file, follow these steps:\n1. Read every code column as text.\n"
        "2. Compare the row count with the source.\n3. Check three codes against the source, zeros included.",
    ),
    ("assistant", "3 rows in, 3 rows out, and all three codes match."),
)
_SECOND_SESSION = (
    ("user", "請求書の下書きをお願い。今後は金額を必ず税込みで書いてください。"),
    ("assistant", "下書きを作りました。金額はすべて税込みです。"),
)

type _Turns = tuple[tuple[str, str], ...]  # each turn's role and text


class DemoStep(NamedTuple):
    """One section of the demo's output."""

    title: str
    text: str


def run_demo(drafter: str) -> Iterator[DemoStep]:
    """Execute the demo with `drafter`, and yield each step as it completes. The repository is not deleted."""
    project = _create_project(drafter)
    yield DemoStep("1. A session (fictional)", _format_turns(_FIRST_SESSION))

    _end_session(project, _write_transcript(project, _FIRST_SESSION))
    candidates = store.load_candidates(project)
    yield DemoStep(f"2. It ends, and the {drafter} drafter proposes", _format_inbox(candidates))

    if rule := next((candidate for candidate in candidates.values() if candidate.kind == "rule"), None):
        approval = decisions.plan_approval(project, candidates, rule)
        approval.apply()
        yield DemoStep(f"3. You approve: agent-kit approve {rule.id}", approval.change_set.format_diff())

    sections = briefing.build_briefing(project).text.split("\n\n## ")
    yield DemoStep("4. The next session starts with", "\n\n## ".join(sections[:_SHOWN_SECTION_COUNT]))

    learn_command.learn_from_sessions(project, [_write_transcript(project, _SECOND_SESSION)], drafter="offline")
    demo_data.add_demo_data(project)
    run_report = demo_run.deliver_demo_run(project, _HOST_NAME)
    yield DemoStep("5. An unattended run (scripted) delivers a branch", run_report)

    hint = "There, try `agent-kit review`, `agent-kit runs apply`, `agent-kit recall codes` or `agent-kit ui`."
    yield DemoStep("The scratch repository", f"{project.root}\n{hint}")


def _create_project(drafter: str) -> Project:
    root = Path(tempfile.mkdtemp(prefix="agent-kit-demo-")).resolve()
    git.run_git(root, "init", "--quiet")
    files.write_atomic(root / CONFIG_FILE_NAME, f"learning:\n  drafter: {drafter}\n")
    install.init_project(root, install.InitOptions(agent=_HOST_NAME))
    project = find_project(root)
    memory_commands.wrap_session(project, _INITIAL_WRAP)
    return project


def _format_turns(turns: _Turns) -> str:
    lines = []
    for role, text in turns:
        prefix = f"{_SPEAKER_LABELS[role]}  "
        lines.append(prefix + text.replace("\n", "\n" + " " * len(prefix)))
    return "\n".join(lines)


def _format_inbox(candidates: dict[str, Candidate]) -> str:
    entries = []
    for candidate in reports.list_inbox(candidates, include_watching=True):
        report = reports.build_candidate_report(candidate, candidates)
        entries.append(f"{report.id}  {format_candidate_summary(report)}\n{indent_lines(report.text)}")
    return "\n".join(entries) or "No candidates."


def _write_transcript(project: Project, turns: _Turns) -> Path:
    """Write `turns` in Claude Code's transcript format, to a file named after a new session ID."""
    session_id = str(uuid.uuid4())
    messages: list[tuple[str, dict[str, object]]] = [(role, {"type": "text", "text": text}) for role, text in turns]
    # A session that changes no file leaves no handoff.
    tool_id = f"toolu_{session_id}"
    tool_input = {"file_path": str(project.root / "customers.json")}
    messages[1:1] = [
        ("assistant", {"type": "tool_use", "id": tool_id, "name": "Write", "input": tool_input}),
        ("user", {"type": "tool_result", "tool_use_id": tool_id, "content": "File created."}),
    ]
    lines = []
    for role, block in messages:
        record = {
            "sessionId": session_id,
            "cwd": str(project.root),
            "version": "2.1.358",
            "entrypoint": "cli",
            "type": role,
            "uuid": str(uuid.uuid4()),
            "timestamp": clock.format_iso_timestamp(),
            "message": {"role": role, "content": [block]},
        }
        if role == "user" and block["type"] == "text":
            record |= {"origin": {"kind": "human"}, "promptSource": "typed"}
        lines.append(files.encode_json(record, indent=None))
    path = project.demo_directory / f"{session_id}.jsonl"
    files.write_atomic(path, b"".join(lines))
    return path


def _end_session(project: Project, transcript_path: Path) -> None:
    """Run the end hook for `transcript_path`, and wait until the worker has drafted from it."""
    session_id = transcript_path.stem
    payload = {"session_id": session_id, "transcript_path": str(transcript_path), "cwd": str(project.root)}
    subprocess.run([project.hook_script_path, "end", _HOST_NAME], input=json.dumps(payload).encode(), check=True)
    deadline = time.monotonic() + _WORKER_TIMEOUT_SECONDS
    while any(project.spool_directory.iterdir()) or files.is_locked(project.worker_lock_path):
        if time.monotonic() > deadline:
            raise KitError(
                f"The worker did not finish in {_WORKER_TIMEOUT_SECONDS} s. Run `agent-kit doctor` in {project.root}."
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
    with job_queue.open_job_queue(project) as queue:
        job = queue.get_job(session_id)
    if job and job.state != "done":
        raise KitError(f"Drafting did not finish: {job.reason} Plain `agent-kit demo` needs no login.")
