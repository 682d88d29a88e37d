"""The learning queue: one job for each session, in a SQLite database that survives `kill -9`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Literal, get_args

import msgspec

from agent_kit.project import Project
from agent_kit.util import files
from agent_kit.util.errors import KitError

JobState = Literal["waiting", "running", "done", "error"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (session TEXT PRIMARY KEY, state TEXT, owed INTEGER, job BLOB);
CREATE INDEX IF NOT EXISTS by_state ON jobs (state);
CREATE TABLE IF NOT EXISTS turns (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS recurring_pass (id INTEGER PRIMARY KEY, attempt BLOB);
"""
_BUSY_TIMEOUT_SECONDS = 60
_TURN_KEY_HEX_DIGITS = 15  # the most that always fit in a signed 64-bit integer


class Job(msgspec.Struct):
    """The progress of one session through archiving, handoff and drafting."""

    session_id: str = msgspec.field(name="session")
    state: JobState = "waiting"
    reason: str = ""  # why the job is waiting or has failed
    scheduled: bool = False  # the session is one of agent-kit's own runs
    queued_at: float = msgspec.field(default=0, name="since")  # when it started waiting, or failed to be read
    transcript_path: bytes = msgspec.field(default=b"", name="path")
    transcript_fingerprint: str = msgspec.field(default="", name="seen")  # at the last read
    is_archived: bool = msgspec.field(default=False, name="archived")  # the last read succeeded
    skipped_records: dict[str, int] = msgspec.field(default_factory=dict, name="skipped")
    needs_handoff: bool = msgspec.field(default=False, name="owed")
    last_archived_turn_id: str = msgspec.field(default="", name="last")
    last_drafted_turn_id: str = msgspec.field(default="", name="drafted")
    # Of the turns after the last drafted one. The former key `parts` counted a different split, and is ignored.
    drafted_part_count: int = 0
    branch: str = ""  # that the session worked on; empty if unknown
    crash_count: int = msgspec.field(default=0, name="crashes")

    def reset_state(self) -> None:
        """Set the state to `waiting` if any archived turn is undrafted, and otherwise to `done`."""
        self.state = "done" if self.last_archived_turn_id == self.last_drafted_turn_id else "waiting"
        self.reason = ""


class RecurringAttempt(msgspec.Struct):
    """The last cross-session pass that was attempted on this machine."""

    time: float = 0
    session_ids: set[str] = set()  # the sessions that were archived at that time


class JobQueue:
    """The jobs, and the ids of all archived turns. Use `open_job_queue` to create one."""

    def __init__(self, project: Project, connection: sqlite3.Connection) -> None:
        self._project = project
        self._connection = connection

    def _select_jobs(self, condition: str, *parameters: str) -> list[Job]:
        rows = self._connection.execute(f"SELECT job FROM jobs WHERE {condition} ORDER BY rowid", parameters)
        return [msgspec.json.decode(job, type=Job) for (job,) in rows]

    def get_job(self, session_id: str) -> Job | None:
        """Return the job of `session_id`, if it has one."""
        jobs = self._select_jobs("session = ?", session_id)
        return jobs[0] if jobs else None

    def list_jobs(self) -> list[Job]:
        """Return all jobs, oldest first."""
        return self._select_jobs("1")

    def list_jobs_in_state(self, *states: JobState) -> list[Job]:
        """Return the jobs in any of `states`, oldest first."""
        placeholders = ", ".join("?" for _ in states)
        return self._select_jobs(f"state IN ({placeholders})", *states)

    def list_jobs_needing_handoff(self) -> list[Job]:
        """Return the jobs whose archive has changed since their last handoff, oldest first."""
        return self._select_jobs("owed")

    def count_jobs_by_state(self) -> dict[str, int]:
        """Return the number of jobs in each state, including zeros."""
        counts = dict(self._connection.execute("SELECT state, count(*) FROM jobs GROUP BY state"))
        return {state: counts.get(state, 0) for state in get_args(JobState)}

    def acquire_lock(self) -> AbstractContextManager[object]:
        """Lock the queue. Hold the lock from reading a job to saving it: one process can archive while one drafts."""
        return files.acquire_file_lock(self._project.queue_lock_path)

    def save_jobs(self, *jobs: Job) -> None:
        """Insert or update `jobs`, and commit them together with any pending turn claims."""
        self._connection.executemany(
            "INSERT INTO jobs VALUES (?, ?, ?, ?) ON CONFLICT (session) DO UPDATE"
            " SET state = excluded.state, owed = excluded.owed, job = excluded.job",
            ((job.session_id, job.state, job.needs_handoff, msgspec.json.encode(job)) for job in jobs),
        )
        self._connection.commit()

    @contextmanager
    def edit_job(self, session_id: str) -> Iterator[Job]:
        """Yield the job of `session_id` under the lock, creating it if necessary, and save it on exit."""
        with self.acquire_lock():
            job = self.get_job(session_id) or Job(session_id)
            yield job
            self.save_jobs(job)

    def expire_job(self, session_id: str) -> None:
        """Reset the job of a deleted archive. Its row is kept, so that the scan does not read the transcript again."""
        with self.edit_job(session_id) as job:
            job.state = "done"
            job.reason = ""
            job.needs_handoff = False
            job.last_archived_turn_id = ""
            job.last_drafted_turn_id = ""
            job.drafted_part_count = 0

    def get_recurring_attempt(self) -> RecurringAttempt:
        """Return the last saved attempt, or an empty one."""
        rows = self._connection.execute("SELECT attempt FROM recurring_pass").fetchall()
        return msgspec.json.decode(rows[0][0], type=RecurringAttempt) if rows else RecurringAttempt()

    def save_recurring_attempt(self, attempt: RecurringAttempt) -> None:
        """Replace the saved attempt with `attempt`."""
        with self.acquire_lock(), self._connection:
            self._connection.execute("REPLACE INTO recurring_pass VALUES (1, ?)", (msgspec.json.encode(attempt),))

    def claim_turn(self, turn_id: str) -> bool:
        """Record `turn_id` as archived, and return whether it is new. Forks and resumes repeat earlier turns."""
        cursor = self._connection.execute("INSERT OR IGNORE INTO turns VALUES (?)", (_get_turn_key(turn_id),))
        return cursor.rowcount == 1

    def release_claims(self, turn_ids: Iterable[str]) -> None:
        """Let `turn_ids` be archived again, by a fork in which they are still active."""
        rows = ((_get_turn_key(turn_id),) for turn_id in turn_ids)
        self._connection.executemany("DELETE FROM turns WHERE id = ?", rows)

    def roll_back_claims(self) -> None:
        """Undo the claims and releases made since the last `save_jobs`."""
        self._connection.rollback()


def _get_turn_key(turn_id: str) -> int:
    return int(turn_id[:_TURN_KEY_HEX_DIGITS], 16)


@contextmanager
def open_job_queue(project: Project) -> Iterator[JobQueue]:
    """Open the project's queue, creating it if necessary. SQLite errors are raised as KitError."""
    path = project.queue_path
    try:
        if not path.exists():
            path.touch(files.PRIVATE_FILE_MODE)
        with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)) as connection:
            # Spilling takes an exclusive lock, which would block readers while a long transcript is archived.
            connection.execute("PRAGMA cache_spill = off")
            connection.executescript(_SCHEMA)
            yield JobQueue(project, connection)
    except sqlite3.Error as error:
        raise KitError(
            f"{path}: {error}. If the database is corrupt, delete it; archived sessions and candidates are kept."
        ) from None
