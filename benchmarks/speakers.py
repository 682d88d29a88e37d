"""Measure how accurately the transcript readers attribute messages to the user.

Usage: python benchmarks/speakers.py DIRECTORY

DIRECTORY holds transcripts and an `expected.json` that maps each file to `human` and `not_human` probes. A probe is a
substring of one message; a `human` probe under 25 characters is a whole message.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from agent_kit.hosts.transcript_reader import read_transcript

MIN_SUBSTRING_PROBE_LENGTH = 25
MIN_RECALL = 0.98


def matches_human_probe(probe: str, text: str) -> bool:
    """Return whether `text` is the message that `probe` was taken from."""
    return probe == text if len(probe) < MIN_SUBSTRING_PROBE_LENGTH else probe in text


def main(directory: Path) -> int:
    """Print the results, and return 1 if recall is below `MIN_RECALL` or any message is misattributed."""
    totals: Counter[str] = Counter()
    skipped_records: Counter[str] = Counter()
    expected = json.loads((directory / "expected.json").read_bytes())
    for file_name, probes in expected.items():
        transcript = read_transcript(directory / file_name)
        human_texts = [turn.text for turn in transcript.turns if turn.speaker == "human"]
        skipped_records += transcript.skipped_records
        for probe in probes["human"]:
            totals["human"] += 1
            if not any(matches_human_probe(probe, text) for text in human_texts):
                totals["missed"] += 1
                print(f"missed in {file_name}: {probe!r}")
        for probe in probes["not_human"]:
            totals["not_human"] += 1
            if any(probe in text for text in human_texts):
                totals["misattributed"] += 1
                print(f"misattributed in {file_name}: {probe!r}")
    match_count = totals["human"] - totals["missed"]
    recall = match_count / totals["human"] if totals["human"] else 1.0
    print(f"files: {len(expected)}")
    print(f"human messages found: {match_count} of {totals['human']} ({recall:.1%})")
    print(f"misattributed: {totals['misattributed']} of {totals['not_human']}")
    print(f"unknown records: {dict(skipped_records)}")
    return 1 if recall < MIN_RECALL or totals["misattributed"] else 0


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
