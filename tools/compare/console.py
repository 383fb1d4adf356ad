"""What `./dev bench` and `./dev lab` share: arguments in, Markdown out."""

import argparse
import os
import re
import signal
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain

from tools.compare import proc
from tools.lab import programs
from tools.lab.network import LabError

KIB, MIB, GIB = 2**10, 2**20, 2**30

# Measures something and prints it. Its docstring's first line is its heading and its help.
Suite = Callable[[argparse.Namespace], None]


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+)([KMG]?)", text.upper())
    value = int(match[1]) * {"": 1, "K": KIB, "M": MIB, "G": GIB}[match[2]] if match else 0
    if value == 0 or value % 4 != 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a multiple of 4 bytes such as 8 or 16M")
    return value


def sizes(text: str) -> list[int]:
    return [size(part) for part in text.split(",")]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def show_size(value: int) -> str:
    for unit, name in [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")]:
        if value % unit == 0:
            return f"{value // unit} {name}"
    return f"{value} B"


def show_samples(samples: Sequence[float], scale: float = 1, unit: str = "") -> str:
    """The median to three digits and, of several samples, half their interquartile range."""
    median = statistics.median(samples)
    value = median * scale
    text = f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}{unit}"
    if len(samples) == 1:
        return text
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return f"{text} ±{(high - low) / 2 / median:.0%}"


def show_speed_up(other: Sequence[float], own: Sequence[float]) -> str:
    """Each time is compared with the other's of the same turn."""
    return show_samples([a / b for a, b in zip(other, own, strict=True)], unit="x")


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown that also reads well in a terminal."""
    table = list(rows)
    widths = [max(3, *map(len, column)) for column in zip(head, *table, strict=True)]
    stream_table(head, widths, table)


def stream_table(head: Sequence[str], widths: Sequence[int], rows: Iterable[Sequence[str]]) -> None:
    """As print_table, but each row appears as soon as `rows` yields it."""
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for first, *others in chain([head, rule], rows):
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        print(f"| {' | '.join(cells)} |", flush=True)


def progress(text: str) -> None:
    """Says what is running, to a person who is watching."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}\r", end="", file=sys.stderr, flush=True)


def _title(suite: Suite) -> str:
    return (suite.__doc__ or "").splitlines()[0].rstrip(".")


def new_parser(
    prog: str, description: str, suites: Mapping[str, Suite], paired: Sequence[str]
) -> argparse.ArgumentParser:
    """`paired` names the suites that can measure a baseline."""
    listing = "".join(f"\n  {name:<14} {_title(suite)}" for name, suite in suites.items())
    parser = argparse.ArgumentParser(
        prog=prog,
        description=description,
        epilog=f"suites:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help='what to run, or "all"')
    parser.add_argument("--no-peers", action="store_true", help="run only Weft")
    parser.add_argument(
        "--package",
        type=programs.package,
        metavar="DIR",
        help="run this package's programs, not this tree's. Microbenchmarks are still built",
    )
    parser.add_argument(
        "--baseline",
        type=programs.package,
        metavar="DIR",
        help=f"another package, to measure by turns with this one in: {', '.join(paired)}",
    )
    parser.set_defaults(paired=paired)
    return parser


def run(options: argparse.Namespace, suites: Mapping[str, Suite], default: Sequence[str]) -> int:
    """Runs the chosen suites and returns the exit status."""
    if options.baseline:
        suites = {name: suites[name] for name in options.paired}
        default = [name for name in default if name in suites]
    names = list(suites) if options.suites == ["all"] else options.suites or default
    for name in names:
        if name not in suites:
            kind = " that takes --baseline" if options.baseline else ""
            print(f"no suite {name!r}{kind}: choose from {', '.join(suites)}", file=sys.stderr)
            return 2
    # Leave by an exception, so that every network is closed.
    for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
        signal.signal(number, lambda received, _: sys.exit(128 + received))

    # Patterns shrink far more than real data. A suite that measures a codec sets its own mode.
    os.environ["WEFT_COMPRESS"] = "off"

    status = 0
    print(f"Machine: {proc.machine()}")
    print("\nUnless a table says otherwise, data is a fixed pattern and WEFT_COMPRESS is off.")
    if options.baseline:
        print(f"\nBaseline: {options.baseline}")
    for name in names:
        print(f"\n### {_title(suites[name])}\n", flush=True)
        try:
            suites[name](options)
        except LabError as error:
            print(f"{name}: {error}", file=sys.stderr, flush=True)
            status = 1
    return status
