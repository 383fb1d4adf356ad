"""The suite that sizes reducers: what one core can receive, sum and send back over TCP."""

import dataclasses
import os
import re
import time
from argparse import Namespace
from statistics import median

from tools.compare import console, proc
from tools.lab.cluster import Cluster
from tools.lab.network import Host, LabError
from tools.lab.speedup import work_for

_RANKS = 4
_SECONDS = 2


def _bytes_received(host: Host, pid: int) -> int:
    """By the process's TCP sockets. Loopback's own counters would mix in the ranks' traffic."""
    sockets = host.run(["ss", "--tcp", "--info", "--processes", "--numeric", "--oneline"])
    return sum(map(int, re.findall(rf"pid={pid},.*bytes_received:(\d+)", sockets)))


def _measure(options: Namespace, dtype: str) -> tuple[float, float]:
    """Returns the bytes received in a second of the reducer's CPU, and the share of it used."""
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    env = {"WEFT_LANES": "fabric", "WEFT_REDUCERS": "require"}
    with Cluster() as cluster:
        # Traffic between the addresses of one host goes over its loopback.
        host = cluster.add_host()
        flags = ["--threads=1", "--link-speed=400G"]
        (reducer,) = cluster.add_reducers([host], *flags, wrapper=["taskset", "-c", cores[-1]])
        weft = cluster.weft(env, wrapper=["taskset", "-c", ",".join(cores[:-1] or cores)])
        work = dataclasses.replace(
            work_for(options), dtype=dtype, iterations=0, batch_seconds=1, batches=2 * _SECONDS
        )
        job = weft.start([host] * _RANKS, work)
        job.wait_until("traffic", lambda: _bytes_received(host, reducer.pid) > options.size, 20)

        received, cpu = _bytes_received(host, reducer.pid), proc.cpu_seconds(reducer.pid)
        time.sleep(_SECONDS)
        received = _bytes_received(host, reducer.pid) - received
        cpu = proc.cpu_seconds(reducer.pid) - cpu
        job.finish()
    if received <= 0:
        raise LabError("the ranks stopped using the reducer while it was measured")
    return received / cpu, cpu / _SECONDS


def reducer_core(options: Namespace) -> None:
    """What one reducer core sums, on loopback."""
    rows = []
    for dtype in ["float32", "bfloat16"]:
        rates, busy = zip(*(_measure(options, dtype) for _ in range(options.rounds)), strict=True)
        cores = [f"{gbit * 1e9 / 8 / median(rates):.1f}" for gbit in [25, 100, 400]]
        rows.append([dtype, console.show_samples(rates, 8e-9), f"{median(busy):.0%}", *cores])
    head = ["", "Gbit/s in, per busy core", "busy", "cores for 25 Gbit/s", "for 100", "for 400"]
    console.print_table(head, rows)
