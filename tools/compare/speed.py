"""Suites that time an allreduce beside the peers."""

import os
from argparse import Namespace
from collections.abc import Sequence
from statistics import median

from tools.compare import console, contenders, referee
from tools.compare.console import KIB, MIB
from tools.compare.contenders import Contender
from tools.compare.job import Work
from tools.lab.network import Host, Network

_SIZES = [8, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB]
_FABRIC = {"WEFT_LANES": "fabric"}


def compare(
    field: Sequence[Contender], hosts: Sequence[Host], work: Work, rounds: int, unit: str = "us"
) -> None:
    """Prints everyone's times, and Weft's speed-up over the best peer at each size."""
    samples: dict[Contender, list[list[float]]] = {one: [[] for _ in work.sizes] for one in field}
    for _ in range(rounds):
        for one, times in referee.race(field, hosts, work).items():
            for old, new in zip(samples[one], times, strict=True):
                old += new

    scale = {"us": 1e6, "ms": 1e3}[unit]
    rows = [[one.name, *(console.show_samples(s, scale) for s in samples[one])] for one in field]
    if peers := [samples[one] for one in field if one.is_peer]:
        best = [min(column, key=median) for column in zip(*peers, strict=True)]
        for one in field:
            if not one.is_peer:
                ratios = map(_speed_up, best, samples[one])
                rows.append([f"**{one.name}: speed-up**", *ratios])
    console.print_table([unit, *map(console.show_size, work.sizes)], rows)


def _speed_up(peer: Sequence[float], own: Sequence[float]) -> str:
    """Each batch is compared with the peer's of the same turn."""
    return console.show_samples([a / b for a, b in zip(peer, own, strict=True)], unit="x")


def _race(options: Namespace, field: Sequence[Contender], ranks: int, sizes: list[int]) -> None:
    work = Work(options.sizes or sizes, options.batches, batch_seconds=options.batch_seconds)
    with Network() as network:
        compare(field, [network.add_host()] * ranks, work, options.rounds)


def _weft_on_one_host(options: Namespace) -> list[Contender]:
    return [
        contenders.weft(options.package, f"Weft, {buffers}", buffers)
        for buffers in ["weft_alloc", "malloc"]
    ]


def _open_mpi_on_one_host(options: Namespace) -> Contender:
    return contenders.open_mpi(options.package, "Open MPI", pml="ob1", btl="sm,self")


def same_host(options: Namespace) -> None:
    """Two ranks on one host."""
    field = _weft_on_one_host(options)
    if not options.no_peers:
        field += [
            _open_mpi_on_one_host(options),
            contenders.open_mpi_with_ucc(options.package, "sm,self"),
            contenders.mpich(options.package),
        ]
    _race(options, field, 2, _SIZES)


def tcp(options: Namespace) -> None:
    """Two ranks over TCP loopback."""
    field = [contenders.weft(options.package, "Weft", "malloc", _FABRIC)]
    if not options.no_peers:
        field += [
            contenders.open_mpi(
                options.package, "Open MPI", pml="ob1", btl="tcp,self", btl_tcp_if_include="lo"
            ),
            contenders.open_mpi_with_ucc(options.package, "tcp,self"),
            contenders.mpich(
                options.package,
                MPIR_CVAR_NOLOCAL="1",
                MPIR_CVAR_CH4_NETMOD="ofi",
                FI_PROVIDER="tcp",
            ),
            contenders.gloo(),
        ]
    _race(options, field, 2, _SIZES)


def fifo(options: Namespace) -> None:
    """Two ranks over TCP loopback, with the data plane in the sidecar."""
    field = [contenders.weft(options.package, "in the process", "malloc", _FABRIC)]
    for protocol in ["ll", "simple"]:
        env = {**_FABRIC, "WEFT_PROGRESS": "sidecar", "WEFT_PROTOCOL": protocol}
        field.append(contenders.weft(options.package, f"in the sidecar, {protocol}", "malloc", env))
    _race(options, field, 2, [8, 64 * KIB])


def crowded(options: Namespace) -> None:
    """Eight ranks on two cores."""
    field = [
        *_weft_on_one_host(options),
        contenders.weft(options.package, "Weft, TCP", "malloc", _FABRIC),
    ]
    if not options.no_peers:
        field.append(_open_mpi_on_one_host(options))
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        _race(options, field, 8, [8, 64 * KIB, 16 * MIB])
    finally:
        os.sched_setaffinity(0, cores)
