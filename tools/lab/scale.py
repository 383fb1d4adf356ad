"""Suites for large groups: as many real ranks as fit here, and tools/scale's model beyond that."""

import subprocess
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import mean

from tools.compare import console, proc
from tools.compare.console import KIB, MIB
from tools.compare.job import Work
from tools.dev import workspace
from tools.lab.puppet import footprint
from tools.lab.testbed import Testbed

_RANKS = [16, 32, 64, 128, 256, 512, 1024]
_GBITS = [25, 100, 400]
# A call's bytes, and how many calls are in flight. NCCL's CollNetChain keeps 8 in flight, of up to
# 256 KiB for each of its channels.
_LOADS = {
    "one 64 MiB call": (64 * MIB, 1),
    "NCCL, 8 channels": (2 * MIB, 8),
    "NCCL, 2 channels": (512 * KIB, 8),
    "NCCL, 1 channel": (256 * KIB, 8),
    "NCCL's smallest calls": (32 * KIB, 8),
}


@dataclass(frozen=True)
class _Scenario:
    """As in tools/scale/link_model.h."""

    ranks: int
    reducers: int
    link_mbps: int
    latency: int = 10_000
    gap: int = 200
    call_bytes: int = 8
    calls: int = 1
    depth: int = 1


@dataclass(frozen=True)
class _Outcome:
    seconds: float
    reducers: int
    staging_bytes: int


def _simulate(scenario: _Scenario) -> _Outcome:
    line = " ".join(map(str, astuple(scenario)))
    output = subprocess.check_output(
        [workspace.build("//tools/scale:scale")], input=line, text=True
    )
    seconds, reducers, staging = output.split()
    return _Outcome(float(seconds), int(reducers), int(staging))


def model(options: Namespace) -> None:
    """The link model beside the lab."""
    rows = []
    # More hosts get slower links, so that the cores are not what is measured.
    for ranks, reducers, mbps, size in [
        *((4, reducers, 500, 16 * MIB) for reducers in [0, 2, 4]),
        *((8, reducers, 200, 8 * MIB) for reducers in [0, 8]),
        *((16, reducers, 100, 8 * MIB) for reducers in [0, 16]),
    ]:
        name = f"{ranks} + {reducers}, {console.show_size(size)}, {mbps} Mbit/s"
        console.progress(name)
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(ranks, mbps * 10**6)
            lab.add_reducers(reducers, mbps * 10**6)
            work = Work([size], options.batches, iterations=1, warmups=1)
            measured = lab.measure(lab.weft(), hosts, work).seconds
        expected = _simulate(_Scenario(ranks, reducers, mbps, call_bytes=size)).seconds
        error = f"{expected / measured - 1:+.1%}"
        rows.append([name, f"{expected * 1e3:.0f}", f"{measured * 1e3:.0f}", error])
    console.print_table(["ranks + reducers", "modelled, ms", "measured, ms", "error"], rows)


def _speed_up(ranks: int, gbits: int, call_bytes: int, depth: int) -> float:
    """Over a ring that fills its links and has no latency."""
    calls = 64 * MIB // call_bytes if depth == 1 else min(64 * MIB // call_bytes, 16 * depth)
    scenario = _Scenario(
        ranks, ranks, 1000 * gbits, call_bytes=call_bytes, calls=calls, depth=depth
    )
    ring = 2 * (ranks - 1) / ranks * calls * call_bytes * 8 / (0.98e9 * gbits)
    return ring / _simulate(scenario).seconds


def scale(_: Namespace) -> None:
    """Modelled speed-up over an ideal ring, with a reducer on offer for each node."""
    rows = []
    for name, load in _LOADS.items():
        for gbits in _GBITS:
            console.progress(f"{name}, {gbits} Gbit/s")
            gains = [f"{_speed_up(ranks, gbits, *load):.2f}x" for ranks in _RANKS]
            rows.append([f"{name}, {gbits} Gbit/s", *gains])
    for size, unit, factor in [(8, "us", 1e6), (64 * MIB, "ms", 1e3)]:
        runs = (_simulate(_Scenario(ranks, ranks, 100_000, call_bytes=size)) for ranks in _RANKS)
        times = [console.show_samples([run.seconds], factor) for run in runs]
        rows.append([f"{unit} for {console.show_size(size)}, 100 Gbit/s", *times])
    console.print_table(["nodes", *map(str, _RANKS)], rows)


def _run_real(
    options: Namespace, ranks: int, reducers: int
) -> tuple[Sequence[float], float, float]:
    """Returns the times, and a rank's descriptors and peak bytes beyond its buffer."""
    console.progress(f"{ranks} + {reducers}")
    work = Work([8, 4 * MIB], 1, iterations=2, warmups=0, placement="in-place", hold_seconds=60)
    with Testbed(options.package, reducer_threads=1) as lab:
        host = lab.network.add_host()
        for _ in range(reducers):
            lab.reducer(host=host)
        job = lab.weft({"WEFT_LANES": "fabric"}).start([host] * ranks, work)
        seconds = [timing.seconds for timing in job.report()]
        pids = [process.pid for process in job.processes]
        memory = mean(map(proc.peak_bytes, pids)) - work.sizes[-1]
        return seconds, mean(footprint(pid)["descriptors"] for pid in pids), memory


def many_ranks(options: Namespace) -> None:
    """What a rank holds in a large group: measured on TCP loopback, then projected."""
    rows, extra = [], {}
    for ranks, reducers in [(16, 0), (32, 0), (64, 0), (64, 16)]:
        seconds, descriptors, memory = _run_real(options, ranks, reducers)
        staging = _simulate(_Scenario(ranks, reducers, 10_000)).staging_bytes
        extra[ranks, reducers] = (descriptors, memory - staging)
        times = [console.show_samples([value], 1e3) for value in seconds]
        held = [str(ranks - 1 + reducers), f"{descriptors:.0f}", f"{memory / MIB:.0f}"]
        rows.append([f"{ranks} + {reducers}", *held, *times])
    for ranks in _RANKS:
        outcome = _simulate(_Scenario(ranks, ranks, 10_000))
        # Beyond the rings, each further peer and reducer costs what the last ones did.
        descriptors, memory = (
            at_64 + (ranks - 64) * (at_64 - at_32) / 32 + outcome.reducers * (leased - at_64) / 16
            for at_32, at_64, leased in zip(extra[32, 0], extra[64, 0], extra[64, 16], strict=True)
        )
        memory += outcome.staging_bytes
        held = [str(ranks - 1 + outcome.reducers), f"{descriptors:.0f}", f"{memory / MIB:.0f}"]
        rows.append([f"{ranks} + {outcome.reducers}, projected", *held, "", ""])
    head = ["ranks + reducers", "connections", "descriptors", "MiB", "8 B, ms", "4 MiB, ms"]
    console.print_table(head, rows)
