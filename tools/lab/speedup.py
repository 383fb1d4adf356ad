"""Suites for one job: what reducers gain, and whether `weftctl plan` foresees it."""

import dataclasses
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from statistics import median

from tools.compare import console, contenders, speed
from tools.compare.console import KIB, MIB
from tools.compare.contenders import Contender
from tools.compare.job import Work
from tools.lab import chart
from tools.lab.network import INTERFACE, Host
from tools.lab.testbed import Cost, Testbed

# Open MPI's own choice, then its algorithms for large messages, by their numbers in coll_tuned.
_ALGORITHMS = {"default": 0, "ring": 4, "segmented ring": 5, "Rabenseifner": 6}
_SIZES = [8, KIB, 8 * KIB, 32 * KIB, 128 * KIB, 512 * KIB, 2 * MIB, 8 * MIB]
_BASELINE = " (baseline)"


def work_for(options: Namespace) -> Work:
    size = options.size
    if size * 8 / options.link < 0.02:
        return Work([size], options.batches, batch_seconds=0.2, dtype=options.datatype)
    return Work([size], options.batches, iterations=2, warmups=1, dtype=options.datatype)


def describe(options: Namespace) -> str:
    return f"{console.show_size(options.size)} allreduce, {options.link / 1e6:g} Mbit/s links"


def _peers(options: Namespace, switch: Host) -> list[Contender]:
    return [contenders.gloo()] + [
        contenders.open_mpi(
            options.package,
            f"Open MPI, {name}",
            switch,
            pml="ob1",
            btl="tcp,self",
            btl_tcp_if_include=INTERFACE,
            coll_tuned_use_dynamic_rules="1",
            coll_tuned_allreduce_algorithm=str(number),
        )
        for name, number in _ALGORITHMS.items()
    ]


def _weft_name(reducers: int) -> str:
    return f"Weft, {reducers or 'no'} reducer{'' if reducers == 1 else 's'}"


def _race(options: Namespace, ranks: int, counts: Sequence[int]) -> dict[str, list[Cost]]:
    """Runs the peers, and each package with each number of reducers, once in each round."""
    packages = {"": options.package, **({_BASELINE: options.baseline} if options.baseline else {})}
    costs = defaultdict(list)
    for number in range(options.rounds):
        with ExitStack() as stack:
            labs = {tag: stack.enter_context(Testbed(path)) for tag, path in packages.items()}
            hosts = {tag: lab.add_hosts(ranks, options.link) for tag, lab in labs.items()}
            # The peers sum only float32, of the same size.
            peer_work = dataclasses.replace(work_for(options), dtype="float32")
            for peer in [] if options.no_peers else _peers(options, labs[""].network.switch):
                console.progress(f"{ranks} ranks: {peer.name}")
                costs[peer.name].append(labs[""].measure(peer, hosts[""], peer_work))
            # The packages take turns to go first.
            for wanted, tag in product(counts, sorted(labs, reverse=number % 2 == 1)):
                name, lab = _weft_name(wanted) + tag, labs[tag]
                console.progress(f"{ranks} ranks: {name}")
                lab.add_reducers(wanted - len(lab.fleet), options.link)
                costs[name].append(lab.measure(lab.weft(), hosts[tag], work_for(options)))
    return costs


def _over_baseline(costs: Mapping[str, Sequence[Cost]], name: str) -> str:
    if name + _BASELINE not in costs:
        return ""
    old, new = ([cost.seconds for cost in costs[key]] for key in (name + _BASELINE, name))
    return console.show_speed_up(old, new)


def table(options: Namespace) -> None:
    """Reducers against a ring."""
    rows, groups = [], []
    for ranks in sorted({ranks for ranks, _ in options.cases}):
        costs = _race(options, ranks, sorted({k for n, k in options.cases if n == ranks}))
        seconds = {name: median(cost.seconds for cost in runs) for name, runs in costs.items()}
        peers = [name for name in costs if not name.startswith("Weft")]
        ring = 2 * (ranks - 1) / ranks * options.size * 8 / options.link
        to_beat = min((seconds[name] for name in peers), default=ring)
        for name, runs in costs.items():
            reducer_bytes = median(cost.reducer_bytes for cost in runs)
            rows.append(
                [
                    f"{ranks} ranks: {name}",
                    console.show_samples([cost.seconds for cost in runs], 1e3),
                    f"{to_beat / seconds[name]:.2f}x",
                    f"{options.size / seconds[name] / 1e6:.1f}",
                    f"{median(cost.rank_bytes for cost in runs) / MIB:.1f}",
                    f"{reducer_bytes / MIB:.1f}" if reducer_bytes else "",
                    f"{median(cost.cpu_seconds for cost in runs) / options.size * 1e9:.1f}",
                    *([_over_baseline(costs, name)] if options.baseline else []),
                ]
            )
        # The chart has room for only the fastest of Open MPI's algorithms.
        slower = sorted((n for n in peers if n.startswith("Open MPI")), key=seconds.__getitem__)[1:]
        bars = [
            chart.Bar(name, time, None if name in peers else to_beat / time)
            for name, time in seconds.items()
            if name not in slower and not name.endswith(_BASELINE)
        ]
        groups.append(chart.Group(f"{ranks} ranks", bars))

    against = "a ring at the links' full rate" if options.no_peers else "the fastest peer"
    print(f"{describe(options)}. Speed-up is over {against}.\n")
    head = ["", "ms", "speed-up", "MB/s", "rank link, MiB", "reducer link, MiB", "CPU s/GB"]
    console.print_table([*head, "over baseline"] if options.baseline else head, rows)
    if options.chart:
        note = f"Shorter is faster. Speed-up is over {against}."
        options.chart.write_text(chart.draw(describe(options), note, groups))


def sizes(options: Namespace) -> None:
    """Small and medium messages, beside Gloo."""
    work = Work(_SIZES, options.batches, batch_seconds=0.1, warmups=1)
    for ranks in sorted({ranks for ranks, _ in options.cases}):
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(ranks, options.link)
            lab.add_reducers(ranks, options.link)
            field = [
                dataclasses.replace(lab.weft({"WEFT_REDUCERS": use}), name=_weft_name(count))
                for use, count in [("off", 0), ("require", ranks)]
            ]
            print(f"{ranks} ranks, {options.link / 1e6:g} Mbit/s links.\n")
            peers = [] if options.no_peers else [contenders.gloo()]
            speed.compare([*field, *peers], hosts, work, options.rounds, "ms")
            print()


def predict(options: Namespace) -> None:
    """Predicted and measured time."""
    link = options.link
    cases = [(n, k, link) for n, k in options.cases] + [(4, 2, 2 * link), (4, 4, link // 2)]
    rows = []
    for ranks, reducers, reducer_link in cases:
        name = f"{ranks} + {reducers}" + (f" at {reducer_link / 1e6:g} Mbit/s" if reducers else "")
        console.progress(name)
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(ranks, link)
            lab.add_reducers(reducers, reducer_link)
            expected = lab.predict(ranks, link, reducers, reducer_link, options.size)
            measured = median(
                lab.measure(lab.weft(), hosts, work_for(options)).seconds
                for _ in range(options.rounds)
            )
        error = expected / measured - 1
        rows.append([name, f"{expected * 1e3:.1f}", f"{measured * 1e3:.1f}", f"{error:+.1%}"])
    print(f"{describe(options)}.\n")
    console.print_table(["ranks + reducers", "predicted, ms", "measured, ms", "error"], rows)


def sidecar(options: Namespace) -> None:
    """The data plane in the sidecar, beside that in the process."""
    rows = []
    for reducers in [0, 4]:
        times: dict[str, list[float]] = {"thread": [], "sidecar": []}
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(4, options.link)
            lab.add_reducers(reducers, options.link)
            for mode in list(times) * options.rounds:
                contender = lab.weft({"WEFT_PROGRESS": mode})
                times[mode].append(lab.measure(contender, hosts, work_for(options)).seconds)
        share = median(times["thread"]) / median(times["sidecar"])
        samples = [console.show_samples(seconds, 1e3) for seconds in times.values()]
        rows.append([f"4 + {reducers}", *samples, f"{share:.0%}"])
    print(f"{describe(options)}.\n")
    console.print_table(
        ["ranks + reducers", "in the process, ms", "in the sidecar, ms", "speed"], rows
    )
