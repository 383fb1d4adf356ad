"""The rows of the fast-links table: what each one runs, where, and what it yields."""

import json
import os
import subprocess
import tempfile
from argparse import Namespace
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tools.compare.console import KIB, MIB, show_size
from tools.dev import workspace
from tools.lab import programs
from tools.lab.network import LabError, Network
from tools.lab.remote import RemoteNetwork
from tools.lab.testbed import Testbed

LIBWEFT, COLLNET, NCCL, REDUCER_CORE = "libweft", "CollNet", "NCCL", "one reducer core"
NET_ONLY = "net only"
LOSSLESS = {"WEFT_COMPRESS": "lossless"}
GIGABIT = 10**9
_UNSHAPED_BITS = 400 * GIGABIT  # For predictions: more than any cores can fill.


@dataclass(frozen=True)
class Row:
    kind: str
    link: int | None = None  # Bit/s, or None if unshaped.
    ranks: int = 0
    reducers: int = 0
    call_bytes: int = 0  # For COLLNET.
    mode: str = ""  # For NCCL: a value of WEFT_COLLNET, or NET_ONLY.

    @property
    def bits(self) -> int:
        return self.link or _UNSHAPED_BITS

    @property
    def name(self) -> str:
        if self.kind == REDUCER_CORE:
            return self.kind
        link = f"{self.link / GIGABIT:g}G" if self.link else "unshaped"
        variant = f"{show_size(self.call_bytes)} calls" if self.call_bytes else self.mode
        return f"{self.kind} {link} {self.ranks}+{self.reducers} {variant}".strip()


# Neighbours of one kind and link are measured together.
_ROWS = [
    Row(LIBWEFT, 10 * GIGABIT, 4, 0),
    Row(LIBWEFT, 10 * GIGABIT, 4, 4),
    Row(LIBWEFT, 25 * GIGABIT, 2, 0),
    Row(LIBWEFT, 25 * GIGABIT, 4, 0),
    Row(LIBWEFT, None, 2, 0),
    *(Row(COLLNET, 10 * GIGABIT, 4, 4, size) for size in [128 * KIB, 512 * KIB, 2 * MIB]),
    Row(NCCL, 5 * GIGABIT, 4, 4, mode="always"),
    Row(NCCL, 10 * GIGABIT, 4, 4, mode="always"),
    Row(NCCL, 10 * GIGABIT, 4, 4, mode="auto"),
    Row(NCCL, 10 * GIGABIT, 4, 0, mode="auto"),
    Row(NCCL, 25 * GIGABIT, 4, 0, mode="auto"),
    Row(NCCL, 25 * GIGABIT, 4, 4, mode="auto"),
    Row(NCCL, 25 * GIGABIT, 4, 0, mode="always"),
    Row(NCCL, 25 * GIGABIT, 4, 4, mode="always"),
    Row(NCCL, 25 * GIGABIT, 4, 0, mode=NET_ONLY),
    Row(NCCL, None, 2, 0, mode=NET_ONLY),
    Row(REDUCER_CORE),
]


def choose_rows(options: Namespace) -> list[Row]:
    rows = _ROWS
    if options.hosts:
        own = (replace(row, link=options.link) for row in rows if row.kind != REDUCER_CORE)
        rows = list(dict.fromkeys(own))
    for text in options.rows:
        if not any(text in row.name for row in rows):
            names = "".join(f"\n  {row.name}" for row in rows)
            raise LabError(f"no row has {text!r} in its name. The rows are:{names}")
    return [row for row in rows if any(text in row.name for text in options.rows or [""])]


@dataclass
class Result:
    """Of one allreduce. A figure that was not measured is 0."""

    seconds: float = 0
    predicted: float = 0
    peer: str = ""
    peer_seconds: float = 0
    bare_seconds: float = 0
    cpu_seconds: float = 0  # Of all ranks and reducers.
    bare_cpu_seconds: float = 0
    # With the default compression, on bell-shaped data, and the time with none that it ran beside.
    on_seconds: float = 0
    off_seconds: float = 0
    notes: tuple[str, ...] = ()
    failure: str = ""


class Venue:
    """The lab or the user's hosts, with the programs to run there."""

    def __init__(self, options: Namespace, scratch: Path) -> None:
        self.options, self._scratch = options, scratch
        self.size: int = options.fast_size

    @cached_property
    def package(self) -> Path:
        if self.options.package:
            return Path(self.options.package)
        workspace.build(programs.PLUGIN)
        return programs.build()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def new_network(self) -> Network:
        if not self.options.hosts:
            return Network()
        return RemoteNetwork(self.options.ssh, self.options.hosts, self._scratch)

    def new_testbed(self) -> Testbed:
        return Testbed(self.package, network=self.new_network(), folder=self.new_folder())

    def predict(self, row: Row, call_bytes: int = 0, field: str = "seconds") -> float:
        """A field of `weftctl plan`, or 0 if this package's cannot plan the row."""
        words = [f"--bytes={self.size}", f"--nodes={row.ranks}", f"--reducers={row.reducers}"]
        words.append(f"--node-link={row.bits / 1e6:g}M")
        words.append("--compress=off")
        if not self.options.hosts:
            words.append(f"--shared-cores={len(os.sched_getaffinity(0))}")
        if call_bytes:
            words.append(f"--call-bytes={call_bytes}")
        command = [str(programs.locate(self.package, programs.WEFTCTL)), "plan", "--json", *words]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        return float(json.loads(done.stdout or "{}").get(field, 0))


def reducers_note(row: Row, share: float) -> tuple[str, ...]:
    return (f"{share:.0%} through reducers",) if row.reducers else ()
