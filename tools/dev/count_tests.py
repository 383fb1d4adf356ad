"""Prints "N passed, N failed, N skipped" for the test cases of one run of CI.

It reads Bazel's --build_event_json_file, so results left by earlier runs do not count.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def _count_report(path: str | Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(path).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        elif "skipped" in tags or case.get("status") == "notrun":
            counts["skipped"] += 1
        else:
            counts["passed"] += 1
    return counts


def _count_cases(result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            counts += _count_report(unquote(urlparse(output["uri"]).path))
    # A test program can fail after its cases have passed.
    if result.get("status") != "PASSED":
        counts["failed"] = max(counts["failed"], 1)
    return counts


def count(events: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in events.read_text().splitlines():
        event = json.loads(line)
        if "testResult" in event:
            counts += _count_cases(event["testResult"])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="of events, or XML reports")
    parser.add_argument("--failed-steps", type=int, default=0, help="of CI, with Bazel's own")
    arguments = parser.parse_args()
    runs = [
        _count_report(path) if path.suffix == ".xml" else count(path) for path in arguments.files
    ]
    counts = sum(runs, Counter())
    # A step that failed counts as one, unless its failed cases stand for it.
    explained = sum(bool(run["failed"]) for run in runs)
    failed = counts["failed"] + max(arguments.failed_steps - explained, 0)
    print(f"{counts['passed']} passed, {failed} failed, {counts['skipped']} skipped")


if __name__ == "__main__":
    main()
