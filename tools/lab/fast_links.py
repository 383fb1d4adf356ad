"""The suite for links so fast that cores matter: its flags, and its table."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from tools.compare import console
from tools.lab import fast_collnet, fast_libweft, fast_nccl, fast_rows, reducer_core
from tools.lab.fast_rows import Result, Row, Venue
from tools.lab.network import LabError

_HEAD = ["", "predicted", "Weft", "peer", "its ms", "speed-up", "bare"]
_HEAD += ["Weft CPU", "bare CPU", "CPU ratio", "notes"]
_WIDTHS = [30, 9, 5, 9, 6, 8, 5, 8, 8, 9, 43]
_COMPRESS_HEAD, _COMPRESS_WIDTHS = ["lossless", "over off"], [8, 8]


def _reducer_core(venue: Venue, _: Sequence[Row]) -> Iterator[Result]:
    bits = reducer_core.float32_bits_per_core(venue.options)
    yield Result(notes=(f"{bits / 1e9:.1f} Gbit in a second of CPU",))


# Each yields a result for each row, in order.
_MEASURES: dict[str, Callable[[Venue, Sequence[Row]], Iterator[Result]]] = {
    fast_rows.LIBWEFT: fast_libweft.measure,
    fast_rows.COLLNET: fast_collnet.measure,
    fast_rows.NCCL: fast_nccl.measure,
    fast_rows.REDUCER_CORE: _reducer_core,
}


def _path(test: Callable[[Path], bool], what: str) -> Callable[[str], Path]:
    def parse(text: str) -> Path:
        if not test(Path(text)):
            raise argparse.ArgumentTypeError(f"{text!r} is not {what}")
        return Path(text).resolve()

    return parse


def _texts(text: str) -> list[str]:
    parts = [part.strip() for part in text.split(",")]
    if not all(parts) or len(set(parts)) < len(parts) or any(part[0] == "-" for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of different names, with commas")
    return parts


def add_flags(parser: argparse.ArgumentParser) -> None:
    about = "It sums float32, once for each row. Only with --hosts does it use --link."
    add = parser.add_argument_group("fast-links", about).add_argument
    add("--rows", type=_texts, default=[], metavar="TEXT,...", help="only those so named, in part")
    add("--compress", action="store_true", help="also time each row with lossless compression")
    add(
        "--programs",
        type=_path(lambda path: (path / "bare_sockets").is_file(), "a folder with bare_sockets"),
        metavar="DIR",
        help="holds a built bare_sockets",
    )
    add(
        "--nccl",
        type=_path(Path.is_file, "a file"),
        metavar="LIB",
        help="a libnccl.so.2 to use in place of PyTorch's",
    )
    add(
        "--hosts",
        type=_texts,
        metavar="HOST,...",
        help="your own, in place of the lab. They must see the checkout, the package, Python and "
        "--scratch at the same paths. WEFT_IFNAME chooses the interface, for peers too",
    )
    add(
        "--ssh",
        type=shlex.split,
        default="ssh",
        metavar="COMMAND",
        help="reaches them (default ssh)",
    )
    add(
        "--scratch",
        type=_path(Path.is_dir, "a folder"),
        metavar="DIR",
        help="a folder with a short path, where logs are kept (default: a temporary one)",
    )


def _measure_together(venue: Venue, rows: Sequence[Row]) -> Iterator[tuple[Row, Result]]:
    """A failure costs only the rest of these rows."""
    waiting = list(rows)
    try:
        console.progress(rows[0].name)
        for result in _MEASURES[rows[0].kind](venue, rows):
            yield waiting.pop(0), result
    except (LabError, AssertionError, OSError, subprocess.SubprocessError) as error:
        for index, row in enumerate(waiting):
            yield row, Result(failure="as above" if index else str(error) or repr(error))


def _results(venue: Venue, rows: Sequence[Row]) -> Iterator[tuple[Row, Result]]:
    hosts = venue.options.hosts
    for _, group in groupby(rows, key=lambda row: (row.kind, row.link)):
        fitting = []
        for row in group:
            if hosts and row.ranks + row.reducers > len(hosts):
                yield row, Result(notes=(f"skipped: needs {row.ranks + row.reducers} hosts",))
            else:
                fitting.append(row)
        if fitting:
            yield from _measure_together(venue, fitting)


def _cells(row: Row, result: Result, compress: bool) -> list[str]:
    def show(value: float, scale: float = 1e3) -> str:
        return console.show_samples([value], scale) if value else ""

    def ratio(above: float, below: float) -> str:
        return console.show_speed_up([above], [below]) if above and below else ""

    on = [show(result.on_seconds), ratio(result.off_seconds, result.on_seconds)]
    return [
        *(row.name, show(result.predicted), show(result.seconds)),
        *(result.peer, show(result.peer_seconds), ratio(result.peer_seconds, result.seconds)),
        *(show(result.bare_seconds), show(result.cpu_seconds, 1), show(result.bare_cpu_seconds, 1)),
        ratio(result.cpu_seconds, result.bare_cpu_seconds),
        *(on if compress else []),
        ", ".join([*result.notes, *(["FAILED"] if result.failure else [])]),
    ]


def _print_table(venue: Venue, rows: Sequence[Row]) -> None:
    failed, compress = [], venue.options.compress

    def lines() -> Iterator[list[str]]:
        for row, result in _results(venue, rows):
            yield _cells(row, result, compress)
            if result.failure:
                failed.append(row.name)
                print(f"{row.name}: {result.failure}", file=sys.stderr, flush=True)

    head, widths = list(_HEAD), list(_WIDTHS)
    if compress:
        head[-1:-1], widths[-1:-1] = _COMPRESS_HEAD, _COMPRESS_WIDTHS
    console.stream_table(head, widths, lines())
    if failed:
        raise LabError(f"these rows failed: {', '.join(failed)}")


def fast_links(options: Namespace) -> None:
    """Fast links: libweft, CollNet and NCCL beside their peers."""
    rows = fast_rows.choose_rows(options)
    print(
        f"{console.show_size(options.fast_size)} of float32, on "
        f"{', '.join(options.hosts) if options.hosts else 'the lab'}. Times are median ms. "
        'CPU is seconds for an allreduce, in all ranks and reducers. "Bare" is plain sockets.\n'
    )
    if options.compress:
        print('"Lossless" is Weft with its default compression, on bell-shaped float32.\n')
    with ExitStack() as stack:
        scratch = options.scratch or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-", dir="/tmp"))
        )
        # Gloo's ranks meet through a temporary file, which all hosts must see.
        stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = str(scratch)
        _print_table(Venue(options, scratch), rows)
