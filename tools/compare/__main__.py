"""Measures Weft beside its peers on this machine, and prints Markdown. Keep the machine quiet."""

import sys

from tools.compare import console, footprint, kernels, net, observing, speed

# To add a suite, write a console.Suite and name it here.
SUITES: dict[str, console.Suite] = {
    "kernels": kernels.kernels,
    "same-host": speed.same_host,
    "tcp": speed.tcp,
    "net": net.net,
    "crowded": speed.crowded,
    "memory": footprint.memory,
    "idle": footprint.idle,
    "fifo": speed.fifo,
    "faults": observing.faults,
    "counters": observing.counters,
    "joins": observing.joins,
}


def _counts(text: str) -> list[int]:
    return [console.count(part) for part in text.split(",")]


def main() -> int:
    parser = console.new_parser(
        "./dev bench", __doc__, SUITES, paired=["same-host", "tcp", "crowded", "fifo"]
    )
    parser.add_argument(
        "--sizes", type=console.sizes, help="instead of each suite's own, such as 8,1K,16M"
    )
    parser.add_argument("--ranks", type=_counts, default="2,8", help="for same-host (default 2,8)")
    parser.add_argument("--rounds", type=console.count, help="runs of each contender (default 3)")
    parser.add_argument("--quick", action="store_true", help="one short round, up to 16 MiB")
    options = parser.parse_args()
    options.rounds = options.rounds or (1 if options.quick else 3)
    options.batches, options.batch_seconds = (3, 0.02) if options.quick else (11, 0.03)
    if options.quick and not options.sizes:
        options.sizes = console.sizes("8,64K,16M")
    return console.run(options, SUITES, default=list(SUITES))


if __name__ == "__main__":
    sys.exit(main())
