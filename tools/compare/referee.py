"""Runs contenders side by side, a batch at a time. tools/bench/turns.h is the other end.

A virtual machine's cores are moved about and shared, which changes on-host times severalfold from
one second to the next. Only batches that ran moments apart can be compared.
"""

import dataclasses
import select
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack

from tools.compare import console
from tools.compare.contenders import Contender
from tools.compare.job import Job, Work
from tools.lab.network import Host, LabError

_PATIENCE_SECONDS = 300


def _await_input(job: Job, source: socket.socket) -> None:
    for _ in range(_PATIENCE_SECONDS):
        if select.select([source], [], [], 1)[0]:
            return
        job.check()
    raise LabError(f"{job.name} was silent for {_PATIENCE_SECONDS} s:\n{job.log()}")


def _give_turn(job: Job, ranks: Sequence[socket.socket]) -> float:
    try:
        for rank in ranks:
            rank.send(b"go")
        for rank in ranks:
            _await_input(job, rank)
            seconds = float(rank.recv(64))
    except (OSError, ValueError):
        raise LabError(f"{job.name} failed:\n{job.log()}") from None
    return seconds


def race(
    field: Sequence[Contender], hosts: Sequence[Host], work: Work
) -> dict[Contender, list[list[float]]]:
    """Returns each contender's seconds, by size and then by batch. All results are checked."""
    times: dict[Contender, list[list[float]]] = {one: [] for one in field}
    with tempfile.TemporaryDirectory(prefix="weft-") as folder, ExitStack() as sockets:
        listener = sockets.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(f"{folder}/turns")
        listener.listen(len(hosts))
        jobs, ranks = {}, {}
        for one in field:
            jobs[one] = one.start(hosts, dataclasses.replace(work, turns=f"{folder}/turns"))
            ranks[one] = [sockets.enter_context(_accept(jobs[one], listener)) for _ in hosts]
        for size in work.sizes:
            console.progress(console.show_size(size))
            turns: dict[Contender, list[float]] = {one: [] for one in field}
            for one in list(field) * (work.batches + 2):
                turns[one].append(_give_turn(jobs[one], ranks[one]))
            for one in field:
                times[one].append(turns[one][1:-1])
        for job in jobs.values():
            job.finish()
    return times


def _accept(job: Job, listener: socket.socket) -> socket.socket:
    _await_input(job, listener)
    return listener.accept()[0]
