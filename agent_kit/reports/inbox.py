"""The inbox: everything that waits for the user. `review`, the host skill, `status` and the web page show it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from agent_kit.learning.candidates.models import CandidatesById
from agent_kit.learning.candidates.reports import CandidateReport, build_candidate_report, list_inbox
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.memory import working_memory
from agent_kit.project import Project
from agent_kit.reports.record_lookup import summarize_entry
from agent_kit.reports.records import EntrySummary
from agent_kit.reports.warnings import collect_warnings
from agent_kit.runs.recovery import recover_killed_run
from agent_kit.runs.review import UnreviewedWork, list_unreviewed_work
from agent_kit.runs.run_store import Run
from agent_kit.runs.summaries import iter_all_runs
from agent_kit.util.errors import KitError

type InboxItem = UnreviewedWork | EntrySummary | CandidateReport  # an EntrySummary is an open question

_RECENT_DAYS = 1
_USD_DIGITS = 6


class RecentRuns(NamedTuple):
    """The runs of every machine in the last 24 hours, newest first."""

    runs: list[Run]

    @property
    def started_count(self) -> int:
        return sum(run.outcome != "skipped" for run in self.runs)

    @property
    def usd(self) -> float:
        return round(sum(run.cost_usd or 0 for run in self.runs), _USD_DIGITS)

    @property
    def tokens(self) -> int:
        """The tokens of the runs whose host reports no cost."""
        return sum(run.tokens for run in self.runs)


@dataclass(frozen=True, kw_only=True)
class Inbox:
    warnings: list[str]
    work: list[UnreviewedWork]  # this machine's first; `latest_run.machine` is set for another machine's
    questions: list[EntrySummary]
    candidates: list[CandidateReport]  # the most important first
    hidden_candidate_count: int  # waiting with insufficient evidence, and not in `candidates`
    all_candidates: CandidatesById  # in any state
    recent_runs: RecentRuns

    def iter_items(self) -> Iterator[InboxItem]:
        """Yield what needs a decision. Work and questions come first, because the next run depends on them."""
        yield from self.work
        yield from self.questions
        yield from self.candidates


def load_inbox(project: Project, *, include_watching: bool = False) -> Inbox:
    """Collect the inbox. With `include_watching`, it has the candidates with insufficient evidence too."""
    recover_killed_run(project)
    candidates = load_checkout_candidates(project)
    listed_candidates = list_inbox(candidates, include_watching=include_watching)
    return Inbox(
        warnings=collect_warnings(project),
        work=list_unreviewed_work(project),
        questions=list_open_questions(project),
        candidates=[build_candidate_report(candidate, candidates) for candidate in listed_candidates],
        hidden_candidate_count=len(list_inbox(candidates, include_watching=True)) - len(listed_candidates),
        all_candidates=candidates,
        recent_runs=RecentRuns(list(iter_all_runs(project, _RECENT_DAYS))),
    )


def list_open_questions(project: Project) -> list[EntrySummary]:
    """Return the agent's open questions, redacted."""
    with suppress(KitError):  # `collect_warnings` reports an unreadable working memory
        return list(map(summarize_entry, working_memory.list_questions(working_memory.load_sections(project))))
    return []
