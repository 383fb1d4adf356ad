"""The suite that sizes reducers: what one core can receive, sum and send back over TCP."""

import dataclasses
import os
import re
import sys
import time
from argparse import Namespace
from statistics import median

from tools.compare import console, proc
from tools.compare.job import Job
from tools.lab.network import Host, LabError, Network
from tools.lab.speedup import work_for
from tools.lab.testbed import Testbed

_RANKS = 4
_SECONDS = 2
_ECHO = "echo"


def _bytes_received(host: Host, pid: int) -> int:
    """By the process's TCP sockets. Loopback's own counters would mix in the ranks' traffic."""
    sockets = host.run(["ss", "--tcp", "--info", "--processes", "--numeric", "--oneline"])
    return sum(map(int, re.findall(rf"pid={pid},.*bytes_received:(\d+)", sockets)))


def _pinned() -> tuple[list[str], list[str]]:
    """What runs a command on the measured core, and what runs one on the others."""
    *others, measured = (str(core) for core in sorted(os.sched_getaffinity(0)))
    return ["taskset", "-c", measured], ["taskset", "-c", ",".join(others or [measured])]


def _watch(job: Job, host: Host, pid: int) -> tuple[float, float]:
    """Returns the bytes that a process receives in a second, and the share of a core it uses."""
    job.wait_until("traffic", lambda: _bytes_received(host, pid) > 64 * console.MIB, 20)
    received, cpu, start = _bytes_received(host, pid), proc.cpu_seconds(pid), time.monotonic()
    time.sleep(_SECONDS)
    received = _bytes_received(host, pid) - received
    cpu, seconds = proc.cpu_seconds(pid) - cpu, time.monotonic() - start
    if received <= 0:
        raise LabError(f"{job.name} stopped sending while it was measured")
    return received / seconds, cpu / seconds


def _reducer(options: Namespace, dtype: str) -> tuple[float, float]:
    measured, others = _pinned()
    with Testbed(options.package, reducer_threads=1) as lab:
        # Traffic between the addresses of one host goes over its loopback.
        host = lab.network.add_host()
        # With these speeds it is given every chunk.
        flags = ["--link-speed=400G", "--core-speed=400G"]
        reducer = lab.reducer("measured", *flags, host=host, wrapper=measured)
        weft = lab.weft({"WEFT_LANES": "fabric", "WEFT_REDUCERS": "require"}, wrapper=others)
        work = dataclasses.replace(
            work_for(options), dtype=dtype, iterations=0, batch_seconds=1, batches=2 * _SECONDS
        )
        job = weft.start([host] * _RANKS, work)
        sample = _watch(job, host, reducer.process.pid)
        job.finish()
    return sample


def float32_bits_per_core(options: Namespace) -> float:
    """What a reducer receives, sums and sends back in a second of CPU."""
    rate, busy = _reducer(options, "float32")
    return 8 * rate / busy


def _echo() -> tuple[float, float]:
    measured, others = _pinned()
    command = [sys.executable, "tools/lab/echo.py"]
    with Network() as network:
        host, job = network.add_host(), Job(_ECHO)
        server = job.start(host, [*measured, *command, "serve", str(_RANKS)])
        job.wait_until("listener", lambda: bool(host.run(["ss", "-Hlt"])), 20)
        job.start(host, [*others, *command, "load", str(_RANKS)])
        return _watch(job, host, server.pid)


def reducer_core(options: Namespace) -> None:
    """What one reducer core sums on loopback, beside one that only sends back."""
    names = ["float32", "bfloat16", *([] if options.no_peers else [_ECHO])]
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    for name in names * options.rounds:
        samples[name].append(_echo() if name == _ECHO else _reducer(options, name))
    per_core = {name: [rate / busy for rate, busy in runs] for name, runs in samples.items()}
    rows = [
        [
            name,
            console.show_samples([rate for rate, _ in runs], 8e-9),
            f"{median(busy for _, busy in runs):.0%}",
            console.show_samples(per_core[name], 8e-9),
            f"{median(per_core[name]) / median(per_core[_ECHO]):.0%}" if _ECHO in names else "",
        ]
        for name, runs in samples.items()
    ]
    console.print_table(["", "Gbit/s in", "busy", "Gbit/s per busy core", "of echo"], rows)
