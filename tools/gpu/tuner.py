"""Whether NCCL does as WEFT_COLLNET says. Its versions read a tuner's costs differently."""

from collections.abc import Iterator
from contextlib import ExitStack

from tools.gpu.job import SOCKETS, Setup, TorchJob
from tools.gpu.speed import medians
from tools.lab.deployment import RAW

_RANKS = _REDUCERS = 4
_BYTES = 64 * 2**20  # Of rank.py's allreduce.
_ROUNDS = 3
_WANTS_COLLNET = {"auto": True, "always": True, "never": False}


def _judge(job: TorchJob, collnet: bool) -> tuple[bool, str]:
    """Takes NCCL's word and the links' counters. Weft's would also count the barriers."""
    algorithms = job.algorithms(_BYTES)
    share = job.bytes_to_reducers() / ((1 + _ROUNDS) * _RANKS * _BYTES)
    passed = all(name.startswith("COLLNET") == collnet for name in algorithms) and (
        share > 0.5 if collnet else share < 0.01
    )
    text = f"{'+'.join(sorted(algorithms)) or 'no algorithm logged'}, {share:.0%} through reducers"
    return passed, text if passed else f"{text}, but CollNet should {'' if collnet else 'not '}run"


def tuner(setup: Setup, rate: str) -> Iterator[tuple[str, bool, str]]:
    """A rank that gets a wrong sum ends, which fails the check."""
    with ExitStack() as stack:
        sockets = stack.enter_context(TorchJob(setup, "tuner sockets"))
        sockets.launch("obey", _RANKS, SOCKETS, rate=rate)
        jobs = {"sockets": sockets}
        for mode in _WANTS_COLLNET:
            jobs[mode] = stack.enter_context(TorchJob(setup, f"tuner {mode}"))
            jobs[mode].launch("obey", _RANKS, {**RAW, "WEFT_COLLNET": mode}, _REDUCERS, rate)
        times = medians(list(jobs.values()), "allreduce", 1, _ROUNDS)
        rows = []
        for (mode, job), seconds in zip(jobs.items(), times, strict=True):
            passed, path = _judge(job, _WANTS_COLLNET.get(mode, False))
            figures = f"{seconds * 1e3:.0f} ms, {times[0] / seconds:.2f}x, exact"
            work = f"64 MiB of whole numbers at {rate}bit/s, compression off"
            text = f"NCCL {job.nccl_version()}, {work}: {figures}; {path}"
            rows.append((f"tuner {mode}", passed, text))
    yield from rows
