"""The fast-links rows for libweft: weft-bench beside Gloo and beside bare sockets."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from tools.compare import contenders
from tools.compare.job import Job, Work
from tools.dev import workspace
from tools.lab import codecs
from tools.lab.fast_rows import GIGABIT, LOSSLESS, Result, Row, Venue, reducers_note
from tools.lab.network import Host, LabError
from tools.lab.remote import RemoteNetwork
from tools.lab.testbed import Testbed

_TIE = 1.02  # Times within this factor are the link's, and differ only by noise.


@dataclass(frozen=True)
class Floor:
    threads: int
    seconds: float
    cpu_seconds: float  # Of all ranks and reducers.


def bare_sockets(
    program: Path, hosts: Sequence[Host], ranks: int, threads: int, size: int, rounds: int
) -> Floor:
    """The hosts after the ranks' are reducers."""
    job, addresses = Job("bare sockets"), [host.address for host in hosts]
    for index, host in enumerate(hosts):
        job.start(host, [program, *map(str, [index, ranks, threads, size, rounds]), *addresses])
    reports = [json.loads(line) for line in job.output().splitlines()]
    seconds = max(report["seconds"] for report in reports if report["host"] < ranks)
    return Floor(threads, seconds, sum(report["cpu_seconds"] for report in reports))


def _thread_counts(bits: int) -> list[int]:
    return [1, 2] if bits <= 10 * GIGABIT else [2, 3, 4] if bits <= 25 * GIGABIT else [4, 6, 8]


def _add_floor(result: Result, venue: Venue, row: Row, hosts: Sequence[Host]) -> None:
    """Takes the fastest, or of those that tie, the one with the least CPU."""
    folder, rounds = venue.options.programs, venue.options.batches
    program = folder / "bare_sockets" if folder else workspace.build("//tools/lab:bare_sockets")
    floors = [
        bare_sockets(program, hosts, row.ranks, threads, venue.size, rounds)
        for threads in _thread_counts(row.bits)
    ]
    limit = _TIE * min(floor.seconds for floor in floors)
    best = min((one for one in floors if one.seconds <= limit), key=lambda one: one.cpu_seconds)
    result.bare_seconds, result.bare_cpu_seconds = best.seconds, best.cpu_seconds
    result.notes += (f"bare threads: {best.threads}",)


def _add_compressed(result: Result, lab: Testbed, hosts: Sequence[Host], work: Work) -> None:
    work = replace(work, data="bell")
    # Jobs that took turns would divide the reducers, and no referee reaches real hosts.
    if lab.fleet or isinstance(lab.network, RemoteNetwork):
        on = lab.measure(lab.weft(LOSSLESS), hosts, work).seconds
        result.off_seconds, result.on_seconds = result.seconds, on
    else:
        result.off_seconds, result.on_seconds = map(median, codecs.race(lab, hosts, work))


def measure(venue: Venue, rows: Sequence[Row]) -> Iterator[Result]:
    """The rows have one link rate."""
    work = Work([venue.size], venue.options.batches, iterations=2, warmups=1)
    gloo_seconds: dict[int, float] = {}  # By ranks.
    for row in rows:
        with venue.new_testbed() as lab:
            hosts = lab.add_hosts(row.ranks, row.link)
            fleet = lab.add_reducers(row.reducers, row.link)
            cost = lab.measure(lab.weft(), hosts, work)
            share = cost.reducer_bytes * row.reducers / (row.ranks * venue.size)
            result = Result(cost.seconds, venue.predict(row), cpu_seconds=cost.cpu_seconds)
            result.notes = reducers_note(row, share)
            try:
                if venue.options.compress:
                    _add_compressed(result, lab, hosts, work)
                if not venue.options.no_peers:
                    _add_floor(result, venue, row, [*hosts, *(r.host for r in fleet if r.host)])
                    if row.ranks not in gloo_seconds:
                        (timing,) = contenders.gloo().start(hosts, work).finish()
                        gloo_seconds[row.ranks] = timing.seconds
                    result.peer, result.peer_seconds = "Gloo", gloo_seconds[row.ranks]
            except LabError as error:  # Weft's own figures still stand.
                result.failure = str(error)
        yield result
