"""The route for approved rules and skills, with a chart of the user's corrections before and after each approval."""

from datetime import timedelta
from typing import NamedTuple

from agent_kit.learning.candidates.models import Candidate, Evidence
from agent_kit.learning.install.checkout_view import load_checkout_candidates
from agent_kit.learning.install.decisions import has_unapproved_draft
from agent_kit.learning.install.rule_reports import RuleReport, build_rule_reports, split_corrections
from agent_kit.project import Project
from agent_kit.services.scopes import list_memories
from agent_kit.util.clock import parse_epoch_seconds
from agent_kit.web.pagination import paginate_rows
from agent_kit.web.responses import Params, TemplateResponse

_PAGE_SIZE = 20
_MAX_POINTS_PER_SIDE = 50
_MIN_CHART_RANGE = timedelta(weeks=1)


class _ChartPoint(NamedTuple):
    distance: float  # from the approval, as a fraction of the chart's range
    time: str


class _CorrectionChart(NamedTuple):
    before: list[_ChartPoint]
    after: list[_ChartPoint]


class _RuleRow(NamedTuple):
    report: RuleReport
    chart: _CorrectionChart
    unapproved_draft: str | None


def show_rules(project: Project, params: Params) -> TemplateResponse:
    """List the approved candidates of both scopes: those with warnings first, then the most recently approved."""
    rows = []
    for memory in list_memories(project):
        candidates = load_checkout_candidates(memory)
        for report in build_rule_reports(memory, candidates):
            candidate = candidates[report.id]
            unapproved_draft = candidate.draft if has_unapproved_draft(candidate) else None
            rows.append(_RuleRow(report, _build_chart(candidate), unapproved_draft))
    rows.sort(key=lambda row: (not row.report.warnings, -parse_epoch_seconds(row.report.approved_at)))
    return TemplateResponse("rules.html", {"page": paginate_rows(rows, params, _PAGE_SIZE)})


def _build_chart(candidate: Candidate) -> _CorrectionChart:
    """Position the corrections on each side of the approval. Both sides use the same scale."""
    approval_time = parse_epoch_seconds(candidate.decisions[-1].time)
    before, after = split_corrections(candidate)
    distances = {evidence.id: abs(parse_epoch_seconds(evidence.time) - approval_time) for evidence in (*before, *after)}
    chart_range = max([_MIN_CHART_RANGE.total_seconds(), *distances.values()])

    def build_points(corrections: list[Evidence]) -> list[_ChartPoint]:
        latest = corrections[-_MAX_POINTS_PER_SIDE:]
        return [_ChartPoint(distances[evidence.id] / chart_range, evidence.time) for evidence in latest]

    return _CorrectionChart(build_points(before), build_points(after))
