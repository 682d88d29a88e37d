"""The lease that assigns each slot of each job to one machine, and lets one machine run at a time.

The lease is the tip of a branch on the remote, with its terms in the commit message. A push without force acts as a
compare-and-swap. The lease expires, so a machine that crashes does not block the others.
"""

import math
import os
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from agent_kit.hosts.json_values import parse_json_object
from agent_kit.project import Project
from agent_kit.project.jobs import DEFAULT_JOB_NAME
from agent_kit.runs.schedule.slots import MAX_CLOCK_SKEW_SECONDS
from agent_kit.sync import remote
from agent_kit.sync.repository import MemoryRepository
from agent_kit.util import clock, git
from agent_kit.util.errors import KitError

_EXPIRY_MARGIN_SECONDS = 120  # in addition to the run's timeouts
_MAX_LEASE_SECONDS = clock.SECONDS_PER_DAY
_MAX_EXPIRY_SKEW_SECONDS = clock.SECONDS_PER_HOUR  # a later expiry was written by a wrong clock
_MAX_PUSH_ATTEMPTS = 3
_TRACKING_REF = "refs/agent-kit/lease"


class _LeaseTerms(msgspec.Struct, frozen=True):
    """A lease commit's message. A release without jobs reads and writes only the first four fields."""

    machine_id: str = msgspec.field(name="machine")
    slot: float  # the default job's last slot
    expires_at: float = msgspec.field(name="until")  # 0 once released
    nonce: str = ""  # keeps two machines from creating the same commit
    job_name: str = msgspec.field(default=DEFAULT_JOB_NAME, name="job")  # of the holder's run
    slots_by_job: dict[str, float] | None = msgspec.field(default=None, name="slots")  # the last slot of each job


class Lease(NamedTuple):
    """A lease that this machine holds."""

    commit_id: str
    terms: _LeaseTerms


def acquire_lease(project: Project, job_name: str, slot: float, run_seconds: float) -> Lease | Literal["taken", "busy"]:
    """Return a lease for a run of at most `run_seconds`. Raise KitError if the remote is unreachable or rejects it.

    Return `taken` if another machine has `slot` or is running the same job, and `busy` if it is running another job.
    """
    tip = _fetch_tip(project)
    for _ in range(_MAX_PUSH_ATTEMPTS):
        now = clock.now().timestamp()
        terms = _read_terms(project, tip) if tip else None
        slots_by_job = _read_slots(project, tip, terms) if tip else {}
        if slot <= slots_by_job.get(job_name, -math.inf) < now + MAX_CLOCK_SKEW_SECONDS:
            return "taken"
        if terms and terms.machine_id != project.machine_id and _is_lease_active(terms, now):
            return "taken" if terms.job_name == job_name else "busy"
        slots_by_job[job_name] = slot
        new_terms = _LeaseTerms(
            project.machine_id,
            slot=slots_by_job.get(DEFAULT_JOB_NAME, 0),
            expires_at=now + min(run_seconds + _EXPIRY_MARGIN_SECONDS, _MAX_LEASE_SECONDS),
            job_name=job_name,
            slots_by_job=slots_by_job,
        )
        try:
            return Lease(_push_lease(project, tip, new_terms), new_terms)
        except git.GitError as error:
            previous_tip = tip
            tip = _fetch_tip(project)
            if tip == previous_tip:  # otherwise another machine won the race
                branch_name = _get_branch_name(project)
                raise KitError(f"Cannot push lease branch {branch_name}. Allow pushes to it. {error}") from None
    return "busy"


def release_lease(project: Project, lease: Lease) -> None:
    """Let other machines start other slots. If the push fails, the lease expires by itself."""
    with suppress(git.GitError):
        _push_lease(project, lease.commit_id, msgspec.structs.replace(lease.terms, expires_at=0))


def _get_branch_name(project: Project) -> str:
    return f"{project.sync_branch}-lease"


def _is_lease_active(terms: _LeaseTerms, now: float) -> bool:
    return now < terms.expires_at < now + _MAX_LEASE_SECONDS + _MAX_EXPIRY_SKEW_SECONDS


def _fetch_tip(project: Project) -> str | None:
    branch_name = _get_branch_name(project)
    try:
        return remote.fetch_ref(project, f"refs/heads/{branch_name}", _TRACKING_REF)
    except git.GitError as error:
        raise KitError(f"Cannot fetch lease branch {branch_name}, so another machine may be running: {error}") from None


def _read_terms(project: Project, tip: str, *log_options: str) -> _LeaseTerms | None:
    """Return the terms of `tip`, or of its latest ancestor that `log_options` select."""
    repository = MemoryRepository(project)
    message = repository.run_git_text("log", "-1", "--no-show-signature", "--format=%B", *log_options, tip)
    try:
        return msgspec.convert(parse_json_object(message), _LeaseTerms)
    except msgspec.ValidationError:
        return None


def _read_slots(project: Project, tip: str, terms: _LeaseTerms | None) -> dict[str, float]:
    """Return each job's last slot. If a release without jobs wrote `terms`, earlier commits have the named jobs."""
    if terms and terms.slots_by_job is not None:
        return dict(terms.slots_by_job)
    earlier_terms = _read_terms(project, tip, '--grep="slots"')
    slots_by_job = dict(earlier_terms.slots_by_job or {}) if earlier_terms else {}
    if terms:
        slots_by_job[DEFAULT_JOB_NAME] = terms.slot
    return slots_by_job


def _push_lease(project: Project, parent: str | None, terms: _LeaseTerms) -> str:
    """Push a lease commit on top of `parent` and return its ID. Raise GitError if `parent` is no longer the tip."""
    repository = MemoryRepository(project)
    message = msgspec.json.encode(msgspec.structs.replace(terms, nonce=os.urandom(8).hex()))
    empty_tree = repository.run_git_text("mktree")
    parent_options = ["-p", parent] if parent else []
    commit_id = repository.run_git_text("commit-tree", "--no-gpg-sign", empty_tree, *parent_options, stdin=message)
    remote.run_remote_command(project, "push", f"{commit_id}:refs/heads/{_get_branch_name(project)}")
    return commit_id
