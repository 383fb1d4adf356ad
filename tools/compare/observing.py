"""Suites for what watching a job costs, and for how soon its faults are named or end it."""

import json
import resource
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from statistics import median

from tools.compare import console, proc
from tools.compare.console import KIB, MIB
from tools.compare.job import Work
from tools.dev import workspace
from tools.lab.deployment import JOB, Deployment
from tools.lab.process import Rank, tell
from tools.lab.programs import build

_FABRIC = {"WEFT_LANES": "fabric"}
_SCRAPER = """
import http.client, sys, time
connection = http.client.HTTPConnection(sys.argv[1])
for _ in range(6000):
    connection.request("GET", "/metrics")
    connection.getresponse().read()
    time.sleep(0.1)
"""


def _deploy(options: Namespace) -> Deployment:
    return Deployment(built=options.package or build())


def _seconds_to_verdict(
    options: Namespace, verdict: str, fault: Callable[[list[Rank]], None]
) -> float:
    with _deploy(options) as site:
        site.sidecar()
        ranks = site.job(4, _FABRIC)
        site.verdict("healthy", [])
        start = time.monotonic()
        fault(ranks)
        tell([rank for rank in ranks if rank is not ranks[2]], "sum")
        site.verdict(verdict, [2])
        return time.monotonic() - start


def _seconds_to_fail(options: Namespace, killed: bool) -> float:
    with _deploy(options) as site:
        ranks = site.job(4, _FABRIC)
        ranks[2].signal(signal.SIGSTOP)
        start = time.monotonic() + 0.5
        if not killed:
            ranks[0].tell("abort_later", seconds=0.5)
            ranks[0].answer()
        others = [rank for rank in ranks if rank is not ranks[2]]
        tell(others, "sum", count=MIB)
        if killed:
            time.sleep(0.5)
            start = time.monotonic()
            ranks[2].kill()
        return max(float(rank.answer()["at"]) for rank in others) - start


def faults(options: Namespace) -> None:
    """From a fault in one of four ranks to its verdict, or to errors in the others."""
    cases: dict[str, Callable[[], float]] = {
        "verdict dead": lambda: _seconds_to_verdict(options, "dead", lambda ranks: ranks[2].kill()),
        "verdict frozen": lambda: _seconds_to_verdict(
            options, "frozen", lambda ranks: ranks[2].signal(signal.SIGSTOP)
        ),
        "verdict late": lambda: _seconds_to_verdict(options, "late", lambda _: None),
        "verdict mismatch": lambda: _seconds_to_verdict(
            options, "mismatch", lambda ranks: ranks[2].tell("sum", count=7)
        ),
        "errors after a kill": lambda: _seconds_to_fail(options, killed=True),
        "errors after an abort": lambda: _seconds_to_fail(options, killed=False),
    }
    rows = [
        [name, console.show_samples([case() for _ in range(options.rounds)])]
        for name, case in cases.items()
    ]
    console.print_table(["case", "seconds"], rows)


def _seconds_at_64k(options: Namespace, watched: bool) -> float:
    work = Work([64 * KIB], options.batches, batch_seconds=4 * options.batch_seconds)
    with _deploy(options) as site:
        if watched:
            site.start([sys.executable, "-c", _SCRAPER, site.sidecar().address("metrics")])
        return site.bench([None, None], *work.bench_flags("malloc"), env=_FABRIC)


def counters(options: Namespace) -> None:
    """What the counters and the sidecar cost."""
    command = [str(workspace.build("//metrics/page:page_benchmark")), "--benchmark_format=json"]
    records, clocked = (
        run["cpu_time"] for run in json.loads(subprocess.check_output(command))["benchmarks"]
    )
    samples: dict[bool, list[float]] = {False: [], True: []}
    for number in range(3 * options.rounds):
        for watched in [number % 2 == 0, number % 2 != 0]:
            samples[watched].append(_seconds_at_64k(options, watched))
    with _deploy(options) as site:
        sidecar = site.sidecar()
        tell(site.job(8), "train")
        site.advances(sidecar, 2000)
        site.ask("dump", JOB)
        peak = proc.peak_bytes(sidecar.process.pid)
    console.print_table(
        ["cost", "measured"],
        [
            ["ns to record a collective", f"{records:.0f}"],
            ["ns with its two clock reads", f"{clocked:.0f}"],
            ["us at 64 KiB on TCP, no sidecar", console.show_samples(samples[False], 1e6)],
            ["us when scraped every 100 ms", console.show_samples(samples[True], 1e6)],
            ["the scraping's share", f"{median(samples[True]) / median(samples[False]) - 1:+.1%}"],
            ["sidecar's peak MiB with 8 ranks", f"{peak / MIB:.0f}"],
        ],
    )


def joins(options: Namespace) -> None:
    """Simulated ranks joining one coordinator."""
    _soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    rows = []
    for size in ["16", "128", "1024"]:
        with _deploy(options) as site:
            done = site.run(
                [workspace.build("//control/client:join_benchmark"), site.address, size]
            )
            done.check_returncode()
            peak = proc.peak_bytes(site.coordinator.process.pid)
            rows.append([size, f"{float(done.stdout):.2f}", f"{peak / MIB:.0f}"])
    console.print_table(["ranks", "seconds", "coordinator's peak MiB"], rows)
