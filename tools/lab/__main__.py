"""Runs Weft and its peers on hosts with shaped links, made of namespaces, and prints Markdown."""

import argparse
import re
import sys
from pathlib import Path

from tools.compare import console
from tools.lab import (
    adapting,
    churn,
    codecs,
    fast_links,
    network,
    nodes,
    pytorch,
    reducer_core,
    scale,
    setups,
    sharing,
    sound,
    speedup,
    striping,
    verdicts,
)

_LINK, _SIZE, _FAST_SIZE = "500M", "16M", "256M"

# To add a suite, write a console.Suite and name it here.
SUITES: dict[str, console.Suite] = {
    "table": speedup.table,
    "sizes": speedup.sizes,
    "predict": speedup.predict,
    "sidecar": speedup.sidecar,
    "nodes": nodes.nodes,
    "collectives": nodes.collectives,
    "two-jobs": sharing.two_jobs,
    "eight-groups": sharing.eight_groups,
    "slow-reducer": sharing.slow_reducer,
    "many-reducers": sharing.many_reducers,
    "frozen": sharing.frozen,
    "striping": striping.striping,
    "degraded": adapting.degraded,
    "misreported": adapting.misreported,
    "rails": adapting.rails,
    "dead-lane": adapting.dead_lane,
    "round-trip": adapting.round_trip,
    "setups": setups.setups,
    "churn": churn.churn,
    "verdicts": verdicts.verdicts,
    "sound": sound.sound,
    "fast-links": fast_links.fast_links,
    "codecs": codecs.codecs,
    "codecs-fast": codecs.codecs_fast,
    "ddp": pytorch.ddp,
    "python-calls": pytorch.small_calls,
    "reducer-core": reducer_core.reducer_core,
    "many-ranks": scale.many_ranks,
    "model": scale.model,
    "scale": scale.scale,
}


def _rate(text: str) -> int:
    try:
        return network.parse_rate(text)
    except network.LabError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _cases(text: str) -> list[tuple[int, int]]:
    cases = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d\d?)\+(\d\d?)", part)
        if not match or int(match[1]) < 2:
            raise argparse.ArgumentTypeError(f"{part!r} is not RANKS+REDUCERS, from 2+0 to 99+99")
        cases.append((int(match[1]), int(match[2])))
    return cases


def _new_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in a folder that exists")
    return path


def main() -> int:
    parser = console.new_parser("./dev lab", __doc__, SUITES, paired=["table"])
    add = parser.add_argument
    add("--link", type=_rate, help=f"bit/s each way (default {_LINK})")
    add(
        "--size",
        type=console.size,
        help=f"of an allreduce (default {_SIZE}, fast-links and codecs-fast {_FAST_SIZE})",
    )
    add("--datatype", choices=["float32", "bfloat16"], default="float32", help="for Weft")
    add(
        "--cases",
        type=_cases,
        default="4+0,4+1,4+2,4+4,8+0,8+8",
        help="ranks + reducers, for table and predict (default %(default)s)",
    )
    add("--rounds", type=console.count, default=1, help="runs of each case (default 1)")
    add("--batches", type=console.count, default=3, help="timed batches in a run (default 3)")
    add("--chart", type=_new_file, metavar="FILE.svg", help="where to draw the table")
    for suite in (fast_links, nodes, setups, churn, verdicts, sound):
        suite.add_flags(parser)
    options = parser.parse_intermixed_args()
    end = options.suites.index("verdicts") + 1 if "verdicts" in options.suites else None
    options.suites, options.words = options.suites[:end], options.suites[end:] if end else []
    if options.hosts and options.suites != ["fast-links"]:
        parser.error("only the suite fast-links takes --hosts")
    if options.hosts and not options.link:
        parser.error("--hosts needs --link, the speed of their links, such as 25G")
    if options.hosts and not options.scratch:
        parser.error("--hosts needs --scratch, a folder that all of them see")
    options.node_link = options.link or _rate(nodes.LINK)
    options.fast_size = options.size or console.size(_FAST_SIZE)
    options.size, options.link = options.size or console.size(_SIZE), options.link or _rate(_LINK)
    return console.run(options, SUITES, default=["table"])


if __name__ == "__main__":
    sys.exit(main())
