"""Suites in which links are not what they claim, or do not stay as they were."""

import dataclasses
import threading
from argparse import Namespace
from collections.abc import Sequence
from statistics import median

from tools.compare import console, contenders
from tools.compare.job import Work
from tools.lab import delay_line
from tools.lab.process import Rank, do, succeed, tell
from tools.lab.speedup import describe, work_for
from tools.lab.testbed import Testbed

_MEGA = 10**6
_ADAPTING, _STEADY = 10, 20  # Seconds.
_DELAYED_LINK = 200 * _MEGA  # What the delay line carries for eight hosts on a part of one core.


def _pace(ranks: Sequence[Rank], size: int, seconds: float) -> float:
    """The seconds of one allreduce, averaged over that long."""
    tell(ranks, "pace", count=size // 4, seconds=seconds)
    return float(succeed(ranks, timeout=seconds + 300)[0]["seconds"])


def _ring_seconds(ranks: int, size: int, link: int) -> float:
    return 2 * (ranks - 1) / ranks * size * 8 / link


def _degrade(options: Namespace, reducers: int) -> list[str]:
    size, link = options.size, options.link
    with Testbed(options.package) as lab:
        hosts = lab.add_hosts(4, link)
        alone = lab.job(4, {"WEFT_JOB": "alone", "WEFT_REDUCERS": "off"}, hosts)
        _pace(alone, size, 1)
        without = _pace(alone, size, 5)
        do(alone, "leave")

        lab.add_reducers(reducers, link)
        changing = lab.network.hosts[-1]
        ranks = lab.job(4, hosts=hosts)
        _pace(ranks, size, 3)
        epochs = -ranks[0].log().count("epoch")
        times = [_pace(ranks, size, _STEADY)]
        epochs += ranks[0].log().count("epoch")
        for rate in [max(link // 20, _MEGA), link]:
            change = threading.Timer(1, lab.network.set_rate, [changing, rate])
            change.start()
            _pace(ranks, size, 1 + _ADAPTING)
            change.join()
            times.append(_pace(ranks, size, _STEADY))
        do(ranks, "sum", count=size // 4)
    cells = [f"{seconds * 1e3:.0f} ms, {without / seconds:.2f}x" for seconds in times]
    return [f"4 + {reducers}", f"{without * 1e3:.0f} ms", *cells, str(epochs)]


def degraded(options: Namespace) -> None:
    """One reducer's link drops to a twentieth in mid-job, and recovers."""
    rows = []
    for reducers in [1, 2]:
        console.progress(f"4 + {reducers}")
        rows.append(_degrade(options, reducers))
    print(
        f"{describe(options)}. Each time is the mean over {_STEADY} s, from {_ADAPTING} s after "
        "the change. Speed-up is over the job with no reducers.\n"
    )
    head = ["ranks + reducers", "no reducers", "before", "while slow", "after", "epochs before"]
    console.print_table(head, rows)


def misreported(options: Namespace) -> None:
    """Five ranks and two reducers at 400 Mbit/s that report other speeds."""
    link, work = 400 * _MEGA, work_for(options)
    # Shares may take some seconds to follow the measurements.
    adapted = dataclasses.replace(work, warmups=1 + int(5 / _ring_seconds(5, options.size, link)))
    to_beat, rows = _ring_seconds(5, options.size, link), []
    if not options.no_peers:
        with Testbed(options.package) as lab:
            peer_work = dataclasses.replace(work, dtype="float32")
            to_beat = lab.measure(contenders.gloo(), lab.add_hosts(5, link), peer_work).seconds
    for ranks, reducers in [("", ""), ("", "10G"), ("10G", ""), ("10G", "10G"), ("50M", "")]:
        console.progress(f"ranks claim {ranks or 'the truth'}, reducers {reducers or 'the truth'}")
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(5, link)
            for host in lab.add_hosts(2, link):
                lab.reducer("", *([f"--link-speed={reducers}"] if reducers else []), host=host)
            weft = lab.weft({"WEFT_LINK_SPEED": ranks})
            times = [lab.measure(weft, hosts, adapted).seconds for _ in range(options.rounds)]
        cells = [console.show_samples(times, 1e3), f"{to_beat / median(times):.2f}x"]
        rows.append([ranks or "400M", reducers or "400M", *cells])
    against = "a ring at the links' full rate" if options.no_peers else "Gloo"
    print(
        f"{console.show_size(options.size)} allreduce, after about 5 s of them. "
        f"Speed-up is over {against}, at {to_beat * 1e3:.0f} ms.\n"
    )
    console.print_table(["ranks claim", "reducers claim", "ms", "speed-up"], rows)


def rails(options: Namespace) -> None:
    """Ten runs on rails of 400 and 150 Mbit/s."""
    fast, slow = 400 * _MEGA, 150 * _MEGA
    shares = []
    for run in range(10):
        console.progress(f"run {run + 1}")
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(2, fast)
            for host in hosts:
                lab.network.add_link(host, slow)
            seconds = lab.measure(lab.weft(), hosts, work_for(options)).seconds
        shares.append(_ring_seconds(2, options.size, fast + slow) / seconds)
    print(f"{console.show_size(options.size)} allreduce on two ranks.\n")
    rows = [[str(run + 1), f"{share:.0%}"] for run, share in enumerate(shares)]
    console.print_table(["run", "of their sum"], [*rows, ["worst", f"{min(shares):.0%}"]])


def _small_sums(options: Namespace, dead: int | None) -> list[float]:
    """The seconds of one in a job's first 200 ms, and from its fifth second on."""
    with Testbed(options.package) as lab:
        hosts = lab.add_hosts(2, options.link)
        if dead is not None:
            for host in hosts:
                lab.network.add_link(host, options.link)
            lab.network.isolate(hosts, dead)
        ranks = [lab.rank(rank, 2, host=host) for rank, host in enumerate(hosts)]
        do(ranks, "join")
        first, _, later = (_pace(ranks, 8, seconds) for seconds in (0.2, 4, 2))
        do(ranks, "sum")
    return [first, later]


def dead_lane(options: Namespace) -> None:
    """One of two lanes never answers."""
    cases = {"one lane": None, "the first of two is dead": 0, "the second of two is dead": 1}
    runs: dict[str, list[list[float]]] = {name: [] for name in cases}
    for name in list(cases) * max(options.rounds, 3):
        console.progress(name)
        runs[name].append(_small_sums(options, cases[name]))
    rows = []
    for name, own in runs.items():
        rows.append([name])
        for phase in range(2):
            times, single = ([run[phase] for run in some] for some in (own, runs["one lane"]))
            rows[-1] += [console.show_samples(times, 1e6), f"{median(times) / median(single):.2f}x"]
    print("8 B allreduce on two ranks. Ratios are of times, so lower is better.\n")
    console.print_table(["", "first 200 ms, µs", "of one lane", "later, µs", "of one lane"], rows)


def round_trip(options: Namespace) -> None:
    """Links with a long round trip."""
    link, delays = min(options.link, _DELAYED_LINK), [0, 1, 10]
    work = Work([options.size], options.batches, iterations=1, warmups=2, dtype=options.datatype)
    rows = []
    for ranks, reducers in [(2, 0), (4, 0), (4, 4)]:
        rows.append([f"{ranks} + {reducers}"])
        # With as many reducers as ranks, a link carries the buffer once.
        least = _ring_seconds(2 if reducers else ranks, options.size, link)
        for milliseconds in delays:
            console.progress(f"{rows[-1][0]}, {milliseconds} ms")
            with Testbed(options.package) as lab:
                hosts = lab.add_hosts(ranks, link)
                lab.add_reducers(reducers, link)
                delay_line.insert(lab.network, milliseconds / 1e3)
                runs = (lab.measure(lab.weft(), hosts, work) for _ in range(options.rounds))
                rows[-1].append(f"{least / median(cost.seconds for cost in runs):.0%}")
    print(
        f"{console.show_size(options.size)} allreduce, {link / 1e6:g} Mbit/s links. Shares of the "
        "line rate, by added round trip. Even at 0 ms, frames cross the delay line.\n"
    )
    console.print_table(["ranks + reducers", *(f"{delay} ms" for delay in delays)], rows)
