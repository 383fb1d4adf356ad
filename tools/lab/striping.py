"""The suite for hosts with several links."""

from argparse import Namespace
from statistics import median

from tools.compare import console
from tools.lab.speedup import work_for
from tools.lab.testbed import Testbed

# Each link's share of --link.
_CASES: list[list[float]] = [[1], [1, 0.5], [1, 1, 1, 1], [1, 0.04], [1, 0.5, 0.04]]


def striping(options: Namespace) -> None:
    """Several links between two hosts."""
    rows = []
    single = 0.0
    for shares in _CASES:
        rates = [int(share * options.link) for share in shares]
        name = " + ".join(f"{rate / 1e6:g}" for rate in rates)
        console.progress(name)
        with Testbed(options.package) as lab:
            hosts = lab.add_hosts(2, rates[0])
            for host in hosts:
                for rate in rates[1:]:
                    lab.network.add_link(host, rate)
            # Weft sees a shaper's rate, so also tell it that all links are alike.
            contenders = [lab.weft(), lab.weft({"WEFT_LINK_SPEED": f"{rates[0] / 1e6:g}M"})]
            samples = [
                [lab.measure(weft, hosts, work_for(options)).seconds for weft in contenders]
                for _ in range(options.rounds)
            ]
        rows.append([name])
        for column in zip(*samples, strict=True):
            seconds = median(column)
            single = single or seconds
            share = options.size * 8 / seconds / sum(rates)
            rows[-1] += [
                console.show_samples(column, 1e3),
                f"{share:.0%}",
                f"{single / seconds:.2f}x",
            ]
    print(
        f"{console.show_size(options.size)} allreduce. "
        "On the right, every link claims the same speed.\n"
    )
    console.print_table(["links, Mbit/s", *["ms", "of their sum", "of one link"] * 2], rows)
