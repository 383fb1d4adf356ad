"""Suites for what the codecs gain, as speed over WEFT_COMPRESS=off."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tools.compare import console, referee
from tools.compare.job import Work
from tools.lab.network import Host, parse_rate
from tools.lab.testbed import Testbed


@dataclass(frozen=True)
class Case:
    name: str
    data: str
    dtype: str
    ranks: int
    link: str = "400M"
    mode: str = "lossless"


_CASES = [
    Case("bfloat16", "bell", "bfloat16", 2),
    Case("float32", "bell", "float32", 2),
    Case("bfloat16 widened to float32", "autocast", "float32", 4),
    Case("random integers", "random", "int32", 3),
    Case("float32 with int8", "bell", "float32", 5, "200M", "int8"),
]
_FAST_CASE = Case("bfloat16", "bell", "bfloat16", 2, "10G")


def race(
    lab: Testbed, hosts: Sequence[Host], work: Work, mode: str = "lossless"
) -> tuple[list[float], list[float]]:
    """Each batch's seconds with compression off, and in that mode. The two jobs take turns."""
    off, on = (lab.weft({"WEFT_COMPRESS": value}) for value in ("off", mode))
    times = referee.race([off, on], hosts, work)
    return times[off][0], times[on][0]


def _cells(options: Namespace, case: Case, size: int) -> list[str]:
    console.progress(case.name)
    work = Work([size], options.batches, iterations=2, warmups=1, dtype=case.dtype, data=case.data)
    link, error = parse_rate(case.link), "none"
    with Testbed(options.package) as lab:
        hosts = lab.add_hosts(case.ranks, link)
        rounds = [race(lab, hosts, work, case.mode) for _ in range(options.rounds)]
        if case.mode == "int8":
            once = replace(work, batches=1, iterations=1, warmups=0)
            (timing,) = lab.weft({"WEFT_COMPRESS": case.mode}).start(hosts, once).finish()
            error = f"{timing.error:.2%}"
    off, on = ([time for part in side for time in part] for side in zip(*rounds, strict=True))
    return [
        *(case.name, str(case.ranks), f"{link / 1e6:g}"),
        *(console.show_samples(times, 1e3) for times in (off, on)),
        *(console.show_speed_up(off, on), error),
    ]


def _table(options: Namespace, cases: Sequence[Case], size: int) -> None:
    print(
        f"{console.show_size(size)} allreduce. Floats are bell-shaped. The codec is lossless "
        "unless it is named, and the error is over the sum's norm.\n"
    )
    head = ["data", "ranks", "Mbit/s", "off, ms", "on, ms", "speed-up", "error"]
    rows = (_cells(options, case, size) for case in cases)
    console.stream_table(head, [27, 5, 6, 9, 9, 10, 5], rows)


def codecs(options: Namespace) -> None:
    """Compression on slow links, by kind of data."""
    _table(options, _CASES, options.size)


def codecs_fast(options: Namespace) -> None:
    """Compression at 10 Gbit/s."""
    _table(options, [_FAST_CASE], options.fast_size)
