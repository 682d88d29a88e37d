"""Time every hook, command, MCP tool and page, as a multiple of `python -c pass` in the same run.

The tables go to stdout, and progress to stderr. A figure in parentheses is the CPU time of background processes.
Example: make bench ARGS='--sizes 1000 --only hook sync'
"""

import argparse
import signal
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

from harness import HOST_BIN_DIRECTORY

from speed import measurement, report
from speed.cases import CASES_BY_GROUP
from speed.scenario import create_scenario

_BASELINE_COMMAND = [sys.executable, "-c", "pass"]
_BASELINE_REPEATS = 3
# Noise matters most in a short operation, so its time limit applies only after some measurements.
_SHORT_OPERATION_SECONDS = 0.2
_MIN_SHORT_OPERATION_REPEATS = 5


def _measure_case(scenario, case, options):
    deadline = time.monotonic() + options.seconds
    baseline_times = []
    measurements = []
    for _ in range(options.repeats if case.is_repeatable else 1):
        baselines = [scenario.timer.time_command(_BASELINE_COMMAND, cwd="/") for _ in range(_BASELINE_REPEATS)]
        baseline_times.append(statistics.median(baseline.seconds for baseline in baselines))
        measurements.append(case.measure(scenario))
        min_repeats = _MIN_SHORT_OPERATION_REPEATS if measurements[-1].seconds < _SHORT_OPERATION_SECONDS else 1
        if len(measurements) >= min_repeats and time.monotonic() > deadline:
            break
    return report.summarize_measurements(measurements, baseline_times)


def _iter_results(size, options):
    """Yield the group, the name and the result of each selected case that succeeds. Print the other ones' errors."""
    with tempfile.TemporaryDirectory(prefix="agent-kit-bench-") as directory:
        try:
            with create_scenario(Path(directory).resolve(), size) as scenario:
                for group, case in options.cases:
                    try:
                        yield group, case.name, _measure_case(scenario, case, options)
                    except Exception:
                        print(f"{group} {case.name} failed:\n{traceback.format_exc()}", file=sys.stderr)
        finally:
            measurement.kill_descendants()


def _parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000, 1_000_000], help="experience counts")
    parser.add_argument("--repeats", type=int, default=11, help="the maximum number of measurements of a case")
    parser.add_argument("--seconds", type=float, default=1.5, help="the time after which a case is not repeated")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="a part of a group's or case's name")
    options = parser.parse_args()
    options.cases = [
        (group, case)
        for group, cases in CASES_BY_GROUP.items()
        for case in cases
        if any(text in f"{group} {case.name}" for text in options.only)
    ]
    if not options.cases:
        parser.error(f"--only {options.only} matches no case")
    if min(options.sizes) < 1000 or options.repeats < 1:
        parser.error("--sizes must be at least 1000, and --repeats at least 1")
    if sys.platform != "linux" or not (HOST_BIN_DIRECTORY / "claude").exists():
        parser.error("the benchmark requires Linux, and the hosts that `make hosts` installs")
    return options


def main():
    options = _parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    measurement.become_subreaper()
    results_by_group = {}
    result_count = 0
    for size in options.sizes:
        for group, name, result in _iter_results(size, options):
            print(f"{size:>9,}  {group:<8}  {name:<52} {report.format_ratios(result)}", file=sys.stderr)
            results_by_group.setdefault(group, {}).setdefault(name, {})[size] = result
            result_count += 1
    print("\n\n".join(report.format_tables(results_by_group, options.sizes)))
    if failure_count := len(options.cases) * len(options.sizes) - result_count:
        sys.exit(f"{failure_count} of the measurements failed.")


if __name__ == "__main__":
    main()
