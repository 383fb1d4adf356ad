"""Suites that watch what ranks cost from outside, while weft-bench holds them idle."""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import mean

from tools.compare import console, contenders, proc
from tools.compare.console import GIB, MIB
from tools.compare.contenders import Contender
from tools.compare.job import Work
from tools.lab.network import Network

_IDLE_SECONDS = 2


def _field(options: Namespace) -> list[Contender]:
    field = [
        contenders.weft(options.package, "Weft, weft_alloc", "weft_alloc"),
        contenders.weft(options.package, "Weft, malloc", "malloc"),
        contenders.weft(options.package, "Weft, TCP", "malloc", {"WEFT_LANES": "fabric"}),
    ]
    if not options.no_peers:
        field.append(contenders.open_mpi(options.package, "Open MPI", pml="ob1", btl="sm,self"))
    return field


@contextmanager
def _ranks_after_allreduce(contender: Contender, size: int) -> Iterator[list[int]]:
    console.progress(f"{contender.name}, {console.show_size(size)}")
    work = Work([size], batches=1, iterations=1, warmups=0, placement="in-place", hold_seconds=60)
    with Network() as network:
        host = network.add_host()
        job = contender.start([host, host], work)
        job.report()
        yield [pid for pid in host.pids() if proc.name(pid) == "weft-bench"]


def memory(options: Namespace) -> None:
    """Memory beyond the user's buffer."""
    sizes = options.sizes or [16 * MIB, 4 * GIB]
    rows = []
    for contender in _field(options):
        rows.append([contender.name])
        for size in sizes:
            with _ranks_after_allreduce(contender, size) as pids:
                rows[-1].append(f"{(mean(map(proc.peak_bytes, pids)) - size) / MIB:.1f}")
    console.print_table(["peak MiB a rank", *map(console.show_size, sizes)], rows)


def idle(options: Namespace) -> None:
    """An idle communicator."""
    rows = []
    for contender in _field(options):
        with _ranks_after_allreduce(contender, MIB) as pids:
            before = {pid: proc.cpu_seconds(pid) for pid in pids}
            time.sleep(_IDLE_SECONDS)
            used = max(proc.cpu_seconds(pid) - before[pid] for pid in pids)
        rows.append([contender.name, f"{used / _IDLE_SECONDS:.2%}"])
    console.print_table(["busiest rank", "share of a core"], rows)
