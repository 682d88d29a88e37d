"""The cross-session pass, which finds the instructions that the user keeps retyping."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from agent_kit.hosts.turns import Turn
from agent_kit.learning.candidates import store
from agent_kit.learning.drafting import quote_matching, recurring_prompt, results
from agent_kit.learning.drafting.drafter import Drafter, list_known_candidates
from agent_kit.learning.drafting.evidence import RecurringQuoteVerifier
from agent_kit.learning.drafting.turn_selection import MAX_AGENT_LENGTH, clip_text
from agent_kit.learning.ingest import transcript_archive
from agent_kit.learning.ingest.job_queue import JobQueue, RecurringAttempt
from agent_kit.memory import reader
from agent_kit.memory.layout import format_session_tombstone
from agent_kit.project import Project, alerts, budget
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock, log
from agent_kit.util.errors import describe_exception
from agent_kit.util.text import format_count

_logger = log.get_logger(__name__)

MIN_SESSION_COUNT = results.RECURRING_POLICY.min_session_count
MAX_SESSION_COUNT = 400
_DUE_SESSION_COUNT = 10
_ROUTINE_SESSION_COUNT = 60  # the newest sessions that a due pass reads, unless more than that are new
_TIMEOUT_FACTOR = 3  # the response quotes every session, so it is several times as long as a session's
_ALERT_KEY = "recurring"

# `worker`: after 10 new sessions, at most daily. `learn`: after 10. `history`: after any. `request`: always.
type Trigger = Literal["worker", "learn", "history", "request"]
type _Sessions = dict[str, list[Turn]]


class RecurringResult(NamedTuple):
    """The outcome of one pass. `state` has the meaning of a job's."""

    state: Literal["done", "waiting", "error"]
    reason: str


def run_recurring_pass(project: Project, queue: JobQueue, drafter: Drafter, trigger: Trigger) -> RecurringResult | None:
    """Run the pass, or return None if it is not due for `trigger`. The caller must hold the drafting stage's lock."""
    last_attempt = queue.get_recurring_attempt()
    now = clock.now().timestamp()
    if drafter.is_offline or (trigger == "worker" and 0 <= now - last_attempt.time < clock.SECONDS_PER_DAY):
        return None
    session_ids = {path.stem for path in project.sessions_directory.glob("[!.]*.jsonl")}
    sessions = _load_due_sessions(project, session_ids, session_ids - last_attempt.session_ids, trigger)
    if len(sessions) < MIN_SESSION_COUNT:
        reason = f"It needs {MIN_SESSION_COUNT} archived sessions with messages from you, and found {len(sessions)}."
        return RecurringResult("done", reason) if trigger == "request" else None

    # The attempt is recorded first, so that a failed or killed call is not repeated automatically.
    queue.save_recurring_attempt(RecurringAttempt(now, session_ids))
    parts = recurring_prompt.split_sessions(sessions)
    try:
        created_count = _draft_parts(project, drafter, parts, sessions)
    except budget.CallRefusedError as error:
        _logger.warning("Cross-session pass postponed: %s", error)
        queue.save_recurring_attempt(last_attempt)
        return RecurringResult("waiting", str(error))
    except Exception as error:  # the session pass does not depend on this one
        log.log_failure(_logger, "Cross-session pass", error)
        reason = f"{describe_exception(error)} Repeat it with `agent-kit learn --recurring`."
        alerts.post_alert(project, _ALERT_KEY, f"The cross-session pass failed. {reason}")
        return RecurringResult("error", reason)
    alerts.clear_alert(project, _ALERT_KEY)
    sent_count = sum(part.count("</session>") for part in parts)
    return RecurringResult("done", f"{format_count(created_count, 'new candidate')} from {sent_count} sessions.")


def _load_due_sessions(project: Project, session_ids: set[str], new_ids: set[str], trigger: Trigger) -> _Sessions:
    """Return the sessions that the pass reads, newest first, or none if `new_ids` are too few for `trigger`."""
    required_count = {"request": 0, "history": 1}.get(trigger, _DUE_SESSION_COUNT)
    if len(new_ids) < required_count:
        return {}
    new_count = sum(1 for _ in islice(_read_sessions(project, new_ids), MAX_SESSION_COUNT))
    if new_count < required_count:
        return {}
    session_count = max(new_count, _ROUTINE_SESSION_COUNT) if trigger in ("worker", "learn") else MAX_SESSION_COUNT
    return dict(islice(_read_sessions(project, session_ids), session_count))


def _read_sessions(project: Project, session_ids: Iterable[str]) -> Iterator[tuple[str, list[Turn]]]:
    """Yield those of `session_ids` that have a user's message, newest first, with `reduce_turns` applied."""
    start_times = {}
    for session_id in sorted(session_ids):
        if first_turn := next(transcript_archive.read_abridged_turns(project, session_id), None):
            start_times[session_id] = clock.parse_epoch_seconds(first_turn.time)
    seen_turn_ids: set[str] = set()  # a fork that another machine archived repeats its parent's turns
    for session_id in sorted(start_times, key=start_times.__getitem__, reverse=True):
        archived_turns = transcript_archive.read_abridged_turns(project, session_id)
        if turns := reduce_turns(turn for turn in archived_turns if turn.id not in seen_turn_ids):
            seen_turn_ids.update(turn.id for turn in turns)
            yield session_id, turns


def reduce_turns(turns: Iterable[Turn]) -> list[Turn]:
    """Return the user's turns, each after the agent's preceding text, which is shown as the context of a quote."""
    reduced_turns = []
    agent_turn = None
    for turn in turns:
        if turn.speaker == "agent":
            agent_turn = turn
        elif turn.speaker == "human":
            if agent_turn:
                reduced_turns.append(replace(agent_turn, text=clip_text(agent_turn.text, MAX_AGENT_LENGTH)))
                agent_turn = None
            reduced_turns.append(replace(turn, text=clip_text(turn.text, quote_matching.MAX_TEXT_LENGTH)))
    return reduced_turns


def _draft_parts(project: Project, drafter: Drafter, parts: list[str], sessions: _Sessions) -> int:
    """Make a call for each of `parts`, save the candidates, and return how many of those are new."""
    created_count = 0
    for part in parts:
        prompt_text = recurring_prompt.build_prompt(part, list_known_candidates(project))
        response = drafter.request_drafts(
            "recurring", prompt_text, next(iter(sessions)), timeout_factor=_TIMEOUT_FACTOR
        )
        _logger.info("Cross-session pass returned %d candidates", len(response.candidates))
        with open_transaction(project, "Draft from recurring instructions"):
            tombstones = reader.read_tombstones(project)  # the user may have run `forget` during the call
            remaining_sessions = {
                key: turns for key, turns in sessions.items() if format_session_tombstone(key) not in tombstones
            }
            verifier = RecurringQuoteVerifier(project, remaining_sessions)
            directory_name = store.make_directory_name([prompt_text, project.machine_id])
            created_count += results.save_drafts(
                project, verifier, response.candidates, directory_name, results.RECURRING_POLICY
            )
    return created_count
