"""Trains while reducers, sidecars and the coordinator are killed, frozen and restarted."""

import argparse
import random
import signal
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tools.lab.deployment import Deployment
from tools.lab.process import eventually, stop_training, tell
from tools.lab.programs import build, package
from tools.lab.puppet import Answer, footprint


@dataclass
class Report:
    steps: int = 0
    # By kind of fault, the longest step around each.
    stalls: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    footprints: list[Answer] = field(default_factory=list)  # Rank 0's, after each round of faults.


def run(site: Deployment, seconds: float) -> Report:
    """Raises AssertionError if a collective fails or is wrong."""
    reducers = site.add_reducers(2)
    sidecar = site.sidecar()
    ranks = site.job(4)
    report = Report()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for fault in ["reducer killed", "sidecar killed", "reducer frozen", "coordinator killed"]:
            tell(ranks, "train", count=200_000, sleep=0.002)
            eventually(
                lambda: [bool(r["leases"]) for r in site.reducers().values()] == [True, True],
                site.reducers,
            )
            site.advances(sidecar, 40)
            time.sleep(random.random() / 10)
            if fault == "sidecar killed":
                sidecar.kill()
                sidecar = site.sidecar()
            elif fault == "coordinator killed":
                site.coordinator.kill()
                site.start_coordinator()
            else:
                reducers[0].signal(signal.SIGKILL if fault == "reducer killed" else signal.SIGSTOP)
            site.advances(sidecar, 40)
            if fault.startswith("reducer"):
                # A frozen one thaws, with whatever it was writing, before it goes.
                reducers[0].signal(signal.SIGCONT)
                site.advances(sidecar, 40)
                reducers.pop(0).kill()
                reducers.append(site.reducer())
            answers = stop_training(ranks)
            report.steps += answers[0]["steps"]
            report.stalls[fault].append(max(answer["longest"] for answer in answers))
        report.footprints.append(footprint(ranks[0].process.pid))
    return report


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="default %(default)s")
    parser.add_argument("--package", type=package, metavar="DIR", help="use it, and build nothing")
    options = parser.parse_args()
    with Deployment(built=options.package or build(), env={"WEFT_LANES": "fabric"}) as site:
        report = run(site, options.seconds)
    print(f"{report.steps} steps on 4 ranks, all exact")
    for fault, stalls in report.stalls.items():
        print(f"{fault} {len(stalls)} times: the longest step took {max(stalls):.2f} s")
    half = len(report.footprints) // 2
    for key in ["mib", "descriptors", "threads"] if half else []:
        peaks = [
            max(entry[key] for entry in part)
            for part in (report.footprints[:half], report.footprints[half:])
        ]
        print(f"rank 0's {key}: at most {peaks[0]:.0f} in the first half, then {peaks[1]:.0f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
