"""The types of the state files that runs and the scheduler keep. Each tuple is stored as a JSON array."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from agent_kit.project.budget import BudgetReservation
from agent_kit.util import files


class ActiveRun(NamedTuple):
    """The run in progress. The file remains if the run's process is killed."""

    run_id: str
    reservation: BudgetReservation


class LastSlot(NamedTuple):
    """The latest slot that the scheduler consumed, and the cron expression in effect at that time."""

    slot: float
    cron: str | None


class SlotRetry(NamedTuple):
    """The latest failed attempt to acquire the lease for a slot."""

    slot: float
    attempted_at: float


class IdleBackoff(NamedTuple):
    """The delay after consecutive runs that changed nothing."""

    idle_run_count: int
    end_time: float  # 0 if there is no delay
    inputs_digest: str  # the delay ends as soon as the project no longer has this digest


def read_state[T](path: Path, state_type: type[T]) -> T | None:
    """Return the content of `path`, or None if the file is missing or does not contain a `state_type`."""
    try:
        return msgspec.convert(files.read_json_state(path), state_type)
    except msgspec.ValidationError:
        return None


def write_state(path: Path, value: object, *, durable: bool = True) -> None:
    """Replace the content of `path` with `value`."""
    files.write_atomic(path, files.encode_json(value), durable=durable)
