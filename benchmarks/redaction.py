"""Score redaction on a JSON Lines file of cases.

Each line is {"expect": "secret", "text": ..., "secret": ...} or {"expect": "keep", "text": ...}.
A secret case passes if `secret` is absent from the result, and a keep case if the text is unchanged.
"""

import argparse
import json
from pathlib import Path

from agent_kit.util.redact import redact


def is_correct(case: dict[str, str]) -> bool:
    result = redact(case["text"])
    return case["secret"] not in result if case["expect"] == "secret" else result == case["text"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.jsonl")
    parser.add_argument("--failures", action="store_true", help="print each failing case")
    arguments = parser.parse_args()
    lines = arguments.cases.read_text(encoding="utf-8-sig").split("\n")
    cases = [json.loads(line) for line in lines if line.strip()]
    for expectation, label in (("secret", "Secrets redacted"), ("keep", "Ordinary texts unchanged")):
        selected = [case for case in cases if case["expect"] == expectation]
        if not selected:
            continue
        failures = [case for case in selected if not is_correct(case)]
        pass_count = len(selected) - len(failures)
        print(f"{label}: {pass_count} of {len(selected)} ({pass_count / len(selected):.1%})")
        for case in failures if arguments.failures else ():
            print(f"  {case['text']!r} -> {redact(case['text'])!r}")


if __name__ == "__main__":
    main()
