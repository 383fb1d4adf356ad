"""The fast-links rows for real NCCL over the plugin, beside NCCL's own sockets, tuned."""

import resource
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from tools.compare.console import MIB
from tools.gpu import job as gpu
from tools.gpu.speed import medians
from tools.lab.fast_rows import LOSSLESS, NET_ONLY, Result, Row, Venue, reducers_note

_COMPRESSED = {**LOSSLESS, "CHECK_DATA": "bell"}
_TWINNED_ROWS = 3  # At once. More jobs than theirs may not fit in one GPU's memory.
_CALL_BYTES = 2 * MIB  # Of NCCL's calls to CollNet, with gpu.DEEP.
_PATIENCE_SECONDS = 120
# Prints what a host lacks. Importing torch to ask it would take seconds.
_PROBE = """
import ctypes, importlib.util, pathlib
torch = importlib.util.find_spec("torch")
try:
    gpu = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
except OSError:
    gpu = False
if not torch or not torch.origin:
    print("this Python has no PyTorch")
elif not gpu:
    print("no NVIDIA GPU")
elif not any(pathlib.Path(torch.origin).parent.glob("lib/libtorch_cuda*")):
    print("this PyTorch has no CUDA")
"""


@cache
def _what_is_missing(venue: Venue) -> str:
    with venue.new_network() as network:
        return network.switch.run([sys.executable, "-c", _PROBE]).strip()


def _settings(row: Row) -> Mapping[str, str]:
    return gpu.NET_ONLY if row.mode == NET_ONLY else {"WEFT_COLLNET": row.mode}


def _describe(venue: Venue, row: Row, job: gpu.TorchJob, seconds: float, share: float) -> Result:
    algorithms = "+".join(sorted(job.algorithms(venue.size))) or "no algorithm logged"
    notes = (f"{job.nccl_version()} {algorithms}", *reducers_note(row, share))
    result = Result(seconds, notes=notes)
    if "COLLNET" in algorithms:
        result.predicted = venue.predict(row, _CALL_BYTES)
    elif algorithms == "RING":
        result.predicted = venue.predict(row, _CALL_BYTES, "ring_seconds")
    return result


def measure(venue: Venue, rows: Sequence[Row]) -> Iterator[Result]:
    """The rows have one link rate."""
    if missing := _what_is_missing(venue):
        yield from (Result(notes=(f"skipped: {missing}",)) for _ in rows)
        return
    # PyTorch aborts on an error, and a core file of it is gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    most = _TWINNED_ROWS if venue.options.compress else len(rows)
    for first in range(0, len(rows), most):
        yield from _take_turns(venue, rows[first : first + most])


def _take_turns(venue: Venue, rows: Sequence[Row]) -> Iterator[Result]:
    options = venue.options
    setup = gpu.Setup(venue.package, Path(), venue.new_folder(), _PATIENCE_SECONDS, options.nccl)
    with ExitStack() as stack:

        def launch(name: str, ranks: int, reducers: int, env: Mapping[str, str]) -> gpu.TorchJob:
            job = gpu.TorchJob(setup, name, venue.new_network(), reducer_threads=0)
            variables = {"CHECK_BYTES": str(venue.size), **gpu.DEEP, **env}
            stack.enter_context(job).launch("obey", ranks, variables, reducers, rows[0].link)
            return job

        own = [launch(row.name, row.ranks, row.reducers, _settings(row)) for row in rows]
        twins = {
            row: launch(
                f"{row.name} on", row.ranks, row.reducers, {**_settings(row), **_COMPRESSED}
            )
            for row in (rows if options.compress else [])
        }
        sizes = set() if options.no_peers else {row.ranks for row in rows}
        sockets = {
            ranks: launch(f"sockets {ranks}", ranks, 0, gpu.TUNED_SOCKETS) for ranks in sizes
        }
        jobs = [*own, *twins.values(), *sockets.values()]
        # The warm-up is mostly connecting and loading kernels, which all can do at once.
        for job in jobs:
            job.order("allreduce")
        for job in jobs:
            job.reports()
        before = {job: job.bytes_to_reducers() for job in own}
        seconds = dict(zip(jobs, medians(jobs, "allreduce", 0, options.batches), strict=True))
        for row, job in zip(rows, own, strict=True):
            sent = options.batches * row.ranks * venue.size
            share = (job.bytes_to_reducers() - before[job]) / sent
            result = _describe(venue, row, job, seconds[job], share)
            if twin := twins.get(row):
                result.off_seconds, result.on_seconds = seconds[job], seconds[twin]
                if (algorithms := twin.algorithms(venue.size)) != job.algorithms(venue.size):
                    result.notes += (f"lossless {'+'.join(sorted(algorithms))}",)
            if sockets:
                result.peer, result.peer_seconds = "sockets", seconds[sockets[row.ranks]]
            yield result
