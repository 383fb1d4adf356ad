"""Prints "N passed, N failed, N skipped" for the test cases of one run of Bazel.

It reads that run's --build_event_json_file, so results left by earlier runs do not count.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def _count_cases(result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase"):
            tags = {child.tag for child in case}
            if tags & {"failure", "error"}:
                counts["failed"] += 1
            elif "skipped" in tags or case.get("status") == "notrun":
                counts["skipped"] += 1
            else:
                counts["passed"] += 1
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
    parser.add_argument("events", type=Path)
    parser.add_argument("--failed-steps", type=int, default=0, help="of CI, with Bazel's own")
    arguments = parser.parse_args()
    counts = count(arguments.events)
    # A step that failed counts as one, unless it is Bazel's and the failed cases stand for it.
    failed = counts["failed"] + max(arguments.failed_steps - bool(counts["failed"]), 0)
    print(f"{counts['passed']} passed, {failed} failed, {counts['skipped']} skipped")


if __name__ == "__main__":
    main()
