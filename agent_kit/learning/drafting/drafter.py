"""Process the waiting jobs. A failed call is never retried automatically, and a job over budget keeps waiting."""

from collections.abc import Iterable, Iterator

from agent_kit.hosts.turns import Turn
from agent_kit.learning.candidates import draft_format, store
from agent_kit.learning.drafting import offline, prompt, results, turn_selection
from agent_kit.learning.drafting.evidence import QuoteVerifier
from agent_kit.learning.drafting.response_schema import RESPONSE_SCHEMA, DraftingResponse, parse_response
from agent_kit.learning.drafting.structured_call import StructuredRequest, call_model
from agent_kit.learning.ingest import transcript_archive
from agent_kit.learning.ingest.job_queue import Job, JobQueue, JobState
from agent_kit.memory import reader
from agent_kit.memory.layout import format_session_tombstone
from agent_kit.project import Project, alerts, budget, pause
from agent_kit.project.config import load_config
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock, log
from agent_kit.util.errors import KitError, describe_exception
from agent_kit.util.redact import redact

_logger = log.get_logger(__name__)

OFFLINE_DRAFTER = "offline"
_MAX_SESSION_LENGTH = 20_000_000  # characters, after tool output is truncated
_MIN_TURN_LENGTH = 200  # accounts for the memory that even an empty turn uses
_SCHEDULED_RUN_DELAY_SECONDS = clock.SECONDS_PER_DAY
_MAX_CRASHES = 3
_ALERT_KEY = "drafting"

_Batch = dict[str, list[Turn]]  # the undrafted turns of the sessions that are drafted together, by session id


class Drafter:
    """Drafts candidates from the queue's jobs, with a host or the offline drafter.

    The caller must hold the lock of the drafting stage. Another worker can still add turns to any job.
    """

    def __init__(self, project: Project, queue: JobQueue, drafter_name: str | None = None) -> None:
        self._project = project
        self._queue = queue
        self._config = load_config(project)
        self._drafter_name = drafter_name or self._config.learning.drafter or self._config.get_host_name(project)
        self.is_offline = self._drafter_name == OFFLINE_DRAFTER

    def recover_killed_jobs(self) -> None:
        """Requeue the jobs that a killed process left `running`, or fail them after `_MAX_CRASHES` crashes."""
        for running_job in self._queue.list_jobs_in_state("running"):
            session_id = running_job.session_id
            with self._queue.edit_job(session_id) as job:
                job.crash_count += 1
            _logger.warning(
                "Drafting process of job %s was killed: crash %d of %d", session_id, job.crash_count, _MAX_CRASHES
            )
            if job.crash_count >= _MAX_CRASHES:
                self._set_state([session_id], "error", f"The drafting process was killed {job.crash_count} times.")
            else:
                self._set_state([session_id], "waiting")

    def can_draft_automatically(self) -> bool:
        """Return whether `learning.auto` is on and no rate limit is in effect."""
        return self._config.learning.auto and (self.is_offline or not pause.get_rate_limit_reset(self._project))

    def list_due_sessions(self) -> list[str]:
        """Return the sessions to draft automatically: the user's, newest first, and once a day the scheduled runs."""
        jobs = [job for job in self._queue.list_jobs_in_state("waiting") if not job.needs_handoff]
        jobs.sort(key=lambda job: job.queued_at, reverse=True)
        due_jobs = [job for job in jobs if not job.scheduled]
        run_jobs = [job for job in reversed(jobs) if job.scheduled]
        if run_jobs and clock.now().timestamp() - run_jobs[0].queued_at >= _SCHEDULED_RUN_DELAY_SECONDS:
            due_jobs += run_jobs
        return [job.session_id for job in due_jobs]

    def draft_sessions(self, session_ids: Iterable[str]) -> None:
        """Draft those of `session_ids` whose job is waiting, and stop at the first refused call."""
        for batch in self._group_into_batches(session_ids):
            self._set_state(batch, "running")
            try:
                self._draft_batch(batch)
            except budget.CallRefusedError as error:
                _logger.warning("Drafting postponed: %s", error)
                self._set_state(batch, "waiting", str(error))
                alerts.post_alert(self._project, _ALERT_KEY, f"Sessions are waiting to be drafted. {error}")
                return
            except Exception as error:  # a job left `running` would be treated as killed, and charged again
                log.log_failure(_logger, f"Drafting from {', '.join(batch)}", error)
                self._set_state(batch, "error", describe_exception(error))
            else:
                for session_id, turns in batch.items():
                    self._mark_drafted(session_id, turns[-1].id)
            alerts.clear_alert(self._project, _ALERT_KEY)

    def _group_into_batches(self, session_ids: Iterable[str]) -> Iterator[_Batch]:
        """Yield each of the user's sessions alone, and scheduled runs in groups that fit in one prompt."""
        run_batch: _Batch = {}
        run_batch_bytes = 0
        for job, turns in self._load_waiting_jobs(session_ids):
            if not job.scheduled or job.drafted_part_count:
                yield {job.session_id: turns}
                continue
            session_bytes = sum(len(part.encode()) for part in prompt.split_transcript(turns))
            if run_batch and run_batch_bytes + session_bytes > prompt.MAX_PART_BYTES:
                yield run_batch
                run_batch = {}
                run_batch_bytes = 0
            run_batch[job.session_id] = turns
            run_batch_bytes += session_bytes
        if run_batch:
            yield run_batch

    def _load_waiting_jobs(self, session_ids: Iterable[str]) -> Iterator[tuple[Job, list[Turn]]]:
        """Yield each waiting job with its undrafted turns. A job with none is completed; an unreadable one fails."""
        for session_id in session_ids:
            job = self._queue.get_job(session_id)
            if not job or job.state != "waiting":
                continue
            try:
                turns = _read_undrafted_turns(self._project, job)
            except Exception as error:
                log.log_failure(_logger, f"Reading archived session {session_id}", error)
                self._set_state([session_id], "error", describe_exception(error))
                continue
            if turns:
                yield job, turns
            else:  # the session was forgotten, or has expired
                self._mark_drafted(session_id, job.last_archived_turn_id)

    def _draft_batch(self, batch: _Batch) -> None:
        turns = [*session_turns for session_turns in batch.values()]
        project = self._project
        first_session_id = next(iter(batch))
        job = self._queue.get_job(first_session_id)
        if not self.is_offline and not turn_selection.needs_model_call(turns, scheduled=bool(job and job.scheduled)):
            _logger.info("Session %s has nothing to draft from", first_session_id)
            return
        policy = results.OFFLINE_POLICY if self.is_offline else results.SESSION_POLICY
        verifier = QuoteVerifier(project, batch)
        for response_index, response in enumerate(self._request_responses(turns, first_session_id)):
            drafts = response.candidates
            _logger.info(
                "Drafter %s returned %d candidates for session %s", self._drafter_name, len(drafts), first_session_id
            )
            summary = response.summary if len(batch) == 1 else None
            if not drafts and not summary:
                continue
            with open_transaction(project, f"Draft from session {first_session_id}"):
                if reader.read_tombstones(project) & {format_session_tombstone(session_id) for session_id in batch}:
                    continue  # the user ran `forget` during the call
                directory_name = store.make_directory_name([turns[0].id, response_index, project.machine_id])
                results.save_drafts(project, verifier, drafts, directory_name, policy)
                if summary:
                    results.save_summary(project, first_session_id, summary, turns[-1].time)

    def _request_responses(self, turns: list[Turn], session_id: str) -> Iterator[DraftingResponse]:
        """Yield a response for each undrafted part of `turns`. Resuming the iterator records that part as drafted."""
        if self.is_offline:
            yield offline.draft_offline(turns)
            return
        parts = list(prompt.split_transcript(turns))
        job = self._queue.get_job(session_id)
        start_index = job.drafted_part_count if job else 0
        for part_index in range(start_index, len(parts)):
            if part_index > start_index:
                with self._queue.edit_job(session_id) as job:
                    job.drafted_part_count = part_index
            prompt_text = prompt.build_prompt(parts, part_index, list_known_candidates(self._project))
            yield self.request_drafts("draft", prompt_text, session_id)

    def request_drafts(
        self, system_prompt_name: str, prompt_text: str, session_id: str, *, timeout_factor: int = 1
    ) -> DraftingResponse:
        """Make one call with the provider of `session_id`. Raise CallRefusedError to wait, and KitError on failure."""
        request = StructuredRequest(system_prompt_name, RESPONSE_SCHEMA, prompt_text, session_id, timeout_factor)
        return parse_response(call_model(self._project, self._config, self._drafter_name, request))

    def _set_state(self, session_ids: Iterable[str], state: JobState, reason: str = "") -> None:
        for session_id in session_ids:
            with self._queue.edit_job(session_id) as job:
                if job.state != "error":  # keep the error of a concurrent, failed read of the transcript
                    job.state = state
                    job.reason = reason
            _logger.info("Job %s is %s", session_id, job.state)
            if state == "error":
                results.write_error_report(self._project, session_id, reason)

    def _mark_drafted(self, session_id: str, last_turn_id: str) -> None:
        """Record that the turns up to `last_turn_id` are drafted. The job waits again if its session has grown."""
        with self._queue.edit_job(session_id) as job:
            job.last_drafted_turn_id = last_turn_id
            job.drafted_part_count = 0
            job.crash_count = 0
            if job.state != "error":
                job.reset_state()
        _logger.info("Job %s is %s", session_id, job.state)
        if last_turn_id == job.last_archived_turn_id:
            results.delete_error_report(self._project, session_id)


def _read_undrafted_turns(project: Project, job: Job) -> list[Turn]:
    """Return the archived turns after the last drafted one, or all if it is gone, with tool output truncated."""
    archived_turns = transcript_archive.read_archived_turns(project, job.session_id)
    # The search advances the iterator past the drafted turns.
    if job.last_drafted_turn_id and not any(turn.id == job.last_drafted_turn_id for turn in archived_turns):
        archived_turns = transcript_archive.read_archived_turns(project, job.session_id)
    turns = []
    total_length = 0
    for turn in map(transcript_archive.truncate_tool_turn, archived_turns):
        total_length += max(len(turn.text) + len(turn.command), _MIN_TURN_LENGTH)
        if total_length > _MAX_SESSION_LENGTH:
            raise KitError(
                f"The session is archived, but too long to draft (the limit is {_MAX_SESSION_LENGTH:,} characters)."
            )
        turns.append(turn)
    return turns


def list_known_candidates(project: Project) -> list[prompt.KnownCandidate]:
    """Return every candidate, as a prompt lists it."""
    return [
        prompt.KnownCandidate(
            id=candidate.id,
            kind=candidate.kind,
            state=candidate.state,
            text=redact(draft_format.get_draft_body(candidate.kind, candidate.text)),
            reason=candidate.decisions[-1].reason if candidate.decisions else "",
        )
        for candidate in results.load_instruction_candidates(project).values()
    ]
