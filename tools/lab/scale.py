"""Suites for large groups: as many real ranks as fit here, and the forecast beyond that."""

import json
import subprocess
from argparse import Namespace
from collections.abc import Sequence
from statistics import mean

from tools.compare import console, proc
from tools.compare.console import KIB, MIB
from tools.compare.job import Work
from tools.dev import workspace
from tools.lab import programs
from tools.lab.puppet import Answer, footprint
from tools.lab.testbed import Testbed

_RANKS = [16, 32, 64, 128, 256, 512, 1024]
_GBITS = [25, 100, 400]
# The bytes of each call, or 0 for a single one. NCCL's have up to 256 KiB for each of its channels.
_CALLS = {
    "one 64 MiB call": 0,
    "NCCL, 8 channels": 2 * MIB,
    "NCCL, 2 channels": 512 * KIB,
    "NCCL, 1 channel": 256 * KIB,
    "NCCL's smallest calls": 32 * KIB,
}


def _plan(
    options: Namespace, ranks: int, reducers: int, mbps: int, size: int, call_bytes: int = 0
) -> Answer:
    weftctl = (
        programs.locate(options.package, programs.WEFTCTL)
        if options.package
        else workspace.build(programs.WEFTCTL)
    )
    flags = [f"--nodes={ranks}", f"--reducers={reducers}", f"--node-link={mbps}M"]
    flags += [f"--bytes={size}", f"--call-bytes={call_bytes}"]
    return dict(json.loads(subprocess.check_output([weftctl, "plan", "--json", *flags])))


def model(options: Namespace) -> None:
    """The forecast beside the lab."""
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
        expected = _plan(options, ranks, reducers, mbps, size)["seconds"]
        error = f"{expected / measured - 1:+.1%}"
        rows.append([name, f"{expected * 1e3:.0f}", f"{measured * 1e3:.0f}", error])
    console.print_table(["ranks + reducers", "modelled, ms", "measured, ms", "error"], rows)


def scale(options: Namespace) -> None:
    """Forecast speed-up over an ideal ring, with a reducer on offer for each node."""
    rows = []
    for name, call_bytes in _CALLS.items():
        for gbits in _GBITS:
            plans = (_plan(options, n, n, 1000 * gbits, 64 * MIB, call_bytes) for n in _RANKS)
            rows.append([f"{name}, {gbits} Gbit/s", *(f"{plan['gain']:.2f}x" for plan in plans)])
    for size, unit, factor in [(8, "us", 1e6), (64 * MIB, "ms", 1e3)]:
        plans = (_plan(options, n, n, 100_000, size) for n in _RANKS)
        times = [console.show_samples([plan["seconds"]], factor) for plan in plans]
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
        planned = _plan(options, ranks, reducers, 10_000, MIB)["rank_bytes"]
        extra[ranks, reducers] = (descriptors, memory - planned)
        times = [console.show_samples([value], 1e3) for value in seconds]
        held = [str(ranks - 1 + reducers), f"{descriptors:.0f}", f"{memory / MIB:.0f}"]
        rows.append([f"{ranks} + {reducers}", *held, *times])
    for ranks in _RANKS:
        plan = _plan(options, ranks, ranks, 10_000, MIB)
        reducers = plan["reducers_used"]
        # Beyond what is planned for, each further peer and reducer costs what the last ones did.
        descriptors, memory = (
            at_64 + (ranks - 64) * (at_64 - at_32) / 32 + reducers * (leased - at_64) / 16
            for at_32, at_64, leased in zip(extra[32, 0], extra[64, 0], extra[64, 16], strict=True)
        )
        memory += plan["rank_bytes"]
        held = [str(ranks - 1 + reducers), f"{descriptors:.0f}", f"{memory / MIB:.0f}"]
        rows.append([f"{ranks} + {reducers}, projected", *held, "", ""])
    head = ["ranks + reducers", "connections", "descriptors", "MiB", "8 B, ms", "4 MiB, ms"]
    console.print_table(head, rows)
