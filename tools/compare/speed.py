"""Suites that time an allreduce beside the peers."""

import dataclasses
import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from statistics import median

from tools.compare import console, contenders, referee
from tools.compare.console import KIB, MIB
from tools.compare.contenders import Contender
from tools.compare.job import Work
from tools.lab.network import Host, Network

_SIZES = [8, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB]
_FABRIC = {"WEFT_LANES": "fabric"}


def sample(
    entrants: Sequence[Contender], hosts: Sequence[Host], work: Work, rounds: int
) -> dict[Contender, list[list[float]]]:
    """Each entrant's seconds, by size and then by turn."""
    samples: dict[Contender, list[list[float]]] = {
        one: [[] for _ in work.sizes] for one in entrants
    }
    for number in range(rounds):
        # So that no contender always has its turn after the same other.
        order = entrants[::-1] if number % 2 else entrants
        for one, times in referee.race(order, hosts, work).items():
            for old, new in zip(samples[one], times, strict=True):
                old += new
    return samples


def compare(
    field: Sequence[Contender], hosts: Sequence[Host], work: Work, rounds: int, unit: str = "us"
) -> None:
    """Prints everyone's times, and Weft's speed-up over the best peer and over the baseline."""
    entrants = [each for one in field for each in (one, one.baseline) if each]
    samples = sample(entrants, hosts, work, rounds)
    scale = {"us": 1e6, "ms": 1e3}[unit]
    rows = [[one.name, *(console.show_samples(s, scale) for s in samples[one])] for one in entrants]
    if peers := [samples[one] for one in field if one.is_peer]:
        best = [min(column, key=median) for column in zip(*peers, strict=True)]
        for one in field:
            if not one.is_peer:
                ratios = map(console.show_speed_up, best, samples[one])
                rows.append([f"**{one.name}: speed-up**", *ratios])
    for one in field:
        if one.baseline:
            ratios = map(console.show_speed_up, samples[one.baseline], samples[one])
            rows.append([f"**{one.name}: over baseline**", *ratios])
    console.print_table([unit, *map(console.show_size, work.sizes)], rows)


def _race(options: Namespace, field: Sequence[Contender], ranks: int, sizes: list[int]) -> None:
    work = Work(options.sizes or sizes, options.batches, batch_seconds=options.batch_seconds)
    with Network() as network:
        compare(field, [network.add_host()] * ranks, work, options.rounds)


def _weft(
    options: Namespace, name: str, buffers: str, env: Mapping[str, str] | None = None
) -> Contender:
    own = contenders.weft(options.package, name, buffers, env)
    if not options.baseline:
        return own
    baseline = contenders.weft(options.baseline, f"{name} (baseline)", buffers, env)
    return dataclasses.replace(own, baseline=baseline)


def _weft_on_one_host(options: Namespace) -> list[Contender]:
    return [_weft(options, f"Weft, {buffers}", buffers) for buffers in ["weft_alloc", "malloc"]]


def _open_mpi_on_one_host(options: Namespace) -> Contender:
    return contenders.open_mpi(options.package, "Open MPI", pml="ob1", btl="sm,self")


def same_host(options: Namespace) -> None:
    """Ranks on one host."""
    cores = len(os.sched_getaffinity(0))
    for ranks in options.ranks:
        field = _weft_on_one_host(options)
        if not options.no_peers:
            field += [
                _open_mpi_on_one_host(options),
                contenders.open_mpi_with_ucc(options.package, "sm,self"),
            ]
            # It never yields, so on shared cores each message would wait out a time slice.
            field += [contenders.mpich(options.package)] if ranks <= cores else []
        print(f"{ranks} ranks, {cores} cores.\n")
        # All contenders hold their buffers at once.
        _race(options, field, ranks, [size for size in _SIZES if size * ranks <= 256 * MIB])
        print()


def tcp(options: Namespace) -> None:
    """Two ranks over TCP loopback."""
    field = [_weft(options, "Weft", "malloc", _FABRIC)]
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
    field = [_weft(options, "in the process", "malloc", _FABRIC)]
    for protocol in ["ll", "simple"]:
        env = {**_FABRIC, "WEFT_PROGRESS": "sidecar", "WEFT_PROTOCOL": protocol}
        field.append(_weft(options, f"in the sidecar, {protocol}", "malloc", env))
    _race(options, field, 2, [8, 64 * KIB])


def crowded(options: Namespace) -> None:
    """Eight ranks on two cores."""
    field = [
        *_weft_on_one_host(options),
        _weft(options, "Weft, TCP", "malloc", _FABRIC),
    ]
    if not options.no_peers:
        field.append(_open_mpi_on_one_host(options))
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        _race(options, field, 8, [8, 64 * KIB, 16 * MIB])
    finally:
        os.sched_setaffinity(0, cores)
