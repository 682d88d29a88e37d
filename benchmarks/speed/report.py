"""Summarizing measurements, and formatting them as Markdown tables."""

from operator import truediv
from statistics import median
from typing import NamedTuple

_BYTES_PER_KILOBYTE = 1000
_MIN_INTEGER_RATIO = 10


class Result(NamedTuple):
    """The medians of one case at one size. A ratio is a multiple of the time of `python -c pass`."""

    time_ratio: float
    background_cpu_ratio: float
    seconds: float
    peak_megabytes: float | None
    remote_growth_bytes: float | None


def summarize_measurements(measurements, baseline_times):
    """Divide each measurement by the baseline time taken just before it, because a machine's speed drifts."""
    seconds, background_cpu_seconds, peak_megabytes, remote_growth_bytes = zip(*measurements, strict=True)
    ratios = (median(map(truediv, times, baseline_times, strict=True)) for times in (seconds, background_cpu_seconds))
    medians = (None if None in values else median(values) for values in (seconds, peak_megabytes, remote_growth_bytes))
    return Result(*ratios, *medians)


def _format_ratio(ratio):
    return f"{ratio:,.0f}" if ratio >= _MIN_INTEGER_RATIO else f"{ratio:.1f}"


def format_ratios(result):
    """Return the time, followed by any background CPU time in parentheses."""
    text = _format_ratio(result.time_ratio)
    return f"{text} ({_format_ratio(result.background_cpu_ratio)})" if result.background_cpu_ratio else text


def _format_absolute_values(result):
    text = f"{result.seconds * 1000:,.0f} ms"
    return f"{text}, {result.peak_megabytes:,.0f} MB" if result.peak_megabytes else text


def _format_label(case_name):
    operation, separator, variant = case_name.partition(", ")
    return f"`{operation}`{separator}{variant}"


def _format_table(header, rows):
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    lines.insert(1, "|---|" + "--:|" * (len(header) - 1))
    return "\n".join(lines)


def _format_growth(result):
    return f"{result.remote_growth_bytes / _BYTES_PER_KILOBYTE:,.0f} KB"


def _format_cells(results, sizes, format_result):
    return [format_result(results[size]) if size in results else "failed" for size in sizes]


def format_tables(results_by_group, sizes):
    """Yield a table for each group, and one for the remote's growth. A group maps a case to its results by size."""
    size_labels = [f"{size:,}" for size in sizes]
    middle_size = sizes[len(sizes) // 2]
    growth_rows = []
    for group, results_by_case in results_by_group.items():
        rows = []
        for name, results in results_by_case.items():
            label = _format_label(name)
            absolute_values = _format_cells(results, [middle_size], _format_absolute_values)
            rows.append([label, *_format_cells(results, sizes, format_ratios), *absolute_values])
            if any(result.remote_growth_bytes is not None for result in results.values()):
                growth_rows.append([label, *_format_cells(results, sizes, _format_growth)])
        yield _format_table([group[0].upper() + group[1:], *size_labels, f"At {middle_size:,}"], rows)
    if growth_rows:
        yield _format_table(["Growth of the remote", *size_labels], growth_rows)
