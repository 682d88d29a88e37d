"""Export the requests of both drafting passes, and score a model's responses or the offline drafter.

SESSIONS is a directory of transcripts, whose --lessons file has one {id, occurrences: [{session, quote}]} a line,
or a file with one labelled session a line: {id, turns: [{speaker, text}], expect: [{quote}]}.

Responses go through the product's quote verification and candidate store, in a temporary directory. A candidate
matches the lesson whose quotes overlap its own in the most sessions: at least two, if both span several sessions.
That shows that it cites the right text, not that it is well written. A lesson's repeats are its sessions after
the first, and are covered if a ready candidate matches it. Requests list no known candidates.
"""

import argparse
import hashlib
import json
import tempfile
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from agent_kit.hosts.transcript_reader import read_transcript
from agent_kit.hosts.turns import Turn
from agent_kit.learning.candidates import reports, store
from agent_kit.learning.candidates.models import Candidate
from agent_kit.learning.drafting import offline, prompt, recurring, recurring_prompt, results, turn_selection
from agent_kit.learning.drafting.evidence import QuoteVerifier, RecurringQuoteVerifier
from agent_kit.learning.drafting.response_schema import RESPONSE_SCHEMA, parse_response
from agent_kit.learning.ingest import transcript_archive
from agent_kit.project import Project, resources
from agent_kit.project.installation import Installation
from agent_kit.util import clock
from agent_kit.util.errors import KitError

SYSTEM_PROMPT_NAMES = {"session": "draft", "recurring": "recurring"}

type Sessions = dict[str, list[Turn]]


class Occurrence(msgspec.Struct):
    """The user's words that show a lesson in one session."""

    session: str
    quote: str


class Lesson(msgspec.Struct):
    """A labelled lesson. Its text is not read."""

    id: str
    occurrences: list[Occurrence]

    @property
    def session_ids(self) -> set[str]:
        return {occurrence.session for occurrence in self.occurrences}


class Request(NamedTuple):
    """One model call."""

    pass_name: Literal["session", "recurring"]
    text: str
    sessions: Sessions  # in which its quotes are verified

    @property
    def name(self) -> str:
        """The file name without a suffix. It is a digest, so that it reveals no label."""
        return f"{self.pass_name}-{hashlib.sha256(self.text.encode()).hexdigest()[:10]}"


def read_lines(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8-sig").split("\n") if line.strip()]


def load_transcripts(directory: Path) -> Sessions:
    """Read the transcripts in `directory` as the archive stores them, in file name order."""
    sessions = {}
    seen_turn_ids = set()
    for path in sorted(directory.glob("*.jsonl*")):
        transcript = read_transcript(path)
        new_turns = [turn for turn in transcript.turns if turn.id not in seen_turn_ids]
        if new_turns and not transcript.is_subagent:
            seen_turn_ids.update(turn.id for turn in new_turns)
            redacted_turns = map(transcript_archive.redact_turn, new_turns)
            sessions[transcript.session_id] = list(map(transcript_archive.truncate_tool_turn, redacted_turns))
    return sessions


def load_labelled_sessions(path: Path) -> tuple[Sessions, list[Lesson]]:
    """Read one session and its lessons from each line of `path`."""
    sessions = {}
    lessons = []
    for case in map(json.loads, read_lines(path)):
        session_id = case["id"]
        sessions[session_id] = [
            Turn(f"{session_id}-{index}", turn["speaker"], turn["text"]) for index, turn in enumerate(case["turns"])
        ]
        for index, label in enumerate(case["expect"]):
            lessons.append(Lesson(f"{session_id}-{index}", [Occurrence(session_id, label["quote"])]))
    return sessions, lessons


def build_requests(sessions: Sessions) -> list[Request]:
    """Return the requests of `learn --history`: the cross-session pass, then each session's."""
    newest_first = sorted(sessions, key=lambda key: clock.parse_epoch_seconds(sessions[key][0].time), reverse=True)
    reduced_sessions = [(key, turns) for key in newest_first if (turns := recurring.reduce_turns(sessions[key]))]
    user_sessions = dict(reduced_sessions[: recurring.MAX_SESSION_COUNT])
    requests = []
    if len(user_sessions) >= recurring.MIN_SESSION_COUNT:
        for part in recurring_prompt.split_sessions(user_sessions):
            requests.append(Request("recurring", recurring_prompt.build_prompt(part, []), user_sessions))
    for session_id, turns in sessions.items():
        if turn_selection.needs_model_call(turns, scheduled=False):
            requests += [Request("session", text, {session_id: turns}) for text in prompt.build_prompts(turns, [])]
    return requests


def read_system_prompt(pass_name: str, language: str) -> str:
    return resources.read_resource(f"prompts/{SYSTEM_PROMPT_NAMES[pass_name]}.md", language)


def export_requests(requests: list[Request], output_directory: Path, language: str) -> None:
    """Write both system prompts, the schema and `requests` to `output_directory`."""
    (output_directory / "requests").mkdir(parents=True, exist_ok=True)
    for pass_name in SYSTEM_PROMPT_NAMES:
        (output_directory / f"system-{pass_name}.md").write_text(read_system_prompt(pass_name, language))
    (output_directory / "schema.json").write_text(json.dumps(RESPONSE_SCHEMA, indent=2))
    for request in sorted(requests, key=lambda request: request.name):
        (output_directory / "requests" / f"{request.name}.txt").write_text(request.text)
    print(f"Wrote {len(requests)} requests to {output_directory}. Save the answer to requests/NAME.txt as NAME.json.")


def print_sizes(requests: list[Request], language: str) -> None:
    for pass_name in SYSTEM_PROMPT_NAMES:
        sizes = [len(request.text.encode()) for request in requests if request.pass_name == pass_name]
        system_bytes = len(sizes) * len(read_system_prompt(pass_name, language).encode())
        print(f"{pass_name} pass: {len(sizes)} requests, {sum(sizes):,} bytes, and {system_bytes:,} of system prompts")


def create_project(directory: Path) -> Project:
    project = Project(directory / ".git" / "agent-kit", Installation(machine_id="benchmark", host_names=["claude"]))
    project.save_installation()
    project.memory_directory.mkdir()
    return project


def save_responses(project: Project, requests: list[Request], response_directory: Path) -> None:
    """Store the candidates in the response to each of `requests`, and print how many responses were usable."""
    response_count = 0
    draft_count = 0
    for request in requests:
        path = response_directory / f"{request.name}.json"
        if not path.exists():
            continue
        try:
            drafts = parse_response(prompt.unescape_strings(json.loads(path.read_bytes()))).candidates
        except (KitError, ValueError) as error:
            print(f"{path}: {error}")
            continue
        response_count += 1
        draft_count += len(drafts)
        if request.pass_name == "recurring":
            verifier = RecurringQuoteVerifier(project, request.sessions)
            results.save_drafts(project, verifier, drafts, request.name, results.RECURRING_POLICY)
        else:
            verifier = QuoteVerifier(project, request.sessions)
            results.save_drafts(project, verifier, drafts, request.name, results.SESSION_POLICY)
    print(f"answered: {response_count} of {len(requests)} requests, with {draft_count} drafts")


def save_offline_drafts(project: Project, sessions: Sessions) -> None:
    for index, (session_id, turns) in enumerate(sessions.items()):
        drafts = offline.draft_offline(turns).candidates
        verifier = QuoteVerifier(project, {session_id: turns})
        results.save_drafts(project, verifier, drafts, f"offline-{index}", results.OFFLINE_POLICY)


def has_overlap(first: str, second: str) -> bool:
    """Return whether the texts share a substring at least half as long as the shorter one."""
    match = SequenceMatcher(None, first, second, autojunk=False).find_longest_match()
    return 2 * match.size >= min(len(first), len(second))


def count_shared_sessions(candidate: Candidate, lesson: Lesson) -> int:
    """Return the number of sessions in which `candidate` quotes an occurrence of `lesson`."""
    return len(
        {
            occurrence.session
            for occurrence in lesson.occurrences
            for evidence in candidate.evidence
            if evidence.session == occurrence.session and has_overlap(evidence.quote, occurrence.quote)
        }
    )


def match_lesson(candidate: Candidate, lessons: list[Lesson]) -> Lesson | None:
    eligible_lessons = [
        lesson
        for lesson in lessons
        if count_shared_sessions(candidate, lesson) >= max(min(2, candidate.session_count, len(lesson.session_ids)), 1)
    ]
    return max(eligible_lessons, key=lambda lesson: count_shared_sessions(candidate, lesson), default=None)


def format_ratio(label: str, count: int, total: int) -> str:
    return f"{label}: {count} of {total}" + (f" ({count / total:.0%})" if total else "")


def print_scores(candidates: list[Candidate], lessons: list[Lesson], *, verbose: bool) -> None:
    matches = [(candidate, match_lesson(candidate, lessons)) for candidate in candidates]
    matched_ids = [lesson.id for _, lesson in matches if lesson]
    repeat_counts = {lesson.id: len(lesson.session_ids) - 1 for lesson in lessons}
    covered_count = sum(repeat_counts[lesson_id] for lesson_id in set(matched_ids))
    print(format_ratio("ready candidates that match a lesson", len(matched_ids), len(candidates)))
    print(format_ratio("repeats covered by ready candidates", covered_count, sum(repeat_counts.values())))
    print(format_ratio("lessons found", len(set(matched_ids)), len(lessons)))
    if verbose:
        for candidate, lesson in matches:
            print(f"{'match' if lesson else 'no match'}, {candidate.session_count} sessions: {candidate.body!r}")


def load_data(options: argparse.Namespace) -> tuple[Sessions, list[Lesson]]:
    """Return the sessions that `options` select, and the lessons that occur in them."""
    if options.sessions.is_dir():
        sessions = load_transcripts(options.sessions)
        lines = read_lines(options.lessons) if options.lessons else []
        lessons = [msgspec.json.decode(line, type=Lesson) for line in lines]
    else:
        sessions, lessons = load_labelled_sessions(options.sessions)
    if options.half:
        sessions = dict(list(sessions.items())[["even", "odd"].index(options.half) :: 2])
    for lesson in lessons:
        lesson.occurrences = [occurrence for occurrence in lesson.occurrences if occurrence.session in sessions]
    return sessions, [lesson for lesson in lessons if lesson.occurrences]


def main() -> None:
    """Run the mode that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sessions", type=Path, metavar="SESSIONS")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--export", type=Path, metavar="DIR", help="write the prompts, schema and unlabelled requests")
    mode.add_argument("--answers", type=Path, metavar="DIR", help="score the NAME.json files; default: offline drafter")
    parser.add_argument("--lessons", type=Path, metavar="FILE", help="the labels of a directory of transcripts")
    parser.add_argument("--half", choices=["even", "odd"], help="use only the sessions at these indexes")
    parser.add_argument("--language", choices=["en", "ja"], default="en", help="of the system prompts")
    parser.add_argument("--verbose", action="store_true", help="list the ready candidates")
    options = parser.parse_args()
    if not options.sessions.exists():
        parser.error(f"{options.sessions} does not exist")
    if options.sessions.is_dir() and not options.export and not options.lessons:
        parser.error("scoring a directory of transcripts requires --lessons")
    sessions, lessons = load_data(options)
    requests = build_requests(sessions)
    if options.export or options.answers:
        print_sizes(requests, options.language)
    if options.export:
        export_requests(requests, options.export, options.language)
        return
    with tempfile.TemporaryDirectory() as directory:
        project = create_project(Path(directory))
        if options.answers:
            save_responses(project, requests, options.answers)
        else:
            save_offline_drafts(project, sessions)
        print_scores(reports.list_inbox(store.load_candidates(project)), lessons, verbose=options.verbose)


if __name__ == "__main__":
    main()
