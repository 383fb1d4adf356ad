"""Runs release 1 ("old") together with today's package ("new")."""

import argparse
import subprocess
import sys
import time
import traceback
from pathlib import Path

from tools.compat import build, checks
from tools.lab import programs


def _passes(name: str, check: checks.Check) -> bool:
    start = time.monotonic()
    try:
        passed, remark = True, check() or ""
    except Exception:
        passed, remark = False, "\n" + traceback.format_exc()
    verdict = "ok" if passed else "FAILED"
    print(f"{verdict:6} {name} ({time.monotonic() - start:.0f} s) {remark}".rstrip(), flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev compat", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the checks with one in their names")
    for side, default in [("old", "release 1, from git"), ("new", "the working tree")]:
        text = f"a package to use, instead of building {default}"
        parser.add_argument(f"--{side}", type=programs.package, metavar="FOLDER", help=text)
    arguments = parser.parse_args()
    names = [name for name, _ in checks.every(Path(), Path())]
    for word in arguments.words:
        if not any(word in name for name in names):
            parser.error(f"no check has {word!r} in its name. They are:\n" + "\n".join(names))
    try:
        old, new = arguments.old or build.release(build.RELEASE_1), arguments.new or build.today()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{parser.prog}: {error} --old and --new take prebuilt packages.")
    print(f"old: {old}\nnew: {new}", flush=True)
    outcomes = [
        _passes(name, check)
        for name, check in checks.every(old, new)
        if any(word in name for word in arguments.words or [""])
    ]
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
