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
from tools.lab.fast_rows import NET_ONLY, Result, Row, Venue, reducers_note

_FOR_ALL = {"NCCL_MIN_NCHANNELS": "8", "NCCL_BUFFSIZE": str(32 * MIB)}
_SOCKETS = {**gpu.SOCKETS, "NCCL_SOCKET_NTHREADS": "2", "NCCL_NSOCKS_PERTHREAD": "2"}
_CALL_BYTES = 2 * MIB  # Of NCCL's calls to CollNet, with those settings.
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
    """The rows have one link rate. Their jobs start together and take turns."""
    if missing := _what_is_missing(venue):
        yield from (Result(notes=(f"skipped: {missing}",)) for _ in rows)
        return
    # PyTorch aborts on an error, and a core file of it is gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    options = venue.options
    setup = gpu.Setup(venue.package, Path(), venue.new_folder(), _PATIENCE_SECONDS, options.nccl)
    with ExitStack() as stack:

        def launch(name: str, ranks: int, reducers: int, env: Mapping[str, str]) -> gpu.TorchJob:
            job = gpu.TorchJob(setup, name, venue.new_network(), reducer_threads=0)
            variables = {"CHECK_BYTES": str(venue.size), **_FOR_ALL, **env}
            stack.enter_context(job).launch("obey", ranks, variables, reducers, rows[0].link)
            return job

        own = [launch(row.name, row.ranks, row.reducers, _settings(row)) for row in rows]
        sizes = set() if options.no_peers else {row.ranks for row in rows}
        sockets = {ranks: launch(f"sockets {ranks}", ranks, 0, _SOCKETS) for ranks in sizes}
        jobs = [*own, *sockets.values()]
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
            if sockets:
                result.peer, result.peer_seconds = "sockets", seconds[sockets[row.ranks]]
            yield result
