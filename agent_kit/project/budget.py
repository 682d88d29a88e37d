"""The daily usage ledger that runs, drafting and `verify` share.

A call's whole reservation is charged before it starts and replaced by its real usage afterwards, so a crash cannot
hide usage. A host that reports its cost is limited in dollars, and any other host in tokens.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, Protocol

from agent_kit.project import Project
from agent_kit.project.config import Config, get_opt_in_time, get_timezone
from agent_kit.project.pause import get_pause_reason
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError

CallKind = Literal["run", "draft"]  # `verify` counts as drafting
MAX_DRAFT_USD = 1.0  # more than the largest drafting request costs
REJECTED_OUTCOMES = ("auth", "rate_limited")  # the provider rejected the call before it reached a model
_USD_DIGITS = 6
# A call with less than this would be stopped after its first response, which it cannot limit.
MIN_CALL_USD = {"run": 0.5, "draft": 0.25}
MIN_CALL_TOKENS = {"run": 200_000, "draft": 50_000}


class CallRefusedError(KitError):
    """No model call may start now. The caller can retry later."""


class BudgetReservation(NamedTuple):
    """The most that one call may use. The limit that does not apply to the host is 0."""

    day: str
    id: str
    usd: float
    tokens: int


class DailyUsage(NamedTuple):
    """One day's totals, including open reservations."""

    usd: float
    tokens: int
    runs: int
    drafts: int


class CallResult(Protocol):
    """The fields of a host's result that the ledger needs."""

    @property
    def outcome(self) -> str:
        """How the call ended."""

    @property
    def usd(self) -> float | None:
        """The cost, or None if the host reports none."""

    @property
    def tokens(self) -> int:
        """The token count, if the host reports no cost."""


class _Charge(NamedTuple):
    """One ledger row, stored as a JSON array under its reservation's ID."""

    kind: str
    usd: float
    tokens: int


class _ReportedUsage(NamedTuple):
    usd: float | None
    tokens: int
    counted: bool


class UsageMeter:
    """The reservation of a call in progress, and the usage last reported for it."""

    def __init__(self, reservation: BudgetReservation) -> None:
        self.reservation = reservation
        self.usage: _ReportedUsage | None = None

    def report_usage(self, usd: float | None, tokens: int) -> None:
        """Report the total usage of a call that counts toward the daily call limit."""
        self.usage = _ReportedUsage(usd, tokens, counted=True)

    def report_result(self, result: CallResult) -> None:
        """Report the usage in `result`. A call that the provider rejected does not count toward the call limit."""
        self.usage = _ReportedUsage(result.usd, result.tokens, counted=result.outcome not in REJECTED_OUTCOMES)


@contextmanager
def meter_call(project: Project, config: Config, kind: CallKind, *, reports_cost: bool) -> Iterator[UsageMeter]:
    """Reserve budget for one model call, and record its reported usage on exit, also after an exception.

    If no usage is reported, the whole reservation stays charged. Raise CallRefusedError if the call may not start.
    """
    meter = UsageMeter(reserve_budget(project, config, kind, reports_cost=reports_cost))
    try:
        yield meter
    finally:
        if usage := meter.usage:
            with suppress(CallRefusedError):  # a corrupt ledger refuses the next call; this one's result is kept
                record_usage(project, meter.reservation, usage.usd, usage.tokens, counted=usage.counted)


def get_budget_day(config: Config) -> str:
    """Return today's ISO date in the configured time zone."""
    return clock.now().astimezone(get_timezone(config)).date().isoformat()


def _read_ledger(project: Project, day: str) -> dict[str, _Charge]:
    path = project.get_ledger_path(day)
    try:
        rows = json.loads(files.read_if_exists(path) or "{}")
        return {key: _Charge(str(kind), float(usd), int(tokens)) for key, (kind, usd, tokens) in rows.items()}
    except ValueError, TypeError, AttributeError:
        raise CallRefusedError(f"{path} is corrupt, so that day's usage is unknown. Delete it.") from None


@contextmanager
def _edit_ledger(project: Project, day: str) -> Iterator[dict[str, _Charge]]:
    with files.acquire_file_lock(project.ledger_lock_path):
        ledger = _read_ledger(project, day)
        yield ledger
        files.write_atomic(project.get_ledger_path(day), files.encode_json(ledger, indent=None))


def get_daily_usage(project: Project, day: str) -> DailyUsage:
    """Return the totals for the ISO date `day`. Raise CallRefusedError if its ledger is corrupt."""
    charges = _read_ledger(project, day).values()
    kinds = [charge.kind for charge in charges]
    return DailyUsage(
        usd=round(sum(charge.usd for charge in charges), _USD_DIGITS),
        tokens=sum(charge.tokens for charge in charges),
        runs=kinds.count("run"),
        drafts=kinds.count("draft"),
    )


def _build_limit_error(name: str, limit: float, detail: str = "") -> CallRefusedError:
    return CallRefusedError(
        f"This machine has reached limits.{name} ({limit:.10g}){detail}. Wait a day, or raise it in agent-kit.yaml."
    )


def _get_draft_share(project: Project, config: Config) -> float:
    """Return the fraction of the daily cap that runs may not use: 0 unless a model drafts on this machine."""
    if get_opt_in_time(project) is None or config.learning.drafter == "offline" or not config.limits.day_drafts:
        return 0
    return config.limits.draft_percent / 100


def _compute_call_limit(project: Project, config: Config, kind: CallKind, *, reports_cost: bool) -> float:
    """Return the most that a call may use now, in USD or else in tokens. Raise CallRefusedError if it is too little."""
    limits = config.limits
    unit = "usd" if reports_cost else "tokens"
    day_limit = limits.day_usd if reports_cost else limits.day_tokens
    call_limit = limits.run_usd if reports_cost else limits.run_tokens
    if not call_limit:
        raise _build_limit_error(f"run_{unit}", call_limit)
    if kind == "draft" and reports_cost:
        call_limit = min(call_limit, MAX_DRAFT_USD)

    used_by_kind: dict[str, float] = defaultdict(float)
    for charge in _read_ledger(project, get_budget_day(config)).values():
        used_by_kind[charge.kind] += charge.usd if reports_cost else charge.tokens
    remainder = day_limit - sum(used_by_kind.values())
    draft_reserve = 0.0
    if kind == "run":
        draft_reserve = max(0, day_limit * _get_draft_share(project, config) - used_by_kind["draft"])
    available = round(remainder - draft_reserve, _USD_DIGITS)

    minimum: float = MIN_CALL_USD[kind] if reports_cost else MIN_CALL_TOKENS[kind]
    minimum = min(minimum, call_limit / 2, day_limit / 2)  # a small cap still admits a call
    if kind == "draft" and not used_by_kind["draft"]:
        minimum = min(minimum, day_limit * _get_draft_share(project, config) / 2)
    if available <= 0 or available < minimum:
        detail = ""
        if remainder > 0:
            detail = (
                ": the remainder is kept for drafting" if remainder >= minimum else ": too little is left for a call"
            )
        raise _build_limit_error(f"day_{unit}", day_limit, detail)
    return min(call_limit, available)


def check_budget(project: Project, config: Config, kind: CallKind, *, reports_cost: bool = True) -> float:
    """Return the most that a call may use. Raise CallRefusedError if the project is paused or a limit is reached."""
    if reason := get_pause_reason(project):
        raise CallRefusedError(f"agent-kit is paused: {reason} Run `agent-kit resume` to continue.")
    usage = get_daily_usage(project, get_budget_day(config))
    limits = config.limits
    if kind == "run" and usage.runs >= limits.day_runs:
        raise _build_limit_error("day_runs", limits.day_runs)
    if kind == "draft" and usage.drafts >= limits.day_drafts:
        raise _build_limit_error("day_drafts", limits.day_drafts)
    return _compute_call_limit(project, config, kind, reports_cost=reports_cost)


def reserve_budget(project: Project, config: Config, kind: CallKind, *, reports_cost: bool = True) -> BudgetReservation:
    """Charge the most that one call may use, and return it. Raise CallRefusedError if the call may not start."""
    day = get_budget_day(config)
    with _edit_ledger(project, day) as ledger:
        call_limit = check_budget(project, config, kind, reports_cost=reports_cost)
        charge = _Charge(kind, call_limit, tokens=0) if reports_cost else _Charge(kind, usd=0.0, tokens=int(call_limit))
        reservation_id = os.urandom(6).hex()
        ledger[reservation_id] = charge
    return BudgetReservation(day, reservation_id, charge.usd, charge.tokens)


def record_usage(
    project: Project, reservation: BudgetReservation, usd: float | None, tokens: int, *, counted: bool = True
) -> None:
    """Replace `reservation` with the real usage. A call that is not `counted` and used nothing is removed."""
    with _edit_ledger(project, reservation.day) as ledger:
        reserved_charge = ledger.pop(reservation.id, None)
        kind = reserved_charge.kind if reserved_charge else "run"
        if counted or usd or tokens:
            ledger[reservation.id] = _Charge(kind, usd or 0.0, tokens)
