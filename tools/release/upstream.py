"""Runs PyTorch's own distributed tests on Gloo and on the wheel, and compares the outcomes."""

import argparse
import json
import re
import sys
from collections import Counter

from tools.compare import console
from tools.lab.network import Network
from tools.lab.python_job import CASES
from tools.release.pythons import NEWEST, OLDEST, installed

_OUTCOMES = ["passed", "failed", "skipped"]


def _run(options: argparse.Namespace, backend: str) -> dict[str, list[str]]:
    """Each case's outcome, and the reason for it."""
    console.progress(backend)
    own = installed(options.env)
    with Network() as network:
        host = network.add_host()
        command = [str(own.python), "-m", f"{CASES}.upstream", backend, *options.words]
        env = {**own.env, "WORLD_SIZE": str(options.ranks), "GLOO_SOCKET_IFNAME": host.interface}
        lines = host.run(command, env, timeout=7200)
    return {name: rest for name, *rest in map(json.loads, lines.splitlines())}


def _gist(why: str) -> str:
    errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", why, re.MULTILINE)
    return str(errors[-1] if errors else why.strip().rpartition("\n")[2])[:200]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.release.upstream", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="TEXT", help="run cases with this in the name")
    parser.add_argument("--env", choices=[OLDEST, NEWEST], default=NEWEST, help="which PyTorch")
    parser.add_argument("--ranks", type=console.count, default=3, help="default %(default)s")
    options = parser.parse_args()
    runs = {backend: _run(options, backend) for backend in ("gloo", "weft")}
    if not runs["gloo"]:
        parser.error(f"no case has any of {options.words} in its name")
    counts = {name: Counter(outcome for outcome, _ in run.values()) for name, run in runs.items()}
    rows = [[name, *(str(count[key]) for key in _OUTCOMES)] for name, count in counts.items()]
    console.print_table(["backend", *_OUTCOMES], rows)
    worse = False
    for name, (theirs, their_reason) in runs["gloo"].items():
        ours, reason = runs["weft"][name]
        if ours != theirs or ours == "failed":
            print(f"\n{name}: {theirs} on Gloo, {ours} on Weft: {_gist(reason or their_reason)}")
            worse |= theirs == "passed"
    return int(worse)


if __name__ == "__main__":
    sys.exit(main())
