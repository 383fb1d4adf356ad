"""Suites for hosts of several ranks, and for every collective.

Ranks find each other's memory through a socket of their network namespace, so those of one lab
host share memory and those of two do not.
"""

import argparse
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from tools.compare import console, contenders, speed
from tools.compare.console import KIB, MIB
from tools.compare.contenders import Contender
from tools.compare.job import Work
from tools.lab.network import INTERFACE, Host
from tools.lab.testbed import Testbed

LINK = "400M"
_SUM_LAYOUTS, _OTHER_LAYOUTS = "2x4,3x2,4x2+4", "4x1,2x2"
_SIZES = [KIB, 64 * KIB, MIB, 4 * MIB]
_HEADER_BYTES = 14 + 20 + 32  # Ethernet, IPv4, and TCP with timestamps.
# Open MPI's own choices are made for fast networks. These, of coll_tuned, send the least.
_SEGMENTED = {"algorithm": "pipeline", "algorithm_segmentsize": str(32 * KIB)}
_FOR_SLOW_LINKS: dict[str, tuple[str, dict[str, str]]] = {
    "allreduce": ("allreduce", {"algorithm": "ring"}),
    "allgather": ("allgather", {"algorithm": "ring"}),
    "reduce_scatter": ("reduce_scatter_block", {"algorithm": "recursive_halving"}),
    "broadcast": ("bcast", _SEGMENTED),
    "reduce": ("reduce", _SEGMENTED),
    "gather": ("gather", {"algorithm": "basic_linear"}),
    "scatter": ("scatter", {"algorithm": "linear_nb"}),
    "alltoall": ("alltoall", {"algorithm": "linear"}),
    "alltoallv": ("alltoallv", {"algorithm": "basic_linear"}),
}
_COLLECTIVES = [*_FOR_SLOW_LINKS, "sendrecv", "barrier"]


@dataclass(frozen=True)
class Layout:
    hosts: int
    ranks: int  # On each.
    reducers: int

    def __str__(self) -> str:
        fleet = f" + {self.reducers} reducers" if self.reducers else ""
        return f"{self.hosts} hosts of {self.ranks}{fleet}"

    def build(self, lab: Testbed, link: int) -> list[Host]:
        """Returns each rank's host."""
        hosts = lab.add_hosts(self.hosts, link)
        lab.add_reducers(self.reducers, link)
        return [host for host in hosts for _ in range(self.ranks)]

    def least_sent(self) -> tuple[float, float]:
        """By a host and by a reducer, for each byte of an allreduce. As collnet/plan/shares.h."""
        ring, k = 2 * (self.hosts - 1) / self.hosts, self.reducers
        if k == 0 or ring <= 1:
            return ring, 0
        moved = min(1, ring * k / (self.hosts + (ring - 1) * k))
        return ring - moved * (ring - 1), moved * self.hosts / k


def _layouts(text: str) -> list[Layout]:
    layouts = []
    for part in text.split(","):
        match = re.fullmatch(r"([2-9]|[1-9]\d)x([1-9]\d?)(?:\+(\d\d?))?", part)
        if not match:
            raise argparse.ArgumentTypeError(
                f"{part!r} is not HOSTSxRANKS[+REDUCERS] with 2 to 99 hosts, such as 4x2+4"
            )
        layouts.append(Layout(int(match[1]), int(match[2]), int(match[3] or 0)))
    return layouts


def _collectives(text: str) -> list[str]:
    for name in text.split(","):
        if name not in _COLLECTIVES:
            raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(_COLLECTIVES)}")
    return text.split(",")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(f"nodes and collectives, whose --link is {LINK}").add_argument
    add(
        "--layouts",
        type=_layouts,
        metavar="HOSTSxRANKS[+REDUCERS],...",
        help=f"default {_SUM_LAYOUTS} for nodes, and {_OTHER_LAYOUTS} for collectives",
    )
    add(
        "--collectives",
        type=_collectives,
        default=[name for name in _COLLECTIVES if name != "allreduce"],
        metavar="NAME,...",
        help="as weft-bench names them (default all but allreduce)",
    )
    add(
        "--sizes",
        type=console.sizes,
        default=_SIZES,
        help="for collectives, as weft-bench counts them (default 1K,64K,1M,4M)",
    )


@dataclass(frozen=True)
class _Run:
    """Of one allreduce. Lists have an entry for each NIC."""

    seconds: float
    sent: list[float]
    headers: list[float]  # Part of `sent`.


def _run(contender: Contender, ranks: Sequence[Host], nics: Sequence[Host], work: Work) -> _Run:
    before = [(nic.link_bytes()[0], nic.packets_sent()) for nic in nics]
    (timing,) = contender.start(ranks, work).finish()
    run = _Run(timing.seconds, [], [])
    for nic, (sent, packets) in zip(nics, before, strict=True):
        run.sent.append((nic.link_bytes()[0] - sent) / timing.runs)
        run.headers.append((nic.packets_sent() - packets) * _HEADER_BYTES / timing.runs)
    return run


def _sum_rows(options: Namespace, layout: Layout) -> Iterator[list[str]]:
    work = Work([options.size], options.batches, iterations=2, warmups=1)
    with Testbed(options.package) as lab:
        ranks = layout.build(lab, options.node_link)
        nics = [*dict.fromkeys(ranks), *(reducer.host for reducer in lab.fleet if reducer.host)]
        field = [*([] if options.no_peers else [contenders.gloo()]), lab.weft()]
        runs: dict[Contender, list[_Run]] = {one: [] for one in field}
        for one in field * options.rounds:
            console.progress(f"{layout}: {one.name}")
            runs[one].append(_run(one, ranks, nics, work))

    by_host, by_reducer = layout.least_sent()
    times = {one: [run.seconds for run in runs[one]] for one in field}
    for one in field:
        title = [f"{layout}: {one.name}", console.show_samples(times[one], 1e3)]
        title.append("" if one is field[0] else console.show_speed_up(times[field[0]], times[one]))
        for nic in range(layout.hosts if one.is_peer else len(nics)):
            is_host = nic < layout.hosts
            sent = median(run.sent[nic] for run in runs[one]) / options.size
            headers = median(run.headers[nic] for run in runs[one]) / options.size
            least = by_host if is_host else by_reducer
            yield [
                *(title if nic == 0 else [""] * len(title)),
                f"host {nic}" if is_host else f"reducer {nic - layout.hosts}",
                *(f"{passes:.3f}" for passes in (sent, headers, least)),
                f"{sent / least - 1:+.1%}" if least and not one.is_peer else "",
            ]


def nodes(options: Namespace) -> None:
    """Allreduce on hosts of several ranks, and what each NIC sends."""
    layouts = options.layouts or _layouts(_SUM_LAYOUTS)
    print(
        f"{console.show_size(options.size)} of float32 in malloc buffers, "
        f"{options.node_link / 1e6:g} Mbit/s links. Bytes are in buffers for each allreduce.\n"
        '"Sent" is the interface\'s counter over the whole job, with nothing taken off: it includes'
        " headers,\nacknowledgements, joining and barriers. "
        f'"Headers" is the part that {_HEADER_BYTES} bytes a packet make up.\n'
        'An offloaded packet of up to 64 KiB counts one header. "Least" is the payload of the plan,'
        " with a host\nas one sender.\n"
    )
    console.stream_table(
        ["", "ms", "over Gloo", "NIC", "sent", "headers", "least", "excess"],
        [31, 9, 9, 9, 6, 7, 6, 7],
        (row for layout in layouts for row in _sum_rows(options, layout)),
    )


def _open_mpi(options: Namespace, switch: Host, collective: str) -> list[Contender]:
    """With its own choice of algorithm, which may have two levels, and with ours."""
    settings = {"pml": "ob1", "btl": "sm,tcp,self", "btl_tcp_if_include": INTERFACE}
    variants = {"Open MPI": settings}
    if collective in _FOR_SLOW_LINKS:
        name, choice = _FOR_SLOW_LINKS[collective]
        forced = {f"coll_tuned_{name}_{key}": text for key, text in choice.items()}
        variants["Open MPI, tuned"] = {
            **settings,
            **forced,
            "coll": "^han",
            "coll_tuned_use_dynamic_rules": "1",
        }
    return [contenders.open_mpi(options.package, n, switch, **s) for n, s in variants.items()]


def _rows(options: Namespace, lab: Testbed, ranks: Sequence[Host]) -> Iterator[list[str]]:
    weft, gloo = lab.weft(), [] if options.no_peers else [contenders.gloo()]
    for collective in options.collectives:
        work = Work(
            [4] if collective == "barrier" else options.sizes,
            options.batches,
            batch_seconds=0.04,
            warmups=1,
            collective=collective,
            # The peers' broadcasts have one buffer.
            placement="in-place" if collective == "broadcast" else "out-of-place",
        )
        mpi = [] if options.no_peers else _open_mpi(options, lab.network.switch, collective)
        samples = speed.sample([weft, *gloo, *mpi], ranks, work, options.rounds)
        for index, size in enumerate(work.sizes):
            own = samples[weft][index]
            name = collective + ("" if collective == "barrier" else f", {console.show_size(size)}")
            row = [name, console.show_samples(own, 1e6)]
            if not options.no_peers:
                peers = [min((samples[one][index] for one in k), key=median) for k in (gloo, mpi)]
                row += [console.show_samples(times, 1e6) for times in peers]
                row += [console.show_speed_up(t, own) for t in (peers[0], min(peers, key=median))]
            yield row


def collectives(options: Namespace) -> None:
    """Every other collective, beside Gloo and Open MPI."""
    head = ["us", "Weft"]
    head += [] if options.no_peers else ["Gloo", "Open MPI", "over Gloo", "over the better"]
    for layout in options.layouts or _layouts(_OTHER_LAYOUTS):
        print(f"{layout}, {options.node_link / 1e6:g} Mbit/s links, float32 in malloc buffers.\n")
        with Testbed(options.package) as lab:
            rows = _rows(options, lab, layout.build(lab, options.node_link))
            console.stream_table(head, [23, *(max(12, len(name)) for name in head[1:])], rows)
        print()
